package client

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/dari-mcp/dari/mcp"
)

// A server's own error is an *mcp.Error. See also mcp.ErrUnauthorized and
// mcp.ErrOutcomeUnknown.
var (
	// ErrUnreachable matches a failure to start, reach or agree with the server.
	// The request had no effect.
	ErrUnreachable = errors.New("cannot reach the server")
	// ErrClosed matches a request that met, or was ended by, Close.
	ErrClosed = errors.New("the client is closed")
	// ErrNotCached is the answer to CachedOnly and CachedOrStale on a miss.
	ErrNotCached = errors.New("not in the cache")
	// ErrInvalidOutput matches a tool that ran, but whose result does not fit its
	// output schema or the type asked for.
	ErrInvalidOutput = errors.New("invalid tool output")
)

// A ToolError is a failure that a tool reported in its result.
type ToolError struct{ Result *mcp.ToolResult }

// Error returns the result's text.
func (e *ToolError) Error() string {
	if text := e.Result.Text(); text != "" {
		return text
	}
	return "the tool reported an error"
}

// An HTTPError is a response whose status is not a success.
type HTTPError struct {
	Status int
	Header http.Header
	// Body is the start of the response's body.
	Body string

	answer *mcp.Error
}

// Error returns the server's own error, or else the status and some of the body.
func (e *HTTPError) Error() string {
	status := fmt.Sprintf("HTTP %d %s", e.Status, http.StatusText(e.Status))
	switch {
	case e.answer != nil && e.Is(mcp.ErrUnauthorized):
		return status + ": " + e.answer.Error()
	case e.answer != nil:
		return e.answer.Error()
	case e.Body != "":
		return fmt.Sprintf("%s: %.400q", status, e.Body)
	}
	return status
}

// Unwrap returns the *mcp.Error in the body, if there is one.
func (e *HTTPError) Unwrap() error {
	if e.answer == nil {
		return nil
	}
	return e.answer
}

// Is matches mcp.ErrUnauthorized to 401 and 403, and ErrUnreachable to any
// other refusal that is not an answer of the protocol.
func (e *HTTPError) Is(target error) bool {
	if e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden {
		return target == mcp.ErrUnauthorized
	}
	return target == ErrUnreachable && e.answer == nil && e.Status < http.StatusInternalServerError
}

// A mishap is how a transport reports a request that has no usable answer.
type mishap struct {
	kind  mishapKind
	cause error
}

type mishapKind uint8

const (
	unsent     mishapKind = iota + 1 // the connection had ended; the request did not run
	broken                           // it may have run, and another try may succeed
	unreadable                       // it may have run, and what came back is not an answer
	overdue                          // it may still be running
)

func (m *mishap) Error() string { return m.cause.Error() }
func (m *mishap) Unwrap() error { return m.cause }

// mishapOf returns 0 for any other error.
func mishapOf(err error) mishapKind {
	if m, ok := errors.AsType[*mishap](err); ok {
		return m.kind
	}
	return 0
}

// answerOf returns the server's own error, or nil.
func answerOf(err error) *mcp.Error {
	answer, _ := errors.AsType[*mcp.Error](err)
	return answer
}

func hasCode(err error, code int) bool {
	answer := answerOf(err)
	return answer != nil && answer.Code == code
}

// statusOf returns the HTTP status behind err, or 0.
func statusOf(err error) int {
	if refusal, ok := errors.AsType[*HTTPError](err); ok {
		return refusal.Status
	}
	return 0
}

// withoutCause keeps only the text of err, where its kind would mislead.
func withoutCause(err error) error { return errors.New(err.Error()) }
