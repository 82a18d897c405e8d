package wire

import (
	"encoding/base64"
	"strings"

	"github.com/dari-mcp/dari/internal/jsonx"
	"github.com/dari-mcp/dari/mcp"
)

// HTTP header names, in net/http's canonical form, so that they can index an
// http.Header directly.
const (
	HeaderVersion     = "Mcp-Protocol-Version"
	HeaderMethod      = "Mcp-Method"
	HeaderName        = "Mcp-Name"
	HeaderSession     = "Mcp-Session-Id"
	HeaderLastEventID = "Last-Event-Id"
	HeaderParamPrefix = "Mcp-Param-"
)

// Target returns what the Mcp-Name header must say for req, and false for a
// method that has no such header.
func Target(req *mcp.Request) (string, bool) {
	switch req.Method {
	case mcp.MethodCallTool, mcp.MethodGetPrompt:
		return req.Name, true
	case mcp.MethodReadResource:
		return req.URI, true
	case "tasks/get", "tasks/update", "tasks/cancel":
		return jsonx.Unquote(jsonx.Member(req.Extra, "taskId"))
	}
	return "", false
}

const base64Prefix, base64Suffix = "=?base64?", "?="

// EncodeHeader returns text as a header value, in the Base64 form if it would
// not survive as it is.
func EncodeHeader(text string) string {
	if _, wrapped := unwrapBase64(text); !wrapped && isHeaderText(text) &&
		!strings.Contains(text, "\t") && strings.TrimSpace(text) == text {
		return text
	}
	return base64Prefix + base64.StdEncoding.EncodeToString([]byte(text)) + base64Suffix
}

// DecodeHeader undoes EncodeHeader, and reports whether value is well formed.
func DecodeHeader(value string) (string, bool) {
	encoded, wrapped := unwrapBase64(value)
	if !wrapped {
		return value, isHeaderText(value)
	}
	text, err := base64.StdEncoding.DecodeString(encoded)
	return string(text), err == nil
}

func unwrapBase64(value string) (string, bool) {
	if rest, ok := strings.CutPrefix(value, base64Prefix); ok {
		return strings.CutSuffix(rest, base64Suffix)
	}
	return "", false
}

func isHeaderText(text string) bool {
	for i := range len(text) {
		if c := text[i]; (c < ' ' || c > '~') && c != '\t' {
			return false
		}
	}
	return true
}
