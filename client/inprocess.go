package client

import (
	"context"
	"sync/atomic"

	"github.com/dari-mcp/dari/mcp"
)

// handleInProcess calls h, which sees all of its caller's context, while the cache
// knows only the principal. So a private result for which h looked up any other
// value, found or not, loses its TTL and is served to nobody else.
func handleInProcess(ctx context.Context, h mcp.Handler, req *mcp.Request) (*mcp.Result, error) {
	if !cacheable(req) {
		return h.Handle(ctx, req)
	}
	values := &watchedValues{Context: ctx}
	// These two layers answer the look-ups for the principal and for cancellation.
	inner, cancel := context.WithCancel(values)
	defer cancel()
	values.read.Store(false)
	res, err := h.Handle(mcp.WithPrincipal(inner, mcp.PrincipalFrom(ctx)), req)
	if res == nil || res.Cache.Scope == mcp.CachePublic || !values.read.Load() {
		return res, err
	}
	personal := *res
	personal.Cache = mcp.CacheHint{Scope: mcp.CachePrivate}
	return &personal, err
}

// watchedValues is a context that notices a look-up.
type watchedValues struct {
	context.Context
	read atomic.Bool
}

func (w *watchedValues) Value(key any) any {
	w.read.Store(true)
	return w.Context.Value(key)
}
