package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dari-mcp/dari/internal/wait"
	"github.com/dari-mcp/dari/mcp"
)

const (
	// hedgeAfter is how long a piped server may be silent before it is also sent initialize.
	hedgeAfter = 200 * time.Millisecond
	// hedgeGrace is how long a handshake waits for a discover result to beat it.
	hedgeGrace = 100 * time.Millisecond
)

// recallServer sets what is known about the server before it has been asked.
func (c *Client) recallServer() error {
	known, _, err := c.expectation(false)
	if known == nil {
		known = new(description)
	}
	c.server.Store(known)
	return err
}

// expectation returns what the mode, a saved result or a remembered verdict
// says about the server, or nil.
func (c *Client) expectation(distrustSaved bool) (_ *description, sse bool, err error) {
	mode, saved := c.config.Mode, new(description)
	if d := c.config.Discovered; d != nil && !distrustSaved {
		if saved.discovered, err = mcp.NewResult(d); err != nil {
			return nil, false, fmt.Errorf("the saved discover result: %w", err)
		}
		for _, version := range slices.Backward(mcp.Versions()) {
			if slices.Contains(d.SupportedVersions, version) && (mode != Legacy || version.Legacy()) {
				saved.version = version
			}
		}
	}
	if pinned := mcp.Version(mode); pinned.Modern() {
		if c.target.kind == viaSSE {
			return nil, false, fmt.Errorf("HTTP+SSE cannot carry version %s: use mode %q", pinned, Legacy)
		}
		return &description{version: pinned, discovered: saved.discovered}, false, nil
	}
	if saved.version != "" {
		return saved, false, nil
	}
	known, sse := c.recall()
	return known, sse, nil
}

// negotiate makes a link, on spare if that is not nil.
func (c *Client) negotiate(ctx context.Context, spare transport, distrustSaved bool) (*link, error) {
	if spare != nil {
		return c.probe(ctx, spare)
	}
	known, sse, err := c.expectation(distrustSaved)
	if err != nil {
		return nil, err
	}
	onlyLegacy := c.config.Mode == Legacy || c.target.kind == viaSSE
	if onlyLegacy || known != nil && known.version.Legacy() {
		l, err := c.openLegacy(ctx, sse, known == nil)
		if err == nil || known == nil || judge(nil, err) == noEvidence && !c.exited(ctx, err) {
			return l, err
		}
		if c.forget(); onlyLegacy {
			if sse {
				return c.openLegacy(ctx, false, true)
			}
			return nil, err
		}
		known = nil
	}
	t, err := c.open(ctx, false)
	if err != nil {
		return nil, err
	}
	if known != nil {
		l := c.modernLink(t, known)
		l.assumed.Store(c.config.Mode == Auto)
		return l, nil
	}
	l, err := c.probe(ctx, t)
	return l, t.routes().endIf(err)
}

// exited reports whether err is the end of a child process.
func (c *Client) exited(ctx context.Context, err error) bool {
	kind := mishapOf(err)
	return c.target.kind == viaCommand && ctx.Err() == nil && (kind == unsent || kind == broken)
}

func (c *Client) modernLink(t transport, d *description) *link {
	c.server.Store(d)
	t.routes().session.Store(nil) // a hedge may have begun one
	return &link{transport: t, version: d.version, Handler: mcp.HandlerFunc(func(ctx context.Context, req *mcp.Request) (*mcp.Result, error) {
		call := c.newCall(req)
		call.Meta.ProtocolVersion = d.version
		return c.exchange(ctx, t, call)
	})}
}

type outcome struct {
	res *mcp.Result
	err error
}

// probe finds out which era the server on t speaks.
func (c *Client) probe(ctx context.Context, t transport) (*link, error) {
	discover := make(chan outcome, 1)
	c.tasks.Go(func() { // may outlast the probe, to correct its verdict
		ctx, cancel := context.WithTimeout(c.life, c.config.Limits.StartTimeout+hedgeGrace)
		defer cancel()
		discover <- c.discover(ctx, t)
	})
	var hedge, grace <-chan time.Time
	if c.target.piped() {
		hedge = time.After(hedgeAfter)
	}
	var greeting *greeting
	var greeted <-chan struct{}
	for {
		select {
		case o := <-discover:
			return c.settle(ctx, t, o, greeting)
		case <-hedge:
			greeting = c.greet(ctx, t)
			greeted = greeting.done
		case <-greeted:
			if greeted = nil; greeting.err == nil { // a refusal may come from a modern server, which will answer the probe
				grace = time.After(hedgeGrace)
			}
		case <-grace:
			l, err := c.finishHandshake(ctx, greeting, true)
			c.tasks.Go(func() {
				if late := <-discover; judge(late.res, late.err) == isModern {
					c.remember(&description{version: mcp.Latest, discovered: tidyDiscovered(late.res)}, false)
				}
			})
			return l, err
		case <-ctx.Done():
			return nil, t.routes().explain(errors.New("it did not answer server/discover"))
		}
	}
}

// stuckInLegacy reports whether the hedge has cost a dual-era server its modern
// side. A handshake may bind the whole process, so one that took it is asked again.
func (c *Client) stuckInLegacy(ctx context.Context, g *greeting) bool {
	const patience = time.Second
	wait.For(ctx, g.done, patience)
	select {
	case <-g.done:
	default:
		return false
	}
	if g.err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	o := c.discover(ctx, g.session.transport)
	return judge(o.res, o.err) != isModern || o.res.Type == ""
}

// leaveLegacy starts the server afresh. If that cannot be, or could end a call,
// it completes the handshake instead.
func (c *Client) leaveLegacy(ctx context.Context, g *greeting, modern *description) (*link, error) {
	old := g.session.transport.routes()
	if c.target.kind != viaCommand || old.busy() {
		return c.finishHandshake(ctx, g, false)
	}
	old.end(errors.New("the server is being started again"))
	wait.For(ctx, old.closed, c.config.Limits.StartTimeout) // two runs may not get along
	t, err := c.open(ctx, false)
	if err != nil {
		return nil, err
	}
	return c.modernLink(t, modern), nil
}

func (c *Client) discover(ctx context.Context, t transport) (o outcome) {
	for range 2 {
		call := c.newCall(&mcp.Request{Method: mcp.MethodDiscover})
		c.identify(&call.Meta)
		call.Meta.ProtocolVersion = mcp.Latest
		if o.res, o.err = c.exchange(ctx, t, call); judge(o.res, o.err) != askAgain {
			break
		}
	}
	return o
}

// settle acts on the outcome of the probe. greeting is nil unless the probe was hedged.
func (c *Client) settle(ctx context.Context, t transport, o outcome, greeting *greeting) (l *link, err error) {
	switch verdict := judge(o.res, o.err); {
	case verdict == isModern:
		d := &description{version: mcp.Latest, discovered: tidyDiscovered(o.res)}
		c.remember(d, false)
		c.cache.seed(c.life, d.discovered, time.Now())
		if greeting != nil && c.stuckInLegacy(ctx, greeting) {
			return c.leaveLegacy(ctx, greeting, d)
		}
		return c.modernLink(t, d), nil
	case verdict == isLegacy && c.target.kind == viaHandler:
		t.routes().end(o.err)
		return c.openLegacy(ctx, false, true)
	case verdict == isLegacy:
		if greeting == nil {
			greeting = c.greet(ctx, t)
		}
		if l, err = c.handshake(ctx, greeting, true); err == nil {
			l.refusal = answerOf(o.err)
			return l, nil
		}
	case o.err == nil:
		return nil, fmt.Errorf("it speaks %q, and this client %q", supportedVersions(o.res), mcp.Versions())
	default:
		err = o.err
	}
	if c.exited(ctx, err) { // some legacy servers die of the probe
		return c.openLegacy(ctx, false, true)
	}
	return nil, err
}
