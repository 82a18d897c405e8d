package auth

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
)

// A challenge is what a server's Bearer and DPoP challenges say, taken together.
type challenge struct {
	status      int
	bearer      bool // the schemes on offer
	dpop        bool
	code        string
	description string
	metadataURL string
	scopes      []string
}

// challengeOf reports whether resp asks for a token, or for a better one.
func challengeOf(resp *http.Response) (challenge, bool) {
	if resp.StatusCode != http.StatusUnauthorized && resp.StatusCode != http.StatusForbidden {
		return challenge{}, false
	}
	c := challenge{status: resp.StatusCode}
	for _, header := range resp.Header.Values("WWW-Authenticate") {
		c.parse(header)
	}
	return c, c.status == http.StatusUnauthorized || c.wantsScope()
}

func (c *challenge) wantsScope() bool { return c.code == "insufficient_scope" }

// parse reads a WWW-Authenticate value (RFC 9110, section 11.6.1). It also takes
// what servers send besides: unquoted URLs, and parameters without commas.
func (c *challenge) parse(header string) {
	ours := false
	for rest := header; ; {
		if rest = strings.TrimLeft(rest, " \t,"); rest == "" {
			return
		}
		var name, value string
		name, rest = cutAny(rest, " \t,=")
		name = strings.ToLower(name)
		after, isParameter := strings.CutPrefix(strings.TrimLeft(rest, " \t"), "=")
		if !isParameter {
			ours = name == "bearer" || name == "dpop"
			c.bearer, c.dpop = c.bearer || name == "bearer", c.dpop || name == "dpop"
			continue
		}
		if value, rest = cutValue(strings.TrimLeft(after, " \t")); ours {
			c.set(name, value)
		}
	}
}

func (c *challenge) set(name, value string) {
	switch name {
	case "error":
		c.code = cmp.Or(c.code, value)
	case "error_description":
		c.description = cmp.Or(c.description, value)
	case "resource_metadata":
		c.metadataURL = cmp.Or(c.metadataURL, value)
	case "scope":
		if c.scopes == nil {
			c.scopes = union(strings.Fields(value))
		}
	}
}

func cutAny(s, separators string) (before, rest string) {
	if i := strings.IndexAny(s, separators); i >= 0 {
		return s[:i], s[i:]
	}
	return s, ""
}

func cutValue(s string) (value, rest string) {
	if !strings.HasPrefix(s, `"`) {
		return cutAny(s, " \t,")
	}
	var text []byte
	for i := 1; i < len(s); i++ {
		if s[i] == '"' {
			return string(text), s[i+1:]
		}
		if s[i] == '\\' && i+1 < len(s) {
			i++
		}
		text = append(text, s[i])
	}
	return string(text), ""
}

// validScope reports whether scope is a scope-token of RFC 6749, section 3.3.
func validScope(scope string) bool {
	return scope != "" && !strings.ContainsFunc(scope, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\\' })
}

// union returns the valid scopes of the lists, in order and once each.
func union(lists ...[]string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Concat(lists...), func(scope string) bool {
		drop := seen[scope] || !validScope(scope)
		seen[scope] = true
		return drop
	})
}

func hasAll(have, want []string) bool { return len(union(have, want)) == len(union(have)) }
