package server_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dari-mcp/dari/server"
)

// addSleep adds a tool that reports progress and then takes d.
func addSleep(s *server.Server, d time.Duration) {
	server.AddTool(s, server.Tool{Name: "sleep"}, func(ctx context.Context, _ none) (string, error) {
		server.Progress(ctx, 1, 0, "")
		select {
		case <-time.After(d):
			return "slept", nil
		case <-ctx.Done():
			return "", ctx.Err()
		}
	})
}

func TestShutdownKeepsItsOwnDeadlineOnAStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := newServer(server.Config{})
		addSleep(s, time.Minute)
		c := openStream(t, s)
		c.call(modern(1, "tools/call", `"name":"sleep"`))
		if err := s.Shutdown(t.Context()); err != nil {
			t.Error(err)
		}
		want(t, c.next(), "result.content.0.text", `"slept"`)
	})
}

func TestShutdownKeepsItsOwnDeadlineUnderServe(t *testing.T) {
	s, _ := newServer(server.Config{Limits: server.Limits{DrainTimeout: time.Millisecond}})
	addSleep(s, 200*time.Millisecond)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	served := make(chan error)
	go func() { served <- s.Serve(t.Context(), listener) }()
	call := post(t, "http://"+listener.Addr().String()+"/mcp", modern(1, "tools/call", `"name":"sleep"`))
	call.expect(http.StatusOK, "text/event-stream").event()
	if err := s.Shutdown(t.Context()); err != nil {
		t.Error(err)
	}
	want(t, call.event(), "result.content.0.text", `"slept"`)
	if err := <-served; err != nil {
		t.Error(err)
	}
}

func TestAStreamStartsNoCallOnceItsContextHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, log := newServer(server.Config{})
		requests, in := io.Pipe()
		defer in.Close()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := s.ServeStream(ctx, requests, io.Discard); err != nil {
			t.Fatal(err)
		}
		_, _ = io.WriteString(in, modern(1, "tools/call", `"name":"wait"`)+"\n")
		synctest.Wait()
		if strings.Contains(log.String(), "wait ended") {
			t.Error("a tool ran after ServeStream had returned")
		}
	})
}
