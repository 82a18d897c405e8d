package gateway

import (
	"context"

	"github.com/dari-mcp/dari/internal/jsonx"
	"github.com/dari-mcp/dari/mcp"
)

// A caller is all that may make one client's lists and sessions differ from another's.
type caller struct {
	principal    string
	capabilities string
	// stream is set for a legacy client on a connection of its own. Whatever
	// its sessions push can only be for it, so its calls may share one.
	stream *stream
}

type streamKey struct{}

func withStream(ctx context.Context) context.Context {
	return context.WithValue(ctx, streamKey{}, &stream{held: make(chan chan mcp.AskFunc)})
}

// maxCapabilities bounds a declaration, since views are kept under it.
const maxCapabilities = 64 << 10

func callerOf(ctx context.Context, req *mcp.Request) caller {
	who := caller{principal: mcp.PrincipalFrom(ctx).ID, capabilities: string(req.Meta.ClientCapabilities)}
	if req.Meta.ProtocolVersion.Legacy() {
		who.stream, _ = ctx.Value(streamKey{}).(*stream)
	}
	return who
}

// normalised keeps the capabilities that the gateway can stand for in a
// session, in a form that is equal for equal declarations.
func (c caller) normalised() caller {
	kept := []byte("{}")
	for name, value := range jsonx.Members([]byte(c.capabilities)) {
		if value[0] != '{' {
			continue
		}
		switch name := string(name); name {
		case "roots":
			kept = jsonx.With(kept, name, []byte("{}")) // changes to them are not passed on
		case "elicitation", "sampling":
			kept = jsonx.With(kept, name, value)
		case "extensions", "experimental":
			if value = jsonx.With(value, tasksExtension, nil); len(value) > len("{}") {
				kept = jsonx.With(kept, name, value)
			}
		}
	}
	canonical, err := jsonx.Canonical(kept)
	if c.capabilities = string(canonical); err != nil {
		c.capabilities = "{}"
	}
	if !c.askable() {
		c.stream = nil
	}
	return c
}

func (c caller) askable() bool {
	for name := range jsonx.Members([]byte(c.capabilities)) {
		if name := string(name); name == "elicitation" || name == "sampling" || name == "roots" {
			return true
		}
	}
	return false
}

func (c caller) declared() (declared mcp.ClientCapabilities) {
	if declared.UnmarshalJSON([]byte(c.capabilities)) != nil {
		return mcp.ClientCapabilities{}
	}
	return declared
}
