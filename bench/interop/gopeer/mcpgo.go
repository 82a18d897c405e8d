package main

import (
	"context"
	"net/http"
	"path"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

type mcpGo struct{}

func (p mcpGo) serveStdio(context.Context) error { return server.ServeStdio(p.server()) }

func (p mcpGo) routes(mux *http.ServeMux) {
	s := p.server()
	mux.Handle("/mcp", server.NewStreamableHTTPServer(s))
	mux.Handle("/session", server.NewStreamableHTTPServer(s, server.WithStateful(true)))
	sse := server.NewSSEServer(s)
	mux.Handle("/sse", sse)
	mux.Handle("/message", sse)
}

func (p mcpGo) server() *server.MCPServer {
	s := server.NewMCPServer("mcp-go", "1.0.0", server.WithElicitation())
	s.EnableSampling()
	s.AddTool(mcp.NewTool("echo", mcp.WithInputSchema[textArgs]()), func(_ context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return mcp.NewToolResultText(req.GetString("text", "")), nil
	})
	s.AddTool(mcp.NewTool("add", mcp.WithInputSchema[addArgs](), mcp.WithOutputSchema[addResult]()),
		mcp.NewStructuredToolHandler(func(_ context.Context, _ mcp.CallToolRequest, in addArgs) (addResult, error) {
			return addResult{in.A + in.B}, nil
		}))
	s.AddTool(mcp.NewTool("fail"), func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return mcp.NewToolResultError("out of order"), nil
	})
	s.AddTool(mcp.NewTool("count", mcp.WithInputSchema[countArgs]()), mcp.NewTypedToolHandler(p.count))
	s.AddTool(mcp.NewTool("delete_repo", mcp.WithInputSchema[repoArgs]()), mcp.NewTypedToolHandler(p.deleteRepo))
	s.AddTool(mcp.NewTool("summarize", mcp.WithInputSchema[textArgs]()), mcp.NewTypedToolHandler(p.summarize))
	if grows {
		s.AddTool(mcp.NewTool("grow"), func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			s.AddTool(mcp.NewTool("grown"), mcp.NewTypedToolHandler(p.count))
			return mcp.NewToolResultText("grew"), nil
		})
	}
	s.AddResource(mcp.NewResource("peer://readme", "readme"), func(_ context.Context, req mcp.ReadResourceRequest) ([]mcp.ResourceContents, error) {
		return []mcp.ResourceContents{mcp.TextResourceContents{URI: req.Params.URI, Text: "read me"}}, nil
	})
	s.AddResourceTemplate(mcp.NewResourceTemplate("peer://notes/{id}", "note"), func(_ context.Context, req mcp.ReadResourceRequest) ([]mcp.ResourceContents, error) {
		return []mcp.ResourceContents{mcp.TextResourceContents{URI: req.Params.URI, Text: "note " + path.Base(req.Params.URI)}}, nil
	})
	s.AddPrompt(mcp.NewPrompt("greet", mcp.WithArgument("name", mcp.RequiredArgument())), func(_ context.Context, req mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		greeting := mcp.NewTextContent("Hello, " + req.Params.Arguments["name"] + "!")
		return mcp.NewGetPromptResult("", []mcp.PromptMessage{mcp.NewPromptMessage(mcp.RoleUser, greeting)}), nil
	})
	return s
}

func (mcpGo) count(ctx context.Context, req mcp.CallToolRequest, in countArgs) (*mcp.CallToolResult, error) {
	meta := req.Params.Meta
	for i := 1; meta != nil && meta.ProgressToken != nil && i <= in.To; i++ {
		progress := map[string]any{"progressToken": meta.ProgressToken, "progress": i, "total": in.To}
		if err := server.ServerFromContext(ctx).SendNotificationToClient(ctx, "notifications/progress", progress); err != nil {
			return nil, err
		}
	}
	return mcp.NewToolResultText("counted"), nil
}

func (mcpGo) deleteRepo(_ context.Context, req mcp.CallToolRequest, in repoArgs) (*mcp.CallToolResult, error) {
	if answer := server.ElicitationResponse(req.Params.InputResponses, "confirm"); answer != nil {
		content, _ := answer.Content.(map[string]any)
		return mcp.NewToolResultText(verdict(string(answer.Action), content)), nil
	}
	question := mcp.ElicitationParams{Message: "Delete " + in.Name + "?", RequestedSchema: confirmForm}
	return server.NewInputRequestBuilder("asked").Elicit("confirm", question).ToolResult(), nil
}

func (mcpGo) summarize(_ context.Context, req mcp.CallToolRequest, in textArgs) (*mcp.CallToolResult, error) {
	if answer := server.SamplingResponse(req.Params.InputResponses, "summary"); answer != nil {
		return mcp.NewToolResultText(mcp.GetTextFromContent(answer.Content)), nil
	}
	question := mcp.CreateMessageParams{MaxTokens: 50, Messages: []mcp.SamplingMessage{{Role: mcp.RoleUser, Content: mcp.NewTextContent(in.Text)}}}
	return server.NewInputRequestBuilder("").Sample("summary", question).ToolResult(), nil
}

// mcpGoCallbacks answers a server's questions.
type mcpGoCallbacks struct{ *driver }

func (c mcpGoCallbacks) Elicit(_ context.Context, req mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	return answer[mcp.ElicitationResult](c.driver, req.Params.Message)
}

func (mcpGoCallbacks) CreateMessage(context.Context, mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
	message := mcp.SamplingMessage{Role: mcp.RoleAssistant, Content: mcp.NewTextContent("sampled")}
	return &mcp.CreateMessageResult{SamplingMessage: message, Model: "none"}, nil
}

func (mcpGo) transport(d *driver) (transport.Interface, error) {
	switch {
	case d.job.URL != "" && d.job.Listen && d.job.Legacy:
		return transport.NewStreamableHTTP(d.job.URL, transport.WithContinuousListening()) //nolint:staticcheck // A legacy session has no other way to listen.
	case d.job.URL != "":
		return transport.NewStreamableHTTP(d.job.URL)
	case d.job.SSE != "":
		return transport.NewSSE(d.job.SSE)
	}
	return transport.NewStdio(d.job.Command[0], nil, d.job.Command[1:]...), nil
}

func (p mcpGo) connect(ctx context.Context, d *driver) (session, error) {
	t, err := p.transport(d)
	if err != nil {
		return session{}, err
	}
	options := []client.ClientOption{client.WithElicitationHandler(mcpGoCallbacks{d}), client.WithSamplingHandler(mcpGoCallbacks{d})}
	if d.job.Legacy {
		options = append(options, client.WithProtocolVersion("2025-11-25"))
	}
	c := client.NewClient(t, options...)
	c.OnNotification(func(n mcp.JSONRPCNotification) {
		switch n.Method {
		case "notifications/progress":
			d.progressed()
		case "notifications/tools/list_changed":
			d.changed.Store(true)
		}
	})
	if err := c.Start(ctx); err != nil {
		return session{}, err
	}
	hello := mcp.InitializeParams{ClientInfo: mcp.Implementation{Name: "mcp-go", Version: "1.0.0"}}
	agreed, err := c.Initialize(ctx, mcp.InitializeRequest{Params: hello})
	if err != nil {
		return session{}, err
	}
	if d.job.Listen && !d.job.Legacy {
		if _, err := c.ListenAsync(ctx, mcp.SubscriptionFilter{ToolsListChanged: true}, nil); err != nil {
			return session{}, err
		}
	}
	return session{version: agreed.ProtocolVersion, close: c.Close, methods: map[string]method{
		"tools/list":               enveloped(c.ListTools),
		"resources/list":           enveloped(c.ListResources),
		"resources/templates/list": enveloped(c.ListResourceTemplates),
		"prompts/list":             enveloped(c.ListPrompts),
		"resources/read":           enveloped(c.ReadResource),
		"prompts/get":              enveloped(c.GetPrompt),
		"tools/call": enveloped(func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			req.Params.Meta = &mcp.Meta{ProgressToken: req.Params.Name}
			return c.CallTool(ctx, req)
		}),
	}}, nil
}

// enveloped is typed for methods that take a whole request.
func enveloped[Request, Result any](call func(context.Context, Request) (Result, error)) method {
	inner := typed(func(ctx context.Context, req *Request) (Result, error) { return call(ctx, *req) })
	return func(ctx context.Context, params []byte) ([]byte, error) {
		if len(params) > 0 {
			params = []byte(`{"params":` + string(params) + `}`)
		}
		return inner(ctx, params)
	}
}
