package client

import (
	"context"
	"fmt"
	"time"

	"github.com/dari-mcp/dari/internal/jsonx"
	"github.com/dari-mcp/dari/internal/wire"
	"github.com/dari-mcp/dari/mcp"
)

// A greeting is an initialize request, whose outcome is set once done closes.
type greeting struct {
	outcome
	session *session
	done    chan struct{}
}

// openLegacy makes a link on a new transport, with no probe.
func (c *Client) openLegacy(ctx context.Context, sse, remember bool) (*link, error) {
	t, err := c.open(ctx, sse || c.target.kind == viaHandler)
	if err != nil {
		return nil, err
	}
	l, err := c.handshake(ctx, c.greet(ctx, t), remember)
	return l, t.routes().endIf(err)
}

// greet starts a handshake. From then on the server may send requests of its own.
func (c *Client) greet(ctx context.Context, t transport) *greeting {
	g := &greeting{session: newSession(c, t), done: make(chan struct{})}
	t.routes().session.Store(g.session)
	params := object("protocolVersion", c.config.HandshakeVersion)
	params = jsonx.AppendMember(jsonx.AppendMember(params, "capabilities", c.capabilities), "clientInfo", c.info)
	c.tasks.Go(func() {
		defer close(g.done)
		g.res, g.err = c.exchange(ctx, t, c.newCall(&mcp.Request{Method: wire.MethodInitialize, Extra: params}))
	})
	return g
}

// handshake waits for a greeting, and falls back to HTTP+SSE if that is refused.
func (c *Client) handshake(ctx context.Context, g *greeting, remember bool) (*link, error) {
	<-g.done
	t := g.session.transport
	if g.err == nil {
		return c.finishHandshake(ctx, g, remember)
	}
	if ctx.Err() != nil {
		return nil, t.routes().explain(fmt.Errorf("it did not answer %s", wire.MethodInitialize))
	}
	if _, ok := t.(*streamable); !ok || !suggestsSSE(g.err) {
		return nil, g.err
	}
	l, err := c.openLegacy(ctx, true, true)
	if err == nil {
		t.routes().end(g.err)
	} else if judge(nil, err) == isLegacy {
		err = g.err // no such transport either, and the first refusal says more
	}
	return l, err
}

func (c *Client) finishHandshake(ctx context.Context, g *greeting, remember bool) (*link, error) {
	s := g.session
	version := member[mcp.Version](g.res.Body, "protocolVersion")
	if !version.Legacy() {
		return nil, &mishap{unreadable, fmt.Errorf("its handshake chose version %.40q, which this client does not speak", version)}
	}
	restated := *g.res
	restated.Type, restated.Cache = "", mcp.CacheHint{}
	restated.Body = jsonx.With(jsonx.With(restated.Body, "protocolVersion", nil), "supportedVersions", fmt.Appendf(nil, "[%q]", version))
	s.discovered = tidyDiscovered(&restated)
	s.capabilities = member[mcp.ServerCapabilities](s.discovered.Body, "capabilities")

	web, onHTTP := s.transport.(*streamable)
	if onHTTP {
		web.version.Store(&version)
	}
	if err := s.transport.routes().send(ctx, wire.AppendCall(nil, "", wire.MethodInitialized, nil)); err != nil {
		return nil, err
	}
	if s.began = time.Now(); onHTTP {
		c.tasks.Go(func() { web.receivePushes(s) })
	} else {
		close(s.pushTried)
	}
	d := &description{version: version, discovered: s.discovered}
	if c.server.Store(d); remember {
		c.remember(d, c.target.remote() && !onHTTP)
	}
	return &link{Handler: s, transport: s.transport, version: version}, nil
}
