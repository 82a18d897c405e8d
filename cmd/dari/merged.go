package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/dari-mcp/dari/client"
	"github.com/dari-mcp/dari/host"
)

// mergedTools returns the tools of all the servers in the config file, and warns of those that gave none.
func (a *app) mergedTools(ctx context.Context) (*host.Snapshot, error) {
	if len(a.flags.headers) > 0 {
		return nil, usagef("--header would go to every server: name one as TARGET, or put the header in its entry")
	}
	config, err := a.clientConfig()
	if err != nil {
		return nil, err
	}
	servers, err := a.loadConfig()
	if err != nil {
		return nil, err
	}
	for i := range servers {
		servers[i].Mode = cmp.Or(config.Mode, servers[i].Mode)
	}
	logger := config.Logger
	config.Logger = nil // the host would log the failures that reportStatus prints
	h, err := host.New(servers, host.Config{Client: config, NoPersist: a.flags.noCache, Configure: func(s host.Server, c *client.Config) {
		c.Logger, c.Stderr = logger, a.childStderr(s.Name)
	}})
	if err != nil {
		return nil, err
	}
	defer h.Close()
	snapshot, err := h.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	return snapshot, a.reportStatus(h.Status())
}

// reportStatus fails only if no server is ready.
func (a *app) reportStatus(statuses []host.Status) error {
	ready, exit := false, exitUnreachable
	for _, s := range statuses {
		switch {
		case s.State == host.Ready:
			ready = true
		case s.Err == nil:
			a.warnf("%s has not answered yet; try `dari tools` with its name, which waits", s.Server)
		default:
			a.warnf("%v", s.Err)
			if exitStatus(s.Err) == exitUnauthorized {
				exit = exitUnauthorized
			}
		}
	}
	if !ready {
		return statusError{exit, fmt.Errorf("no server of %s gave its tools", a.configPath())}
	}
	return nil
}
