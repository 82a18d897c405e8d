package schema

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/dari-mcp/dari/internal/jsonx"
)

// tags holds what a field's tags add to its schema, and to that of its items, as objects of keywords.
type tags struct {
	own, items []byte
	// constrains is set if a value of the field's type can fail them.
	constrains bool
}

// A tagSpec describes a tag. One that does not fit a list goes to the list's items.
type tagSpec struct {
	name string
	fits kinds
	read func(text string, of kinds) ([]byte, error)
}

var tagSpecs = []tagSpec{
	{"title", anyKind, readText},
	{"description", anyKind, readText},
	{"format", kindString | kindNumber, readText},
	{"enum", kindString | kindNumber | kindBoolean, readEnum},
	{"minimum", kindNumber, readNumber},
	{"maximum", kindNumber, readNumber},
	{"exclusiveMinimum", kindNumber, readNumber},
	{"exclusiveMaximum", kindNumber, readNumber},
	{"minLength", kindString, readCount},
	{"maxLength", kindString, readCount},
	{"pattern", kindString, readPattern},
	{"minItems", kindArray, readCount},
	{"maxItems", kindArray, readCount},
}

// checkTags refuses a tag that reflect would silently miss, since a name or a constraint must not vanish.
func checkTags(tag reflect.StructTag) error {
	for rest := strings.TrimLeft(string(tag), " "); rest != ""; rest = strings.TrimLeft(rest, " ") {
		key, after, _ := strings.Cut(rest, ":")
		value, err := strconv.QuotedPrefix(after)
		if err != nil || value[0] != '"' || key == "" || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r == '"' || r == ',' }) {
			return fmt.Errorf(`the struct tag is malformed at %.30q: write key:"value" pairs with spaces between them; a backslash must be doubled`, rest)
		}
		for _, spec := range append([]tagSpec{{name: "default"}}, tagSpecs...) {
			if key != spec.name && strings.EqualFold(key, spec.name) {
				return fmt.Errorf("tag %s: write it as %s", key, spec.name)
			}
		}
		rest = after[len(value):]
	}
	return nil
}

func (f *field) readTags(use Use) error {
	if err := checkTags(f.source.Tag); err != nil {
		return err
	}
	own, items := f.shape.kinds(), kinds(0)
	if f.quoted {
		own = kindString
	}
	if target := f.shape.target(); !target.recursive && (target.kind == reflect.Slice || target.kind == reflect.Array) {
		items = target.elem.kinds()
	}
	for _, spec := range tagSpecs {
		if err := f.readTag(spec, own, items); err != nil {
			return fmt.Errorf("tag %s: %w", spec.name, err)
		}
	}
	if text, ok := f.source.Tag.Lookup("default"); ok {
		if own == kindArray && strings.Contains(text, ",") && !strings.HasPrefix(strings.TrimSpace(text), "[") {
			return errors.New("tag default: write several items as a JSON array")
		}
		value, err := fromText(text, own, items)
		if err != nil {
			return fmt.Errorf("tag default: %w", err)
		}
		f.own = jsonx.AppendMember(f.own, "default", value)
	}
	if name, ok := f.source.Tag.Lookup("header"); ok && use == Input {
		if own != kindString && own != kindInteger && own != kindBoolean {
			return errors.New("tag header: only a string, an integer or a boolean can travel in a header")
		}
		f.own = jsonx.AppendMember(f.own, "x-mcp-header", jsonx.AppendQuote(nil, name))
	}
	return nil
}

func (f *field) readTag(spec tagSpec, of, items kinds) error {
	text, ok := f.source.Tag.Lookup(spec.name)
	if !ok {
		return nil
	}
	keywords := &f.own
	if !of.has(spec.fits) {
		if of, keywords = items, &f.items; !of.has(spec.fits) {
			return fmt.Errorf("it does not apply to %v", f.source.Type)
		}
	}
	value, err := spec.read(text, of)
	*keywords = jsonx.AppendMember(*keywords, spec.name, value)
	f.constrains = f.constrains || spec.fits != anyKind && spec.name != "format"
	return err
}

func readText(text string, _ kinds) ([]byte, error) { return jsonx.AppendQuote(nil, text), nil }

func readNumber(text string, _ kinds) ([]byte, error) { return fromText(text, kindNumber, 0) }

func readCount(text string, _ kinds) ([]byte, error) {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return nil, fmt.Errorf("%q is not a count", text)
	}
	return strconv.AppendUint(nil, n, 10), nil
}

func readPattern(text string, _ kinds) ([]byte, error) {
	_, err := new(patterns).compile(text)
	return jsonx.AppendQuote(nil, text), err
}

func readEnum(text string, of kinds) ([]byte, error) {
	var values [][]byte
	for item := range strings.SplitSeq(text, ",") {
		value, err := fromText(strings.TrimSpace(item), of, 0)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return jsonArray(values), nil
}

func jsonArray(values [][]byte) []byte {
	return fmt.Appendf(nil, "[%s]", bytes.Join(values, []byte(",")))
}
