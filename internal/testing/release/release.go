// Package release gets the source of the first release from the repository's
// history, for tests and benchmarks that run it beside today's code.
package release

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// Commit is the first release.
const Commit = "05b7b74"

// ErrNoHistory means that the working directory is not in a clone that has [Commit].
var ErrNoHistory = errors.New("the first release, commit " + Commit + ", is not here: run this in a full git clone")

// Extract writes the first release's files into dir, which must not have them yet.
func Extract(dir string) error {
	root, err := exec.Command("git", "rev-parse", "--show-toplevel").Output()
	if err != nil {
		return fmt.Errorf("%w: git rev-parse: %w", ErrNoHistory, err)
	}
	// From a subfolder git would archive only that.
	archive, err := exec.Command("git", "-C", strings.TrimSpace(string(root)), "archive", "--format=zip", "-0", Commit).Output()
	if err != nil {
		return fmt.Errorf("%w: git archive: %w", ErrNoHistory, err)
	}
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return err
	}
	return os.CopyFS(dir, files)
}
