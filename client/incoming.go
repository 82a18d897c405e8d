package client

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dari-mcp/dari/internal/jsonx"
	"github.com/dari-mcp/dari/internal/wire"
	"github.com/dari-mcp/dari/mcp"
)

// An origin is where a message arrived.
type origin struct {
	// call is the one whose HTTP response carried the message.
	call *call
	// shared is set for a stream that all calls share.
	shared bool
}

// receive takes one message, or a batch. It returns what was wrong with one that it skipped.
func (r *router) receive(data []byte, from origin) (problem error) {
	r.c.trace(false, data)
	if !wire.IsBatch(data) || jsonx.Check(data) != nil {
		return r.route(data, from)
	}
	for message := range jsonx.Elements(data) {
		if err := r.route(message, from); err != nil {
			problem = err
		}
	}
	return problem
}

func (r *router) route(data []byte, from origin) error {
	var m wire.Message
	if malformed := wire.Parse(data, jsonx.MaxDepth, &m); malformed != nil {
		err := fmt.Errorf("the server sent %.80q: %s", data, malformed.Message)
		r.c.config.Logger.Warn("skipping what is not a message", "reason", err)
		if m.Method == "" && (m.ID != "" || m.IsResponse()) && bytes.Contains(data, []byte(`"jsonrpc"`)) {
			r.loseAnswer(cmp.Or(m.ID, wire.TrailingID(data)), from, err)
		}
		return err
	}
	switch s := r.session.Load(); {
	case m.IsResponse():
		r.respond(&m, from)
	case !m.IsRequest():
		r.notify(m.Notification(), s, from)
	case s != nil:
		s.serve(&m, r.causeOf(from))
	default:
		r.c.config.Logger.Warn("skipping a request, which a modern server may not send", "method", m.Method)
	}
	return nil
}

// loseAnswer fails the call whose answer could not be read. With no id, that
// could be any call on the stream, and none may be left waiting.
func (r *router) loseAnswer(id mcp.ID, from origin, cause error) {
	for _, call := range r.open() {
		suspect := id == "" && from.shared && unanswered(call)
		if suspect {
			r.cancel(call)
		}
		if suspect || call.ID == plainID(id) || id == "" && call == from.call {
			call.finish(nil, &mishap{unreadable, cause})
		}
	}
}

// open returns the calls in flight.
func (r *router) open() []*call {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.calls))
}

// soleLocked returns the one call in flight that matches, or nil.
func (r *router) soleLocked(matches func(*call) bool) (only *call) {
	for _, call := range r.calls {
		if matches(call) {
			if only != nil {
				return nil
			}
			only = call
		}
	}
	return only
}

// find also matches a number that was echoed as a string.
func (r *router) find(id mcp.ID) *call {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.calls[plainID(id)]
}

func plainID(id mcp.ID) mcp.ID {
	return mcp.ID(strings.TrimSuffix(strings.Trim(string(id), `"`), ".0"))
}

func (r *router) respond(m *wire.Message, from origin) {
	r.mu.Lock()
	id := plainID(m.ID)
	call := r.calls[id]
	switch {
	case call == nil && m.Error != nil && from.call != nil:
		call = from.call
	case id == "" && m.Error != nil && from.shared && !r.oneWay && time.Now().After(r.abandoned):
		call = r.soleLocked(unanswered) // nothing else that was sent can be what it refuses
	case id != "" && id == r.abandonedID:
		r.abandoned = time.Time{}
	}
	if call != nil {
		r.oneWay = false
		delete(r.calls, call.ID)
	}
	r.mu.Unlock()
	switch {
	case call == nil:
		r.c.config.Logger.Debug("skipping a response to no open request", "id", string(m.ID), "error", m.Error)
	case m.Error != nil:
		call.finish(nil, m.Error)
	default:
		call.finish(m.Result, nil)
	}
}

func unanswered(call *call) bool { return !call.acknowledged.Load() }

// mayAsk reports whether serving a method can run code that asks or logs.
func mayAsk(method string) bool {
	switch method {
	case mcp.MethodDiscover, mcp.MethodListen, wire.MethodInitialize, wire.MethodPing, wire.MethodSetLevel, wire.MethodSubscribe, wire.MethodUnsubscribe:
		return false
	}
	return !isList(method)
}

// causeOf returns the call behind a message that does not name one, or nil
// unless that is certain.
func (r *router) causeOf(from origin) *call {
	if !from.shared {
		return from.call
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Now().Before(r.abandoned) {
		return nil
	}
	return r.soleLocked(func(call *call) bool { return mayAsk(call.Method) })
}

func (r *router) notify(n mcp.Notification, s *session, from origin) {
	owner := r.find(member[mcp.ID](jsonx.Member(n.Params, "_meta"), wire.MetaSubscriptionID))
	if owner == nil && from.call != nil && from.call.Method == mcp.MethodListen {
		owner = from.call
	}
	if change, ok := changeOf(n); ok {
		if r.c.changed(change); s != nil {
			s.changed(change)
		} else if owner == nil && r.shareChange(n, change) {
			return
		}
	}
	switch n.Method {
	case wire.MethodCancelled:
		id := member[mcp.ID](n.Params, "requestId")
		r.c.config.Logger.Debug("the server cancelled a request", "id", string(id), "reason", member[string](n.Params, "reason"))
		if listen := r.find(id); listen != nil && listen.Method == mcp.MethodListen {
			listen.finish(&mcp.Result{Type: mcp.ResultComplete}, nil)
		} else if s != nil {
			s.withdraw(id)
		}
		return
	case mcp.MethodAcknowledged:
		if owner != nil && owner.Method == mcp.MethodListen {
			owner.acknowledged.Store(true)
		}
	case mcp.MethodProgress:
		if owner = r.find(member[mcp.ID](n.Params, wire.MetaProgressToken)); owner == nil || owner.Meta.ProgressToken == "" {
			return
		}
	case mcp.MethodLog:
		if owner = r.causeOf(from); owner != nil && owner.level == "" {
			owner = nil
		} else if owner != nil && member[mcp.LogLevel](n.Params, "level").Level() < owner.level.Level() {
			return
		}
	}
	if owner == nil || owner.events == nil {
		r.c.unclaimed(n)
		return
	}
	owner.deliver(n)
}

// shareChange gives a change that names no subscription, as mcp-go sends them on
// stdio, to every listen that asked for it. It reports whether there was one.
func (r *router) shareChange(n mcp.Notification, change mcp.Change) (shared bool) {
	for _, call := range r.open() {
		if call.Method == mcp.MethodListen && call.events != nil && slices.Contains(subscriptionOf(call.Extra).Changes(), change) {
			call.deliver(n)
			shared = true
		}
	}
	return shared
}

func (c *call) deliver(n mcp.Notification) {
	select {
	case c.events <- n:
	case <-c.ctx.Done():
	}
}
