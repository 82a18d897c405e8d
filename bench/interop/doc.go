// Package interop tests Dari against other MCP SDKs, in both directions.
// The peers' programs are in gopeer and node.
package interop
