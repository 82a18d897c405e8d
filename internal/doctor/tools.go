package doctor

import (
	"fmt"
	"strings"

	"github.com/dari-mcp/dari/host"
	"github.com/dari-mcp/dari/internal/jsonx"
	"github.com/dari-mcp/dari/mcp"
)

var modelAPIs = []host.API{host.Anthropic, host.OpenAI, host.Gemini}

func (e *exam) withTools(check func([]mcp.Tool) Finding) Finding {
	l, _ := e.tools()
	if len(l.items) == 0 {
		return skip("there are no tools")
	}
	tools := make([]mcp.Tool, len(l.items))
	for i, item := range l.items {
		if err := jsonx.Unmarshal(item, &tools[i]); err != nil {
			return found(Fail, "Make each tool fit the protocol's schema.", "tool %d of the list is malformed: %s", i+1, excerpt(err.Error()))
		}
	}
	return check(tools)
}

// refusals returns each reason for which an API would refuse a tool, with those that would.
func refusals(tool mcp.Tool) (reasons []string, refusers map[string][]string) {
	refusers = map[string][]string{}
	for _, api := range modelAPIs {
		for _, reason := range api.Check(tool) {
			if refusers[reason] == nil {
				reasons = append(reasons, reason)
			}
			refusers[reason] = append(refusers[reason], string(api))
		}
	}
	return reasons, refusers
}

func toolNames(tools []mcp.Tool) Finding {
	var problems []string
	seen := map[string]bool{}
	for _, tool := range tools {
		var refusers []string
		for _, api := range modelAPIs {
			if api.Check(mcp.Tool{Name: tool.Name, InputSchema: []byte(`{"type":"object","properties":{}}`)}) != nil {
				refusers = append(refusers, string(api))
			}
		}
		if refusers != nil {
			problems = append(problems, fmt.Sprintf("%q is refused by %s", excerpt(tool.Name), strings.Join(refusers, ", ")))
		} else if seen[tool.Name] {
			problems = append(problems, fmt.Sprintf("%q is listed twice", tool.Name))
		}
		seen[tool.Name] = true
	}
	if problems != nil {
		return found(Fail, "Use unique names of at most 64 letters, digits, _ and -, starting with a letter. One refused tool fails the whole model request.", "%s", some(problems))
	}
	for _, api := range modelAPIs {
		if most := api.MaxTools(); most > 0 && len(tools) > most {
			return found(Warn, "Split the server, or filter its tools in the host.", "there are %d tools, and %s takes %d", len(tools), api, most)
		}
	}
	return pass("every name suits Anthropic, OpenAI and Gemini (%d in all)", len(tools))
}

func toolSchemas(tools []mcp.Tool) Finding {
	var problems []string
	for _, tool := range tools {
		reasons, refusers := refusals(mcp.Tool{Name: "valid", InputSchema: tool.InputSchema})
		for _, reason := range reasons {
			problems = append(problems, fmt.Sprintf("%s (%s)", excerpt(tool.Name+": "+reason), strings.Join(refusers[reason], ", ")))
		}
	}
	if problems != nil {
		return found(Warn, "Make each input schema a plain object, with one type a node, properties on every object and items on every array. "+
			"A host that passes these on unchanged has its whole request refused.", "%s", some(problems))
	}
	return pass("every input schema suits Anthropic, OpenAI and Gemini")
}

func idempotency(tools []mcp.Tool) Finding {
	var exposed []string
	for _, tool := range tools {
		if !tool.Annotations.Repeatable() && !keyed(&tool) {
			exposed = append(exposed, excerpt(tool.Name))
		}
	}
	if exposed != nil {
		return found(Note, "A client sends a call again after a broken stream. Give a tool with side effects an idempotency key or a confirmation that counts once, and mark the others with readOnlyHint or idempotentHint. In Dari: server.Tool.IdempotencyKey.",
			"not marked read-only or idempotent, and without an idempotency key: %s", some(exposed))
	}
	return pass("every tool is read-only, is idempotent or takes an idempotency key")
}

func keyed(tool *mcp.Tool) bool {
	for name := range jsonx.Members(jsonx.Member(tool.InputSchema, "properties")) {
		if strings.Contains(strings.ToLower(string(name)), "idempoten") {
			return true
		}
	}
	return tool.IdempotencyKey() != ""
}
