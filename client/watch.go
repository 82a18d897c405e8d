package client

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dari-mcp/dari/internal/wait"
	"github.com/dari-mcp/dari/mcp"
)

var allLists = mcp.Subscription{Tools: true, Prompts: true, Resources: true}

// A watch is the subscription that the client opens by itself, to keep cached lists true.
type watch struct {
	// wanted is set when a list has come from the directory, with no connection to watch on.
	wanted atomic.Bool

	mu sync.Mutex
	// settled closes once the watch is acknowledged or has failed. It is nil while there is none.
	settled chan struct{}
}

func (c *Client) watches() bool {
	return c.config.OnChange != nil || !c.target.remote() && !c.config.Cache.Off
}

// watchBefore opens the watch before a list is fetched, so that no change can fall between the two.
func (c *Client) watchBefore(ctx context.Context, req *mcp.Request) error {
	if !isList(req.Method) || !c.watches() {
		c.watchAround(req)
		return nil
	}
	if _, err := c.link(ctx); err != nil {
		return c.giveUp(ctx, req, notAnAnswer(err), nil)
	}
	const patience = 3 * time.Second // a later acknowledgment evicts the list instead
	wait.For(ctx, c.startWatch(), patience)
	return nil
}

// watchAround sees to listening for a request that does not fill the cache.
// The acknowledgment of a listen evicts what may have changed before it.
func (c *Client) watchAround(req *mcp.Request) *mcp.Request {
	if req.Method != mcp.MethodListen {
		if (c.watch.wanted.Load() || isList(req.Method) && c.config.OnChange != nil) && c.watches() {
			c.watch.wanted.Store(false)
			c.startWatch()
		}
		return req
	}
	listen := *req
	listen.Notify = func(n mcp.Notification) {
		if n.Method == mcp.MethodAcknowledged {
			c.doubt(subscriptionOf(n.Params))
		}
		if req.Notify != nil {
			req.Notify(n)
		}
	}
	return &listen
}

// doubt evicts what may have changed unseen, and announces whatever was still in use.
func (c *Client) doubt(covered mcp.Subscription) {
	for _, change := range covered.Changes() {
		if c.invalidate(change) {
			c.announce(change)
		}
	}
}

func (c *Client) startWatch() <-chan struct{} {
	w := &c.watch
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.settled != nil {
		return w.settled
	}
	settled := make(chan struct{})
	settle := sync.OnceFunc(func() { close(settled) })
	w.settled = settled
	if !c.spawn(func() { defer settle(); c.runWatch(settle) }) {
		settle()
	}
	return settled
}

// runWatch comes back by itself only for OnChange. Otherwise the next list starts it again.
func (c *Client) runWatch(settle func()) {
	if known := c.server.Load(); known.discovered != nil && !known.stale {
		if offered := member[mcp.ServerCapabilities](known.discovered.Body, "capabilities"); len(announced(allLists, offered).Changes()) == 0 {
			return
		}
	}
	persist := c.config.OnChange != nil
	s := &subscriber{
		c: c, handler: c.cache, wanted: allLists, persist: persist,
		onFirst: func(mcp.Subscription) { settle() }, onChange: func(...mcp.Change) {},
		onGap: c.announce,
	}
	if persist {
		s.handler = mcp.HandlerFunc(func(ctx context.Context, req *mcp.Request) (*mcp.Result, error) {
			defer settle()
			return c.cache.Handle(ctx, req)
		})
	}
	err := s.run(c.life)
	if c.life.Err() != nil || errors.Is(err, errNothingAnnounced) || answerOf(err) != nil && isFinal(err) && !s.wasAcknowledged() {
		return
	}
	c.config.Logger.Info("no longer listening for changes", "reason", err)
	c.watch.mu.Lock()
	c.watch.settled = nil
	c.watch.mu.Unlock()
	if s.wasAcknowledged() {
		for _, change := range allLists.Changes() {
			c.invalidate(change)
		}
	}
}
