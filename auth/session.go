package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"sync/atomic"
	"time"
)

// rereadAfter is how soon a running program notices a login or logout by another.
const rereadAfter = time.Second

// A session is a Client's state for one server.
type session struct {
	client *Client
	url    *url.URL
	key    string // in the token file

	changing    turns // refreshes, and every other change of the login
	authorizing turns // apart, so that refreshes go on while the user is away

	serverNonce, issuerNonce atomic.Pointer[string]

	mu     sync.Mutex
	login  *login
	onDisk string // the access token last seen in the file; it differs from login's after a failed save
	readAt time.Time
}

// current returns the login, or nil. A server that needs no token should not suffer from
// a damaged file, so that error waits for the reread which follows a challenge.
func (s *session) current() *login {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.readAt) >= rereadAfter {
		_ = s.load()
	}
	return s.login
}

func (s *session) reread() (*login, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.load()
	return s.login, err
}

func (s *session) load() error {
	s.readAt = time.Now()
	if s.client.file == "" {
		return s.client.fileErr
	}
	servers, err := s.client.file.read()
	if err != nil {
		return err
	}
	if l := servers[s.key]; l.token() != s.onDisk || s.login.token() == s.onDisk {
		s.login, s.onDisk = l, l.token()
	}
	return nil
}

// save stores l. If the file cannot be written, l still serves this process.
func (s *session) save(ctx context.Context, l *login) (err error) {
	if s.client.file != "" {
		err = s.client.file.put(ctx, s.key, l)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.login = cmp.Or(l, s.login)
		return fmt.Errorf("%w: %w", errNotSaved, err)
	}
	s.login, s.onDisk = l, l.token()
	return nil
}

var errNotSaved = errors.New("the token file could not be saved")

// change calls f with the latest login while no other caller or process can change it.
// Once begun, f finishes even if ctx ends: a rotated token that is not saved is lost.
func (s *session) change(ctx context.Context, f func(context.Context, *login) error) error {
	return s.changing.take(ctx, func() error {
		if s.client.file != "" {
			unlock, err := s.client.file.lock(ctx, s.key)
			if err != nil {
				return err
			}
			defer unlock()
		}
		latest, err := s.reread()
		if err != nil {
			return err
		}
		return f(context.WithoutCancel(ctx), latest)
	})
}

// errSuperseded means that another caller or process has already replaced a login.
var errSuperseded = errors.New("superseded")

// refresh replaces stale, or returns errSuperseded.
func (s *session) refresh(ctx context.Context, n network, stale *login) error {
	earlier := s.changing.failure.Load()
	return s.change(ctx, func(ctx context.Context, l *login) error {
		if !l.refreshable() || l.AccessToken != stale.AccessToken || !l.RefreshAt.Equal(stale.RefreshAt) {
			return errSuperseded
		}
		return s.changing.unlessFailedSince(ctx, earlier, func() error {
			fresh, err := s.redeem(ctx, n, *l, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {l.RefreshToken}})
			if err == nil {
				return s.save(ctx, fresh)
			}
			if refusal, ok := errors.AsType[*oauthError](err); ok && refusal.Code == "invalid_grant" {
				spent := *l
				spent.RefreshToken = ""
				return errors.Join(err, s.save(ctx, &spent))
			}
			return err
		})
	})
}

// turns lets callers work one at a time.
type turns struct {
	busy    chan struct{}
	failure atomic.Pointer[error]
}

// take waits for its turn and runs work. It returns when ctx ends, but the turn lasts until work does.
func (t *turns) take(ctx context.Context, work func() error) error {
	select {
	case t.busy <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	done := make(chan error, 1)
	go func() {
		defer func() { <-t.busy }()
		done <- work()
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// unlessFailedSince gives the callers who waited through a failure its error, so that
// neither a user who said no nor an issuer that is down is asked once for each of them.
func (t *turns) unlessFailedSince(ctx context.Context, earlier *error, work func() error) error {
	if latest := t.failure.Load(); latest != earlier {
		return *latest
	}
	err := work()
	if err != nil && ctx.Err() == nil {
		t.failure.Store(&err)
	}
	return err
}
