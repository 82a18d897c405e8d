//go:build unix

package server

import (
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// takeStdio moves the wire to descriptors that only the server has, which also
// keeps it from C code, child processes and saved copies of os.Stdout.
func takeStdio() (in io.Reader, out io.Writer, restore func(), err error) {
	inFD, err := unix.FcntlInt(0, unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return nil, nil, nil, err
	}
	// A read that blocks its thread would hold up the handlers that it has just
	// woken. A terminal is left alone, since the shell shares its mode.
	info, err := os.Stdin.Stat()
	polled := err == nil && info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0 && unix.SetNonblock(inFD, true) == nil
	input := os.NewFile(uintptr(inFD), "stdin")
	releaseInput := func() {
		if polled {
			input.Close()
			_ = unix.SetNonblock(0, false)
		}
	}
	outFD, err := unix.FcntlInt(1, unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		releaseInput()
		return nil, nil, nil, err
	}
	output := os.NewFile(uintptr(outFD), "stdout")
	restore = func() {
		_ = unix.Dup2(outFD, 1)
		output.Close()
		releaseInput()
	}
	if err := unix.Dup2(2, 1); err != nil {
		restore()
		return nil, nil, nil, err
	}
	return input, output, restore, nil
}
