package server

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/dari-mcp/dari/internal/jsonx"
	"github.com/dari-mcp/dari/internal/wire"
	"github.com/dari-mcp/dari/mcp"
)

// A peer is a client whose messages can refer to each other: the other end of a
// stream, or this replica's view of a legacy HTTP session.
type peer struct {
	id    string                  // of the session in the store; empty for a stream
	state atomic.Pointer[session] // nil before a handshake
	conn  *conn                   // nil for a Streamable HTTP session

	updating sync.Mutex

	mu       sync.Mutex
	calls    map[mcp.ID]*exchange
	awaiting map[mcp.ID]chan *wire.Message // pushed requests
	feed     *feed
}

// Why a request's context ends, other than with its connection.
var (
	errCancelled = errors.New("the client cancelled the request")
	errPeerGone  = errors.New("the client's connection or session has ended")
)

func (p *peer) session() *session {
	if p == nil {
		return nil
	}
	return p.state.Load()
}

// begin gives x a context that the peer can cancel by id.
func (p *peer) begin(ctx context.Context, x *exchange) {
	x.Context, x.cancel = context.WithCancelCause(ctx)
	x.peer = p
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.calls[x.msg.ID] != nil {
		x.refuse(mcp.Errorf(mcp.CodeInvalidRequest, "A request with this id is already in flight"))
		return
	}
	if p.calls == nil {
		p.calls = map[mcp.ID]*exchange{}
	}
	p.calls[x.msg.ID] = x
}

// end frees x's id, and reports whether the client still wants an answer.
func (p *peer) end(x *exchange) bool {
	p.mu.Lock()
	if p.calls[x.msg.ID] == x {
		delete(p.calls, x.msg.ID)
	}
	p.mu.Unlock()
	x.cancel(nil)
	return !errors.Is(context.Cause(x.Context), errCancelled)
}

// cancelCalls ends the requests in flight that match.
func (p *peer) cancelCalls(match func(*exchange) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, x := range p.calls {
		if match(x) {
			x.cancel(errPeerGone)
		}
	}
}

func everyCall(*exchange) bool { return true }

// deliver takes a cancellation or an answer, and reports whether what it refers to is here.
func (p *peer) deliver(m *wire.Message) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if m.IsResponse() {
		answer := p.awaiting[m.ID]
		if answer != nil {
			delete(p.awaiting, m.ID)
			answer <- m
		}
		return answer != nil
	}
	if m.Method != wire.MethodCancelled {
		return true
	}
	x := p.calls[mcp.ID(jsonx.Member(m.Params, "requestId"))]
	if x != nil {
		cause := errCancelled
		if reason, _ := jsonx.Unquote(jsonx.Member(m.Params, "reason")); reason != "" {
			cause = fmt.Errorf("%w: %.200q", errCancelled, reason)
		}
		x.cancel(cause)
	}
	return x != nil
}

// await returns where the answer to id will arrive, until forget is called.
func (p *peer) await(id mcp.ID) (answer <-chan *wire.Message, forget func()) {
	arrival := make(chan *wire.Message, 1)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.awaiting == nil {
		p.awaiting = map[mcp.ID]chan *wire.Message{}
	}
	p.awaiting[id] = arrival
	return arrival, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.awaiting, id)
	}
}

// close ends everything that the peer has open here.
func (p *peer) close() {
	p.cancelCalls(everyCall)
	if f := p.currentFeed(); f != nil {
		f.stop()
	}
	if p.conn != nil {
		p.conn.cancel(errPeerGone)
	}
}
