package wire

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/dari-mcp/dari/internal/jsonx"
)

// A LineReader splits a stream into messages, one a line.
type LineReader struct {
	in    *bufio.Reader
	limit int
}

// NewLineReader returns a reader of lines of at most limit bytes.
func NewLineReader(r io.Reader, limit int) *LineReader {
	return &LineReader{in: bufio.NewReaderSize(r, 256<<10), limit: limit}
}

// Read returns the next line that is not blank, trimmed, for the caller to
// keep. A line past the limit is skipped and reported as a *TooLargeError, after
// which reading can go on. A last line needs no line break.
func (r *LineReader) Read() ([]byte, error) {
	for {
		line, err := r.line()
		if line = bytes.TrimSpace(TrimBOM(line)); len(line) > 0 {
			return line, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

func (r *LineReader) line() ([]byte, error) {
	var pieces [][]byte
	for size := 0; ; {
		piece, err := r.in.ReadSlice('\n')
		more := errors.Is(err, bufio.ErrBufferFull)
		if size += len(piece); size > r.limit+len("\r\n") {
			return nil, r.skip(append(pieces, piece), more)
		}
		switch {
		case more:
			pieces = append(pieces, bytes.Clone(piece))
		case pieces == nil:
			return bytes.Clone(piece), err
		default:
			return bytes.Join(append(pieces, piece), nil), err
		}
	}
}

// skip discards the rest of a line that began with pieces, looking for the
// message's id at both ends.
func (r *LineReader) skip(pieces [][]byte, more bool) error {
	var m Message
	_ = Parse(bytes.Clone(pieces[0]), jsonx.MaxDepth, &m) // a prefix fails, but may yield the id first
	var tail []byte
	keep := func(piece []byte) {
		tail = slices.Concat(tail[max(0, len(tail)-tailSize):], piece[max(0, len(piece)-tailSize):])
	}
	for _, piece := range pieces {
		keep(piece)
	}
	for more {
		piece, err := r.in.ReadSlice('\n')
		more = errors.Is(err, bufio.ErrBufferFull)
		keep(piece)
	}
	if m.ID == "" {
		m.ID = TrailingID(tail)
	}
	return &TooLargeError{Limit: r.limit, ID: m.ID, Method: m.Method, Response: m.IsResponse()}
}
