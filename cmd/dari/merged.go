package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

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
	if err := awaitServers(ctx, h, a.flags.wait); err != nil {
		return nil, err
	}
	err = a.reportStatus(h.Status())
	return h.Current(), err
}

func (a *app) addWaitFlag(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&a.flags.wait, "wait", 10*time.Second, "how long a slow server of the config file is waited for")
}

// awaitServers outwaits a host's own patience. A host that runs on takes a slow
// server in later; a command that left it out would do so on every run.
func awaitServers(ctx context.Context, h *host.Host, wait time.Duration) error {
	pending := func(s host.Status) bool { return s.State != host.Ready && s.Err == nil }
	deadline := time.Now().Add(wait)
	_, err := h.Snapshot(ctx)
	for err == nil && time.Now().Before(deadline) && slices.ContainsFunc(h.Status(), pending) {
		time.Sleep(10 * time.Millisecond)
		err = ctx.Err()
	}
	return err
}

// reportStatus fails only if no server is ready.
func (a *app) reportStatus(statuses []host.Status) error {
	ready, exit := false, exitUnreachable
	for _, s := range statuses {
		switch {
		case s.State == host.Ready:
			ready = true
		case s.Err == nil:
			a.warnf("server %q has not answered, so its tools are missing or out of date; --wait gives it longer", s.Server)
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
