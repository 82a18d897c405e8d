package jsonx

import "github.com/go-json-experiment/json/jsontext"

// Quote returns text as a JSON string.
func Quote(text string) jsontext.Value { return AppendQuote(nil, text) }

// Text returns an object's member if it is a string, or else "".
func Text(object []byte, name string) string {
	text, _ := Unquote(Member(object, name))
	return text
}

// Array joins JSON values into an array.
func Array[T ~[]byte](items []T) jsontext.Value {
	out := []byte{'['}
	for i, item := range items {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, item...)
	}
	return append(out, ']')
}
