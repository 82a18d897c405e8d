package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"

	"github.com/dari-mcp/dari/internal/child"
	"github.com/dari-mcp/dari/mcp"
)

// A Target is a server, and the way to reach it.
type Target struct {
	kind    targetKind
	url     string
	command []string
	in      io.Reader
	out     io.WriteCloser
	handler mcp.Handler
}

type targetKind uint8

const (
	viaHTTP targetKind = iota + 1
	viaSSE
	viaCommand
	viaStream
	viaHandler
)

// URL is a server on Streamable HTTP or, failing that, on HTTP+SSE.
func URL(u string) Target { return Target{kind: viaHTTP, url: u} }

// SSE is a server known to use the HTTP+SSE transport of 2024-11-05.
func SSE(u string) Target { return Target{kind: viaSSE, url: u} }

// Command is a program that serves its standard input and output. It is run
// without a shell, and again if it dies.
func Command(name string, args ...string) Target {
	return Target{kind: viaCommand, command: slices.Concat([]string{name}, args)}
}

// Stream is a server at the other end of a byte stream, with one message a
// line. Closing the client closes w, and r if it can be closed.
func Stream(r io.Reader, w io.WriteCloser) Target { return Target{kind: viaStream, in: r, out: w} }

// InProcess is a handler that is called directly, with each call's context.
// For the Legacy mode it needs the ServeStream method of a server, and sees the
// values of the context given to Connect.
func InProcess(h mcp.Handler) Target { return Target{kind: viaHandler, handler: h} }

// String names t without the parts that may hold secrets, such as a URL's query
// and a command's arguments.
func (t Target) String() string {
	switch t.kind {
	case viaHTTP, viaSSE:
		if u, err := url.Parse(t.url); err == nil {
			return printableURL(u)
		}
		return "an invalid URL"
	case viaCommand:
		return t.command[0]
	case viaStream:
		return "a stream"
	default:
		return "an in-process server"
	}
}

func (t Target) remote() bool { return t.kind == viaHTTP || t.kind == viaSSE }

// piped reports whether a server may meet a request with silence.
func (t Target) piped() bool { return t.kind == viaCommand || t.kind == viaStream }

func (t Target) validate() error {
	switch {
	case t.kind == 0:
		return errors.New("no target: use URL, Command, Stream or InProcess")
	case t.kind == viaCommand && t.command[0] == "":
		return errors.New("the command is empty")
	case t.kind == viaStream && (t.in == nil || t.out == nil), t.kind == viaHandler && t.handler == nil:
		return fmt.Errorf("%v is nil", t)
	}
	return nil
}

var errStreamEnded = errors.New("it has ended, and cannot be opened again")

// A streamServer can serve the handshake era in process.
type streamServer interface {
	ServeStream(ctx context.Context, r io.Reader, w io.Writer) error
}

// open makes a new transport. forLegacy asks for the one that only the
// handshake era has: HTTP+SSE for a URL, and pipes in process.
func (c *Client) open(ctx context.Context, forLegacy bool) (t transport, err error) {
	switch target := c.target; {
	case target.remote() && forLegacy, target.kind == viaSSE:
		t, err = openSSE(ctx, c)
	case target.remote():
		t = newStreamable(c)
	case target.kind == viaCommand:
		t, err = openCommand(c, child.Spec{
			Name: target.command[0], Args: target.command[1:], Env: c.config.Env, Dir: c.config.Dir, Stderr: c.config.Stderr,
		})
	case target.kind == viaStream:
		if c.streamUsed.Swap(true) {
			return nil, errStreamEnded
		}
		t = openStream(c, target.in, target.out)
	case forLegacy:
		t, err = openPipes(c, target.handler)
	default:
		t = &direct{router: newRouter(c, nil), handler: target.handler}
	}
	if err != nil {
		return nil, err
	}
	c.dialer.opened.Store(t.routes())
	// The dial that opens a transport is itself a task, so Shutdown waits for this one too.
	c.tasks.Go(func() {
		r := t.routes()
		defer close(r.closed)
		<-r.alive.Done()
		r.finishSending()
		t.close(c.patience)
	})
	return t, nil
}
