package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/dari-mcp/dari/mcp"
)

// This is the rest of the probe: a modern verdict is tested by use.

// silenceLimit is how long a piped server that is only assumed to be modern may
// say nothing before it is probed after all. Its request stays open meanwhile.
const silenceLimit = 5 * time.Second

// sendOn sends req on l, and learns what it can from the first answer there.
func (c *Client) sendOn(ctx context.Context, l *link, req *mcp.Request) (*mcp.Result, error) {
	if !l.assumed.Load() {
		res, err := l.Handle(ctx, req)
		if err != nil && mcp.Version(c.config.Mode).Modern() && looksForeign(err) {
			err = fmt.Errorf("%w (version %s is pinned; mode %q also reaches older servers)", err, l.version, Auto)
		}
		return res, err
	}
	return c.sendOnTrust(ctx, l, req)
}

func (c *Client) sendOnTrust(ctx context.Context, l *link, req *mcp.Request) (*mcp.Result, error) {
	callCtx, abandon := context.WithCancel(ctx)
	defer abandon()
	if c.target.piped() {
		defer time.AfterFunc(silenceLimit, func() {
			if l.assumed.Load() && c.reprobe(callCtx, l) != nil {
				abandon()
			}
		}).Stop()
	}
	res, err := l.Handle(callCtx, req)
	switch {
	case err != nil && ctx.Err() == nil && callCtx.Err() != nil:
		return nil, &mishap{broken, errors.New("the server is no longer modern, and did not answer")}
	case err != nil:
	case res.Type == "": // a legacy server ran the request, so this is its result
		c.unlink(l)
	case l.assumed.Swap(false):
		c.noticeUpgrade(res)
	}
	return res, err
}

// noticeUpgrade stops a remembered description, and lists, from outliving the server that gave them.
func (c *Client) noticeUpgrade(res *mcp.Result) {
	known := c.server.Load()
	if known.discovered == nil || len(res.ServerInfo) == 0 || bytes.Equal(res.ServerInfo, known.discovered.ServerInfo) {
		return
	}
	was := known.discovered.ServerInfo
	if member[string](was, "name") != member[string](res.ServerInfo, "name") || member[string](was, "version") != member[string](res.ServerInfo, "version") {
		c.forget()
		c.server.CompareAndSwap(known, &description{version: known.version, stale: true})
		c.doubt(allLists)
	}
}

// looksForeign reports whether err is a refusal that a modern server would not give.
func looksForeign(err error) bool {
	if judge(nil, err) != isLegacy || hasCode(err, mcp.CodeInvalidParams) || hasCode(err, mcp.CodeMethodNotFound) {
		return false
	}
	status := statusOf(err)
	return status == http.StatusBadRequest || status == http.StatusNotFound || status == http.StatusMethodNotAllowed ||
		hasCode(err, mcp.CodeUnsupportedVersion)
}

// doubtsEra reports whether err is a reason to probe again: any error might come
// from a legacy server while the verdict is untested, and later only a foreign one.
func (c *Client) doubtsEra(l *link, err error) bool {
	return c.config.Mode == Auto && l.version.Modern() && (looksForeign(err) || l.assumed.Load() && judge(nil, err) == isLegacy)
}

// wasWrongEra reports whether the server turns out to be legacy and did not run req.
func (c *Client) wasWrongEra(ctx context.Context, l *link, req *mcp.Request, err error) bool {
	legacy := c.reprobe(ctx, l)
	return legacy != nil && neverRan(req.Method, err, legacy.refusal)
}

// reprobe returns the link that replaces l, if that is a legacy one.
func (c *Client) reprobe(ctx context.Context, l *link) *link {
	c.unlink(l)
	if next, err := c.link(ctx); err == nil && next.version.Legacy() {
		return next
	}
	return nil
}
