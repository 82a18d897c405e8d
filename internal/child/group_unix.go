//go:build unix

package child

import (
	"os/exec"
	"syscall"
)

var basicVariables = []string{"HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER"}

// A group is the id of a process group.
type group int

func start(cmd *exec.Cmd) (group, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	return group(cmd.Process.Pid), nil
}

func (g group) signal(sig syscall.Signal) bool { return syscall.Kill(-int(g), sig) == nil }

func (g group) terminate() bool { return g.signal(syscall.SIGTERM) }
func (g group) alive() bool     { return g.signal(0) }
func (g group) kill()           { g.signal(syscall.SIGKILL) }
