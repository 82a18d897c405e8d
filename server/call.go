package server

import (
	"context"
	"math"
	"sync"

	"github.com/dari-mcp/dari/internal/jsonx"
	"github.com/dari-mcp/dari/mcp"
)

// A call is a request inside the core, and the context that its handler gets.
type call struct {
	context.Context
	server *Server
	req    *mcp.Request

	sending  sync.Mutex
	finished bool
	reported bool
	progress float64

	asking   sync.Mutex
	askable  bool
	dialogue *dialogue // nil until there is a question or an answer
	// unspent says that the handler stopped before it could act, so a call
	// that runs once may still be run.
	unspent bool
	// interrupted says that the handler's context ended while it ran.
	interrupted bool
}

type callKey struct{}

func (c *call) Value(key any) any {
	if key == (callKey{}) {
		return c
	}
	return c.Context.Value(key)
}

func callFrom(ctx context.Context) *call {
	c, _ := ctx.Value(callKey{}).(*call)
	return c
}

// RequestFrom returns the request that a handler's context belongs to, with the
// client's version, capabilities and _meta. It is nil outside a handler.
func RequestFrom(ctx context.Context) *mcp.Request {
	if c := callFrom(ctx); c != nil {
		return c.req
	}
	return nil
}

// Progress tells the client how far the request has come, if it asked to know.
// total is 0 when it is not known. A report that does not advance is dropped.
func Progress(ctx context.Context, done, total float64, message string) {
	c := callFrom(ctx)
	if c == nil || c.req.Meta.ProgressToken == "" || math.IsNaN(done+total) || math.IsInf(done+total, 0) {
		return
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	if c.reported && done <= c.progress {
		return
	}
	c.reported, c.progress = true, done
	notifyLocked(c, mcp.MethodProgress, &mcp.Progress{Token: c.req.Meta.ProgressToken, Progress: done, Total: total, Message: message})
}

func notify[T any](c *call, method string, params *T) {
	c.sending.Lock()
	defer c.sending.Unlock()
	notifyLocked(c, method, params)
}

func notifyLocked[T any](c *call, method string, params *T) {
	if c.finished || c.req.Notify == nil {
		return
	}
	encoded, err := jsonx.Marshal(params)
	if err != nil {
		c.server.config.Logger.Error("a notification cannot be encoded", "method", method, "error", err)
		return
	}
	c.req.Notify(mcp.Notification{Method: method, Params: encoded})
}

// finish silences goroutines that outlive the handler.
func (c *call) finish() {
	c.sending.Lock()
	defer c.sending.Unlock()
	c.finished = true
}
