package schema

import (
	"errors"
	"fmt"
	"slices"

	"github.com/dari-mcp/dari/internal/jsonx"
)

// formKeywords is what a form's field of each type may have, besides type, title, description and default.
var formKeywords = map[string][]string{
	`"string"`:  {"minLength", "maxLength", "format", "enum", "enumNames", "oneOf"},
	`"number"`:  {"minimum", "maximum"},
	`"integer"`: {"minimum", "maximum"},
	`"boolean"`: {},
	`"array"`:   {"minItems", "maxItems", "items"},
}

// checkForm refuses a schema that a client could not show as a form.
func checkForm(schema []byte) error {
	properties := jsonx.Member(schema, "properties")
	if properties == nil || jsonx.Member(schema, "additionalProperties") != nil {
		return errors.New("a form must be a struct")
	}
	for name, property := range jsonx.Members(properties) {
		if err := checkFormField(property); err != nil {
			return fmt.Errorf("field %s: %w", name, err)
		}
	}
	return nil
}

func checkFormField(property []byte) error {
	typeName, items := string(jsonx.Member(property, "type")), jsonx.Member(property, "items")
	allowed, ok := formKeywords[typeName]
	isChoice := jsonx.Member(items, "anyOf") != nil || jsonx.Member(items, "enum") != nil && string(jsonx.Member(items, "type")) == `"string"`
	if !ok || typeName == `"array"` && !isChoice {
		return errors.New("a form holds only strings, numbers, booleans and lists of strings with an enum")
	}
	for key, value := range jsonx.Members(property) {
		name := string(key)
		if !slices.Contains(allowed, name) && !slices.Contains([]string{"type", "title", "description", "default"}, name) {
			return fmt.Errorf("a form cannot have %s on this type", name)
		}
		if name == "format" && !slices.Contains([]string{`"email"`, `"uri"`, `"date"`, `"date-time"`}, string(value)) {
			return errors.New("a form knows only the formats email, uri, date and date-time")
		}
	}
	return nil
}
