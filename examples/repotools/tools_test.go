package main

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dari-mcp/dari/client"
	"github.com/dari-mcp/dari/mcp"
	"github.com/dari-mcp/dari/mcptest"
	"github.com/dari-mcp/dari/server"
)

func newServer() *server.Server {
	s := server.New(server.Config{Name: "Repotools"})
	addTools(s)
	return s
}

func TestDeleteConfirmed(t *testing.T) {
	config := client.Config{Elicit: mcptest.Accept(Confirm{OK: true})}
	mcptest.Run(t, newServer, config, func(t *testing.T, c *client.Client) {
		if got := mcptest.Call[string](t, c, "delete_repo", Repo{Name: "old"}); got != "deleted" {
			t.Errorf("got %q, want deleted", got)
		}
	})
}

func TestDeleteRefused(t *testing.T) {
	for _, config := range []client.Config{{Elicit: mcptest.Accept(Confirm{OK: false})}, {Elicit: mcptest.Decline}} {
		mcptest.Run(t, newServer, config, func(t *testing.T, c *client.Client) {
			if got := mcptest.Call[string](t, c, "delete_repo", Repo{Name: "old"}); got != "kept" {
				t.Errorf("got %q, want kept", got)
			}
		})
	}
}

func TestDeleteWithNobodyToAsk(t *testing.T) {
	mcptest.Run(t, newServer, client.Config{}, func(t *testing.T, c *client.Client) {
		if got, err := client.Call[string](t.Context(), c, "delete_repo", Repo{Name: "old"}); err == nil {
			t.Errorf("got %q, want an error", got)
		}
	})
}

func TestDuplicatesCreateOneIssue(t *testing.T) {
	mcptest.RunHTTP(t, newServer, client.Config{}, func(t *testing.T, c *client.Client) {
		var calls sync.WaitGroup
		for range 100 {
			calls.Go(func() {
				if n, err := client.Call[int](t.Context(), c, "create_issue", Issue{Title: "Crash", Key: "first"}); n != 1 || err != nil {
					t.Errorf("got %d, %v; want issue 1", n, err)
				}
			})
		}
		calls.Wait()
		if n := mcptest.Call[int](t, c, "create_issue", Issue{Title: "Crash", Key: "second"}); n != 2 {
			t.Errorf("a new key: got issue %d, want 2", n)
		}
	})
}

func TestBuildReportsProgress(t *testing.T) {
	mcptest.Run(t, newServer, client.Config{}, func(t *testing.T, c *client.Client) {
		var steps []float64
		record := client.Options{Progress: func(p mcp.Progress) { steps = append(steps, p.Progress) }}
		got, err := client.Call[string](t.Context(), c, "build", Build{}, record)
		if got != "built" || err != nil || !slices.Equal(steps, []float64{1, 2, 3, 4}) {
			t.Errorf("got %q, %v after the steps %v", got, err, steps)
		}
	})
}

func TestBuildTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := mcptest.Connect(t, newServer(), client.Config{})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if _, err := c.CallTool(ctx, "build", Build{Seconds: 3600}); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want the deadline", err)
		}
	})
}
