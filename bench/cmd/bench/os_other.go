//go:build !linux

package main

import (
	"errors"
	"os/exec"
	"time"
)

var errNeedsLinux = errors.New("the benchmark needs Linux, to pin processes and read their CPU time")

func allowedCores() ([]int, error)       { return nil, errNeedsLinux }
func pinSelf(int) error                  { return errNeedsLinux }
func startOn(*exec.Cmd, []int) error     { return errNeedsLinux }
func cpuTime(int) (time.Duration, error) { return 0, errNeedsLinux }
