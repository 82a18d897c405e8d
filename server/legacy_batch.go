package server

import (
	"bytes"
	"context"
	"net/http"
	"slices"
	"sync"

	"github.com/dari-mcp/dari/internal/jsonx"
	"github.com/dari-mcp/dari/internal/wire"
	"github.com/dari-mcp/dari/mcp"
)

// splitBatch returns the messages of a batch, which only 2025-03-26 has.
func (s *Server) splitBatch(state *session, data []byte) ([][]byte, *mcp.Error) {
	if state == nil || state.Version != mcp.Version20250326 {
		return nil, mcp.Errorf(mcp.CodeInvalidRequest, "Invalid message: only a session of MCP %s can send a batch", mcp.Version20250326)
	}
	var messages [][]byte
	limits := &s.config.Limits
	scanner := jsonx.Scan(wire.TrimBOM(data), limits.Depth+1)
	for i := range scanner.Elements() {
		if i == limits.Batch {
			return nil, mcp.Errorf(mcp.CodeInvalidRequest, "Invalid message: a batch can have at most %d messages (Limits.Batch)", limits.Batch)
		}
		messages = append(messages, scanner.Value())
	}
	if err := scanner.End(); err != nil {
		return nil, mcp.Errorf(mcp.CodeParseError, "Parse error: %v", err)
	}
	if len(messages) == 0 {
		return nil, mcp.Errorf(mcp.CodeInvalidRequest, "Invalid message: the batch is empty")
	}
	return messages, nil
}

// startBatch starts a batch's requests side by side. wait returns the array of
// their answers, or nil if none needs one.
func (s *Server) startBatch(ctx context.Context, p *peer, out outlet, quiet bool, messages [][]byte) (wait func() []byte) {
	answers := make([][]byte, len(messages))
	var running sync.WaitGroup
	for i, data := range messages {
		x := &exchange{out: out, quiet: quiet}
		if failure := wire.Parse(data, s.config.Limits.Depth, &x.msg); failure != nil {
			answers[i] = wire.AppendResponse(nil, x.msg.ID, nil, failure)
			if id := answerID(&x.msg, data); id != "" {
				_ = s.relay(ctx, p, &wire.Message{Request: mcp.Request{ID: id}, Error: failure}, answers[i])
			}
			continue
		}
		if !x.msg.IsRequest() {
			_ = s.relay(ctx, p, &x.msg, data)
			continue
		}
		if x.msg.Method == wire.MethodInitialize || !s.isLegacy(&x.msg, true) {
			x.refuse(mcp.Errorf(mcp.CodeInvalidRequest, "Invalid message: neither initialize nor a stateless request can be in a batch"))
		}
		admitted, busy := s.admit(x.msg.Method)
		x.refuse(busy)
		p.begin(ctx, x)
		running.Go(func() {
			defer admitted.leave()
			if result, failure := s.answer(x); p.end(x) {
				answers[i] = wire.AppendResponse(nil, x.msg.ID, &result, failure)
			}
		})
	}
	return func() []byte {
		running.Wait()
		if answers = slices.DeleteFunc(answers, func(answer []byte) bool { return answer == nil }); len(answers) == 0 {
			return nil
		}
		return slices.Concat([]byte{'['}, bytes.Join(answers, []byte{','}), []byte{']'})
	}
}

func (c *conn) receiveBatch(ctx context.Context, data []byte) {
	messages, failure := c.server.splitBatch(c.session(), data)
	if failure != nil {
		_ = c.out.SendResponse(c.ctx, "", mcp.Result{}, failure)
		return
	}
	c.inFlight.Add(1)
	admitted, held, busy := c.admit("", len(data))
	if busy != nil {
		_ = c.out.SendResponse(c.ctx, "", mcp.Result{}, busy)
		c.inFlight.Add(-1)
		return
	}
	wait := c.server.startBatch(ctx, &c.peer, c.out, false, messages)
	go func() {
		defer c.inFlight.Add(-1)
		defer held.release()
		defer admitted.leave()
		if answers := wait(); answers != nil {
			_ = c.out.Send(c.ctx, func(dst []byte) []byte { return append(dst, answers...) })
		}
	}()
}

func (s *Server) postBatch(w http.ResponseWriter, r *http.Request, data []byte, inSession bool) {
	var p *peer
	if inSession {
		if p = s.findSession(w, r, ""); p == nil {
			return
		}
	}
	messages, failure := s.splitBatch(p.session(), data)
	if failure != nil {
		refuseHTTP(w, http.StatusBadRequest, "", failure)
		return
	}
	out := s.sessionReply(w, r, p, "")
	defer out.close()
	streams := out.streams("")
	out.startKeepAlive(streams)
	if answers := s.startBatch(context.WithoutCancel(r.Context()), p, out, !streams, messages)(); answers != nil {
		out.finish(nil, func(dst []byte) []byte { return append(dst, answers...) })
	} else {
		out.abandon(false)
	}
}
