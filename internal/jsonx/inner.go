package jsonx

import "bytes"

// Inner returns the text between the braces of a checked object, which is
// empty if the object has no members or is any other kind of value.
func Inner(object []byte) []byte {
	object = bytes.TrimSpace(object)
	if len(object) < 2 || object[0] != '{' {
		return nil
	}
	return bytes.TrimSpace(object[1 : len(object)-1])
}
