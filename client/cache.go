package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/dari-mcp/dari/internal/jsonx"
	"github.com/dari-mcp/dari/mcp"
)

const (
	maxTTL        = 24 * time.Hour
	maxEntries    = 4096
	entryOverhead = 256
)

// A cache is the layer that keeps results for as long as their hints allow.
type cache struct {
	c    *Client
	next mcp.Handler

	diskMu sync.Mutex // orders the directory's changes with those in memory; taken before mu

	mu      sync.Mutex
	entries *simplelru.LRU[cacheKey, *entry]
	bytes   int
	// flights holds the fetch that may still fill each key. Evicting removes it,
	// so that it cannot bring back what a notification took away.
	flights map[cacheKey]*flight
}

type cacheKey struct {
	method  string
	target  string // the URI, or a mark and the cursor
	variant string // a hash of whatever else in the request can affect the result
	caller  string // empty for a public result
}

func (k cacheKey) public() cacheKey {
	k.caller = ""
	return k
}

// An entry with no result marks a key whose results cannot be kept.
type entry struct {
	result  *mcp.Result
	expires time.Time
}

func (e *entry) size(key cacheKey) int {
	size := entryOverhead + len(key.target)
	if e.result != nil {
		size += len(e.result.Body) + len(e.result.Meta)
	}
	return size
}

// serve returns the result with the TTL that it has left.
func (e *entry) serve(left time.Duration) *mcp.Result {
	res := *e.result
	res.Cache.TTL = max(left, 0)
	return &res
}

type flight struct {
	done chan struct{}
	// shared and err are what those who waited for the flight may take as their own.
	shared *entry
	err    error
	// overtaken is set if an eviction or a later fetch took the flight's place.
	overtaken bool
}

func newCache(c *Client, next mcp.Handler) *cache {
	k := &cache{c: c, next: next, flights: map[cacheKey]*flight{}}
	k.entries, _ = simplelru.NewLRU(maxEntries, func(key cacheKey, e *entry) { k.bytes -= e.size(key) })
	return k
}

func isList(method string) bool {
	return method == mcp.MethodListTools || method == mcp.MethodListPrompts ||
		method == mcp.MethodListResources || method == mcp.MethodListResourceTemplates
}

func cacheable(req *mcp.Request) bool {
	return (isList(req.Method) || req.Method == mcp.MethodReadResource || req.Method == mcp.MethodDiscover) &&
		req.RequestState == nil && req.InputResponses == nil
}

func (k *cache) Handle(ctx context.Context, req *mcp.Request) (*mcp.Result, error) {
	use := policyOf(ctx).cache
	offline := use == CachedOnly || use == CachedOrStale
	if !cacheable(req) || use == Bypass || k.c.config.Cache.Off {
		if offline {
			return nil, ErrNotCached
		}
		return k.next.Handle(ctx, k.c.watchAround(req))
	}
	key := k.keyFor(ctx, req)
	var known *entry
	if use != Refresh {
		if known = k.find(key, offline); known != nil && known.result != nil {
			if left := time.Until(known.expires); left > 0 || use == CachedOrStale && key.method != mcp.MethodReadResource {
				return known.serve(left), nil
			}
		}
	}
	if offline {
		return nil, ErrNotCached
	}
	if err := k.c.watchBefore(ctx, req); err != nil {
		return nil, err
	}
	return k.fetch(ctx, req, key, use == Refresh || known != nil && known.result == nil)
}

func (k *cache) keyFor(ctx context.Context, req *mcp.Request) cacheKey {
	key := cacheKey{method: req.Method, target: req.URI, caller: k.c.caller(ctx)}
	if req.Cursor != nil {
		key.target += "\x00" + *req.Cursor
	}
	var meta []byte
	for name, value := range jsonx.Members(req.Meta.Extra) {
		if name := string(name); name != "traceparent" && name != "tracestate" && name != "baggage" {
			meta = jsonx.AppendMember(meta, name, value)
		}
	}
	if len(meta)+len(req.Extra)+len(req.Arguments)+len(req.Name) > 0 || !bytes.Equal(req.Meta.ClientCapabilities, k.c.capabilities) {
		key.variant = digest(string(meta), string(req.Extra), string(req.Arguments), req.Name, string(req.Meta.ClientCapabilities))
	}
	return key
}

// find returns the caller's own entry or the public one, whichever lasts longer.
func (k *cache) find(key cacheKey, offline bool) *entry {
	k.mu.Lock()
	e := k.findLocked(key)
	k.mu.Unlock()
	// A running child is cheap to ask, and may not be the program that the directory knew.
	running := k.c.target.kind == viaCommand && k.c.dialer.current.Load() != nil
	if (offline || !running) && k.persists(key.public()) && (e == nil || time.Until(e.expires) <= 0) {
		return k.load(key)
	}
	return e
}

func (k *cache) findLocked(key cacheKey) *entry {
	own, _ := k.entries.Get(key)
	if own != nil && time.Until(own.expires) > 0 {
		return own
	}
	if public, _ := k.entries.Get(key.public()); public != nil && (own == nil || public.expires.After(own.expires)) {
		return public
	}
	return own
}

// fetch asks the server, unless it can wait for a fetch of the same result.
func (k *cache) fetch(ctx context.Context, req *mcp.Request, key cacheKey, alone bool) (*mcp.Result, error) {
	for overtaken := false; ; {
		k.mu.Lock()
		if e := k.findLocked(key); !alone && e != nil && e.result != nil && time.Until(e.expires) > 0 {
			k.mu.Unlock()
			return e.serve(time.Until(e.expires)), nil
		}
		f := k.flights[key]
		if f == nil || alone {
			f = &flight{done: make(chan struct{})}
			k.flights[key] = f
			k.mu.Unlock()
			return k.lead(ctx, req, key, f)
		}
		k.mu.Unlock()
		select {
		case <-f.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if f.shared != nil {
			return f.shared.serve(time.Until(f.shared.expires)), nil
		}
		// Only once after an eviction, or constant change would put the waiters in a queue.
		waitAgain := errors.Is(f.err, context.Canceled) || errors.Is(f.err, context.DeadlineExceeded) || f.overtaken && once(&overtaken)
		alone = !waitAgain
	}
}

func (k *cache) lead(ctx context.Context, req *mcp.Request, key cacheKey, f *flight) (res *mcp.Result, err error) {
	defer func() { // deferred, since a callback or an in-process handler may panic
		k.mu.Lock()
		if f.overtaken = k.flights[key] != f; !f.overtaken {
			delete(k.flights, key)
		}
		k.mu.Unlock()
		close(f.done)
	}()
	if res, f.err = k.next.Handle(ctx, req); f.err != nil {
		return nil, f.err
	}
	res = k.withTTL(req.Method, res)
	if k.c.caller(ctx) != key.caller {
		return res, nil // the credential changed on the way, so whose result this is is unknown
	}
	f.shared = k.keep(key, res, f)
	return res, nil
}

// withTTL returns res with the hint that the cache acts on.
func (k *cache) withTTL(method string, res *mcp.Result) *mcp.Result {
	hinted := *res
	if ttl := k.c.config.Cache.DefaultTTL; ttl > 0 && res.Cache == (mcp.CacheHint{}) && isList(method) {
		hinted.Cache = mcp.CacheHint{TTL: ttl, Scope: mcp.CachePrivate}
	}
	hinted.Cache.TTL = min(max(hinted.Cache.TTL, 0), maxTTL)
	return &hinted
}

// keep stores the result of flight f, and returns its entry unless it cannot be
// kept. A list is kept even with no TTL, for CachedOrStale, unless it may be one
// that handleInProcess has found to be for one call alone.
func (k *cache) keep(key cacheKey, res *mcp.Result, f *flight) *entry {
	e, storeKey := &entry{expires: time.Now().Add(res.Cache.TTL)}, key
	public := res.Cache.Scope == mcp.CachePublic
	keepStale := isList(key.method) && (public || k.c.target.kind != viaHandler)
	if res.Complete() && (public || key.caller != unknownCaller) && (res.Cache.TTL > 0 || keepStale) {
		if e.result = new(*res); public {
			storeKey = key.public()
		}
	} else {
		e.expires = time.Time{}
	}
	persist := e.result != nil && k.persists(storeKey)
	if persist {
		k.diskMu.Lock()
		defer k.diskMu.Unlock()
	}
	k.mu.Lock()
	current := k.flights[key] == f
	if current {
		k.entries.Remove(key.public())
		k.entries.Remove(key)
		k.addLocked(storeKey, e)
	}
	k.mu.Unlock()
	if !current || e.result == nil {
		return nil
	}
	if persist {
		k.save(storeKey, e)
	}
	return e
}

func (k *cache) addLocked(key cacheKey, e *entry) {
	k.entries.Remove(key)
	if e.size(key) > k.c.config.Cache.MaxBytes {
		return
	}
	k.entries.Add(key, e)
	for k.bytes += e.size(key); k.bytes > k.c.config.Cache.MaxBytes; {
		k.entries.RemoveOldest()
	}
}

// evict drops every caller's results of a method, or those that cover uri if it
// is not empty. It reports whether any of them was fresh or on its way.
func (k *cache) evict(method, uri string) (lost bool) {
	matches := func(key cacheKey) bool {
		return key.method == method && (uri == "" || strings.HasPrefix(uri, key.target))
	}
	k.diskMu.Lock()
	defer k.diskMu.Unlock()
	k.mu.Lock()
	for _, key := range k.entries.Keys() {
		if e, _ := k.entries.Peek(key); matches(key) && e.result != nil {
			lost = lost || time.Until(e.expires) > 0
			k.entries.Remove(key)
		}
	}
	for key := range k.flights {
		if matches(key) {
			lost = true
			delete(k.flights, key)
		}
	}
	k.mu.Unlock()
	if k.persists(cacheKey{method: method}) {
		k.c.checkDisk(k.c.disk().Remove(k.recordPrefix(method)))
	}
	return lost
}

// invalidate drops what a change makes out of date, and reports like evict.
func (c *Client) invalidate(change mcp.Change) bool {
	switch change.Kind {
	case mcp.ToolsChanged:
		return c.cache.evict(mcp.MethodListTools, "")
	case mcp.PromptsChanged:
		return c.cache.evict(mcp.MethodListPrompts, "")
	case mcp.ResourcesChanged:
		resources := c.cache.evict(mcp.MethodListResources, "")
		return c.cache.evict(mcp.MethodListResourceTemplates, "") || resources
	default:
		return c.cache.evict(mcp.MethodReadResource, change.URI)
	}
}

// The forms of cacheKey.caller.
const (
	unknownCaller   = "?"
	plainCaller     = "@"
	principalCaller = "+"
)

// caller names whoever a private result would belong to. Config.Header needs no
// mention: it is fixed for a client, and a part of its fingerprint.
func (c *Client) caller(ctx context.Context) string {
	caller := plainCaller
	if c.http != nil {
		if c.http.opaque && c.config.Cache.Identity == "" {
			return unknownCaller
		}
		if c.config.Auth != nil {
			caller += c.config.Auth.Identity(c.target.url)
		}
	}
	if p := mcp.PrincipalFrom(ctx); p.ID != "" || len(p.Scopes) > 0 {
		return principalCaller + fmt.Sprintf("%q%q%q", caller, p.ID, p.Scopes)
	}
	return caller
}
