// Command dari is Dari in the benchmark's other roles: a server with more tools or other
// settings than cmd/server, and a client.
package main

import (
	"context"
	"flag"
	"fmt"

	"github.com/dari-mcp/dari/auth"
	"github.com/dari-mcp/dari/bench/internal/dariserver"
	"github.com/dari-mcp/dari/bench/internal/workload"
	"github.com/dari-mcp/dari/client"
	"github.com/dari-mcp/dari/server"
)

var (
	issuer     = flag.String("issuer", "", "require a token from the issuer at this `URL`, which also serves its keys")
	cachedList = flag.Bool("cached-list", false, "as a client, read the first listed tool in place of calling add")
)

func main() { workload.Main(run) }

func run(ctx context.Context, o workload.Options) error {
	if o.ClientMode {
		return drive(ctx, o)
	}
	s, err := newServer(o)
	if err != nil {
		return err
	}
	return s.ListenAndServe(ctx, o.HTTP)
}

func newServer(o workload.Options) (*server.Server, error) {
	config := server.Config{Name: "bench", Version: "1.0.0"}
	if o.SSE {
		config.HTTPAnswer = server.AnswerSSE
	}
	if *issuer != "" {
		protect, err := auth.Protect(auth.Resource{URL: workload.Audience, Issuers: []auth.Issuer{{URL: *issuer, KeysURL: *issuer}}})
		if err != nil {
			return nil, err
		}
		config.HTTPMiddleware = protect
	}
	s := server.New(config)
	dariserver.AddTools(s, o.Fillers)
	if o.Extras {
		return s, addExtras(s)
	}
	return s, nil
}

func drive(ctx context.Context, o workload.Options) error {
	target := client.URL(o.Upstream)
	if o.Upstream == "" {
		s, err := newServer(o)
		if err != nil {
			return err
		}
		target = client.InProcess(s)
	}
	c, err := client.Connect(ctx, target, client.Config{})
	if err != nil {
		return err
	}
	defer c.Close()
	if *cachedList {
		return workload.Drive(1, func(int) error { return readFirstTools(ctx, c) })
	}
	return o.DriveAdd(func(in workload.Addends) (workload.Sum, error) { return client.Call[workload.Sum](ctx, c, "add", in) })
}

func readFirstTools(ctx context.Context, c *client.Client) error {
	for range workload.ListsPerTurn {
		first := ""
		for tool, err := range c.Tools(ctx) {
			if err != nil {
				return err
			}
			first = tool.Name
			break
		}
		if first != "add" {
			return fmt.Errorf("the first tool is %q", first)
		}
	}
	return nil
}
