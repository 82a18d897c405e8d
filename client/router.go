package client

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dari-mcp/dari/internal/jsonx"
	"github.com/dari-mcp/dari/internal/wire"
	"github.com/dari-mcp/dari/mcp"
)

const (
	// farewell bounds a message that nobody waits for: a cancellation, or the end of a session.
	farewell = 2 * time.Second
	// afterlife is how long a cancelled call may still be the cause of what a server sends.
	afterlife = 30 * time.Second
)

// A router matches a transport's incoming messages to its calls.
type router struct {
	c *Client
	// write sends a notification or a response.
	write func(ctx context.Context, message []byte) error
	// explain adds what else the transport knows to the error of a silent server.
	explain func(error) error
	// alive ends, with the cause, when the transport can take no more requests.
	alive context.Context
	end   context.CancelCauseFunc
	// closed is closed once the transport has been released.
	closed chan struct{}
	// session is nil until a handshake begins.
	session atomic.Pointer[session]

	mu    sync.Mutex
	calls map[mcp.ID]*call
	// oneWay is set from a message that has no answer until the next response.
	oneWay bool
	// abandoned is the latest time at which a cancelled call may be running, and
	// abandonedID that call, if there is only one.
	abandoned   time.Time
	abandonedID mcp.ID
	cancelling  sync.WaitGroup
	closing     bool
}

func newRouter(c *Client, write func(context.Context, []byte) error) *router {
	r := &router{c: c, write: write, explain: func(err error) error { return err }, closed: make(chan struct{}), calls: map[mcp.ID]*call{}}
	r.alive, r.end = context.WithCancelCause(c.life)
	return r
}

func (r *router) routes() *router { return r }

func (r *router) endIf(err error) error {
	if err != nil {
		r.end(withoutMishap(err))
	}
	return err
}

// fail ends the router and, with it, every call.
func (r *router) fail(cause error) {
	r.end(cause)
	r.failCalls(&mishap{broken, cause})
}

func (r *router) failCalls(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, call := range r.calls {
		call.finish(nil, err)
	}
}

func (r *router) send(ctx context.Context, message []byte) error {
	r.mu.Lock()
	r.oneWay = true
	r.mu.Unlock()
	r.c.trace(true, message)
	return r.write(ctx, message)
}

// add registers a call that is about to be sent. remove must follow.
func (r *router) add(call *call) error {
	call.reply = make(chan outcome, 1)
	if call.Notify != nil && (call.Meta.ProgressToken != "" || call.level != "" || call.Method == mcp.MethodListen) {
		call.events = make(chan mcp.Notification, 64)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.alive.Err() != nil {
		return &mishap{unsent, withoutCause(context.Cause(r.alive))}
	}
	r.calls[call.ID] = call
	return nil
}

func (r *router) remove(call *call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.calls, call.ID)
}

func (r *router) busy() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.calls) > 0
}

// finish delivers the first outcome of a call.
func (call *call) finish(res *mcp.Result, err error) {
	select {
	case call.reply <- outcome{res, err}:
	default:
	}
}

// wait runs the call's notifications on the caller's goroutine until it is answered.
func (call *call) wait() (*mcp.Result, error) {
	for {
		select {
		case n := <-call.events:
			call.Notify(n)
		case o := <-call.reply:
			for range len(call.events) {
				call.Notify(<-call.events)
			}
			return o.res, o.err
		case <-call.ctx.Done():
			return nil, call.ctx.Err()
		}
	}
}

// cancel tells the server, in the background, that nobody waits for call any more.
func (r *router) cancel(call *call) {
	if call.Method == wire.MethodInitialize || call.Method == mcp.MethodDiscover {
		return // one must not be cancelled, and the other's server may not know how
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if mayAsk(call.Method) {
		if r.abandonedID = call.ID; time.Now().Before(r.abandoned) {
			r.abandonedID = ""
		}
		r.abandoned = time.Now().Add(afterlife)
	}
	if r.closing || r.alive.Err() != nil {
		return
	}
	message := wire.AppendCall(nil, "", wire.MethodCancelled, jsonx.AppendMember(nil, "requestId", []byte(call.ID)))
	r.cancelling.Go(func() {
		ctx, cancel := context.WithTimeout(r.c.patience, farewell)
		defer cancel()
		if err := r.send(ctx, message); err != nil {
			r.c.config.Logger.Debug("cannot send a cancellation", "reason", err)
		}
	})
}

// finishSending lets cancellations leave before the transport closes.
func (r *router) finishSending() {
	r.mu.Lock()
	r.closing = true
	r.mu.Unlock()
	r.cancelling.Wait()
}
