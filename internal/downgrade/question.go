package downgrade

import (
	"crypto/rand"
	"slices"
	"strings"

	"github.com/dari-mcp/dari/internal/jsonx"
	"github.com/dari-mcp/dari/mcp"
)

// Capabilities removes what a client declared but its version has no messages
// for, and what only the stateless era defines. Before 2025-11-25, sampling
// implied context.
func Capabilities(v mcp.Version, declared []byte) []byte {
	if v < mcp.Version20251125 {
		declared = rewrite(declared, "sampling", func(c []byte) []byte {
			return jsonx.With(jsonx.With(c, "tools", nil), "context", []byte(`{}`))
		})
		declared = rewrite(declared, "elicitation", func(c []byte) []byte { return jsonx.With(c, "url", nil) })
	}
	if v < mcp.Version20250618 {
		declared = jsonx.With(declared, "elicitation", nil)
	}
	return rewrite(jsonx.With(declared, "tasks", nil), "extensions", withoutTasks)
}

// ServerCapabilities removes what only the stateless era defines.
func ServerCapabilities(offered []byte) []byte { return rewrite(offered, "extensions", withoutTasks) }

// The tasks extension answers with a resultType, which no handshake version has.
func withoutTasks(extensions []byte) []byte {
	return jsonx.With(extensions, "io.modelcontextprotocol/tasks", nil)
}

// Question returns the params with which q is pushed to a client, or why it cannot be.
func Question(v mcp.Version, q mcp.InputRequest) ([]byte, error) {
	switch {
	case q.Method == mcp.MethodElicit && jsonx.Text(q.Params, "mode") == string(mcp.ElicitURL):
		const id = "elicitationId"
		if jsonx.Member(q.Params, id) == nil {
			return jsonx.With(q.Params, id, jsonx.AppendQuote(nil, rand.Text())), nil
		}
	case v >= mcp.Version20251125:
	case q.Method == mcp.MethodElicit:
		return form(v, q.Params)
	case q.Method == mcp.MethodSample:
		return rewrite(q.Params, "messages", func(messages []byte) []byte { return singleBlocks(v, messages) }), nil
	}
	return q.Params, nil
}

// Answer returns a client's answer to a pushed question, or why it cannot be
// sent. Before 2025-11-25 a sampled message is one block, so texts are joined.
func Answer(v mcp.Version, method string, answer []byte) ([]byte, *mcp.Error) {
	if method != mcp.MethodSample || !v.Legacy() || v >= mcp.Version20251125 {
		return answer, nil
	}
	blocks := slices.Collect(jsonx.Elements(asArray(jsonx.Member(answer, "content"))))
	if len(blocks) == 1 {
		return jsonx.With(answer, "content", content(v, blocks[0])), nil
	}
	texts := make([]string, len(blocks))
	for i, block := range blocks {
		if jsonx.Text(block, "type") != string(mcp.ContentText) {
			return nil, mcp.Errorf(mcp.CodeInternalError, "The model's message has several blocks, not all text, which MCP %s cannot carry", v)
		}
		texts[i] = jsonx.Text(block, "text")
	}
	return jsonx.With(answer, "content", textBlock(strings.Join(texts, "\n"))), nil
}

// asArray returns the content of a sampled message as an array of blocks.
func asArray(blocks []byte) []byte {
	if len(blocks) > 0 && blocks[0] == '{' {
		return jsonx.Array([][]byte{blocks})
	}
	return blocks
}

// form spells titled choices the old way, and refuses multiple choice.
func form(v mcp.Version, params []byte) (_ []byte, err error) {
	field := func(schema []byte) []byte {
		if jsonx.Text(schema, "type") == "array" {
			err = mcp.Errorf(mcp.CodeMissingCapability, "This request needs a form with multiple choice, which MCP %s does not have", v)
		}
		var values, titles [][]byte
		for choice := range jsonx.Elements(jsonx.Member(schema, "oneOf")) {
			values = append(values, jsonx.AppendQuote(nil, jsonx.Text(choice, "const")))
			titles = append(titles, jsonx.AppendQuote(nil, jsonx.Text(choice, "title")))
		}
		if values == nil {
			return schema
		}
		return jsonx.With(jsonx.With(jsonx.With(schema, "oneOf", nil), "enum", jsonx.Array(values)), "enumNames", jsonx.Array(titles))
	}
	params = rewrite(jsonx.With(params, "mode", nil), "requestedSchema", func(schema []byte) []byte {
		return rewrite(schema, "properties", eachMember(field))
	})
	return params, err
}

// singleBlocks splits sampling messages so that each has one block of content.
func singleBlocks(v mcp.Version, messages []byte) []byte {
	var split [][]byte
	for message := range jsonx.Elements(messages) {
		rest := jsonx.With(message, "content", nil)
		for block := range jsonx.Elements(asArray(jsonx.Member(message, "content"))) {
			split = append(split, jsonx.With(rest, "content", content(v, block)))
		}
	}
	return jsonx.Array(split)
}
