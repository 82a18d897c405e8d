package otelmcp

import (
	"net/url"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/dari-mcp/dari/internal/jsonx"
	"github.com/dari-mcp/dari/mcp"
)

const (
	keyMethod     = attribute.Key("mcp.method.name")
	keyVersion    = attribute.Key("mcp.protocol.version")
	keyURI        = attribute.Key("mcp.resource.uri")
	keyOperation  = attribute.Key("gen_ai.operation.name")
	keyTool       = attribute.Key("gen_ai.tool.name")
	keyArguments  = attribute.Key("gen_ai.tool.call.arguments")
	keyPrompt     = attribute.Key("gen_ai.prompt.name")
	keyRequestID  = attribute.Key("jsonrpc.request.id")
	keyStatusCode = attribute.Key("rpc.status_code")
	keyErrorType  = attribute.Key("error.type")
	keyEra        = attribute.Key("dari.era")
)

// The most bytes of a peer's text that a span holds in one attribute.
const (
	maxText      = 1 << 10
	maxArguments = 16 << 10
)

// describe returns the attributes that spans and metrics have in common.
// name is that of the tool or prompt.
func describe(method, name, version string) []attribute.KeyValue {
	attributes := append(make([]attribute.KeyValue, 0, 8), keyMethod.String(method))
	switch method {
	case mcp.MethodCallTool:
		attributes = append(attributes, keyOperation.String("execute_tool"), keyTool.String(name))
	case mcp.MethodGetPrompt:
		attributes = append(attributes, keyPrompt.String(name))
	}
	if version != "" {
		attributes = append(attributes, keyVersion.String(version))
	}
	return attributes
}

// spanAttributes describes a request in its sender's own words.
func spanAttributes(req *mcp.Request, sensitive bool) []attribute.KeyValue {
	attributes := describe(clip(req.Method, maxText), clip(req.Name, maxText), clip(req.Meta.ProtocolVersion, maxText))
	if req.ID != "" {
		id, quoted := jsonx.Unquote([]byte(req.ID))
		if !quoted {
			id = string(req.ID)
		}
		attributes = append(attributes, keyRequestID.String(clip(id, maxText)))
	}
	uri := req.URI
	if !sensitive {
		uri = withoutSecrets(uri)
	}
	if uri != "" {
		attributes = append(attributes, keyURI.String(clip(uri, maxText)))
	}
	if sensitive && req.Method == mcp.MethodCallTool && len(req.Arguments) > 0 {
		attributes = append(attributes, keyArguments.String(clip(req.Arguments, maxArguments)))
	}
	return attributes
}

// withoutSecrets drops the parts of a URI in which credentials travel.
func withoutSecrets(uri string) string {
	u, err := url.Parse(uri)
	if err != nil {
		return ""
	}
	u.User, u.RawQuery, u.Fragment = nil, "", ""
	return u.String()
}

// versionAttributes names a request's era and version, from closed sets.
func versionAttributes(v mcp.Version) []attribute.KeyValue {
	era := "unknown"
	switch {
	case v.Modern():
		era = "modern"
	case v.Legacy():
		era = "legacy"
	}
	if v == "" {
		return []attribute.KeyValue{keyEra.String(era)}
	}
	return []attribute.KeyValue{keyEra.String(era), keyVersion.String(versionLabel(v))}
}

func versionLabel(v mcp.Version) string {
	if v == "" || v.Valid() {
		return string(v)
	}
	return other
}

// clip returns a copy of at most limit bytes of text, as the valid UTF-8 that exporters demand.
func clip[T ~string | ~[]byte](text T, limit int) string {
	return strings.Clone(strings.ToValidUTF8(string(text[:min(len(text), limit)]), ""))
}
