package auth

import (
	"context"
	"net/http"
	"net/netip"
)

// SetLookup replaces DNS for a Client.
func (c *Client) SetLookup(lookup func(host string) ([]netip.Addr, error)) {
	c.network = func(transport *http.Transport) network {
		n := newNetwork(transport)
		n.lookup = func(_ context.Context, _, host string) ([]netip.Addr, error) { return lookup(host) }
		return n
	}
}
