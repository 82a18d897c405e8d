package wire

import (
	"errors"
	"fmt"

	"github.com/dari-mcp/dari/mcp"
)

// CheckConversation holds the messages of a sampling request to the rules that
// models' APIs enforce: each has a known role, and the tool uses of one are
// answered by the next, which holds their results and nothing else.
func CheckConversation(messages []mcp.SamplingMessage) error {
	open := map[string]bool{}
	for i, m := range messages {
		if err := checkTurn(m, open); err != nil {
			return fmt.Errorf("messages[%d]: %w", i, err)
		}
	}
	if len(open) > 0 {
		return errors.New("the tool uses of the last message have no results")
	}
	return nil
}

// checkTurn replaces the open tool uses with those of m.
func checkTurn(m mcp.SamplingMessage, open map[string]bool) error {
	if m.Role != mcp.RoleUser && m.Role != mcp.RoleAssistant {
		return fmt.Errorf("the role is %.40q, not user or assistant", m.Role)
	}
	answering := len(open) > 0
	for _, block := range m.Content {
		switch {
		case block.Type == mcp.ContentToolResult && open[block.ToolUseID] && m.Role == mcp.RoleUser:
			delete(open, block.ToolUseID)
		case block.Type == mcp.ContentToolResult:
			return fmt.Errorf("the result for %.80q is not the user's one answer to a tool use in the message before", block.ToolUseID)
		case answering:
			return errors.New("after a tool use, a message can hold only tool results")
		case block.Type == mcp.ContentToolUse && block.ToolUse != nil:
			open[block.ToolUse.ID] = true
		}
	}
	if answering && len(open) > 0 {
		return errors.New("a tool use in the message before has no result")
	}
	return nil
}
