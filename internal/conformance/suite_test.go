package conformance_test

import (
	"testing"

	"github.com/dari-mcp/dari/internal/conformance"
	"github.com/dari-mcp/dari/internal/testenv"
)

func TestClient(t *testing.T) {
	program := testenv.Build(t, "internal/conformance/client")
	for _, version := range conformance.Versions {
		t.Run(version, func(t *testing.T) { conformance.Client(t, program, version, nil) })
	}
}
