package apps_test

import (
	"context"
	"fmt"
	"log"

	"github.com/dari-mcp/dari/apps"
	"github.com/dari-mcp/dari/client"
	"github.com/dari-mcp/dari/server"
)

func Example() {
	s := server.New(server.Config{Name: "Clock"})
	view := apps.View{URI: "ui://clock/face", Name: "face", HTML: "<!doctype html><p>Noon</p>"}
	apps.Enable(s, view)
	server.AddTool(s, view.Tool(server.Tool{Name: "tick"}, apps.App),
		func(context.Context, struct{}) (string, error) { return "noon", nil })

	ctx := context.Background()
	c, err := client.Connect(ctx, client.InProcess(s), client.Config{Capabilities: apps.Capabilities()})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	for tool, err := range c.Tools(ctx) {
		link := apps.LinkOf(&tool)
		fmt.Println(link.URI, link.Allows(apps.Model), err)
	}
	// Output: ui://clock/face false <nil>
}
