package sse_test

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/dari-mcp/dari/internal/sse"
)

func readAll(r *sse.Reader) (events []string, err error) {
	for {
		event, err := r.Next()
		if err != nil {
			return events, err
		}
		events = append(events, event.Type+"="+string(event.Data))
	}
}

var streams = map[string][]string{
	"data: a\n\ndata:b\n\n":                      {"message=a", "message=b"},
	"\uFEFFdata: a\r\n\r\ndata: b\r\rdata: cut":  {"message=a", "message=b"},
	": comment\n\nevent: ping\ndata: 1\n\n":      {"ping=1"},
	"event: ping\n\ndata: a\ndata:  b\nx: y\n\n": {"message=a\n b"},
	"id: 1\ndata: \n\ndata\n\n":                  nil,
}

func TestEvents(t *testing.T) {
	for stream, want := range streams {
		got, err := readAll(sse.NewReader(strings.NewReader(stream), 100))
		if !slices.Equal(got, want) || !errors.Is(err, io.EOF) {
			t.Errorf("%q: got %q, %v; want %q", stream, got, err, want)
		}
	}
}

func TestOnlyCompleteEventsMoveTheID(t *testing.T) {
	r := sse.NewReader(strings.NewReader("id: 1\nretry: 250\ndata: \n\nretry: soon\nid: 2\ndata: cut\n"), 100)
	if _, err := r.Next(); !errors.Is(err, io.EOF) || r.LastID != "1" || r.Retry != 250*time.Millisecond {
		t.Errorf("got %v, id %q, retry %v", err, r.LastID, r.Retry)
	}
}

func TestLimit(t *testing.T) {
	for _, stream := range []string{"data: " + strings.Repeat("x", 10000), strings.Repeat("data: x\n", 60)} {
		if _, err := sse.NewReader(strings.NewReader(stream), 100).Next(); !errors.Is(err, sse.ErrTooLarge) {
			t.Errorf("got %v", err)
		}
	}
}

func FuzzChunkingChangesNothing(f *testing.F) {
	for stream := range streams {
		f.Add(stream)
	}
	f.Fuzz(func(t *testing.T, stream string) {
		whole, _ := readAll(sse.NewReader(strings.NewReader(stream), 64))
		pieces, _ := readAll(sse.NewReader(iotest.OneByteReader(strings.NewReader(stream)), 64))
		if !slices.Equal(whole, pieces) {
			t.Errorf("whole %q, in pieces %q", whole, pieces)
		}
	})
}
