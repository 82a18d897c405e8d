package main

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/dari-mcp/dari/internal/jsonx"
)

// printJSON prints v to stdout: indented for a terminal, and otherwise on one line.
func printJSON[T any](a *app, v T) error {
	data, err := jsonx.Marshal(v)
	if err != nil {
		return err
	}
	value := jsontext.Value(data)
	if a.stdout.Terminal() {
		if err := value.Indent(jsontext.WithIndent("  ")); err != nil {
			return err
		}
	}
	a.stdout.JSON(value)
	return nil
}
