package wire

import (
	"context"
	"io"
	"runtime"
	"sync"
)

// A LineWriter writes messages, one a line, in the order they were sent.
// Messages that are ready together share one write.
type LineWriter struct {
	out  io.Writer
	wake chan struct{}
	done chan struct{}

	mu      sync.Mutex
	pending []byte
	room    chan struct{} // closed when pending is taken; nil while no sender waits
	err     error         // why Send refuses
}

// maxPending is the backlog at which senders wait for the peer to read.
const maxPending = 256 << 10

// NewLineWriter starts a writer, which runs until Close or a failed write.
func NewLineWriter(out io.Writer) *LineWriter {
	w := &LineWriter{out: out, wake: make(chan struct{}, 1), done: make(chan struct{})}
	go w.run()
	return w
}

// Send queues the message that encode appends. It waits only while the peer is
// behind. After an error the message was certainly not written.
func (w *LineWriter) Send(ctx context.Context, encode func(dst []byte) []byte) error {
	w.mu.Lock()
	for w.err == nil && len(w.pending) >= maxPending {
		if w.room == nil {
			w.room = make(chan struct{})
		}
		room := w.room
		w.mu.Unlock()
		select {
		case <-room:
		case <-w.done:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		w.mu.Lock()
	}
	defer w.mu.Unlock()
	if w.err != nil {
		return w.err
	}
	if len(w.pending) == 0 {
		w.signal()
	}
	w.pending = append(encode(w.pending), '\n')
	return nil
}

// Close refuses further messages. Those already queued are still written.
func (w *LineWriter) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil {
		w.err = io.ErrClosedPipe
	}
	w.signal()
}

// Done is closed once the writer has stopped.
func (w *LineWriter) Done() <-chan struct{} { return w.done }

func (w *LineWriter) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *LineWriter) run() {
	defer close(w.done)
	var batch []byte
	for range w.wake {
		runtime.Gosched() // let the senders that are ready join this write
		var closed bool
		batch, closed = w.take(batch[:0])
		if len(batch) > 0 {
			if _, err := w.out.Write(batch); err != nil {
				w.mu.Lock()
				w.err, w.pending = err, nil
				w.mu.Unlock()
				return
			}
		}
		if closed {
			return
		}
		if cap(batch) > maxRetained {
			batch = nil
		}
	}
}

// take swaps the pending messages for an empty buffer.
func (w *LineWriter) take(empty []byte) (batch []byte, closed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	batch, w.pending = w.pending, empty
	if w.room != nil {
		close(w.room)
		w.room = nil
	}
	return batch, w.err != nil
}
