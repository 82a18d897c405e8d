package otelmcp_test

import (
	"context"
	"fmt"
	"log"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/dari-mcp/dari/client"
	"github.com/dari-mcp/dari/mcp"
	"github.com/dari-mcp/dari/otelmcp"
	"github.com/dari-mcp/dari/server"
)

func Example() {
	ctx := context.Background()
	spans := tracetest.NewSpanRecorder() // in place of an exporter
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))

	s := server.New(server.Config{
		Name:       "Bookshop",
		Version:    "1.0.0",
		Middleware: []mcp.Middleware{otelmcp.Server(otelmcp.Config{})},
	})
	server.AddTool(s, server.Tool{Name: "count_books"}, func(context.Context, struct{}) (int, error) { return 3, nil })

	c, err := client.Connect(ctx, client.InProcess(s), client.Config{
		Middleware: []mcp.Middleware{otelmcp.Client(otelmcp.Config{})},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	if _, err := c.CallTool(ctx, "count_books", nil); err != nil {
		log.Fatal(err)
	}

	ended := spans.Ended()
	for _, span := range ended[len(ended)-2:] {
		fmt.Println(span.SpanKind(), span.Name())
	}
	// Output:
	// server tools/call count_books
	// client tools/call count_books
}
