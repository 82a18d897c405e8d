package otelmcp_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/dari-mcp/dari/client"
	"github.com/dari-mcp/dari/mcp"
	"github.com/dari-mcp/dari/otelmcp"
	"github.com/dari-mcp/dari/server"
)

// serve returns the URL of a server whose one tool answers with the id of its span.
func serve(t *testing.T, c collector) string {
	s := server.New(server.Config{Name: "traced", Middleware: []mcp.Middleware{otelmcp.Server(c.Config)}})
	server.AddTool(s, server.Tool{Name: "span"}, func(ctx context.Context, _ struct{}) (string, error) {
		return trace.SpanContextFromContext(ctx).SpanID().String(), nil
	})
	ts := httptest.NewServer(s)
	t.Cleanup(ts.Close)
	return ts.URL
}

func TestTraceCrossesHTTPInBothEras(t *testing.T) {
	for mode, era := range map[client.Mode]string{client.Auto: "modern", client.Legacy: "legacy"} {
		onServer, onClient := newCollector(), newCollector()
		c, err := client.Connect(t.Context(), client.URL(serve(t, onServer)), client.Config{
			Mode: mode, Cache: client.CacheConfig{Off: true}, Middleware: []mcp.Middleware{otelmcp.Client(onClient.Config)},
		})
		if err != nil {
			t.Fatal(err)
		}
		inHandler, err := client.Call[string](t.Context(), c, "span", struct{}{})
		if c.Close(); err != nil {
			t.Fatal(err)
		}

		parent, child := onClient.last(), onServer.last()
		if child.Parent().SpanID() != parent.SpanContext().SpanID() || child.SpanContext().SpanID().String() != inHandler {
			t.Errorf("%s: client span %v; server span %v with parent %v; handler in %s", era,
				parent.SpanContext().SpanID(), child.SpanContext().SpanID(), child.Parent().SpanID(), inHandler)
		}
		want := map[string]string{
			"mcp.method.name": "tools/call", "gen_ai.tool.name": "span", "gen_ai.operation.name": "execute_tool",
			"mcp.protocol.version": string(c.ProtocolVersion()),
		}
		wantMap(t, attributes(parent), want)
		got := attributes(child)
		if want["jsonrpc.request.id"] = got["jsonrpc.request.id"]; got["jsonrpc.request.id"] == "" {
			t.Error("the server's span has no request id")
		}
		wantMap(t, got, want)
		wantMap(t, onServer.counts(t, "dari.server.requests", "dari.era"), map[string]int{era: 2}) // the opening request and the call
	}
}

func (c collector) last() sdktrace.ReadOnlySpan {
	ended := c.spans.Ended()
	return ended[len(ended)-1]
}

func TestBadRequestsSplitByCode(t *testing.T) {
	c := newCollector()
	url := serve(t, c)
	meta := func(version string) string {
		return `"_meta":{"io.modelcontextprotocol/protocolVersion":"` + version + `","io.modelcontextprotocol/clientCapabilities":{}}`
	}
	for _, bad := range []struct{ version, method, params string }{
		{"2099-01-01", "tools/list", meta("2099-01-01")},
		{"2026-07-28", "tools/list", ""},
		{"2026-07-28", "prompts/list", meta("2026-07-28")},
		{"2026-07-28", "", meta("2026-07-28")},
	} {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url,
			strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{`+bad.params+`}}`))
		if err != nil {
			t.Fatal(err)
		}
		req.Header = http.Header{
			"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
			"Mcp-Protocol-Version": {bad.version}, "Mcp-Method": {bad.method},
		}
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		if resp.Body.Close(); resp.StatusCode != http.StatusBadRequest {
			t.Errorf("%+v: %s", bad, resp.Status)
		}
	}
	wantMap(t, c.counts(t, "dari.server.rejections", "rpc.status_code"), map[string]int{"-32022": 1, "-32602": 1, "-32020": 2})
}
