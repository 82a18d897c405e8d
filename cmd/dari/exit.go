package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/dari-mcp/dari/internal/cli/display"
)

const (
	exitFailed       = 1
	exitUsage        = 2
	exitUnauthorized = 3
	exitUnreachable  = 4
	exitInterrupted  = 130
)

// A statusError ends the process with a particular status.
type statusError struct {
	status int
	error
}

func (e statusError) Unwrap() error { return e.error }

// errReported is a failure that the command's own output has explained.
var errReported = errors.New("failed")

func usagef(format string, args ...any) error {
	return statusError{exitUsage, fmt.Errorf(format, args...)}
}

// report prints err and returns the exit status for it.
func (a *app) report(cmd *cobra.Command, err error) int {
	a.stderr.ClearStatus()
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errReported):
		return exitFailed
	}
	a.stderr.Print(display.Span{Style: display.Red, Text: "dari: "}, display.Span{Text: err.Error() + "\n"})
	if !a.running {
		if cmd.HasParent() {
			a.stderr.Printf("Usage: %s\n", cmd.UseLine())
		}
		a.stderr.Printf("Run '%s --help' for more.\n", cmd.CommandPath())
		return exitUsage
	}
	return exitStatus(err)
}

func exitStatus(err error) int {
	if e, ok := errors.AsType[statusError](err); ok {
		return e.status
	}
	if errors.Is(err, errInterrupted) {
		return exitInterrupted
	}
	return exitFailed
}
