package wire

import (
	"fmt"
	"io"
	"slices"

	"github.com/dari-mcp/dari/internal/jsonx"
	"github.com/dari-mcp/dari/mcp"
)

// A TooLargeError reports a message past the size limit.
type TooLargeError struct {
	Limit int
	// ID is the message's id, if it could be found.
	ID mcp.ID
	// Method and Response say what the message is, if its start showed that.
	Method   string
	Response bool

	head, tail []byte // of the message so far
}

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("the message is larger than the limit of %d bytes", e.Limit)
}

// headSize is how much of a refused message's start is parsed.
const headSize = 256 << 10

// see takes the next piece of the message, and keeps what may be one of its ends.
func (e *TooLargeError) see(piece []byte) {
	e.head = append(e.head, piece[:min(len(piece), headSize-len(e.head))]...)
	e.tail = slices.Concat(e.tail[max(0, len(e.tail)-tailSize):], piece[max(0, len(piece)-tailSize):])
}

// identify looks for the message's id at both ends.
func (e *TooLargeError) identify() {
	var m Message
	_ = Parse(e.head, jsonx.MaxDepth, &m) // a prefix fails, but may yield the id first
	if e.ID, e.Method, e.Response = m.ID, m.Method, m.IsResponse(); e.ID == "" {
		e.ID = TrailingID(e.tail)
	}
}

// maxSkimmed bounds the search for an id at the end of a body.
const maxSkimmed = 256 << 20

// Skim fills in an error of ReadBody from the rest of its body. It reads past
// the start only of a response that does not have its id there.
func (e *TooLargeError) Skim(rest io.Reader) {
	rest = io.LimitReader(rest, maxSkimmed)
	piece := make([]byte, 32<<10)
	n, err := io.ReadFull(rest, piece[:1<<10])
	e.see(piece[:n])
	if e.identify(); e.ID != "" || !e.Response {
		return
	}
	for err == nil {
		n, err = rest.Read(piece)
		e.see(piece[:n])
	}
	e.identify()
}
