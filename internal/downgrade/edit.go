package downgrade

import (
	"bytes"

	"github.com/dari-mcp/dari/internal/jsonx"
)

// An edit returns a replacement for a JSON value, which it does not change.
type edit func(value []byte) []byte

// rewrite edits one member of an object, if it is there.
func rewrite(object []byte, name string, change edit) []byte {
	value := jsonx.Member(object, name)
	if value == nil {
		return object
	}
	if changed := change(value); !bytes.Equal(changed, value) {
		return jsonx.With(object, name, changed)
	}
	return object
}

// each edits every element of an array.
func each(change edit) edit {
	return func(array []byte) []byte {
		var elements [][]byte
		for element := range jsonx.Elements(array) {
			elements = append(elements, change(element))
		}
		return jsonx.Array(elements)
	}
}

// eachMember edits every value of an object.
func eachMember(change edit) edit {
	return func(object []byte) []byte {
		changed := []byte(`{}`)
		for name, value := range jsonx.Members(object) {
			changed = jsonx.AppendMember(changed, string(name), change(value))
		}
		return changed
	}
}
