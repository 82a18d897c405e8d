// Command gosdk is the benchmark's server and client on the official Go SDK, in its fastest
// set-up: one shared server, JSON answers and a schema cache.
package main

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/dari-mcp/dari/bench/internal/workload"
)

var identity = &mcp.Implementation{Name: "bench", Version: "1.0.0"}

func main() { workload.Main(run) }

func run(ctx context.Context, o workload.Options) error {
	switch {
	case o.ClientMode:
		return drive(ctx, o)
	case o.HTTP == "":
		return newServer(o).Run(ctx, &mcp.StdioTransport{})
	}
	s := newServer(o)
	return o.Listen(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s },
		&mcp.StreamableHTTPOptions{Stateless: !o.Legacy, JSONResponse: !o.SSE}))
}

func newServer(o workload.Options) *mcp.Server {
	var options mcp.ServerOptions
	if !o.NoCache {
		options.SchemaCache = mcp.NewSchemaCache()
	}
	s := mcp.NewServer(identity, &options)
	mcp.AddTool(s, &mcp.Tool{Name: "add", Description: workload.AddDescription}, structured(workload.Add))
	mcp.AddTool(s, &mcp.Tool{Name: "price_order", Description: workload.PriceDescription}, structured(workload.Price))
	mcp.AddTool(s, &mcp.Tool{Name: "echo", Description: workload.EchoDescription},
		content(func(in workload.Text) mcp.Content { return &mcp.TextContent{Text: in.Text} }))
	for i := range o.Fillers {
		mcp.AddTool(s, &mcp.Tool{Name: workload.FillerName(i), Description: workload.PriceDescription}, structured(workload.Price))
	}
	if o.Extras {
		addExtras(s)
	}
	return s
}

func addExtras(s *mcp.Server) {
	mcp.AddTool(s, &mcp.Tool{Name: "add_slowly"}, addSlowly)
	mcp.AddTool(s, &mcp.Tool{Name: "raw_order", InputSchema: json.RawMessage(workload.OrderSchema)},
		content(func(in workload.Order) mcp.Content {
			return &mcp.TextContent{Text: strconv.FormatInt(workload.Price(in).Total, 10)}
		}))
	mcp.AddTool(s, &mcp.Tool{Name: "image"}, content(func(struct{}) mcp.Content {
		return &mcp.ImageContent{Data: workload.Image(), MIMEType: "image/png"}
	}))
	mcp.AddTool(s, &mcp.Tool{Name: "touch"}, content(func(in workload.Text) mcp.Content {
		mcp.AddTool(s, &mcp.Tool{Name: in.Text}, structured(workload.Add))
		return &mcp.TextContent{Text: in.Text}
	}))
}

func addSlowly(ctx context.Context, req *mcp.CallToolRequest, in workload.Addends) (*mcp.CallToolResult, workload.Sum, error) {
	for step := range workload.Steps {
		err := req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{
			ProgressToken: req.Params.GetProgressToken(), Progress: float64(step + 1), Total: workload.Steps,
		})
		if err != nil {
			return nil, workload.Sum{}, err
		}
	}
	return nil, workload.Add(in), nil
}

func structured[In, Out any](f func(In) Out) mcp.ToolHandlerFor[In, Out] {
	return func(_ context.Context, _ *mcp.CallToolRequest, in In) (*mcp.CallToolResult, Out, error) {
		return nil, f(in), nil
	}
}

func content[In any](f func(In) mcp.Content) mcp.ToolHandlerFor[In, any] {
	return func(_ context.Context, _ *mcp.CallToolRequest, in In) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{f(in)}}, nil, nil
	}
}

func drive(ctx context.Context, o workload.Options) error {
	var transport mcp.Transport = &mcp.StreamableClientTransport{
		Endpoint: o.Upstream, HTTPClient: &http.Client{Transport: workload.Transport()},
	}
	if o.Upstream == "" {
		near, far := mcp.NewInMemoryTransports()
		if _, err := newServer(o).Connect(ctx, far, nil); err != nil {
			return err
		}
		transport = near
	}
	session, err := mcp.NewClient(identity, nil).Connect(ctx, transport, nil)
	if err != nil {
		return err
	}
	return o.DriveAdd(func(in workload.Addends) (workload.Sum, error) {
		result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "add", Arguments: in})
		if err != nil {
			return workload.Sum{}, err
		}
		return workload.SumOf(result.StructuredContent)
	})
}
