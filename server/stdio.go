package server

import (
	"context"
	"fmt"
)

// ServeStdio is ServeStream on the process's standard input and output. While it
// runs, whatever else the process prints to standard output goes to standard
// error, so that it cannot corrupt the protocol.
func (s *Server) ServeStdio(ctx context.Context) error {
	in, out, restore, err := takeStdio()
	if err != nil {
		return fmt.Errorf("server: take over standard input and output: %w", err)
	}
	defer restore()
	return s.ServeStream(ctx, in, out)
}
