package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/idemkit/idemkit/internal/testing/release"
)

const module = "github.com/idemkit/idemkit/benchmarks"

// program is a binary that contenders run.
type program struct {
	name string
	// released builds this checkout's server on the latest release's idemkit and dependencies.
	released bool
	tags     string
	pkg      string // under the benchmarks module
}

var (
	ourServer      = program{name: "server", pkg: "server"}
	moderncServer  = program{name: "server-modernc", tags: "modernc", pkg: "server"}
	dbosServer     = program{name: "dbos", tags: "dbos", pkg: "dbos"}
	releasedServer = program{name: "server-" + release.Latest, released: true, pkg: "server"}
)

// build leaves in dir the programs that the scenarios need.
func build(ctx context.Context, dir string, scenarios []scenario) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	done := map[program]bool{}
	for _, s := range scenarios {
		for _, c := range s.contenders {
			if done[c.program] {
				continue
			}
			done[c.program] = true
			if err := c.program.build(ctx, dir); err != nil {
				return fmt.Errorf("build %s: %w", c.program.name, err)
			}
		}
	}
	return nil
}

func (p program) build(ctx context.Context, dir string) error {
	log.Printf("building %s", p.name)
	cmd := exec.CommandContext(ctx, "go", "build", "-tags", p.tags, "-o", filepath.Join(dir, p.name), module+"/"+p.pkg)
	if p.released {
		cmd.Dir = filepath.Join(dir, "release-source")
		defer os.RemoveAll(cmd.Dir)
		if err := extractRelease(ctx, cmd.Dir); err != nil {
			return err
		}
		cmd.Env = append(cmd.Environ(), "GOWORK="+filepath.Join(cmd.Dir, "go.work"))
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
}

// extractRelease leaves the latest release in dir, with this checkout's server
// in place of its own, so that both versions do the same work.
func extractRelease(ctx context.Context, dir string) error {
	if err := release.Extract(release.Latest, dir); err != nil {
		return err
	}
	ours, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return fmt.Errorf("find %s: %w", module, err)
	}
	for _, folder := range []string{"server", "internal"} {
		to := filepath.Join(dir, "benchmarks", folder)
		if err := os.RemoveAll(to); err != nil {
			return err
		}
		if err := os.CopyFS(to, os.DirFS(filepath.Join(strings.TrimSpace(string(ours)), folder))); err != nil {
			return err
		}
	}
	return nil
}
