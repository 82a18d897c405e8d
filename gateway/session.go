package gateway

import (
	"context"
	"errors"

	"github.com/dari-mcp/dari/client"
	"github.com/dari-mcp/dari/internal/jsonx"
	"github.com/dari-mcp/dari/mcp"
)

// configFor has a connection declare what its owner did.
func (u *upstream) configFor(c *conn) client.Config {
	config := u.config
	declared := c.owner.declared()
	config.Capabilities, config.Elicit, config.ElicitURL, config.Sample, config.Roots = declared, nil, nil, nil, nil
	config.OnChange = func(change mcp.Change) {
		if c.listed.Load() {
			u.changed(change)
		}
	}
	if c.owner.stream == 0 {
		return config
	}
	if declared.Elicitation != nil {
		config.Elicit = askOwner[mcp.ElicitRequest, mcp.ElicitResult](u, c, mcp.MethodElicit)
		config.ElicitURL = config.Elicit
	}
	if declared.Sampling != nil {
		config.Sample = askOwner[mcp.SamplingRequest, mcp.SamplingResult](u, c, mcp.MethodSample)
	}
	if len(declared.Roots) > 0 {
		config.Roots = func(ctx context.Context) ([]mcp.Root, error) {
			answer, err := askOwner[struct{}, mcp.RootsResult](u, c, mcp.MethodListRoots)(ctx, &struct{}{})
			return answer.Roots, err
		}
	}
	return config
}

// askOwner takes a question that came while several calls were open on a
// session that only one client uses, and pushes it there through any of them.
func askOwner[Q, A any](u *upstream, c *conn, method string) func(context.Context, *Q) (*A, error) {
	return func(ctx context.Context, question *Q) (*A, error) {
		var ask *mcp.AskFunc
		u.mu.Lock()
		for _, l := range c.leases {
			if candidate := l.ask.Load(); candidate != nil {
				ask = candidate
			}
		}
		u.mu.Unlock()
		answer := new(A)
		if ask == nil {
			return answer, errors.New("no call is open to carry the question")
		}
		params, err := jsonx.Marshal(question)
		if err != nil {
			return answer, err
		}
		answers, err := (*ask)(ctx, map[string]mcp.InputRequest{method: {Method: method, Params: params}})
		if err != nil {
			return answer, err
		}
		return answer, jsonx.Unmarshal(answers[method], answer)
	}
}
