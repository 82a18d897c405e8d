package gateway_test

import (
	"context"
	"fmt"
	"log"
	"net"

	"github.com/dari-mcp/dari/client"
	"github.com/dari-mcp/dari/gateway"
	"github.com/dari-mcp/dari/host"
	"github.com/dari-mcp/dari/server"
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

func ExampleNew() {
	clock := server.New(server.Config{Name: "Clock"})
	server.AddTool(clock, server.Tool{Name: "now"}, func(context.Context, struct{}) (string, error) { return "noon", nil })
	g, err := gateway.New([]host.Server{{Name: "clock", Handler: clock}}, gateway.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()

	c, err := client.New(client.InProcess(g), client.Config{Mode: client.Legacy})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer c.Close()
	fmt.Println(client.Call[string](context.Background(), c, "clock__now", nil))
	// Output: noon <nil>
}
