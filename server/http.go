package server

import (
	"errors"
	"io"
	"mime"
	"net/http"
	"os"
	"time"

	"github.com/dari-mcp/dari/internal/wire"
	"github.com/dari-mcp/dari/mcp"
)

// ServeHTTP serves Streamable HTTP for both eras, at whatever path it is mounted.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.endpoint.ServeHTTP(w, r) }

func (s *Server) serveEndpoint(w http.ResponseWriter, r *http.Request) {
	if !s.guard(w, r) {
		return
	}
	inSession := s.sessionID(r) != ""
	switch {
	case r.Method == http.MethodPost:
		s.post(w, r, inSession)
	case inSession && r.Method == http.MethodGet:
		s.openSessionStream(w, r)
	case inSession && r.Method == http.MethodDelete:
		s.deleteSession(w, r)
	default:
		w.Header().Set("Allow", http.MethodPost)
		refuseHTTP(w, http.StatusMethodNotAllowed, "",
			mcp.Errorf(mcp.CodeInvalidRequest, "This is an MCP endpoint for the versions %s; send requests by POST", s.versions()))
	}
}

// sessionID returns "" for a request that is in no session.
func (s *Server) sessionID(r *http.Request) string {
	if s.config.ModernOnly {
		return ""
	}
	return headerValue(r.Header, wire.HeaderSession)
}

func (s *Server) post(w http.ResponseWriter, r *http.Request, inSession bool) {
	held := share{of: &s.bytes}
	defer held.release()
	body, ok := s.readBody(w, r, s.sessionID(r), &held)
	if !ok {
		return
	}
	if wire.IsBatch(body) {
		s.postBatch(w, r, body, inSession)
		return
	}
	x := &exchange{Context: r.Context()}
	if failure := wire.Parse(body, s.config.Limits.Depth, &x.msg); failure != nil {
		s.failQuestion(r.Context(), s.sessionID(r), answerID(&x.msg, body), failure)
		refuseHTTP(w, http.StatusBadRequest, x.msg.ID, failure)
		return
	}
	switch {
	case s.isLegacy(&x.msg, inSession):
		s.postLegacy(w, r, x, body, inSession)
	case x.msg.IsRequest():
		x.header = r.Header
		s.answerHTTP(s.newReply(w, r, modernStatus), x)
	case x.msg.IsResponse():
		refuseHTTP(w, http.StatusBadRequest, "", mcp.Errorf(mcp.CodeInvalidRequest, "A response needs the session of its request"))
	default:
		w.WriteHeader(http.StatusAccepted)
	}
}

// answerHTTP runs x, and writes its answer and all that precedes it.
func (s *Server) answerHTTP(out *reply, x *exchange) {
	defer out.close()
	admitted, busy := s.admit(x.msg.Method)
	defer admitted.leave()
	x.refuse(busy)
	if x.msg.Method == mcp.MethodListen {
		x.refuse(checkFlush(out.w))
	}
	x.out, x.quiet = out, !out.streams(x.msg.Method) || x.msg.Method == wire.MethodInitialize // its headers must wait for the session
	out.startKeepAlive(!x.quiet)
	result, failure := s.answer(x)
	if x.cancel != nil && !x.peer.end(x) {
		out.abandon(true)
		return
	}
	out.finish(failure, func(dst []byte) []byte { return wire.AppendResponse(dst, x.msg.ID, &result, failure) })
}

// modernStatus is the HTTP status of a stateless request's error.
func modernStatus(failure *mcp.Error) int {
	switch failure.Code {
	case mcp.CodeParseError, mcp.CodeInvalidRequest, mcp.CodeInvalidParams,
		mcp.CodeHeaderMismatch, mcp.CodeMissingCapability, mcp.CodeUnsupportedVersion:
		return http.StatusBadRequest
	case mcp.CodeMethodNotFound:
		return http.StatusNotFound
	case mcp.CodeForbidden:
		return http.StatusForbidden
	case mcp.CodeUnavailable:
		return http.StatusServiceUnavailable
	}
	return http.StatusOK
}

// readBody returns a POST's message, which it counts in held, or answers why it cannot.
func (s *Server) readBody(w http.ResponseWriter, r *http.Request, session string, held *share) ([]byte, bool) {
	if contentType := headerValue(r.Header, "Content-Type"); contentType != typeJSON {
		if mediaType, _, _ := mime.ParseMediaType(contentType); mediaType != typeJSON {
			refuseHTTP(w, http.StatusUnsupportedMediaType, "", mcp.Errorf(mcp.CodeInvalidRequest, "Content-Type must be %s", typeJSON))
			return nil, false
		}
	}
	limits, control := &s.config.Limits, http.NewResponseController(w)
	web, _ := r.Context().Value(http.ServerContextKey).(*http.Server)
	unbounded := web == nil || web.ReadTimeout <= 0 || web.ReadTimeout > limits.ReadTimeout
	if unbounded {
		_ = control.SetReadDeadline(time.Now().Add(limits.ReadTimeout)) // not every ResponseWriter has deadlines
	}
	body, err := held.read(r, limits.MessageBytes)
	if err == nil {
		if unbounded {
			_ = control.SetReadDeadline(time.Time{})
		}
		return body, true
	}
	held.release()
	if busy, ok := errors.AsType[*mcp.Error](err); ok {
		// A client that is cut off while it sends cannot know that its call did not run.
		_, _ = io.CopyN(io.Discard, r.Body, int64(limits.MessageBytes))
		w.Header().Set("Retry-After", "1")
		refuseHTTP(w, http.StatusServiceUnavailable, "", busy)
	} else if tooLarge, ok := errors.AsType[*wire.TooLargeError](err); ok {
		s.refuseTooLarge(w, r, session, tooLarge)
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		refuseHTTP(w, http.StatusRequestTimeout, "",
			mcp.Errorf(mcp.CodeInvalidRequest, "The request's body took too long to arrive (Limits.ReadTimeout, %v, or the HTTP server's own)", limits.ReadTimeout))
	} else {
		refuseHTTP(w, http.StatusBadRequest, "", mcp.Errorf(mcp.CodeParseError, "The request's body cannot be read: %v", err))
	}
	return nil, false
}

// refuseHTTP answers a request that gets no further than the transport.
func refuseHTTP(w http.ResponseWriter, status int, id mcp.ID, failure *mcp.Error) {
	w.Header().Set("Content-Type", typeJSON)
	w.WriteHeader(status)
	_, _ = w.Write(wire.AppendResponse(nil, id, nil, failure))
}

// headerValue is Header.Get for a name that is already canonical.
func headerValue(header http.Header, name string) string {
	if values := header[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}
