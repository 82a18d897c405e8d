// Command mcpgo is the benchmark's server and client on mark3labs/mcp-go, in its fastest
// set-up with validation on: stateless, with a schema cache.
package main

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/dari-mcp/dari/bench/internal/workload"
)

func main() { workload.Main(run) }

func run(ctx context.Context, o workload.Options) error {
	switch {
	case o.ClientMode:
		return drive(ctx, o)
	case o.HTTP == "":
		return server.ServeStdio(newServer(o))
	}
	return o.Listen(server.NewStreamableHTTPServer(newServer(o), server.WithStateLess(true)))
}

func newServer(o workload.Options) *server.MCPServer {
	var cache *mcp.SchemaCache
	if !o.NoCache {
		cache = mcp.NewSchemaCache()
	}
	s := server.NewMCPServer("bench", "1.0.0", server.WithToolCapabilities(true),
		server.WithInputSchemaValidation(), server.WithOutputSchemaValidation())
	s.AddTools(
		structured(cache, "add", workload.AddDescription, workload.Add),
		structured(cache, "price_order", workload.PriceDescription, workload.Price))
	s.AddTool(mcp.NewTool("echo", mcp.WithDescription(workload.EchoDescription), mcp.WithInputSchema[workload.Text]()),
		content(func(in workload.Text) mcp.Content { return mcp.NewTextContent(in.Text) }))
	for i := range o.Fillers {
		s.AddTools(structured(cache, workload.FillerName(i), workload.PriceDescription, workload.Price))
	}
	if o.Extras {
		addExtras(s, cache)
	}
	return s
}

func addExtras(s *server.MCPServer, cache *mcp.SchemaCache) {
	s.AddTool(structured(cache, "add_slowly", "", workload.Add).Tool, mcp.NewStructuredToolHandler(
		func(ctx context.Context, req mcp.CallToolRequest, in workload.Addends) (workload.Sum, error) {
			total := float64(workload.Steps)
			for step := range workload.Steps {
				progress := mcp.NewProgressNotification(req.Params.Meta.ProgressToken, float64(step+1), &total, nil)
				if err := s.SendProgressNotificationToClient(ctx, progress); err != nil {
					return workload.Sum{}, err
				}
			}
			return workload.Add(in), nil
		}))
	s.AddTool(mcp.NewToolWithRawSchema("raw_order", "", json.RawMessage(workload.OrderSchema)),
		content(func(in workload.Order) mcp.Content {
			return mcp.NewTextContent(strconv.FormatInt(workload.Price(in).Total, 10))
		}))
	s.AddTool(mcp.NewTool("image"), content(func(struct{}) mcp.Content {
		return mcp.NewImageContent(base64.StdEncoding.EncodeToString(workload.Image()), "image/png")
	}))
	s.AddTool(mcp.NewTool("touch", mcp.WithInputSchema[workload.Text]()), content(func(in workload.Text) mcp.Content {
		s.AddTools(structured(cache, in.Text, "", workload.Add))
		return mcp.NewTextContent(in.Text)
	}))
}

func structured[In, Out any](cache *mcp.SchemaCache, name, description string, f func(In) Out) server.ServerTool {
	return server.ServerTool{
		Tool: mcp.NewTool(name, mcp.WithDescription(description),
			mcp.WithCachedInputSchema[In](cache), mcp.WithCachedOutputSchema[Out](cache)),
		Handler: mcp.NewStructuredToolHandler(func(_ context.Context, _ mcp.CallToolRequest, in In) (Out, error) {
			return f(in), nil
		}),
	}
}

func content[In any](f func(In) mcp.Content) server.ToolHandlerFunc {
	return mcp.NewTypedToolHandler(func(_ context.Context, _ mcp.CallToolRequest, in In) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{f(in)}}, nil
	})
}

func connect(o workload.Options) (*client.Client, error) {
	if o.Upstream == "" {
		return client.NewInProcessClient(newServer(o))
	}
	return client.NewStreamableHttpClient(o.Upstream, transport.WithHTTPBasicClient(&http.Client{Transport: workload.Transport()}))
}

func drive(ctx context.Context, o workload.Options) error {
	c, err := connect(o)
	if err != nil {
		return err
	}
	if err := c.Start(ctx); err != nil {
		return err
	}
	hello := mcp.InitializeParams{ClientInfo: mcp.Implementation{Name: "bench", Version: "1.0.0"}}
	if _, err := c.Initialize(ctx, mcp.InitializeRequest{Params: hello}); err != nil {
		return err
	}
	return o.DriveAdd(func(in workload.Addends) (workload.Sum, error) {
		result, err := c.CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "add", Arguments: in}})
		if err != nil {
			return workload.Sum{}, err
		}
		return workload.SumOf(result.StructuredContent)
	})
}
