package client

import (
	"bytes"
	"maps"
	"slices"

	"github.com/dari-mcp/dari/mcp"
)

// Deep copies of list items, so that no caller sees another's edits.

func cloneTool(t mcp.Tool) mcp.Tool {
	schemas, split := bytes.Join([][]byte{t.InputSchema, t.OutputSchema}, nil), len(t.InputSchema) // one allocation for both
	if t.InputSchema != nil {
		t.InputSchema = schemas[:split:split]
	}
	if t.OutputSchema != nil {
		t.OutputSchema = schemas[split:]
	}
	t.Annotations.Extra = t.Annotations.Extra.Clone()
	t.Icons, t.Meta, t.Extra = cloneIcons(t.Icons), cloneMeta(t.Meta), t.Extra.Clone()
	return t
}

func cloneResource(r mcp.Resource) mcp.Resource {
	r.Size, r.Annotations = clonePointer(r.Size), cloneAnnotations(r.Annotations)
	r.Icons, r.Meta, r.Extra = cloneIcons(r.Icons), cloneMeta(r.Meta), r.Extra.Clone()
	return r
}

func cloneTemplate(t mcp.ResourceTemplate) mcp.ResourceTemplate {
	t.Annotations = cloneAnnotations(t.Annotations)
	t.Icons, t.Meta, t.Extra = cloneIcons(t.Icons), cloneMeta(t.Meta), t.Extra.Clone()
	return t
}

func clonePrompt(p mcp.Prompt) mcp.Prompt {
	p.Arguments = slices.Clone(p.Arguments)
	for i := range p.Arguments {
		p.Arguments[i].Extra = p.Arguments[i].Extra.Clone()
	}
	p.Icons, p.Meta, p.Extra = cloneIcons(p.Icons), cloneMeta(p.Meta), p.Extra.Clone()
	return p
}

func cloneAnnotations(a *mcp.Annotations) *mcp.Annotations {
	if a = clonePointer(a); a != nil {
		a.Audience, a.Priority, a.Extra = slices.Clone(a.Audience), clonePointer(a.Priority), a.Extra.Clone()
	}
	return a
}

func cloneIcons(icons []mcp.Icon) []mcp.Icon {
	icons = slices.Clone(icons)
	for i := range icons {
		icons[i].Sizes, icons[i].Extra = slices.Clone(icons[i].Sizes), icons[i].Extra.Clone()
	}
	return icons
}

func cloneMeta(meta mcp.Meta) mcp.Meta {
	meta = maps.Clone(meta)
	for name, value := range meta {
		meta[name] = value.Clone()
	}
	return meta
}

func clonePointer[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}
