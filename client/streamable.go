package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/dari-mcp/dari/internal/sse"
	"github.com/dari-mcp/dari/internal/wait"
	"github.com/dari-mcp/dari/internal/wire"
	"github.com/dari-mcp/dari/mcp"
)

// drainTime is how long a finished response is given to end, so that its connection can be reused.
const drainTime = 10 * time.Millisecond

// streamable is the Streamable HTTP transport.
type streamable struct {
	*router
	// A handshake sets these.
	sessionID atomic.Pointer[string]
	version   atomic.Pointer[mcp.Version]
}

func newStreamable(c *Client) *streamable {
	t := new(streamable)
	t.router = newRouter(c, func(ctx context.Context, message []byte) error {
		resp, err := t.request(ctx, http.MethodPost, t.sessionHeader(true), message)
		if err == nil {
			discard(resp)
		}
		return err
	})
	return t
}

func (t *streamable) sessionHeader(post bool) http.Header {
	header := t.c.http.newHeader(post)
	if id := t.sessionID.Load(); id != nil {
		header[wire.HeaderSession] = []string{*id}
	}
	if version := t.version.Load(); version != nil {
		header[wire.HeaderVersion] = []string{string(*version)}
	}
	return header
}

// mirrorHeader repeats parts of a request that names its own version.
func (t *streamable) mirrorHeader(req *mcp.Request) http.Header {
	header := t.c.http.newHeader(true)
	target, named := wire.Target(req)
	values := []string{string(req.Meta.ProtocolVersion), req.Method, wire.EncodeHeader(target)}
	header[wire.HeaderVersion], header[wire.HeaderMethod] = values[0:1:1], values[1:2:2]
	if named {
		header[wire.HeaderName] = values[2:]
	}
	if tool := t.c.catalog.find(req.Name); tool != nil && req.Method == mcp.MethodCallTool {
		for _, param := range tool.headers {
			if value, ok := param.Value(req.Arguments); ok {
				header[param.Header] = []string{wire.EncodeHeader(value)}
			}
		}
	}
	return header
}

// request ends the transport if a POST finds its session gone.
func (t *streamable) request(ctx context.Context, method string, header http.Header, body []byte) (*http.Response, error) {
	resp, err := t.c.http.do(ctx, method, t.c.http.url, header, body)
	if err != nil && method == http.MethodPost && header[wire.HeaderSession] != nil && sessionGone(err) {
		return nil, t.loseSession(err)
	}
	return resp, err
}

var errSessionGone = errors.New("the server has ended the session")

func (r *router) loseSession(refusal error) error {
	cause := fmt.Errorf("%w: %w", errSessionGone, withoutCause(refusal))
	r.end(cause)
	return &mishap{unsent, cause}
}

func (t *streamable) roundTrip(call *call) (*mcp.Result, error) {
	if err := t.add(call); err != nil {
		return nil, err
	}
	defer t.remove(call)
	if call.Meta.ProtocolVersion != "" { // closing the stream is what cancels it
		return t.post(call, t.mirrorHeader(&call.Request), false)
	}
	res, err := t.post(call, t.sessionHeader(true), true)
	if err != nil && call.ctx.Err() != nil {
		t.cancel(call)
	}
	return res, err
}

func (t *streamable) post(call *call, header http.Header, resumable bool) (*mcp.Result, error) {
	body := call.bytes()
	t.c.trace(true, body)
	resp, err := t.request(call.ctx, http.MethodPost, header, body)
	if err != nil {
		if refusal, ok := errors.AsType[*HTTPError](err); ok && refusal.answer != nil {
			t.c.trace(false, []byte(refusal.Body))
		}
		return nil, err
	}
	if id := resp.Header[wire.HeaderSession]; call.Method == wire.MethodInitialize && len(id) > 0 && id[0] != "" {
		t.sessionID.Store(&id[0])
	}
	if !isEventStream(resp) {
		t.readJSON(call, resp)
		return call.wait()
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		call.finish(nil, t.follow(call, resp, resumable))
	}()
	res, err := call.wait()
	wait.For(call.ctx, ended, drainTime)
	return res, err
}

func (t *streamable) readJSON(call *call, resp *http.Response) {
	defer resp.Body.Close()
	data, err := wire.ReadBody(resp.Body, resp.ContentLength, t.c.config.Limits.MessageBytes)
	if err != nil {
		call.finish(nil, t.readError(err))
		return
	}
	if wire.IsBatch(data) { // its notifications need the caller to be waiting
		go t.deliver(call, data, resp.StatusCode)
		return
	}
	t.deliver(call, data, resp.StatusCode)
}

func (t *streamable) deliver(call *call, data []byte, status int) {
	var problem error
	if len(data) > 0 {
		problem = t.receive(data, origin{call: call})
	}
	if t.find(call.ID) != nil {
		call.finish(nil, &mishap{unreadable, cmp.Or(problem, fmt.Errorf("the server sent HTTP %d with no answer to the request", status))})
	}
}

func (r *router) readError(err error) *mishap {
	if _, tooLarge := errors.AsType[*wire.TooLargeError](err); tooLarge || errors.Is(err, sse.ErrTooLarge) {
		return &mishap{unreadable, fmt.Errorf("%w; see Limits.MessageBytes", &wire.TooLargeError{Limit: r.c.config.Limits.MessageBytes})}
	}
	return &mishap{broken, fmt.Errorf("the server's stream ended early: %w", err)}
}

// A position is how far an event stream has come, across its connections.
type position struct {
	lastID string
	retry  time.Duration
}

// readEvents routes the messages of an event stream, and returns why it ended.
func (r *router) readEvents(events *sse.Reader, from origin) *mishap {
	var problem error
	for {
		event, err := events.Next()
		if errors.Is(err, io.EOF) && problem != nil {
			return &mishap{unreadable, problem}
		} else if err != nil {
			return r.readError(err)
		}
		if event.Type == "message" {
			problem = r.receive(event.Data, from)
		}
	}
}

func (t *streamable) readFrom(at *position, resp *http.Response, from origin) *mishap {
	defer resp.Body.Close()
	events := sse.NewReader(resp.Body, t.c.config.Limits.MessageBytes)
	events.LastID, events.Retry = at.lastID, at.retry
	defer func() { *at = position{events.LastID, events.Retry} }()
	return t.readEvents(events, from)
}

// follow reads a call's stream, resuming it for as long as the server lets it.
func (t *streamable) follow(call *call, resp *http.Response, resumable bool) error {
	const maxFailures = 5
	var at position
	for idle := 0; ; idle++ {
		before := at.lastID
		ended := t.readFrom(&at, resp, origin{call: call})
		if !resumable || at.lastID == "" || ended.kind != broken || t.find(call.ID) == nil {
			return ended
		}
		if at.lastID != before {
			idle = 0
		}
		for failures := 0; ; failures++ {
			if !wait.Sleep(call.ctx, at.delay(idle+failures, maxCallBackoff)) {
				return ended
			}
			var err error
			if resp, err = t.get(call.ctx, at); err == nil {
				break
			}
			if failures == maxFailures || !isTransient(err) {
				return &mishap{broken, fmt.Errorf("%w, and cannot be resumed: %w", ended.cause, withoutCause(err))}
			}
		}
	}
}

// delay is what the server asked for, or longer after fruitless tries.
func (p position) delay(fruitless int, limit time.Duration) time.Duration {
	return max(p.retry, backoff(fruitless, limit))
}

func isTransient(err error) bool {
	return !errors.Is(err, mcp.ErrUnauthorized) && !isRefusal(statusOf(err)) && mishapOf(err) != unreadable
}

func (t *streamable) get(ctx context.Context, at position) (*http.Response, error) {
	header := t.sessionHeader(false)
	if at.lastID != "" {
		header[wire.HeaderLastEventID] = []string{at.lastID}
	}
	return eventStream(t.request(ctx, http.MethodGet, header, nil))
}

func eventStream(resp *http.Response, err error) (*http.Response, error) {
	if err == nil && !isEventStream(resp) {
		resp.Body.Close()
		return nil, &mishap{unreadable, errors.New("the server's answer to GET is not an event stream")}
	}
	return resp, err
}

// receivePushes keeps a session's optional GET stream open.
func (t *streamable) receivePushes(s *session) {
	var at position
	tried, opened, complete := false, false, false
	settle := func() {
		if once(&tried) {
			close(s.pushTried)
		}
	}
	defer settle()
	for failures := 0; ; failures++ {
		resp, err := t.get(t.alive, at)
		switch {
		case err == nil:
			if !complete {
				s.gap()
			}
			settle()
			began := time.Now()
			ended := t.readFrom(&at, resp, origin{})
			if opened, complete = true, at.lastID != "" && errors.Is(ended, io.EOF); time.Since(began) > maxCallBackoff {
				failures = 0
			}
			if ended.kind == unreadable { // resuming would only bring the same event again
				at.lastID = ""
			}
		case at.lastID != "" && isRefusal(statusOf(err)): // it may be only the position that is too old
			at.lastID, complete = "", false
		case opened && sessionGone(err):
			_ = t.loseSession(err)
			return
		case !isTransient(err) && statusOf(err) != http.StatusConflict: // a conflict is our old stream, not yet seen to be gone
			close(s.pushRefused)
			return
		}
		if settle(); !wait.Sleep(t.alive, at.delay(failures, maxListenBackoff)) {
			return
		}
	}
}

func (t *streamable) close(ctx context.Context) {
	if t.sessionID.Load() == nil || errors.Is(context.Cause(t.alive), errSessionGone) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, farewell)
	defer cancel()
	if resp, err := t.request(ctx, http.MethodDelete, t.sessionHeader(false), nil); err == nil {
		discard(resp)
	}
}
