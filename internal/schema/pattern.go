package schema

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"sync"
	"time"

	"github.com/dlclark/regexp2"
)

const (
	maxPatternBytes = 4096
	// maxInstructions bounds the compiled size of all the patterns of one schema.
	maxInstructions = 200_000
	maxBacktracking = time.Second
)

// A pattern runs on Go's linear-time engine if it can. Schemas are written for
// JavaScript's, so one with lookaround or the like gets a backtracking engine.
type pattern struct {
	source       string
	linear       *regexp.Regexp
	instructions int
	backtracking *regexp2.Regexp
}

// patterns compiles each pattern of a schema once.
type patterns struct {
	mu           sync.Mutex
	bySource     map[string]*pattern
	instructions int
}

func (ps *patterns) compile(source string) (*pattern, error) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if p := ps.bySource[source]; p != nil {
		return p, nil
	}
	if len(source) > maxPatternBytes || ps.instructions > maxInstructions {
		return nil, fmt.Errorf("patterns are limited to %d bytes each and %d instructions in all", maxPatternBytes, maxInstructions)
	}
	p, err := compilePattern(source)
	if err != nil {
		return nil, err
	}
	if ps.bySource == nil {
		ps.bySource = map[string]*pattern{}
	}
	ps.bySource[source] = p
	ps.instructions += p.instructions
	return p, nil
}

func compilePattern(source string) (*pattern, error) {
	parsed, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		re, err := regexp2.Compile(source, regexp2.ECMAScript|regexp2.Unicode)
		if err != nil {
			return nil, err
		}
		re.MatchTimeout = maxBacktracking
		return &pattern{source: source, backtracking: re, instructions: len(source)}, nil
	}
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil {
		return nil, err
	}
	re, err := regexp.Compile(source)
	return &pattern{source: source, linear: re, instructions: len(program.Inst)}, err
}

// cost is the most that a linear match of text can take, in units of the given number of instructions.
func (p *pattern) cost(text string, unit int) int {
	return int(min(int64(len(text))*int64(p.instructions)/int64(unit), 1<<30))
}
