package main

import (
	"strings"
	"testing"

	"github.com/dari-mcp/dari/client"
	"github.com/dari-mcp/dari/mcptest"
)

func TestSearch(t *testing.T) {
	mcptest.Run(t, newServer, client.Config{}, func(t *testing.T, c *client.Client) {
		books := mcptest.Call[[]Book](t, c, "search_books", Query{Query: "dune"})
		if len(books) != 2 || books[0].Title != "Dune" {
			t.Errorf("got %v, want Dune and its sequel", books)
		}
	})
}

func TestSearchLimits(t *testing.T) {
	mcptest.Run(t, newServer, client.Config{}, func(t *testing.T, c *client.Client) {
		for query, want := range map[Query]int{{Query: "HERBERT", Limit: 1}: 1, {Query: "no such book"}: 0} {
			if books := mcptest.Call[[]Book](t, c, "search_books", query); len(books) != want {
				t.Errorf("%v: got %v, want %d books", query, books, want)
			}
		}
		_, err := client.Call[[]Book](t.Context(), c, "search_books", Query{Query: "dune", Limit: 51})
		if err == nil || !strings.Contains(err.Error(), "limit") {
			t.Errorf("got %v, want an error that names limit", err)
		}
	})
}

func TestResourcesAndPrompt(t *testing.T) {
	mcptest.Run(t, newServer, client.Config{}, func(t *testing.T, c *client.Client) {
		for uri, want := range map[string]string{"bookshop://hours": "Tuesday", "bookshop://books/solaris": "Lem"} {
			if got, err := c.ReadResource(t.Context(), uri); err != nil || !strings.Contains(got.Contents[0].Text, want) {
				t.Errorf("%s: got %v, %v; want text with %q", uri, got, err, want)
			}
		}
		if got, err := c.ReadResource(t.Context(), "bookshop://books/none"); err == nil {
			t.Errorf("an unknown book: got %v, want an error", got)
		}
		prompt, err := c.GetPrompt(t.Context(), "recommend", map[string]string{"liked": "Kindred"})
		if err != nil || !strings.Contains(prompt.Messages[0].Content.Text, "Kindred") {
			t.Errorf("got %v, %v; want a prompt about Kindred", prompt, err)
		}
	})
}
