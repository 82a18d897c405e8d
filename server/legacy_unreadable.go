package server

import (
	"cmp"
	"context"
	"net/http"

	"github.com/dari-mcp/dari/internal/wire"
	"github.com/dari-mcp/dari/mcp"
)

// An unreadable message may be the answer to a pushed question. Its call must
// then fail at once, and not wait out Limits.AnswerTimeout.

// answerID returns the question that data, which was parsed as far as m, would
// answer, or "".
func answerID(m *wire.Message, data []byte) mcp.ID {
	if m.Method != "" {
		return ""
	}
	return cmp.Or(m.ID, wire.TrailingID(data))
}

// failQuestion answers the session's question id with failure, on whichever
// replica it is awaited.
func (s *Server) failQuestion(ctx context.Context, session string, id mcp.ID, failure *mcp.Error) {
	if id == "" {
		return
	}
	if _, refusal := s.loadSession(ctx, session, nil); refusal != nil {
		return
	}
	m := &wire.Message{Request: mcp.Request{ID: id}, Error: failure}
	if p, here := s.legacy.peers.Get(session); !here || !p.deliver(m) {
		_ = s.forward(ctx, session, wire.AppendResponse(nil, id, nil, failure)) // or else the question expires
	}
}

// refuseTooLarge answers a POST whose body is past the limit. session may be empty.
func (s *Server) refuseTooLarge(w http.ResponseWriter, r *http.Request, session string, err *wire.TooLargeError) {
	failure := messageTooLarge(err)
	if _, refusal := s.loadSession(r.Context(), session, nil); refusal == nil {
		if err.Skim(r.Body); err.Response {
			s.failQuestion(r.Context(), session, err.ID, failure)
		}
	}
	refuseHTTP(w, http.StatusRequestEntityTooLarge, "", failure)
}
