package child

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Environment returns the parent's basic variables, which programs need to run
// at all and which hold no secrets, followed by extra. Later entries win.
func Environment(extra []string) []string {
	env := []string{} // exec reads nil as the parent's whole environment
	for _, name := range basicVariables {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return append(env, extra...)
}

// lookPath finds a bare name on the child's PATH, where exec would search the parent's.
func lookPath(name string, env []string) string {
	if filepath.Base(name) != name {
		return name
	}
	for _, entry := range slices.Backward(env) {
		key, path, _ := strings.Cut(entry, "=")
		if !strings.EqualFold(key, "PATH") {
			continue
		}
		for _, dir := range filepath.SplitList(path) {
			if found, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(dir) {
				return found
			}
		}
		break
	}
	return name
}
