// Greet is the smallest MCP client. Run it from the top of the repository: it
// starts examples/hello and calls its tool.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/dari-mcp/dari/client"
)

func main() {
	if err := greet(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func greet(ctx context.Context) error {
	c, err := client.Connect(ctx, client.Command("go", "run", "./examples/hello"), client.Config{}) // or client.URL
	if err != nil {
		return err
	}
	defer c.Close()
	greeting, err := client.Call[string](ctx, c, "greet", map[string]string{"name": "Ada"})
	fmt.Println(greeting)
	return err
}
