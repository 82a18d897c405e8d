package gateway_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dari-mcp/dari/client"
	"github.com/dari-mcp/dari/gateway"
	"github.com/dari-mcp/dari/mcp"
	"github.com/dari-mcp/dari/server"
)

func TestParallelCallsKeepToOneSession(t *testing.T) {
	for stateless, wanted := range map[bool]struct {
		sessions string
		took     time.Duration
	}{false: {"1", 3 * time.Minute}, true: {"3", time.Minute}} {
		inBubble(t, func(t *testing.T) {
			b := newBackend("b", server.Config{})
			server.AddTool(b.Server, server.Tool{Name: "slow"}, func(context.Context, none) (string, error) {
				time.Sleep(time.Minute)
				return "done", nil
			})
			entry := b.entry("b", client.Legacy)
			entry.Stateless = stateless
			g, began := open(t, gateway.Config{KeepNames: true}, entry), time.Now()
			var calls sync.WaitGroup
			for range 3 {
				calls.Go(func() { want(t, textOf(g.Handle(t.Context(), asking(call("slow", `{}`)))), "done") })
			}
			calls.Wait()
			want(t, time.Since(began).Round(time.Minute), wanted.took)
			wantMetric(t, g, `upstream_connections{server="b"} `+wanted.sessions)
		})
	}
}

func TestNobodyWaitsForAnothersAnswer(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		b, proceed := newBackend("b", server.Config{}), make(chan struct{})
		server.AddTool(b.Server, server.Tool{Name: "later"}, func(ctx context.Context, _ none) (text, error) {
			<-proceed
			return server.Ask[text](ctx, "q", "never answered")
		})
		g := open(t, gateway.Config{KeepNames: true}, b.entry("b", client.Legacy))
		go func() {
			want(t, must(g.Handle(t.Context(), asking(call("later", `{}`)))).Type, mcp.ResultInputRequired)
		}()
		time.Sleep(time.Second)
		second := make(chan string, 1)
		go func() { second <- textOf(g.Handle(t.Context(), asking(call("name", `{}`)))) }()
		synctest.Wait()
		want(t, len(second), 0)
		close(proceed)
		time.Sleep(2 * time.Second)
		want(t, len(second), 1)
		want(t, <-second, "b")
	})
}
