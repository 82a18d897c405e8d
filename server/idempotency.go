package server

import (
	"context"
	"encoding/hex"
	"errors"
	"slices"
	"time"

	"github.com/dari-mcp/dari/internal/jsonx"
	"github.com/dari-mcp/dari/internal/seal"
	"github.com/dari-mcp/dari/internal/wait"
	"github.com/dari-mcp/dari/mcp"
	"github.com/dari-mcp/dari/store"
)

const (
	keyLifetime = 24 * time.Hour
	// retryGrace is how long a keyed call outlives its stream without a retry.
	retryGrace = 5 * time.Second
)

// runOnce runs the handler one time, under its idempotency key if it has one.
func (c *call) runOnce(ctx context.Context, a *action) (*mcp.Result, error) {
	if a.keyArgument == "" {
		return c.runHandler(ctx, a)
	}
	value := jsonx.Text(c.req.Arguments, a.keyArgument)
	if value == "" {
		c.unspent = true
		return toolError("Invalid arguments for " + c.req.Name + ": " + a.keyArgument + " must be a random string, such as a UUID")
	}
	arguments, err := c.argumentsDigest()
	if err != nil {
		c.unspent = true
		return nil, err
	}
	scoped := digest(nil, seal.Bind(mcp.PrincipalFrom(c).ID, c.req.Name, value))
	key := c.server.key("key", hex.EncodeToString(scoped))
	c.unspent = true // until the handler starts
	return c.once(ctx, key, arguments, keyLifetime, func(ctx context.Context) (*mcp.Result, error) {
		c.unspent = false
		if exchangeFrom(ctx).header == nil {
			return c.runHandler(ctx, a)
		}
		claimed := []string{key}
		if c.dialogue != nil && c.dialogue.Call != "" {
			claimed = append(claimed, c.confirmationKey())
		}
		patient, stop := c.server.awaitingRetry(ctx, claimed)
		defer stop()
		return c.runHandler(patient, a)
	})
}

func (c *call) runHandler(ctx context.Context, a *action) (*mcp.Result, error) {
	result, err := a.run(ctx, c)
	c.interrupted = ctx.Err() != nil
	return result, err
}

// awaitingRetry returns a context for a keyed call over stateless HTTP, where a
// cancellation cannot be told from a broken stream. It ends only once ctx has
// and no retry is waiting on one of the claimed keys.
func (s *Server) awaitingRetry(ctx context.Context, claimed []string) (context.Context, func()) {
	patient, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	awaited := func(key string) bool {
		_, err := s.store.Get(patient, key+attachedSuffix)
		return !errors.Is(err, store.ErrNotFound)
	}
	unwatch := context.AfterFunc(ctx, func() {
		for !errors.Is(ctx.Err(), context.DeadlineExceeded) && s.stopped.Err() == nil && wait.Sleep(patient, retryGrace) {
			if !slices.ContainsFunc(claimed, awaited) {
				break
			}
		}
		cancel(context.Cause(ctx))
	})
	return patient, func() {
		unwatch()
		cancel(nil)
	}
}

const attachedSuffix = ":awaited"

// attach tells the replica that runs a call that a retry is waiting for it.
func (s *Server) attach(ctx context.Context, key string) {
	_ = s.store.Set(ctx, key+attachedSuffix, []byte{'0' + recordFormat}, retryGrace)
}
