package client

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/dari-mcp/dari/internal/wait"
	"github.com/dari-mcp/dari/internal/wire"
	"github.com/dari-mcp/dari/mcp"
)

// listen serves subscriptions/listen from the notifications that a session gets anyway.
func (s *session) listen(ctx context.Context, req *mcp.Request) (*mcp.Result, error) {
	const headerWait = 250 * time.Millisecond // a stream that opens later reports a gap
	wait.For(ctx, s.pushTried, headerWait-time.Since(s.began))
	errNoStream := mcp.Errorf(mcp.CodeMethodNotFound, "The server offers no stream to send changes on")
	select {
	case <-s.pushRefused:
		return nil, errNoStream
	default:
	}
	wanted := subscriptionOf(req.Extra)
	queue := newChangeQueue(wanted)
	s.setListener(queue, &wanted)
	defer s.setListener(queue, nil)
	accepted, err := s.subscribe(ctx, wanted)
	defer func() { s.c.spawn(func() { s.unsubscribe(accepted.URIs) }) }()
	if err != nil {
		return nil, err
	}
	s.setListener(queue, &accepted)
	req.Notify(mcp.Notification{Method: mcp.MethodAcknowledged, Params: object("notifications", accepted)})
	for alive := s.transport.routes().alive; ; {
		select {
		case <-queue.ready:
			for _, change := range queue.take() {
				req.Notify(notificationOf(change))
			}
		case <-s.pushRefused:
			return nil, errNoStream
		case <-alive.Done():
			return nil, &mishap{broken, context.Cause(alive)}
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *session) setListener(queue *changeQueue, wants *mcp.Subscription) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if wants == nil {
		delete(s.listeners, queue)
	} else {
		s.listeners[queue] = *wants
	}
}

// announced returns the lists in wanted whose changes a server announces.
func announced(wanted mcp.Subscription, offered mcp.ServerCapabilities) mcp.Subscription {
	announces := func(list *mcp.ListCapability) bool { return list != nil && list.ListChanged }
	return mcp.Subscription{
		Tools:     wanted.Tools && announces(offered.Tools),
		Prompts:   wanted.Prompts && announces(offered.Prompts),
		Resources: wanted.Resources && announces(offered.Resources),
	}
}

// subscribe returns what the server agreed to, even after an error.
func (s *session) subscribe(ctx context.Context, wanted mcp.Subscription) (mcp.Subscription, error) {
	accepted := announced(wanted, s.capabilities)
	if resources := s.capabilities.Resources; resources == nil || !resources.Subscribe {
		return accepted, nil
	}
	if err := s.takeTurn(ctx); err != nil {
		return accepted, err
	}
	defer s.endTurn()
	for _, uri := range wanted.URIs {
		if s.subscribed[uri] == 0 {
			if err := s.request(ctx, wire.MethodSubscribe, object("uri", uri)); answerOf(err) != nil && mishapOf(err) == 0 {
				s.c.config.Logger.Warn("the server refused a subscription", "reason", err)
				continue
			} else if err != nil {
				return accepted, err
			}
		}
		s.subscribed[uri]++
		accepted.URIs = append(accepted.URIs, uri)
	}
	return accepted, nil
}

func (s *session) unsubscribe(uris []string) {
	ctx := s.transport.routes().alive
	if s.takeTurn(ctx) != nil {
		return
	}
	defer s.endTurn()
	ctx, cancel := context.WithTimeout(ctx, maxCallBackoff)
	defer cancel()
	for _, uri := range uris {
		if s.subscribed[uri]--; s.subscribed[uri] == 0 {
			delete(s.subscribed, uri)
			_ = s.request(ctx, wire.MethodUnsubscribe, object("uri", uri)) // at worst, updates arrive for nobody
		}
	}
}

// changed passes a change to the listeners that want it.
func (s *session) changed(change mcp.Change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for queue, wants := range s.listeners {
		if covers(wants, change) {
			queue.push(change)
		}
	}
}

func covers(wants mcp.Subscription, change mcp.Change) bool {
	if change.Kind == mcp.ResourceUpdated { // it may name a part of the resource that was subscribed to
		return slices.ContainsFunc(wants.URIs, func(uri string) bool { return strings.HasPrefix(change.URI, uri) })
	}
	wants.URIs = nil
	return slices.Contains(wants.Changes(), change)
}

// gap tells every listener that it may have missed any of its changes.
func (s *session) gap() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for queue, wants := range s.listeners {
		for _, change := range wants.Changes() {
			s.c.changed(change)
			queue.push(change)
		}
	}
}
