package diskcache

import (
	"os"
	"path/filepath"
)

// Default returns Dari's directory in the user's cache, or "" if there is no such cache.
func Default() string {
	dir, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, "dari")
}
