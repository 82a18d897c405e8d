// Package jsonx is how Dari reads and writes JSON.
//
// Go values go through json/v2 with the project's options. The rest exists
// because most bytes of a message are only routed, or belong to one long
// string: json/v2's decoder tracks names and state for every token and takes
// strings a byte at a time, while [Scanner], [Unquote] and [AppendQuote] work
// in place, eight bytes at a time. Fuzz tests hold them to jsontext's results.
//
// Reading is lenient about text: invalid UTF-8 and lone surrogates, which
// JavaScript peers produce by cutting a string, become U+FFFD. Text that this
// package encodes is always valid UTF-8. Raw values pass through unchanged.
package jsonx

import (
	"bytes"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

var options = json.JoinOptions(
	json.Deterministic(true),
	jsontext.AllowInvalidUTF8(true),
	json.WithMarshalers(json.MarshalToFunc(func(enc *jsontext.Encoder, d time.Duration) error {
		return enc.WriteToken(jsontext.String(d.String()))
	})),
	json.WithUnmarshalers(json.UnmarshalFromFunc(func(dec *jsontext.Decoder, d *time.Duration) error {
		if dec.PeekKind() == 'n' {
			*d = 0
			return dec.SkipValue()
		}
		var text string
		err := json.UnmarshalDecode(dec, &text)
		if err == nil {
			*d, err = time.ParseDuration(text)
		}
		return err
	})),
)

// Marshal encodes v, with map keys sorted and a [time.Duration] as a string such as "1m30s".
func Marshal[T any](v T) ([]byte, error) {
	return json.Marshal(v, options)
}

// Append appends what [Marshal] returns. After an error it returns dst as it was.
func Append[T any](dst []byte, v T) ([]byte, error) {
	buf := bytes.NewBuffer(dst)
	if err := json.MarshalWrite(buf, v, options); err != nil {
		return dst, err
	}
	return buf.Bytes(), nil
}

// Unmarshal decodes data into v. Names match by exact case, and duplicates are refused.
func Unmarshal[T any](data []byte, v *T) error {
	return json.Unmarshal(data, v, options)
}

// Canonical returns a copy of raw that is compact, with names sorted, strings
// normalised and numbers untouched. Duplicate names are refused.
func Canonical(raw []byte) ([]byte, error) {
	value := jsontext.Value(bytes.Clone(raw))
	if err := value.Format(jsontext.ReorderRawObjects(true), jsontext.AllowInvalidUTF8(true)); err != nil {
		return nil, err
	}
	return value, nil
}
