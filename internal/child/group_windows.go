package child

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

var basicVariables = []string{
	"APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATH", "PATHEXT", "PROCESSOR_ARCHITECTURE",
	"PROGRAMDATA", "PROGRAMFILES", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "TMP", "USERNAME", "USERPROFILE", "WINDIR",
}

// A group is a job object. Closing it, as the parent's exit also does, kills its processes.
type group windows.Handle

func start(cmd *exec.Cmd) (group, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_NO_WINDOW}
	if ext := strings.ToLower(filepath.Ext(cmd.Path)); ext == ".cmd" || ext == ".bat" {
		system, err := windows.GetSystemDirectory()
		if err != nil {
			return 0, err
		}
		if cmd.SysProcAttr.CmdLine, err = batchCommandLine(cmd.Path, cmd.Args[1:]); err != nil {
			return 0, err
		}
		cmd.Path = filepath.Join(system, "cmd.exe")
	}
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return 0, fmt.Errorf("create a job object: %w", err)
	}
	g := group(job)
	if err = cmd.Start(); err == nil {
		if err = g.adopt(cmd.Process.Pid); err != nil {
			err = errors.Join(fmt.Errorf("put the child in a job object: %w", err), cmd.Process.Kill(), cmd.Wait())
		}
	}
	if err != nil {
		g.kill()
	}
	return g, err
}

func (g group) adopt(pid int) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err := windows.SetInformationJobObject(windows.Handle(g), windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err != nil {
		return err
	}
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, uint32(pid))
	if err != nil {
		return err
	}
	defer windows.CloseHandle(process)
	return windows.AssignProcessToJobObject(windows.Handle(g), process)
}

// terminate reports false: Windows has no way to ask a job to end.
func (g group) terminate() bool { return false }
func (g group) alive() bool     { return false }
func (g group) kill()           { _ = windows.CloseHandle(windows.Handle(g)) }
