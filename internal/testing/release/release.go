// Package release gets the source of a release from the repository's history,
// for the benchmarks that run it beside today's code.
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

// Latest is the commit of the latest release.
const Latest = "d0d65f2"

// ErrNoHistory means that the working directory is not in a clone that has the commit.
var ErrNoHistory = errors.New("not here: run this in a full git clone")

// Extract writes the files of commit into dir, which must not have them yet.
func Extract(commit, dir string) error {
	root, err := exec.Command("git", "rev-parse", "--show-toplevel").Output()
	if err != nil {
		return fmt.Errorf("release %s is %w: git rev-parse: %w", commit, ErrNoHistory, err)
	}
	// From a subfolder git would archive only that.
	archive, err := exec.Command("git", "-C", strings.TrimSpace(string(root)), "archive", "--format=zip", "-0", commit).Output()
	if err != nil {
		return fmt.Errorf("release %s is %w: git archive: %w", commit, ErrNoHistory, err)
	}
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return err
	}
	return os.CopyFS(dir, files)
}
