package client

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dari-mcp/dari/internal/wait"
	"github.com/dari-mcp/dari/mcp"
)

// A link is a transport on which a version has been agreed.
type link struct {
	mcp.Handler
	transport transport
	version   mcp.Version
	// assumed is set until an answer confirms a verdict that was saved or remembered.
	assumed atomic.Bool
	// refusal is how a legacy server met the probe, if it was with an error.
	refusal *mcp.Error
}

// A dialer holds the link, and makes one attempt at a time for all who need it.
type dialer struct {
	current atomic.Pointer[link]
	// opened is the router of the latest transport.
	opened atomic.Pointer[router]

	mu      sync.Mutex
	attempt *attempt
	// spare is a transport whose era is in doubt, to be probed instead of a new one.
	spare transport
	// distrust is set once Config.Discovered has proved wrong.
	distrust bool

	// Only the attempt in progress uses these.
	started  time.Time
	restarts int
}

type attempt struct {
	done chan struct{}
	link *link
	err  error
}

// link returns the live link, waiting for a new one if there is none.
func (c *Client) link(ctx context.Context) (*link, error) {
	d := &c.dialer
	if l := d.current.Load(); l != nil && l.transport.routes().alive.Err() == nil {
		return l, nil
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	a := c.joinAttempt()
	select {
	case <-a.done:
		return a.link, a.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *Client) joinAttempt() *attempt {
	d := &c.dialer
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.attempt != nil {
		return d.attempt
	}
	a := &attempt{done: make(chan struct{})}
	old := d.current.Load()
	if old != nil && old.transport.routes().alive.Err() == nil {
		a.link = old
		close(a.done)
		return a
	}
	if d.spare != nil && d.spare.routes().alive.Err() != nil {
		d.spare = nil
	}
	spare, distrust := d.spare, d.distrust
	if !c.spawn(func() { c.runAttempt(a, old, spare, distrust) }) {
		a.err = ErrClosed
		close(a.done)
		return a
	}
	d.attempt = a
	return a
}

// runAttempt does not depend on any caller, so a slow start survives impatient ones.
func (c *Client) runAttempt(a *attempt, old *link, spare transport, distrust bool) {
	d := &c.dialer
	if old != nil && old.assumed.Load() { // it ended without ever answering
		c.forget()
		distrust = true
	}
	if spare == nil && c.target.kind == viaCommand {
		d.pace(c.life)
	}
	limit := c.config.Limits.StartTimeout
	ctx, cancel := context.WithTimeout(c.life, limit)
	defer cancel()
	switch a.link, a.err = c.negotiate(ctx, spare, distrust); {
	case a.err == nil:
	case c.life.Err() != nil:
		a.err = ErrClosed
	case ctx.Err() != nil && !errors.Is(a.err, mcp.ErrUnauthorized):
		a.err = c.unreachable(fmt.Errorf("no answer within Limits.StartTimeout, %v: %w", limit, withoutCause(a.err)))
	default:
		a.err = c.unreachable(withoutMishap(a.err))
	}
	d.mu.Lock()
	if d.attempt, d.distrust = nil, distrust; a.err == nil {
		d.spare = nil
	}
	d.current.Store(a.link)
	d.mu.Unlock()
	close(a.done)
}

// withoutMishap keeps a failed probe from passing for a request that may have run.
func withoutMishap(err error) error {
	if m, ok := errors.AsType[*mishap](err); ok {
		return m.cause
	}
	return err
}

// pace delays the start of a child that keeps dying.
func (d *dialer) pace(ctx context.Context) {
	const healthy = 2 * maxCallBackoff
	if time.Since(d.started) > healthy {
		d.restarts = 0
	} else {
		wait.Sleep(ctx, time.Until(d.started.Add(backoff(d.restarts, maxCallBackoff))))
		d.restarts++
	}
	d.started = time.Now()
}

// unlink makes the next request probe l's transport again.
func (c *Client) unlink(l *link) {
	d := &c.dialer
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.current.CompareAndSwap(l, nil) {
		c.forget()
		d.spare, d.distrust = l.transport, true
	}
}
