package gateway

import (
	"sync"

	"github.com/dari-mcp/dari/mcp"
)

// maxOutboxBytes bounds the notifications that wait for one request's client.
const maxOutboxBytes = 4 << 20

// An outbox keeps a client that reads slowly from holding up an upstream's
// connection, which other callers share.
type outbox struct {
	notify func(mcp.Notification)
	sender sync.WaitGroup

	mu              sync.Mutex
	queue           []mcp.Notification
	bytes           int
	sending, closed bool
}

func weight(n mcp.Notification) int { return len(n.Params) + 64 }

// put never blocks. It reports whether older notifications were dropped to make room.
func (o *outbox) put(n mcp.Notification) (dropped bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return false
	}
	for len(o.queue) > 0 && o.bytes+weight(n) > maxOutboxBytes {
		o.shift()
		dropped = true
	}
	o.queue, o.bytes = append(o.queue, n), o.bytes+weight(n)
	if !o.sending {
		o.sending = true
		o.sender.Go(o.send)
	}
	return dropped
}

func (o *outbox) shift() (n mcp.Notification) {
	n, o.queue[0] = o.queue[0], n
	o.queue, o.bytes = o.queue[1:], o.bytes-weight(n)
	return n
}

func (o *outbox) send() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.queue) > 0 {
		n := o.shift()
		o.mu.Unlock()
		o.notify(n)
		o.mu.Lock()
	}
	o.sending = false
}

// close returns when all that was put has been sent.
func (o *outbox) close() {
	o.mu.Lock()
	o.closed = true
	o.mu.Unlock()
	o.sender.Wait()
}
