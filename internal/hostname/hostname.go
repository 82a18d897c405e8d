// Package hostname decides which names an HTTP server answers to, so that a web
// page cannot reach it by DNS rebinding.
package hostname

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// Of returns a request's Host without its port.
func Of(r *http.Request) string { return (&url.URL{Host: r.Host}).Hostname() }

// IsLoopback reports whether name can only mean this machine.
func IsLoopback(name string) bool {
	if strings.EqualFold(name, "localhost") {
		return true
	}
	address, err := netip.ParseAddr(name)
	return err == nil && address.Unmap().IsLoopback()
}

// Known reports whether a request's Host is a loopback name, or is itself among allowed.
func Known(r *http.Request, allowed []string) bool {
	name := Of(r)
	return IsLoopback(name) || slices.ContainsFunc(allowed, func(entry string) bool {
		return strings.EqualFold(entry, r.Host) || strings.EqualFold(strings.Trim(entry, "[]"), name)
	})
}

// Allowed reports whether to serve a request. With nothing in allowed, only a
// connection to a loopback address needs a known Host.
func Allowed(r *http.Request, allowed []string) bool {
	if Known(r, allowed) || slices.Contains(allowed, "*") {
		return true
	}
	local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return len(allowed) == 0 && (!ok || !local.IP.IsLoopback())
}
