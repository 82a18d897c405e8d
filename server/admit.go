package server

import (
	"io"
	"net/http"
	"sync/atomic"

	"github.com/dari-mcp/dari/internal/wire"
	"github.com/dari-mcp/dari/mcp"
)

// A gauge counts work in progress, up to a limit.
type gauge struct {
	count atomic.Int64
	limit int64
	name  string
}

func (g *gauge) full() *mcp.Error {
	return mcp.Errorf(mcp.CodeUnavailable, "The server is at its limit of %d %s. Try again later.", g.limit, g.name)
}

var errShuttingDown = mcp.Errorf(mcp.CodeUnavailable, "The server is shutting down")

// admit counts a request against its limit. The caller leaves the gauge unless
// there is an error.
func (s *Server) admit(method string) (*gauge, *mcp.Error) {
	g := &s.calls
	if method == mcp.MethodListen {
		g = &s.streams
	}
	count := g.count.Add(1)
	switch {
	case s.closing.Err() != nil:
		g.leave()
		return nil, errShuttingDown
	case count > g.limit:
		g.leave()
		return nil, g.full()
	}
	if !s.serving.Load() {
		s.serving.Store(true)
	}
	return g, nil
}

// leave does nothing on the nil gauge of a refused request.
func (g *gauge) leave() {
	if g != nil {
		g.count.Add(-1)
	}
}

// smallMessage is the size up to which a message takes none of Limits.InFlightBytes,
// so that large requests cannot keep out ordinary calls and cancellations.
const smallMessage = 16 << 10

// A share is what one message holds of Limits.InFlightBytes.
type share struct {
	of    *gauge
	bytes int64
}

// grow makes the share enough for a message of that size.
func (h *share) grow(size int) *mcp.Error {
	if size <= smallMessage {
		return nil
	}
	more := max(int64(size)-h.bytes, 0)
	if h.of.count.Add(more) > h.of.limit {
		h.of.count.Add(-more)
		return h.of.full()
	}
	h.bytes += more
	return nil
}

func (h *share) release() {
	if h.bytes != 0 {
		h.of.count.Add(-h.bytes)
		h.bytes = 0
	}
}

// read returns r's body, for which the share grows as it arrives.
func (h *share) read(r *http.Request, limit int) ([]byte, error) {
	if 0 <= r.ContentLength && r.ContentLength <= smallMessage {
		return wire.ReadBody(r.Body, r.ContentLength, limit)
	}
	body := &countedBody{source: r.Body, held: *h}
	defer func() { *h = body.held }()
	return wire.ReadBody(body, r.ContentLength, limit)
}

// A countedBody counts what it has delivered, and the room that is waiting for more.
type countedBody struct {
	source    io.Reader
	held      share
	delivered int
}

func (b *countedBody) Read(p []byte) (int, error) {
	if busy := b.held.grow(b.delivered + len(p)); busy != nil {
		return 0, busy
	}
	n, err := b.source.Read(p)
	b.delivered += n
	return n, err
}
