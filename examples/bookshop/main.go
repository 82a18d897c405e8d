// Bookshop is a small MCP server with a tool, a resource, a resource template
// and a prompt. It serves stdio, or with -http ADDR, the URL http://ADDR/mcp.
package main

import (
	"context"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/dari-mcp/dari/mcp"
	"github.com/dari-mcp/dari/server"
)

// Query is the input of search_books. Its tags become the tool's schema.
type Query struct {
	Query string `json:"query" description:"Part of a title or of an author's name"`
	Limit int    `json:"limit,omitzero" minimum:"1" maximum:"50" default:"10"`
}

// Taste holds the arguments of the prompt recommend.
type Taste struct {
	Liked string `json:"liked" description:"A book that you enjoyed"`
}

func newServer() *server.Server {
	s := server.New(server.Config{Name: "Bookshop", Version: "1.0.0"})

	server.AddTool(s, server.Tool{
		Name:        "search_books",
		Description: "Search the catalog.",
		Annotations: mcp.ToolAnnotations{ReadOnly: mcp.Yes},
	}, func(_ context.Context, q Query) ([]Book, error) {
		return search(q.Query, q.Limit), nil
	})

	server.AddResource(s, server.Resource{URI: "bookshop://hours", Name: "Opening hours", MIMEType: "text/plain"},
		func(context.Context, server.Read) (string, error) {
			return "Tuesday to Sunday, 10:00 to 19:00", nil
		})

	server.AddResource(s, server.Resource{URI: "bookshop://books/{id}", Name: "About a book", MIMEType: "text/plain"},
		func(_ context.Context, r server.Read) (string, error) {
			for _, book := range catalog {
				if book.ID == r.Vars["id"] {
					return fmt.Sprintf("%s, by %s (%d)", book.Title, book.Author, book.Year), nil
				}
			}
			return "", fs.ErrNotExist
		})

	server.AddPrompt(s, server.Prompt{Name: "recommend", Description: "Find your next book."},
		func(_ context.Context, t Taste) (string, error) {
			return fmt.Sprintf("I enjoyed %q. Search the catalog and suggest what to read next.", t.Liked), nil
		})

	return s
}

func main() {
	addr := flag.String("http", "", "serve HTTP on this `address`, such as 127.0.0.1:8080, in place of stdio")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	var err error
	if s := newServer(); *addr != "" {
		err = s.ListenAndServe(ctx, *addr)
	} else {
		err = s.ServeStdio(ctx)
	}
	if err != nil {
		log.Fatal(err)
	}
}
