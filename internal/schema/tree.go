package schema

import (
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/dari-mcp/dari/internal/jsonx"
)

// A treeReader builds the generic value that the library takes, with exact
// numbers, and stops as soon as the budget is spent.
type treeReader struct {
	scanner jsonx.Scanner
	budget  *budget
	path    []string
	err     error
}

func readTree(raw []byte, b *budget) (any, error) {
	r := treeReader{scanner: jsonx.Scan(raw, jsonx.MaxDepth), budget: b}
	tree := r.value()
	if r.err != nil {
		return nil, r.err
	}
	return tree, r.scanner.End()
}

func (r *treeReader) value() any {
	// The library copies the path into each error, so deep values cost more.
	if !r.budget.spend(4 + len(r.path)/2) {
		r.err = errTooCostly
		return nil
	}
	switch first := r.scanner.Peek(); first {
	case '{':
		return r.object()
	case '[':
		array := []any{}
		for i := range r.scanner.Elements() {
			if array = append(array, r.child(strconv.Itoa(i))); r.err != nil {
				break
			}
		}
		return array
	case '"':
		return r.scanner.Text()
	case 't', 'f':
		r.scanner.Value()
		return first == 't'
	case 'n':
		r.scanner.Value()
		return nil
	}
	number := r.scanner.Value()
	if !tractable(number) {
		r.err = faultAt(r.path, fmt.Sprintf("the number has more than %d digits", maxDigits))
	}
	return json.Number(number)
}

func (r *treeReader) object() map[string]any {
	object := map[string]any{}
	for key := range r.scanner.Members() {
		name := string(key)
		if _, repeated := object[name]; repeated {
			r.err = faultAt(append(r.path, name), "given more than once")
			break
		}
		if object[name] = r.child(name); r.err != nil {
			break
		}
	}
	return object
}

func (r *treeReader) child(name string) any {
	r.path = append(r.path, name)
	v := r.value()
	r.path = r.path[:len(r.path)-1]
	return v
}
