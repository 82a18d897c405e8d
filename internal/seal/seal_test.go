package seal_test

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/dari-mcp/dari/internal/seal"
)

var key = bytes.Repeat([]byte{7}, 32)

func TestEveryEditIsRefused(t *testing.T) {
	ring, binding := seal.New(nil), seal.Bind("ab", "c")
	token := ring.Seal([]byte("state"), binding, time.Now().Add(time.Hour))
	if state, err := ring.Open(token, binding); err != nil || string(state) != "state" {
		t.Fatalf("Open = %q, %v", state, err)
	}
	if _, err := ring.Open(token, seal.Bind("a", "bc")); !errors.Is(err, seal.ErrForged) {
		t.Errorf("a shifted binding gave %v", err)
	}
	for i := range len(token) {
		for _, edited := range []string{token[:i], token[:i] + string(token[i]^1) + token[i+1:]} {
			if _, err := ring.Open(edited, binding); err == nil {
				t.Errorf("%q opens, though the token is %q", edited, token)
			}
		}
	}
}

func FuzzOpen(f *testing.F) {
	issuer, binding := seal.New([][]byte{key}), seal.Bind("fuzz")
	genuine := issuer.Seal([]byte("state"), binding, time.Now().Add(24*time.Hour))
	for _, seed := range []string{genuine, genuine[:23], genuine + "=", "", "AQ"} {
		f.Add(seed)
	}
	replica := seal.New([][]byte{bytes.Repeat([]byte{8}, 32), key})
	f.Fuzz(func(t *testing.T, token string) {
		state, err := replica.Open(token, binding)
		if err == nil && string(state) != "state" || err != nil && token == genuine {
			t.Fatalf("Open(%q) = %q, %v", token, state, err)
		}
	})
}
