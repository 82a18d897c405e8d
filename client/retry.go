package client

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dari-mcp/dari/internal/wait"
	"github.com/dari-mcp/dari/mcp"
)

const (
	// maxReissues is how often a request that is safe to repeat is sent again.
	maxReissues    = 2
	maxCallBackoff = 5 * time.Second
)

func backoff(failures int, limit time.Duration) time.Duration {
	return wait.Backoff(failures, 50*time.Millisecond, limit)
}

// isRead reports whether a method has no effect that a repeat could double.
func isRead(method string) bool {
	switch method {
	case mcp.MethodDiscover, mcp.MethodReadResource, mcp.MethodGetPrompt, mcp.MethodComplete, mcp.MethodListen, "ping", "tasks/get":
		return true
	}
	return isList(method)
}

// attempts records which remedies a request has had.
type attempts struct {
	reconnects, reissues       int
	relisted, resent, reprobed bool
	// doubt is the last failure after which the request may have run.
	doubt error
}

// once reports whether the remedy was unused, and uses it.
func once(used *bool) bool {
	first := !*used
	*used = true
	return first
}

// send is the innermost layer. It sends a request again only if it was
// certainly refused, or if running it twice does no harm.
func (c *Client) send(ctx context.Context, req *mcp.Request) (*mcp.Result, error) {
	var tried attempts
	for {
		l, err := c.link(ctx)
		if err != nil {
			return nil, c.giveUp(ctx, req, notAnAnswer(err), tried.doubt)
		}
		res, err := c.sendOn(ctx, l, req)
		if err == nil {
			return res, nil
		}
		if mishapOf(err) > unsent {
			tried.doubt = err
		}
		if ctx.Err() != nil || c.life.Err() != nil || !c.remedy(ctx, l, req, err, &tried) {
			return nil, c.giveUp(ctx, req, err, tried.doubt)
		}
	}
}

// notAnAnswer keeps the refusal of a handshake from passing for that of a request.
func notAnAnswer(err error) error {
	if answer := answerOf(err); answer != nil && errors.Is(err, ErrUnreachable) {
		return fmt.Errorf("%w: %w", ErrUnreachable, withoutCause(answer))
	}
	return err
}

// remedy reports whether req should be sent again after err, and prepares for that.
func (c *Client) remedy(ctx context.Context, l *link, req *mcp.Request, err error, tried *attempts) bool {
	switch kind := mishapOf(err); {
	case kind == unsent:
		tried.reconnects++
		return tried.reconnects <= maxReissues
	case kind == broken:
		tried.reissues++
		return tried.reissues <= maxReissues && c.repeatable(ctx, req) && wait.Sleep(ctx, backoff(tried.reissues-1, maxCallBackoff))
	case hasCode(err, mcp.CodeHeaderMismatch) && c.http != nil && req.Method == mcp.MethodCallTool:
		return once(&tried.relisted) && c.relist(ctx, req.Name) == nil
	case offers(err, l.version):
		return once(&tried.resent)
	default:
		return c.doubtsEra(l, err) && once(&tried.reprobed) && c.wasWrongEra(ctx, l, req, err)
	}
}

func (c *Client) repeatable(ctx context.Context, req *mcp.Request) bool {
	switch {
	case req.Method == mcp.MethodListen:
		return false // its caller must learn of the gap
	case isRead(req.Method) || policyOf(ctx).idempotent:
		return true
	}
	return req.Method == mcp.MethodCallTool && c.config.TrustHints && c.catalog.find(req.Name).repeatable(req.Arguments)
}

// giveUp turns the last failure into one of the errors that callers can tell apart.
func (c *Client) giveUp(ctx context.Context, req *mcp.Request, err, doubt error) error {
	kind := mishapOf(err)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case kind == 0 && answerOf(err) != nil && !errors.Is(err, mcp.ErrUnauthorized):
		return err
	case doubt != nil && !isRead(req.Method):
		return fmt.Errorf("%w: %w", mcp.ErrOutcomeUnknown, errors.Unwrap(doubt))
	case c.life.Err() != nil:
		return ErrClosed
	case kind == 0:
		return err
	case kind == unreadable:
		return errors.Unwrap(err)
	}
	return c.unreachable(errors.Unwrap(err))
}

func (c *Client) unreachable(err error) error {
	switch {
	case errors.Is(err, mcp.ErrUnauthorized) && strings.Contains(err.Error(), c.target.String()):
		return err
	case errors.Is(err, mcp.ErrUnauthorized):
		return fmt.Errorf("%v: %w", c.target, err)
	case errors.Is(err, ErrUnreachable) && statusOf(err) == 0:
		return err
	}
	return fmt.Errorf("%w (%v): %w", ErrUnreachable, c.target, err)
}
