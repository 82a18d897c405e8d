package server_test

import (
	"context"
	"log/slog"
	"testing"

	"github.com/dari-mcp/dari/mcp"
	"github.com/dari-mcp/dari/server"
)

func TestALogRecordWithRepeatedOrReservedKeysIsSent(t *testing.T) {
	s, _ := newServer(server.Config{})
	server.AddTool(s, server.Tool{Name: "log"}, func(ctx context.Context, _ none) (string, error) {
		server.Log(ctx).With("id", 1).Warn("twice", "id", 2, "level", slog.LevelDebug)
		return "", nil
	})
	var sent []byte
	req := toolCall("log", "")
	req.Meta.LogLevel, req.Notify = mcp.LevelInfo, func(n mcp.Notification) { sent = n.Params }
	handle(t.Context(), t, s, req)
	want(t, sent, "level", `"warning"`)
	want(t, sent, "data.msg", `"twice"`)
	want(t, sent, "data.id", "2")
}
