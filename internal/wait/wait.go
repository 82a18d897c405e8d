// Package wait has the pauses that a context can cut short.
package wait

import (
	"context"
	"math/rand/v2"
	"time"
)

// Sleep waits for d, and reports whether ctx is still alive.
func Sleep(ctx context.Context, d time.Duration) bool {
	For(ctx, nil, d)
	return ctx.Err() == nil
}

// For waits for at most limit, and reports whether done was closed.
func For(ctx context.Context, done <-chan struct{}, limit time.Duration) bool {
	select {
	case <-done:
		return true
	default:
	}
	select {
	case <-done:
		return true
	case <-ctx.Done():
	case <-time.After(limit):
	}
	return false
}

// Backoff returns a jittered delay that starts at first and doubles with each failure, up to limit.
func Backoff(failures int, first, limit time.Duration) time.Duration {
	delay := min(first<<min(failures, 16), limit)
	return delay/2 + rand.N(delay/2)
}
