// Package store holds the state and events that a server shares with its
// replicas. One process needs only the in-memory default; package redisstore
// serves several.
package store

import (
	"context"
	"errors"
	"time"
)

var (
	// ErrNotFound reports a key that was never set, was deleted or has expired.
	ErrNotFound = errors.New("store: key not found")
	// ErrFull reports a write that was refused for lack of room.
	ErrFull = errors.New("store: full")
)

// A Store keeps expiring values and carries events. It is safe for concurrent use.
//
// A store never drops a value before its expiry: when it has no room it refuses
// the write. Values are not empty and lifetimes are positive. Neither side
// changes a slice after handing it to the other.
type Store interface {
	// Get returns the value of key, or ErrNotFound.
	Get(ctx context.Context, key string) ([]byte, error)
	// Set gives key a value for ttl.
	Set(ctx context.Context, key string, value []byte, ttl time.Duration) error
	// Claim atomically sets key if it has no value, and returns nil.
	// Otherwise it changes nothing and returns the value that holds the key.
	Claim(ctx context.Context, key string, value []byte, ttl time.Duration) (holder []byte, err error)
	// Swap atomically replaces the value of key if it equals old, and reports
	// whether it did. A nil value deletes the key.
	Swap(ctx context.Context, key string, old, value []byte, ttl time.Duration) (bool, error)
	// Delete removes key, if it is there.
	Delete(ctx context.Context, key string) error

	// Publish sends message to the current subscribers of topic, in every process.
	Publish(ctx context.Context, topic string, message []byte) error
	// Subscribe passes the messages of topic to receive, which must not block,
	// from its return until stop is called. After an outage in which messages
	// may have been lost, receive gets nil. ctx bounds only the set-up.
	Subscribe(ctx context.Context, topic string, receive func(message []byte)) (stop func(), err error)

	// ID names the store's contents: it is the same for every process that
	// shares them, and changes if they are lost.
	ID(ctx context.Context) (string, error)
	// Shared reports whether other processes can reach the store.
	Shared() bool
}
