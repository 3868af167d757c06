package projecttest

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const module = "github.com/idemkit/idemkit"

// shell is a working directory, and additions to the environment.
type shell struct {
	dir string
	env []string
}

// checkout returns a shell at the project's root. Every test here runs the go
// command in one, which is too slow for -short.
func checkout(t *testing.T) shell {
	t.Helper()
	if testing.Short() {
		t.Skip("runs the go command")
	}
	root, err := filepath.Abs("../../..")
	check(t, err)
	return shell{dir: root}
}

func (s shell) in(dir string) shell { return shell{dir, s.env} }

func (s shell) command(t *testing.T, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir = s.dir
	cmd.Env = append(cmd.Environ(), s.env...)
	return cmd
}

func (s shell) try(t *testing.T, name string, args ...string) (stdout string, err error) {
	var stderr bytes.Buffer
	cmd := s.command(t, name, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", name, err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

func (s shell) run(t *testing.T, name string, args ...string) (stdout string) {
	t.Helper()
	stdout, err := s.try(t, name, args...)
	check(t, err)
	return stdout
}

// sources returns the files that git tracks, by path. Reading them also keeps
// go test from using a cached result once one has changed.
func sources(t *testing.T) map[string][]byte {
	t.Helper()
	root, files := checkout(t), map[string][]byte{}
	for name := range strings.SplitSeq(strings.TrimRight(root.run(t, "git", "ls-files", "-z"), "\x00"), "\x00") {
		content, err := os.ReadFile(filepath.Join(root.dir, name))
		if !os.IsNotExist(err) { // deleted, but not yet committed
			check(t, err)
			files[name] = content
		}
	}
	return files
}

func write(t *testing.T, path string, content []byte) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, content, 0o600))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
