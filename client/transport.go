package client

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"

	"github.com/dari-mcp/dari/internal/jsonx"
	"github.com/dari-mcp/dari/internal/wire"
	"github.com/dari-mcp/dari/mcp"
)

// A transport carries requests to a server, whatever its era.
type transport interface {
	// roundTrip returns the server's answer, a *mishap, or the error of the call's context.
	roundTrip(*call) (*mcp.Result, error)
	// routes returns the router that takes the transport's incoming messages.
	routes() *router
	// close releases a transport whose router has ended, in a hurry once ctx has.
	close(ctx context.Context)
}

// A call is one attempt at a request, as it goes on the wire.
type call struct {
	mcp.Request
	ctx context.Context
	// level is the log level that the caller asked for, whichever way the server is told.
	level mcp.LogLevel

	// A router delivers to these.
	events chan mcp.Notification
	reply  chan outcome
	// acknowledged is set once the server has agreed to a listen.
	acknowledged atomic.Bool
}

func (c *Client) newCall(req *mcp.Request) *call {
	call := &call{Request: *req, level: req.Meta.LogLevel}
	if call.Notify == nil && call.level != "" {
		call.Notify = c.unclaimed
	}
	return call
}

// exchange gives call an id and a deadline, and sends it.
func (c *Client) exchange(parent context.Context, t transport, call *call) (*mcp.Result, error) {
	limits := &c.config.Limits
	if len(call.Arguments)+len(call.Extra) > limits.MessageBytes {
		return nil, fmt.Errorf("the request is larger than Limits.MessageBytes, %d", limits.MessageBytes)
	}
	if err := parent.Err(); err != nil {
		return nil, err
	}
	var cancel context.CancelFunc
	if _, bounded := parent.Deadline(); bounded || limits.CallTimeout < 0 || call.Method == mcp.MethodListen {
		call.ctx, cancel = context.WithCancel(parent)
	} else {
		call.ctx, cancel = context.WithTimeout(parent, limits.CallTimeout)
	}
	defer cancel()
	id, open := c.enter(cancel)
	if !open {
		return nil, ErrClosed
	}
	defer c.leave(id)
	call.setID(mcp.ID(strconv.FormatUint(id, 10)))

	res, err := t.roundTrip(call)
	switch {
	case err == nil || call.ctx.Err() == nil || parent.Err() != nil || answerOf(err) != nil:
		return res, err
	case c.life.Err() != nil:
		return nil, &mishap{overdue, ErrClosed}
	}
	return nil, &mishap{overdue, fmt.Errorf("no answer within Limits.CallTimeout, %v: %w", limits.CallTimeout, context.DeadlineExceeded)}
}

// enter numbers a call and lets Shutdown cancel it.
func (c *Client) enter(cancel context.CancelFunc) (id uint64, open bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() != nil {
		return 0, false
	}
	c.lastID++
	c.inFlight[c.lastID] = cancel
	return c.lastID, true
}

func (c *Client) leave(id uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.inFlight, id)
}

// setID also makes the id the progress token, since callers' tokens may collide.
func (call *call) setID(id mcp.ID) {
	call.ID = id
	token, notify := call.Meta.ProgressToken, call.Notify
	if token == "" {
		return
	}
	if call.Meta.ProgressToken = id; notify != nil {
		call.Notify = func(n mcp.Notification) {
			if n.Method == mcp.MethodProgress {
				n.Params = jsonx.With(n.Params, wire.MetaProgressToken, []byte(token))
			}
			notify(n)
		}
	}
}

func (call *call) encode(dst []byte) []byte { return wire.AppendRequest(dst, call.ID, &call.Request) }

// bytes encodes the call into a buffer of its own.
func (call *call) bytes() []byte {
	const envelope = 320
	meta := &call.Meta
	return call.encode(make([]byte, 0, envelope+len(call.Arguments)+len(call.Extra)+len(meta.ClientInfo)+len(meta.ClientCapabilities)+len(meta.Extra)))
}

// direct is the transport that calls a handler.
type direct struct {
	*router
	handler mcp.Handler
}

func (d *direct) close(context.Context) {}

func (d *direct) roundTrip(call *call) (*mcp.Result, error) {
	c := d.c
	call.Ask = nil // questions come back as results, as they do over a wire
	if notify := call.Notify; notify != nil {
		call.Notify = func(n mcp.Notification) {
			if c.config.Trace != nil {
				c.trace(false, wire.AppendCall(nil, "", n.Method, n.Params))
			}
			if change, ok := changeOf(n); ok {
				c.changed(change)
			}
			notify(n)
		}
	}
	if c.config.Trace != nil {
		c.trace(true, call.bytes())
	}
	res, err := handleInProcess(call.ctx, d.handler, &call.Request)
	switch {
	case call.ctx.Err() != nil: // a peer's answer would not have been heard
		return nil, call.ctx.Err()
	case res == nil && err == nil:
		return nil, &mishap{unreadable, fmt.Errorf("%T returned neither a result nor an error", d.handler)}
	case c.config.Trace != nil && (err == nil || answerOf(err) != nil):
		c.trace(false, wire.AppendResponse(nil, call.ID, res, answerOf(err)))
	}
	return res, err
}
