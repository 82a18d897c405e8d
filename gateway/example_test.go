package gateway_test

import (
	"context"
	"log"
	"net"

	"github.com/dari-mcp/dari/gateway"
	"github.com/dari-mcp/dari/host"
)

func serveConfig(ctx context.Context, listener net.Listener) error {
	servers, err := host.Load("mcp.json")
	if err != nil {
		return err
	}
	g, err := gateway.New(servers, gateway.Config{})
	if err != nil {
		return err
	}
	defer g.Close()
	return g.Serve(ctx, listener) // or g.ServeStdio(ctx); g is also an http.Handler
}

func Example() {
	listener, err := net.Listen("tcp", "127.0.0.1:8080")
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(serveConfig(context.Background(), listener))
}
