// Hello is the smallest MCP server: one tool, on stdio.
package main

import (
	"context"
	"log"

	"github.com/dari-mcp/dari/server"
)

// Person is the input of greet.
type Person struct {
	Name string `json:"name" description:"Who to greet"`
}

func main() {
	s := server.New(server.Config{Name: "Hello", Version: "1.0.0"})
	server.AddTool(s, server.Tool{Name: "greet", Description: "Greet someone."},
		func(_ context.Context, p Person) (string, error) { return "Hello, " + p.Name, nil })
	if err := s.ServeStdio(context.Background()); err != nil { // or s.ListenAndServe, or http.Handle("/mcp", s)
		log.Fatal(err)
	}
}
