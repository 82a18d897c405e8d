package mcp

// Requests from a client to a server.
const (
	MethodDiscover              = "server/discover"
	MethodListTools             = "tools/list"
	MethodCallTool              = "tools/call"
	MethodListResources         = "resources/list"
	MethodListResourceTemplates = "resources/templates/list"
	MethodReadResource          = "resources/read"
	MethodListPrompts           = "prompts/list"
	MethodGetPrompt             = "prompts/get"
	MethodComplete              = "completion/complete"
	MethodListen                = "subscriptions/listen"
)

// Questions from a server to a client.
const (
	MethodElicit    = "elicitation/create"
	MethodSample    = "sampling/createMessage"
	MethodListRoots = "roots/list"
)

// Notifications about one request. Those about the server are the ChangeKind values.
const (
	MethodProgress     = "notifications/progress"
	MethodLog          = "notifications/message"
	MethodAcknowledged = "notifications/subscriptions/acknowledged"
)
