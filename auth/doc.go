// Package auth is OAuth for both sides of MCP over HTTP.
//
// A [Client] gets, stores and refreshes tokens; set it as client.Config.Auth.
// [Stored] returns one that uses the tokens of "dari login" and never prompts.
//
// [Protect] puts a server behind bearer tokens, and makes each verified
// identity the request's principal.
package auth
