package auth

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"
)

const resourceMetadataPath = "/.well-known/oauth-protected-resource"

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// parseWeb parses an absolute HTTP or HTTPS URL. Its errors leave out the text, which may hold a secret.
func parseWeb(raw string) (*url.URL, error) {
	u, err := url.Parse(raw)
	if err != nil || defaultPorts[u.Scheme] == "" || u.Hostname() == "" {
		return nil, errors.New("not an http or https URL")
	}
	return u, nil
}

// parseSecure parses a configured URL that secrets will be sent to.
func parseSecure(field, raw string) (*url.URL, error) {
	u, err := parseWeb(raw)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", field, err)
	}
	if z, _ := zoneOfName(u.Hostname()); u.Scheme == "http" && z != loopback {
		return nil, fmt.Errorf("%s: plain HTTP is only for loopback addresses", field)
	}
	if u.User != nil || strings.Contains(raw, "#") {
		return nil, fmt.Errorf("%s: must have no user name and no fragment", field)
	}
	return u, nil
}

// origin returns u's scheme, host and port in their one canonical spelling.
func origin(u *url.URL) string {
	return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), ":"+defaultPorts[u.Scheme])
}

func sameOrigin(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) &&
		cmp.Or(a.Port(), defaultPorts[a.Scheme]) == cmp.Or(b.Port(), defaultPorts[b.Scheme])
}

func trimmedPath(u *url.URL) string { return strings.TrimSuffix(u.EscapedPath(), "/") }

// serverKey is the same for each spelling of a server's URL.
func serverKey(u *url.URL) string {
	return strings.TrimSuffix(origin(u)+trimmedPath(u)+"?"+u.RawQuery, "?")
}

// sameIssuer compares a configured issuer with a named one, as people and servers disagree on a last slash.
func sameIssuer(a, b string) bool { return strings.TrimSuffix(a, "/") == strings.TrimSuffix(b, "/") }

// display returns u without the parts that may hold a secret.
func display(u *url.URL) string { return origin(u) + u.EscapedPath() }

// covers reports whether a resource identifier names the server, or a path above it on the same origin.
func covers(resource string, server *url.URL) bool {
	u, err := parseWeb(resource)
	return err == nil && u.Fragment == "" && sameOrigin(u, server) &&
		strings.HasPrefix(trimmedPath(server)+"/", trimmedPath(u)+"/")
}

// quote makes a peer's text short and safe to print.
func quote(s string) string { return fmt.Sprintf("%.300q", s) }
