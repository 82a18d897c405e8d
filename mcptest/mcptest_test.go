package mcptest_test

import (
	"context"
	"net/http"
	"slices"
	"testing"

	"github.com/dari-mcp/dari/client"
	"github.com/dari-mcp/dari/mcp"
	"github.com/dari-mcp/dari/mcptest"
	"github.com/dari-mcp/dari/server"
)

func newServer() *server.Server {
	s := server.New(server.Config{Name: "test"})
	calls := 0
	server.AddTool(s, server.Tool{Name: "count"}, func(context.Context, struct{}) (int, error) {
		calls++
		return calls, nil
	})
	server.AddTool(s, server.Tool{Name: "whoami"}, func(ctx context.Context, _ struct{}) (string, error) {
		return mcp.PrincipalFrom(ctx).ID, nil
	})
	server.AddTool(s, server.Tool{Name: "think"}, func(ctx context.Context, _ struct{}) ([]mcp.Content, error) {
		hello := mcp.SamplingMessage{Role: mcp.RoleUser, Content: mcp.Blocks{mcp.Text("Hello.")}}
		reply, err := server.Sample(ctx, "reply", mcp.SamplingRequest{MaxTokens: 10, Messages: []mcp.SamplingMessage{hello}})
		if err != nil {
			return nil, err
		}
		return reply.Content, nil
	})
	return s
}

func TestRunUsesEachEraWithANewServer(t *testing.T) {
	var versions []mcp.Version
	mcptest.Run(t, newServer, client.Config{Sample: mcptest.Reply("Hi.")}, func(t *testing.T, c *client.Client) {
		versions = append(versions, c.ProtocolVersion())
		if info := c.ServerInfo(); info == nil || info.Name != "test" {
			t.Errorf("server info: got %v", info)
		}
		if calls := mcptest.Call[int](t, c, "count", nil); calls != 1 {
			t.Errorf("got call %d, want the first", calls)
		}
		if got := mcptest.Call[string](t, c, "think", nil); got != "Hi." {
			t.Errorf("got %q, want the reply", got)
		}
	})
	if want := []mcp.Version{mcp.Latest, mcp.LatestLegacy}; !slices.Equal(versions, want) {
		t.Errorf("ran in %v, want %v", versions, want)
	}
}

func newHandler() http.Handler {
	s := newServer()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.ServeHTTP(w, r.WithContext(mcp.WithPrincipal(r.Context(), mcp.Principal{ID: r.Header.Get("X-User")})))
	})
}

func TestWhoami(t *testing.T) {
	config := client.Config{Header: http.Header{"X-User": {"reader"}}}
	mcptest.RunHTTP(t, newHandler, config, func(t *testing.T, c *client.Client) {
		if got := mcptest.Call[string](t, c, "whoami", nil); got != "reader" {
			t.Errorf("got %q, want reader", got)
		}
	})
}

// fatalities counts the calls that would have ended a test.
type fatalities struct {
	testing.TB
	count int
}

func (f *fatalities) Fatalf(string, ...any) { f.count++ }

func TestCallEndsTheTestOnAnError(t *testing.T) {
	c, spy := mcptest.Connect(t, newServer(), client.Config{}), &fatalities{TB: t}
	mcptest.Call[int](spy, c, "count", map[string]int{"surplus": 1})
	if spy.count != 1 {
		t.Errorf("got %d fatal errors, want 1", spy.count)
	}
}
