// Package atomicfile replaces files so that no reader sees half of one.
package atomicfile

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"time"
)

// Write replaces path with a file that only its owner can read. If durable is
// set, a crash of the machine does not leave half of one either.
func Write(path string, data []byte, durable bool) error {
	temp, err := os.CreateTemp(filepath.Dir(path), ".partial-")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	if _, err = temp.Write(data); err == nil && durable {
		err = temp.Sync()
	}
	if err := cmp.Or(err, temp.Close()); err != nil {
		return err
	}
	// Windows refuses to replace a file while another process is reading it.
	for tries := 1; ; tries++ {
		if err := os.Rename(temp.Name(), path); err == nil || runtime.GOOS != "windows" || tries == 100 {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}
