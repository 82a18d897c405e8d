package server

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// ServeStdio is ServeStream on the process's standard input and output, followed
// by Shutdown. While it runs, whatever else the process prints to standard output
// goes to standard error, so that it cannot corrupt the protocol.
func (s *Server) ServeStdio(ctx context.Context) error {
	in, out, restore, err := takeStdio()
	if err != nil {
		return fmt.Errorf("server: take over standard input and output: %w", err)
	}
	defer restore()
	err = s.ServeStream(ctx, in, out)
	limit, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	return errors.Join(err, s.Shutdown(limit))
}
