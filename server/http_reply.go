package server

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/dari-mcp/dari/internal/jsonx"
	"github.com/dari-mcp/dari/internal/wire"
	"github.com/dari-mcp/dari/mcp"
)

const (
	typeJSON = "application/json"
	typeSSE  = "text/event-stream"
)

var jsonHeader = []string{typeJSON}

// A reply is the answer to one HTTP request. It is JSON unless something is sent
// first; its headers wait until then, so that an error keeps its status.
type reply struct {
	server *Server
	w      http.ResponseWriter
	r      *http.Request
	status func(*mcp.Error) int

	// These are set for a legacy session.
	replay *replayLog
	touch  func()

	mu        sync.Mutex
	keepAlive *time.Timer
	streaming bool
	final     bool  // the answer is being written, and net/http will flush it
	err       error // why nothing more can be written
}

var errReplyOver = errors.New("the HTTP response is over")

func (s *Server) newReply(w http.ResponseWriter, r *http.Request, status func(*mcp.Error) int) *reply {
	if r.ProtoMajor > 1 {
		// Here a server-wide WriteTimeout resets the stream even while nothing is written.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Time{})
	}
	return &reply{server: s, w: w, r: r, status: status}
}

func (out *reply) acceptsSSE() bool {
	accept := out.r.Header["Accept"]
	return len(accept) == 0 || slices.ContainsFunc(accept, func(value string) bool {
		value = strings.ToLower(value)
		return strings.Contains(value, typeSSE) || strings.Contains(value, "*/*") || strings.Contains(value, "text/*")
	})
}

var errNoFlush = mcp.Errorf(mcp.CodeInternalError,
	"This needs an event stream, but the server's HTTP middleware wraps the ResponseWriter without a Flush or Unwrap method")

// checkFlush refuses what would wait for ever on events that stay in a buffer.
func checkFlush(w http.ResponseWriter) *mcp.Error {
	for {
		switch wrapper := w.(type) {
		case http.Flusher, interface{ FlushError() error }:
			return nil
		case interface{ Unwrap() http.ResponseWriter }:
			w = wrapper.Unwrap()
		default:
			return errNoFlush
		}
	}
}

// admitStream is admit for a GET, which it answers if there is a refusal.
func (s *Server) admitStream(w http.ResponseWriter) (*gauge, bool) {
	if failure := checkFlush(w); failure != nil {
		refuseHTTP(w, http.StatusInternalServerError, "", failure)
		return nil, false
	}
	admitted, busy := s.admit(mcp.MethodListen)
	if busy != nil {
		refuseSession(w, "", busy)
	}
	return admitted, busy == nil
}

// streams reports whether notifications and keep-alives may turn the reply into SSE.
func (out *reply) streams(method string) bool {
	return method == mcp.MethodListen || out.server.config.HTTPAnswer != AnswerJSON && out.acceptsSSE()
}

// Send writes a message as an event.
func (out *reply) Send(_ context.Context, encode func([]byte) []byte) error {
	out.mu.Lock()
	defer out.mu.Unlock()
	return out.event(encode)
}

func (out *reply) SendResponse(ctx context.Context, id mcp.ID, result mcp.Result, failure *mcp.Error) error {
	return out.Send(ctx, func(dst []byte) []byte { return wire.AppendResponse(dst, id, &result, failure) })
}

func (out *reply) event(encode func([]byte) []byte) error {
	if errors.Is(out.err, errReplyOver) {
		return out.err
	}
	buf := wire.NewBuffer()
	defer buf.Release()
	b := append(out.opening(buf.Bytes), "event: message\ndata: "...)
	start := len(b)
	b = encode(b)
	id := out.replay.append(b[start:])
	if id != "" {
		b = append(append(b, "\nid: "...), id...)
	}
	buf.Bytes = append(b, "\n\n"...)
	if err := out.flush(buf.Bytes); id == "" {
		return err
	}
	return nil // a client that has lost the stream can resume it
}

// opening sets the headers of a stream and appends its first bytes, if it has not begun.
func (out *reply) opening(dst []byte) []byte {
	if out.streaming {
		return dst
	}
	out.streaming = true
	h := out.w.Header()
	h.Set("Content-Type", typeSSE)
	h.Set("Cache-Control", "no-cache, no-transform")
	h.Set("X-Accel-Buffering", "no")
	return out.replay.open(append(dst, ": open\n\n"...))
}

// begin opens a stream that is no request's answer, with the given events.
func (out *reply) begin(events string) {
	out.startKeepAlive(true)
	out.mu.Lock()
	defer out.mu.Unlock()
	_ = out.flush(append(out.opening(nil), events...))
}

func (out *reply) setHeader(name, value string) {
	out.mu.Lock()
	defer out.mu.Unlock()
	out.w.Header().Set(name, value)
}

// flush renews the write deadline, so that neither a server-wide WriteTimeout
// nor a client that has stopped reading decides how long a stream lives.
func (out *reply) flush(data []byte) error {
	if out.err != nil {
		return out.err
	}
	control := http.NewResponseController(out.w)
	_ = control.SetWriteDeadline(time.Now().Add(out.server.config.Limits.WriteTimeout))
	if _, out.err = out.w.Write(data); out.err == nil && !out.final {
		if err := control.Flush(); !errors.Is(err, http.ErrNotSupported) {
			out.err = err
		}
		_ = control.SetWriteDeadline(time.Time{})
	}
	return out.err
}

// startKeepAlive keeps a long reply, and what it depends on, from timing out.
func (out *reply) startKeepAlive(mayStream bool) {
	interval := out.server.config.Limits.KeepAlive
	out.mu.Lock()
	defer out.mu.Unlock()
	out.keepAlive = time.AfterFunc(interval, func() {
		out.mu.Lock()
		defer out.mu.Unlock()
		if errors.Is(out.err, errReplyOver) {
			return
		}
		if mayStream || out.streaming {
			_ = out.flush(append(out.opening(nil), ": keep-alive\n\n"...))
		}
		out.replay.renew()
		if out.touch != nil {
			out.touch()
		}
		out.keepAlive.Reset(interval)
	})
}

// finish writes the answer, which is failure if that is not nil.
func (out *reply) finish(failure *mcp.Error, encode func([]byte) []byte) {
	out.mu.Lock()
	defer out.mu.Unlock()
	defer out.over()
	out.final = true
	status := http.StatusOK
	if failure != nil {
		status = out.status(failure)
	}
	if out.streaming || status == http.StatusOK && out.server.config.HTTPAnswer == AnswerSSE && out.acceptsSSE() {
		_ = out.event(encode)
		out.replay.complete()
		return
	}
	buf := wire.NewBuffer()
	defer buf.Release()
	buf.Bytes = encode(buf.Bytes)
	h := out.w.Header()
	h["Content-Type"] = jsonHeader
	const buffered = 2048 // up to here, net/http counts the length itself
	if len(buf.Bytes) > buffered {
		h["Content-Length"] = []string{strconv.Itoa(len(buf.Bytes))}
	}
	if status != http.StatusOK {
		out.explain(status, failure)
		out.w.WriteHeader(status)
	}
	_ = out.flush(buf.Bytes)
}

// explain adds the header that tells a client what to do about a status.
func (out *reply) explain(status int, failure *mcp.Error) {
	switch status {
	case http.StatusServiceUnavailable:
		out.w.Header().Set("Retry-After", "1")
	case http.StatusForbidden:
		var needed neededScopes
		challenge := mcp.PrincipalFrom(out.r.Context()).Challenge
		if challenge != nil && jsonx.Unmarshal(failure.Data, &needed) == nil && len(needed.Scopes) > 0 {
			out.w.Header().Set("WWW-Authenticate", challenge(needed.Scopes))
		}
	}
}

// abandon ends a reply that needs no answer. 202 is only for a body with no request.
func (out *reply) abandon(request bool) {
	out.mu.Lock()
	defer out.mu.Unlock()
	defer out.over()
	switch {
	case out.streaming:
		out.replay.complete()
	case request:
		out.replay = nil // an event id would invite the client to resume
		_ = out.flush(out.opening(nil))
	default:
		out.w.WriteHeader(http.StatusAccepted)
	}
}

// close must be called before the HTTP handler returns.
func (out *reply) close() {
	out.mu.Lock()
	defer out.mu.Unlock()
	out.over()
}

func (out *reply) over() {
	out.err = errReplyOver
	if out.keepAlive != nil {
		out.keepAlive.Stop()
	}
}
