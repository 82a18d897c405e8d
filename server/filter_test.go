package server_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dari-mcp/dari/mcp"
	"github.com/dari-mcp/dari/server"
)

func TestTheFilterDecidesOnEachUpdate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var revoked atomic.Bool
		s, _ := newServer(server.Config{Filter: func(_ context.Context, item server.Item) bool {
			return item.Name == "x:open" || item.Name == "x:revoked" && !revoked.Load()
		}})
		read := func(context.Context, server.Read) (string, error) { return "", nil }
		for _, uri := range []string{"x:hidden", "x:revoked", "x:open"} {
			server.AddResource(s, server.Resource{URI: uri}, read)
		}
		const followed = `{"resourceSubscriptions":["x:hidden","x:later","x:revoked","x:open"]}`
		c := openStream(t, s)
		// Leaving a URI out of the acknowledgement would show that it exists.
		want(t, c.call(modern(1, "subscriptions/listen", `"notifications":`+followed)), "params.notifications", followed)
		server.AddResource(s, server.Resource{URI: "x:later"}, read)
		revoked.Store(true)
		for _, uri := range []string{"x:hidden", "x:later", "x:revoked", "x:open"} {
			if err := s.Announce(t.Context(), mcp.Change{Kind: mcp.ResourceUpdated, URI: uri}); err != nil {
				t.Fatal(err)
			}
		}
		want(t, c.next(), "params.uri", `"x:open"`)
	})
}

func TestAFilteredReadIsNeverPublic(t *testing.T) {
	public := mcp.CacheHint{TTL: time.Hour, Scope: mcp.CachePublic}
	s, _ := newServer(server.Config{
		Cache:  map[string]mcp.CacheHint{mcp.MethodReadResource: public},
		Filter: func(context.Context, server.Item) bool { return true },
	})
	server.AddResource(s, server.Resource{URI: "x:a"}, func(context.Context, server.Read) (string, error) { return "", nil })
	got := handle(t.Context(), t, s, &mcp.Request{Method: mcp.MethodReadResource, URI: "x:a"}).Cache
	if got != (mcp.CacheHint{TTL: time.Hour, Scope: mcp.CachePrivate}) {
		t.Errorf("the hint is %+v", got)
	}
}

func TestTheFilterSeesMiddlewaresValuesForALegacySubscription(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type tenantKey struct{}
		s, _ := newServer(server.Config{
			Middleware: []mcp.Middleware{func(next mcp.Handler) mcp.Handler {
				return mcp.HandlerFunc(func(ctx context.Context, req *mcp.Request) (*mcp.Result, error) {
					return next.Handle(context.WithValue(ctx, tenantKey{}, "x:mine"), req)
				})
			}},
			Filter: func(ctx context.Context, item server.Item) bool { return ctx.Value(tenantKey{}) == item.Name },
		})
		server.AddResource(s, server.Resource{URI: "x:mine"}, func(context.Context, server.Read) (string, error) { return "", nil })
		c := openSession(t, s, mcp.LatestLegacy)
		want(t, c.call(legacy(1, "resources/subscribe", `"uri":"x:mine"`)), "result", "{}")
		if err := s.Announce(t.Context(), mcp.Change{Kind: mcp.ResourceUpdated, URI: "x:mine"}); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		want(t, c.call(legacy(2, "ping", "")), "params.uri", `"x:mine"`)
	})
}
