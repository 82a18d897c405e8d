package main

import (
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// allowedCores lists the cores that this process may use.
func allowedCores() ([]int, error) {
	var set unix.CPUSet
	err := unix.SchedGetaffinity(0, &set)
	var cores []int
	for core := 0; len(cores) < set.Count(); core++ {
		if set.IsSet(core) {
			cores = append(cores, core)
		}
	}
	return cores, err
}

// pinSelf confines every thread of this process, and so those that they start, to one core.
func pinSelf(core int) error {
	runtime.GOMAXPROCS(1)
	threads, err := os.ReadDir("/proc/self/task")
	if err != nil {
		return err
	}
	for _, thread := range threads {
		id, err := strconv.Atoi(thread.Name())
		if err != nil {
			return err
		}
		if err := unix.SchedSetaffinity(id, cpuSet(core)); err != nil {
			return err
		}
	}
	return nil
}

// startOn starts cmd confined to cores from its first instruction, so that its runtime sizes
// itself for them. A child inherits the cores of the thread that starts it.
func startOn(cmd *exec.Cmd, cores []int) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var own unix.CPUSet
	if err := unix.SchedGetaffinity(0, &own); err != nil {
		return err
	}
	if err := unix.SchedSetaffinity(0, cpuSet(cores...)); err != nil {
		return err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return err
	}
	return unix.SchedSetaffinity(0, &own)
}

func cpuSet(cores ...int) *unix.CPUSet {
	var set unix.CPUSet
	for _, core := range cores {
		set.Set(core)
	}
	return &set
}

// cpuTime is the user and system time of all threads of a process, to the nanosecond.
func cpuTime(pid int) (time.Duration, error) {
	const schedulerClock = 2 // the id is built as clock_getcpuclockid(3) builds it
	var t unix.Timespec
	err := unix.ClockGettime(^int32(pid)<<3|schedulerClock, &t)
	return time.Duration(t.Nano()), err
}
