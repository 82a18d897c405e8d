//go:build !unix

package server

import (
	"io"
	"os"
)

// takeStdio diverts what is printed through the variable os.Stdout.
func takeStdio() (in io.Reader, out io.Writer, restore func(), err error) {
	stdout := os.Stdout
	os.Stdout = os.Stderr
	return os.Stdin, stdout, func() { os.Stdout = stdout }, nil
}
