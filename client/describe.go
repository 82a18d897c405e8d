package client

import (
	"bytes"
	"context"

	"github.com/dari-mcp/dari/internal/jsonx"
	"github.com/dari-mcp/dari/mcp"
)

// A description is what the client knows about its server.
type description struct {
	version mcp.Version
	// discovered is nil in a pinned mode. For a legacy server it restates the handshake.
	discovered *mcp.Result
	// stale is set if discovered was not this client's own finding, and has
	// outlived its TTL or been contradicted.
	stale bool
}

// ProtocolVersion returns the version in use. It is empty only for a client
// from New that knows nothing about its server yet.
func (c *Client) ProtocolVersion() mcp.Version { return c.server.Load().version }

// Sessionless reports whether the server is known to keep no session for this
// client: it is modern, or its handshake over HTTP gave no session id.
func (c *Client) Sessionless() bool {
	l := c.dialer.current.Load()
	if l == nil {
		return false
	}
	t, overHTTP := l.transport.(*streamable)
	return l.version.Modern() || overHTTP && t.sessionID.Load() == nil
}

// Discovered returns how the server described itself, in either era, for use as
// Config.Discovered. It is nil if that is not known.
//
// If the client connected on a remembered description that is out of date, the
// first call of this method, or of the three that read it, asks the server again
// and waits for up to Limits.StartTimeout. Discover takes a context instead.
func (c *Client) Discovered() *mcp.DiscoverResult {
	if known := c.server.Load(); known.stale && c.dialer.current.Load() != nil {
		c.redescribe(known)
	}
	if res := c.server.Load().discovered; res != nil {
		discovered, _ := mcp.DecodeResult[mcp.DiscoverResult](res)
		return discovered
	}
	return nil
}

// redescribe replaces a stale description, with none if the server does not answer.
func (c *Client) redescribe(stale *description) {
	ctx, cancel := context.WithTimeout(withPolicy(c.life, policy{}), c.config.Limits.StartTimeout)
	defer cancel()
	req := &mcp.Request{Method: mcp.MethodDiscover}
	c.identify(&req.Meta)
	res, err := c.cache.Handle(ctx, req)
	d := &description{version: stale.version}
	if judge(res, err) == isModern {
		d.discovered = tidyDiscovered(res)
	} else {
		c.config.Logger.Warn("the server did not describe itself", "reason", err)
	}
	if c.server.CompareAndSwap(stale, d) && d.discovered != nil {
		c.remember(d, false)
	}
}

// ServerInfo returns the server's name and version, or nil if they are not known.
func (c *Client) ServerInfo() *mcp.Implementation { return c.discoveredOrZero().ServerInfo }

// Capabilities returns what the server is known to offer.
func (c *Client) Capabilities() mcp.ServerCapabilities { return c.discoveredOrZero().Capabilities }

// Instructions returns the server's advice to a model, if any is known.
func (c *Client) Instructions() string { return c.discoveredOrZero().Instructions }

func (c *Client) discoveredOrZero() *mcp.DiscoverResult {
	if discovered := c.Discovered(); discovered != nil {
		return discovered
	}
	return new(mcp.DiscoverResult)
}

// tidyDiscovered moves serverInfo out of the body, where a handshake and some
// modern servers have it, and drops malformed parts, which must not cost the rest.
func tidyDiscovered(res *mcp.Result) *mcp.Result {
	tidy := *res
	if len(tidy.ServerInfo) == 0 {
		tidy.ServerInfo = jsonx.Member(res.Body, "serverInfo")
	}
	if !fits[mcp.Implementation](tidy.ServerInfo) {
		tidy.ServerInfo = nil
	}
	capabilities := wellFormed[mcp.ServerCapabilities](jsonx.Member(res.Body, "capabilities"))
	tidy.Body = wellFormed[mcp.DiscoverResult](jsonx.With(jsonx.With(res.Body, "serverInfo", nil), "capabilities", capabilities))
	return &tidy
}

// wellFormed returns the members of object that T can hold, other than nulls.
func wellFormed[T any](object []byte) []byte {
	kept := []byte("{}")
	for name, value := range jsonx.Members(object) {
		if !bytes.Equal(value, []byte("null")) && fits[T](jsonx.AppendMember(nil, string(name), value)) {
			kept = jsonx.AppendMember(kept, string(name), value)
		}
	}
	return kept
}

func fits[T any](raw []byte) bool { return jsonx.UnmarshalRecords(raw, new(T)) == nil }

// member decodes one member of an object, or returns the zero value.
func member[T any](object []byte, name string) T {
	var v, zero T
	if raw := jsonx.Member(object, name); raw == nil || jsonx.Unmarshal(raw, &v) != nil {
		return zero
	}
	return v
}

// object returns a JSON object with one member, whose encoding cannot fail.
func object[T ~string | mcp.Subscription](name string, value T) []byte {
	encoded, _ := jsonx.Marshal(value)
	return jsonx.AppendMember(nil, name, encoded)
}
