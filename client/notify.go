package client

import (
	"context"
	"iter"
	"sync"

	"github.com/dari-mcp/dari/internal/jsonx"
	"github.com/dari-mcp/dari/mcp"
)

// maxBacklog bounds what waits for a slow callback or listener.
const maxBacklog = 4096

// startCallbacks gives Notify and OnChange their goroutines, so that they can call the client.
func (c *Client) startCallbacks() {
	if notify := c.config.Notify; notify != nil {
		c.notifications = make(chan mcp.Notification, maxBacklog)
		go func() {
			for {
				select {
				case n := <-c.notifications:
					notify(n)
				case <-c.life.Done():
					return
				}
			}
		}()
	}
	if onChange := c.config.OnChange; onChange != nil {
		c.changes = newChangeQueue(allLists)
		go func() {
			for change := range c.changes.until(c.life) {
				onChange(change)
			}
		}()
	}
}

// unclaimed takes a notification that belongs to no call.
func (c *Client) unclaimed(n mcp.Notification) {
	select {
	case c.notifications <- n:
	default:
		if c.notifications == nil {
			c.config.Logger.Debug("skipping a notification", "method", n.Method)
		} else {
			c.config.Logger.Warn("dropping a notification, since Config.Notify is too far behind", "method", n.Method)
		}
	}
}

// changed acts on a change before any listener hears of it.
func (c *Client) changed(change mcp.Change) {
	if change.Kind == mcp.ToolsChanged {
		c.forgetHints()
	}
	c.invalidate(change)
	c.announce(change)
}

func (c *Client) announce(changes ...mcp.Change) {
	if c.changes != nil {
		c.changes.push(changes...)
	}
}

// intercept returns a Notify that decodes one method for receive, and passes the rest on.
func intercept[T any](c *Client, method string, receive func(T), rest func(mcp.Notification)) func(mcp.Notification) {
	if rest == nil {
		rest = c.unclaimed
	}
	return func(n mcp.Notification) {
		var params T
		if n.Method != method {
			rest(n)
		} else if err := jsonx.Unmarshal(n.Params, &params); err != nil {
			c.config.Logger.Warn("skipping a malformed notification", "method", method, "reason", err)
		} else {
			receive(params)
		}
	}
}

func changeOf(n mcp.Notification) (mcp.Change, bool) {
	switch kind := mcp.ChangeKind(n.Method); kind {
	case mcp.ToolsChanged, mcp.PromptsChanged, mcp.ResourcesChanged:
		return mcp.Change{Kind: kind}, true
	case mcp.ResourceUpdated:
		return mcp.Change{Kind: kind, URI: member[string](n.Params, "uri")}, true
	}
	return mcp.Change{}, false
}

func notificationOf(change mcp.Change) mcp.Notification {
	n := mcp.Notification{Method: string(change.Kind)}
	if change.Kind == mcp.ResourceUpdated {
		n.Params = object("uri", change.URI)
	}
	return n
}

// subscriptionOf reads the params of a listen or of its acknowledgment.
func subscriptionOf(params []byte) mcp.Subscription {
	return member[mcp.Subscription](params, "notifications")
}

// A changeQueue never blocks its producer and loses nothing: a change that is
// already waiting is not added again, and too many become "anything may have changed".
type changeQueue struct {
	ready      chan struct{}
	everything mcp.Subscription

	mu      sync.Mutex
	order   []mcp.Change
	waiting map[mcp.Change]bool
}

func newChangeQueue(everything mcp.Subscription) *changeQueue {
	return &changeQueue{ready: make(chan struct{}, 1), everything: everything, waiting: map[mcp.Change]bool{}}
}

func (q *changeQueue) push(changes ...mcp.Change) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.order) > maxBacklog+len(q.everything.URIs) {
		changes = append(q.everything.Changes(), changes...)
		q.order = nil
		clear(q.waiting)
	}
	for _, change := range changes {
		if !q.waiting[change] {
			q.order, q.waiting[change] = append(q.order, change), true
		}
	}
	select {
	case q.ready <- struct{}{}:
	default:
	}
}

func (q *changeQueue) take() []mcp.Change {
	q.mu.Lock()
	defer q.mu.Unlock()
	changes := q.order
	q.order = nil
	clear(q.waiting)
	return changes
}

// until yields changes as they come. Those that a loop leaves stay for the next one.
func (q *changeQueue) until(ctx context.Context) iter.Seq[mcp.Change] {
	return func(yield func(mcp.Change) bool) {
		for {
			select {
			case <-q.ready:
			case <-ctx.Done():
				return
			}
			changes := q.take()
			for i, change := range changes {
				if !yield(change) {
					q.push(changes[i+1:]...)
					return
				}
			}
		}
	}
}
