package mcptest_test

import (
	"context"
	"fmt"
	"log"

	"github.com/dari-mcp/dari/client"
	"github.com/dari-mcp/dari/mcptest"
	"github.com/dari-mcp/dari/server"
)

// In a test, give the same config to [mcptest.Run], which connects once for each era.
func ExampleAccept() {
	type Visitor struct {
		Name string `json:"name"`
	}
	s := server.New(server.Config{Name: "Door"})
	server.AddTool(s, server.Tool{Name: "knock"}, func(ctx context.Context, _ struct{}) (string, error) {
		visitor, err := server.Ask[Visitor](ctx, "who", "Who is there?")
		return "Come in, " + visitor.Name, err
	})

	config := client.Config{Elicit: mcptest.Accept(Visitor{Name: "Ada"})}
	c, err := client.Connect(context.Background(), client.InProcess(s), config)
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	fmt.Println(client.Call[string](context.Background(), c, "knock", nil))
	// Output: Come in, Ada <nil>
}
