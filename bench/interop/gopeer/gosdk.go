package main

import (
	"context"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

type goSDK struct{}

func (p goSDK) serveStdio(ctx context.Context) error {
	return p.server().Run(ctx, &mcp.StdioTransport{})
}

func (p goSDK) routes(mux *http.ServeMux) {
	s := p.server()
	get := func(*http.Request) *mcp.Server { return s }
	mux.Handle("/mcp", mcp.NewStreamableHTTPHandler(get, &mcp.StreamableHTTPOptions{Stateless: true}))
	mux.Handle("/session", mcp.NewStreamableHTTPHandler(get, nil))
	mux.Handle("/sse", mcp.NewSSEHandler(get, nil))
}

func (p goSDK) server() *mcp.Server {
	s := mcp.NewServer(&mcp.Implementation{Name: "go-sdk", Version: "1.0.0"}, nil)
	mcp.AddTool(s, &mcp.Tool{Name: "echo"}, func(_ context.Context, _ *mcp.CallToolRequest, in textArgs) (*mcp.CallToolResult, any, error) {
		return p.text(in.Text)
	})
	mcp.AddTool(s, &mcp.Tool{Name: "add"}, func(_ context.Context, _ *mcp.CallToolRequest, in addArgs) (*mcp.CallToolResult, addResult, error) {
		return nil, addResult{in.A + in.B}, nil
	})
	mcp.AddTool(s, &mcp.Tool{Name: "fail"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return nil, nil, errors.New("out of order")
	})
	mcp.AddTool(s, &mcp.Tool{Name: "count"}, p.count)
	mcp.AddTool(s, &mcp.Tool{Name: "delete_repo"}, p.deleteRepo)
	mcp.AddTool(s, &mcp.Tool{Name: "summarize"}, p.summarize)
	if grows {
		mcp.AddTool(s, &mcp.Tool{Name: "grow"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
			mcp.AddTool(s, &mcp.Tool{Name: "grown"}, p.count)
			return p.text("grew")
		})
	}
	s.AddResource(&mcp.Resource{Name: "readme", URI: "peer://readme"}, func(_ context.Context, req *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: req.Params.URI, Text: "read me"}}}, nil
	})
	s.AddResourceTemplate(&mcp.ResourceTemplate{Name: "note", URITemplate: "peer://notes/{id}"}, func(_ context.Context, req *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: req.Params.URI, Text: "note " + path.Base(req.Params.URI)}}}, nil
	})
	s.AddPrompt(&mcp.Prompt{Name: "greet", Arguments: []*mcp.PromptArgument{{Name: "name", Required: true}}}, func(_ context.Context, req *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		greeting := &mcp.TextContent{Text: "Hello, " + req.Params.Arguments["name"] + "!"}
		return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: greeting}}}, nil
	})
	return s
}

func (goSDK) text(text string) (*mcp.CallToolResult, any, error) {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil, nil
}

func (p goSDK) count(ctx context.Context, req *mcp.CallToolRequest, in countArgs) (*mcp.CallToolResult, any, error) {
	token := req.Params.GetProgressToken()
	for i := 1; token != nil && i <= in.To; i++ {
		progress := &mcp.ProgressNotificationParams{ProgressToken: token, Progress: float64(i), Total: float64(in.To)}
		if err := req.Session.NotifyProgress(ctx, progress); err != nil {
			return nil, nil, err
		}
	}
	return p.text("counted")
}

func (p goSDK) deleteRepo(_ context.Context, req *mcp.CallToolRequest, in repoArgs) (*mcp.CallToolResult, any, error) {
	if answer, ok := req.Params.InputResponses["confirm"].(*mcp.ElicitResult); ok {
		return p.text(verdict(answer.Action, answer.Content))
	}
	question := &mcp.ElicitParams{Message: "Delete " + in.Name + "?", RequestedSchema: confirmForm}
	return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"confirm": question}, RequestState: "asked"}, nil, nil
}

//nolint:staticcheck // Sampling is deprecated, but peers still use it.
func (goSDK) summarize(_ context.Context, req *mcp.CallToolRequest, in textArgs) (*mcp.CallToolResult, any, error) {
	if answer, ok := req.Params.InputResponses["summary"].(*mcp.CreateMessageWithToolsResult); ok {
		return &mcp.CallToolResult{Content: answer.Content}, nil, nil
	}
	question := &mcp.CreateMessageParams{MaxTokens: 50, Messages: []*mcp.SamplingMessage{{Role: "user", Content: &mcp.TextContent{Text: in.Text}}}}
	return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"summary": question}}, nil, nil
}

func (goSDK) transport(d *driver) mcp.Transport {
	switch {
	case d.job.URL != "":
		return &mcp.StreamableClientTransport{Endpoint: d.job.URL}
	case d.job.SSE != "":
		return &mcp.SSEClientTransport{Endpoint: d.job.SSE}
	}
	cmd := exec.Command(d.job.Command[0], d.job.Command[1:]...)
	cmd.Stderr = os.Stderr
	return &mcp.CommandTransport{Command: cmd}
}

//nolint:staticcheck // Sampling is deprecated, but peers still use it.
func (p goSDK) connect(ctx context.Context, d *driver) (session, error) {
	callbacks := &mcp.ClientOptions{
		ElicitationHandler: func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return answer[mcp.ElicitResult](d, req.Params.Message)
		},
		CreateMessageHandler: func(context.Context, *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
			return &mcp.CreateMessageResult{Role: "assistant", Model: "none", Content: &mcp.TextContent{Text: "sampled"}}, nil
		},
		ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { d.progressed() },
	}
	if d.job.Listen {
		callbacks.ToolListChangedHandler = func(context.Context, *mcp.ToolListChangedRequest) { d.changed.Store(true) }
	}
	c := mcp.NewClient(&mcp.Implementation{Name: "go-sdk", Version: "1.0.0"}, callbacks)
	var options mcp.ClientSessionOptions
	if d.job.Legacy {
		options.ProtocolVersion = "2025-11-25"
	}
	s, err := c.Connect(ctx, p.transport(d), &options)
	if err != nil {
		return session{}, err
	}
	return session{version: s.InitializeResult().ProtocolVersion, close: s.Close, methods: map[string]method{
		"tools/list":               typed(s.ListTools),
		"resources/list":           typed(s.ListResources),
		"resources/templates/list": typed(s.ListResourceTemplates),
		"prompts/list":             typed(s.ListPrompts),
		"resources/read":           typed(s.ReadResource),
		"prompts/get":              typed(s.GetPrompt),
		"tools/call": typed(func(ctx context.Context, params *mcp.CallToolParams) (*mcp.CallToolResult, error) {
			params.Meta = mcp.Meta{"progressToken": params.Name}
			return s.CallTool(ctx, params)
		}),
	}}, nil
}
