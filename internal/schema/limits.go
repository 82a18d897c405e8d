package schema

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/dari-mcp/dari/internal/jsonx"
)

const (
	maxSchemaBytes = 1 << 20
	maxSchemaDepth = 64
	maxSubschemas  = 5000
	// maxChain bounds the schemas that apply one another to the same value, and so the stack.
	maxChain = 32
	// maxDigits bounds a number's length and its exponent, since exact arithmetic spells both out.
	maxDigits = 400

	baseSteps    = 100_000
	stepsPerByte = 16
	// maxLibrarySteps bounds the library's memory: a step may leave an error behind.
	maxLibrarySteps = 4_000_000
	// maxLibraryTime catches the work that steps do not count.
	maxLibraryTime = 5 * time.Second
)

var errTooCostly = errors.New("the value takes too much work to validate against this schema")

// A budget is the number of steps that one run has left.
type budget int64

func budgetFor(raw []byte) budget { return baseSteps + stepsPerByte*budget(len(raw)) }

// spend reports whether the budget covered the steps.
func (b *budget) spend(steps int) bool {
	*b -= budget(steps)
	return *b >= 0
}

// checkSize refuses a schema that is not JSON or that would be slow to compile.
func checkSize(raw []byte) error {
	if len(raw) > maxSchemaBytes {
		return fmt.Errorf("it is larger than %d bytes", maxSchemaBytes)
	}
	s := jsonx.Scan(raw, maxSchemaDepth)
	if countSubschemas(&s) > maxSubschemas {
		return fmt.Errorf("it has more than %d subschemas", maxSubschemas)
	}
	return s.End()
}

// countSubschemas counts every object and boolean, since a $ref can make a schema of any.
func countSubschemas(s *jsonx.Scanner) (n int) {
	switch s.Peek() {
	case '{':
		n++
		for range s.Members() {
			n += countSubschemas(s)
		}
	case '[':
		for range s.Elements() {
			n += countSubschemas(s)
		}
	case 't', 'f':
		n++
		fallthrough
	default:
		s.Value()
	}
	return n
}

// tractable reports whether a number is within maxDigits.
func tractable(number []byte) bool {
	if len(number) > maxDigits {
		return false
	}
	i := bytes.IndexAny(number, "eE")
	if i < 0 {
		return true
	}
	exponent, err := strconv.Atoi(string(number[i+1:]))
	return err == nil && -maxDigits <= exponent && exponent <= maxDigits
}
