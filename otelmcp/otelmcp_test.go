package otelmcp_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/dari-mcp/dari/mcp"
	"github.com/dari-mcp/dari/otelmcp"
)

// A collector holds what the OpenTelemetry SDK received.
type collector struct {
	otelmcp.Config
	spans  *tracetest.SpanRecorder
	reader *sdkmetric.ManualReader
}

func newCollector() collector {
	c := collector{spans: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
	c.TracerProvider = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(c.spans))
	c.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(c.reader))
	return c
}

// counts adds up a metric's measurements by the value of one attribute.
func (c collector) counts(t *testing.T, name string, by attribute.Key) map[string]int {
	t.Helper()
	var collected metricdata.ResourceMetrics
	if err := c.reader.Collect(t.Context(), &collected); err != nil {
		t.Fatal(err)
	}
	counts := map[string]int{}
	add := func(set attribute.Set, n int) {
		value, _ := set.Value(by)
		counts[value.AsString()] += n
	}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		if sum, ok := m.Data.(metricdata.Sum[int64]); ok && m.Name == name {
			for _, point := range sum.DataPoints {
				add(point.Attributes, int(point.Value))
			}
		}
		if histogram, ok := m.Data.(metricdata.Histogram[float64]); ok && m.Name == name {
			for _, point := range histogram.DataPoints {
				add(point.Attributes, int(point.Count))
			}
		}
	}
	return counts
}

func attributes(span sdktrace.ReadOnlySpan) map[string]string {
	all := map[string]string{}
	for _, kv := range span.Attributes() {
		all[string(kv.Key)] = kv.Value.AsString()
	}
	return all
}

func wantMap[V comparable](t *testing.T, got, want map[string]V) {
	t.Helper()
	if !maps.Equal(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

// pass sends a request through middleware to a handler with a fixed answer.
func pass(t *testing.T, middleware mcp.Middleware, req mcp.Request, body string, failure error) {
	t.Helper()
	var answer *mcp.Result
	if failure == nil {
		answer = &mcp.Result{Body: []byte(body)}
	}
	handler := mcp.HandlerFunc(func(context.Context, *mcp.Request) (*mcp.Result, error) { return answer, failure })
	if res, err := middleware(handler).Handle(t.Context(), &req); res != answer || !errors.Is(err, failure) {
		t.Fatalf("the answer became %v, %v", res, err)
	}
}

func TestOutcomes(t *testing.T) {
	for _, test := range []struct {
		body                     string
		err                      error
		code, onServer, onClient string
	}{
		{body: `{"content":[],"structuredContent":{"isError":true}}`},
		{body: `{"content":[],"isError":true}`, onServer: "tool_error", onClient: "tool_error"},
		{err: mcp.Errorf(mcp.CodeInvalidParams, "no"), code: "-32602", onClient: "-32602"},
		{err: fmt.Errorf("wrapped: %w", mcp.Errorf(mcp.CodeHeaderMismatch, "no")), code: "-32020", onServer: "-32020", onClient: "-32020"},
		{err: context.DeadlineExceeded, onServer: "timeout", onClient: "timeout"},
		{err: errors.New("password=hunter2"), onServer: "_OTHER", onClient: "_OTHER"},
	} {
		c := newCollector()
		req := mcp.Request{Method: mcp.MethodCallTool, Name: "t"}
		pass(t, otelmcp.Server(c.Config), req, test.body, test.err)
		pass(t, otelmcp.Client(c.Config), req, test.body, test.err)
		for i, want := range []string{test.onServer, test.onClient} {
			span := c.spans.Ended()[i]
			got, status := attributes(span), span.Status()
			if got["error.type"] != want || got["rpc.status_code"] != test.code || (status.Code == codes.Error) != (want != "") || strings.Contains(status.Description, "hunter2") {
				t.Errorf("%v span of %s %v: %v, %v", span.SpanKind(), test.body, test.err, got, status)
			}
			wantMap(t, c.counts(t, "mcp."+span.SpanKind().String()+".operation.duration", "error.type"), map[string]int{want: 1})
		}
	}
}

func TestSecretsAreRecordedOnlyOnRequest(t *testing.T) {
	const uri = "db://ann:hunter2@host/table?token=hunter2"
	for record, want := range map[bool][2]string{false: {"", "db://host/table"}, true: {`{"p":"hunter2"}`, uri}} {
		c := newCollector()
		c.RecordArguments = record
		server := otelmcp.Server(c.Config)
		pass(t, server, mcp.Request{Method: mcp.MethodCallTool, Name: "t", Arguments: []byte(`{"p":"hunter2"}`)}, "", nil)
		pass(t, server, mcp.Request{Method: mcp.MethodReadResource, URI: uri}, "", nil)
		spans := c.spans.Ended()
		if got := [2]string{attributes(spans[0])["gen_ai.tool.call.arguments"], attributes(spans[1])["mcp.resource.uri"]}; got != want {
			t.Errorf("RecordArguments %v: got %q, want %q", record, got, want)
		}
	}
}

func TestInventedTextMakesNoLabel(t *testing.T) {
	c := newCollector()
	server := otelmcp.Server(c.Config)
	for i := range 500 {
		text := "invented" + strconv.Itoa(i)
		meta := mcp.RequestMeta{ProtocolVersion: mcp.Version(text)}
		pass(t, server, mcp.Request{Method: text, Meta: meta}, "", mcp.Errorf(mcp.CodeMethodNotFound, "no"))
		pass(t, server, mcp.Request{Method: mcp.MethodCallTool, Name: text, Meta: meta}, "", mcp.Errorf(mcp.CodeInvalidParams, "no"))
	}
	pass(t, server, mcp.Request{Method: mcp.MethodCallTool, Name: "real"}, "", nil)

	const duration = "mcp.server.operation.duration"
	wantMap(t, c.counts(t, duration, "gen_ai.tool.name"), map[string]int{"": 500, "_OTHER": 500, "real": 1})
	wantMap(t, c.counts(t, duration, "mcp.method.name"), map[string]int{"_OTHER": 500, "tools/call": 501})
	wantMap(t, c.counts(t, "dari.server.requests", "mcp.protocol.version"), map[string]int{"_OTHER": 1000, "": 1})
	names := map[string]int{}
	for _, span := range c.spans.Ended() {
		names[span.Name()]++
	}
	wantMap(t, names, map[string]int{"_OTHER": 500, "tools/call": 500, "tools/call real": 1})
}

func TestAServerThatAcceptsAnythingMakesBoundedLabels(t *testing.T) {
	c := newCollector()
	client := otelmcp.Client(c.Config)
	pass(t, client, mcp.Request{Method: mcp.MethodCallTool, Name: strings.Repeat("한", 1<<20)}, "", nil)
	if got := attributes(c.spans.Ended()[0])["gen_ai.tool.name"]; got != strings.Repeat("한", 341) {
		t.Errorf("the span holds a name of %d bytes", len(got))
	}
	for i := range 500 {
		pass(t, client, mcp.Request{Method: mcp.MethodCallTool, Name: strconv.Itoa(i)}, "", nil)
		pass(t, client, mcp.Request{Method: mcp.MethodCallTool, Name: "0"}, "", mcp.Errorf(i, "no"))
	}
	tools := c.counts(t, "mcp.client.operation.duration", "gen_ai.tool.name")
	rejections := c.counts(t, "dari.client.rejections", "rpc.status_code")
	if len(tools) != 256+1 || len(rejections) != 32+1 {
		t.Errorf("%d tool labels and %d code labels", len(tools), len(rejections))
	}
}

func TestServerSpanFollowsMetaAndLinksTheTransport(t *testing.T) {
	const traceID, spanID = "0102030405060708090a0b0c0d0e0f10", "1112131415161718"
	for meta, remote := range map[string]bool{
		`{"traceparent":"00-` + traceID + `-` + spanID + `-01"}`: true,
		`{"traceparent":"nonsense"}`:                             false,
		`{"traceparent":7}`:                                      false,
		``:                                                       false,
	} {
		c := newCollector()
		ctx, transport := c.TracerProvider.Tracer("http").Start(t.Context(), "POST")
		ok := mcp.HandlerFunc(func(context.Context, *mcp.Request) (*mcp.Result, error) { return &mcp.Result{}, nil })
		if _, err := otelmcp.Server(c.Config)(ok).Handle(ctx, &mcp.Request{Method: mcp.MethodListTools, Meta: mcp.RequestMeta{Extra: []byte(meta)}}); err != nil {
			t.Fatal(err)
		}
		span, parent, links := c.spans.Ended()[0], transport.SpanContext().SpanID().String(), 0
		if remote {
			parent, links = spanID, 1
		}
		if span.Parent().SpanID().String() != parent || len(span.Links()) != links {
			t.Errorf("_meta %s: parent %s, links %v", meta, span.Parent().SpanID(), span.Links())
		}
	}
}
