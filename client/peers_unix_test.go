//go:build unix

package client_test

import (
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/dari-mcp/dari/client"
	"github.com/dari-mcp/dari/internal/peers"
	"github.com/dari-mcp/dari/mcp"
)

// A slow start puts both the probe and the handshake in a real server's input.
func TestHedgeLeavesRealPeersModern(t *testing.T) {
	for _, peer := range []peers.Peer{peers.GoSDK, peers.MCPGo, peers.TypeScript2} {
		t.Run(string(peer), func(t *testing.T) {
			slow := append([]string{"-c", `sleep 0.4; exec "$@"`, "sh"}, peer.Stdio(t)...)
			c := connect(t, client.Command("sh", slow...), client.Config{Elicit: accept})
			equal(t, c.ProtocolVersion(), mcp.Latest)
			res, err := c.Handle(t.Context(), &mcp.Request{Method: mcp.MethodCallTool, Name: "delete_repo", Arguments: jsontext.Value(`{"name":"x"}`)})
			must(t, err)
			equal(t, res.Type, mcp.ResultInputRequired)
		})
	}
}
