package client

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/dari-mcp/dari/internal/wire"
	"github.com/dari-mcp/dari/mcp"
)

// A verdict is what an answer to the probe proves.
type verdict uint8

const (
	noEvidence verdict = iota // a failure that says nothing about the era
	isModern
	isLegacy
	askAgain     // it refused the very version that it offers
	incompatible // it is modern, but not for this client
)

// judge decides what the outcome of server/discover means.
func judge(res *mcp.Result, err error) verdict {
	if err == nil {
		return judgeVersions(supportedVersions(res), isModern)
	}
	answer, status := answerOf(err), statusOf(err)
	switch {
	case errors.Is(err, mcp.ErrUnauthorized), errors.Is(err, mcp.ErrOutcomeUnknown), hasCode(err, mcp.CodeUnavailable), status != 0 && !isRefusal(status):
		return noEvidence
	case hasCode(err, mcp.CodeUnsupportedVersion):
		return judgeVersions(answer.SupportedVersions(), askAgain)
	case hasCode(err, mcp.CodeHeaderMismatch), hasCode(err, mcp.CodeMissingCapability):
		return incompatible
	case answer != nil, status != 0, mishapOf(err) == unreadable:
		return isLegacy
	}
	return noEvidence
}

func judgeVersions(offered []mcp.Version, ifModern verdict) verdict {
	switch {
	case slices.Contains(offered, mcp.Latest):
		return ifModern
	case len(offered) == 0 || slices.ContainsFunc(offered, mcp.Version.Legacy):
		return isLegacy
	}
	return incompatible
}

func supportedVersions(res *mcp.Result) []mcp.Version {
	return member[[]mcp.Version](res.Body, "supportedVersions")
}

// isRefusal reports whether a status objects to the request itself, and not to
// who sent it or when.
func isRefusal(status int) bool {
	switch status {
	case http.StatusUnauthorized, http.StatusPaymentRequired, http.StatusForbidden, http.StatusProxyAuthRequired,
		http.StatusRequestTimeout, http.StatusMisdirectedRequest, http.StatusTooEarly, http.StatusTooManyRequests:
		return false
	}
	return status >= 400 && status < 500
}

// offers reports whether err refuses a version but lists this one as supported.
func offers(err error, version mcp.Version) bool {
	return version.Modern() && hasCode(err, mcp.CodeUnsupportedVersion) && slices.Contains(answerOf(err).SupportedVersions(), version)
}

// suggestsSSE reports whether a failed handshake may have met an HTTP+SSE server.
func suggestsSSE(err error) bool {
	status := statusOf(err)
	return (status == http.StatusBadRequest || status == http.StatusNotFound || status == http.StatusMethodNotAllowed) &&
		judge(nil, err) == isLegacy && !hasCode(err, mcp.CodeUnsupportedVersion)
}

// sessionGone reports whether a request was refused for its session. Many servers
// say so with a 400, and some give a method's own errors a 400 or a 404.
func sessionGone(err error) bool {
	refusal, ok := errors.AsType[*HTTPError](err)
	if !ok {
		return false
	}
	named := strings.Contains(strings.ToLower(refusal.Body), "session")
	fromMethod := hasCode(err, mcp.CodeMethodNotFound) || hasCode(err, mcp.CodeInvalidParams) ||
		hasCode(err, mcp.CodeInternalError) || hasCode(err, wire.CodeResourceNotFound)
	return refusal.Status == http.StatusNotFound && (named || !fromMethod) ||
		refusal.Status == http.StatusBadRequest && named && !fromMethod
}

// neverRan reports whether a legacy server certainly did not run the modern
// request that it failed. Some run such a request, and can fail after its
// effects, so an error counts only if it is about the request's form, or is the
// one that the server also gave the probe.
func neverRan(method string, err error, probeRefusal *mcp.Error) bool {
	answer := answerOf(err)
	if isRead(method) {
		return true
	}
	if answer == nil {
		return isRefusal(statusOf(err))
	}
	switch answer.Code {
	case mcp.CodeInvalidRequest, mcp.CodeMethodNotFound, mcp.CodeUnsupportedVersion:
		return true
	case wire.CodeResourceNotFound: // also the customary code for "not initialized"
		return probeRefusal != nil && probeRefusal.Code == answer.Code
	case mcp.CodeInternalError:
		return false
	}
	return probeRefusal != nil && probeRefusal.Code == answer.Code &&
		strings.ReplaceAll(probeRefusal.Message, mcp.MethodDiscover, method) == answer.Message
}
