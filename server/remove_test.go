package server_test

import (
	"context"
	"strings"
	"testing"

	"github.com/dari-mcp/dari/mcp"
	"github.com/dari-mcp/dari/server"
)

func TestRemovedItemsLeaveTheirLists(t *testing.T) {
	s := server.New(server.Config{Name: "test"})
	read := func(context.Context, server.Read) (string, error) { return "", nil }
	server.AddPrompt(s, server.Prompt{Name: "gone"}, nothing)
	server.AddResource(s, server.Resource{URI: "x:gone"}, read)
	server.AddResource(s, server.Resource{URI: "x:gone/{id}"}, read)
	for method, remove := range map[string]func() bool{
		mcp.MethodListPrompts:           func() bool { return s.RemovePrompt("gone") },
		mcp.MethodListResources:         func() bool { return s.RemoveResource("x:gone") },
		mcp.MethodListResourceTemplates: func() bool { return s.RemoveResource("x:gone/{id}") },
	} {
		listed := func() bool {
			return strings.Contains(string(handle(t.Context(), t, s, &mcp.Request{Method: method}).Body), "gone")
		}
		if before, first, second := listed(), remove(), remove(); !before || !first || second || listed() {
			t.Errorf("%s: listed %v, removed %v and %v, then listed %v", method, before, first, second, listed())
		}
	}
}
