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

// program is a binary that contenders run.
type program struct {
	name string
	// released takes the source from the latest release, not from this checkout.
	// The release's own go.mod files then choose the versions of its dependencies.
	released bool
	command  string // of go
	pkg      string // under the benchmarks module
}

var (
	ourServer      = program{name: "server", command: "build", pkg: "server"}
	ourMicro       = program{name: "micro", command: "test -c", pkg: "server"}
	moderncServer  = program{name: "server-modernc", command: "build -tags modernc", pkg: "server"}
	dbosServer     = program{name: "dbos", command: "build -tags dbos", pkg: "dbos"}
	releasedServer = program{name: "server-" + release.Latest, released: true, command: "build", pkg: "server"}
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
	binary := filepath.Join(dir, p.name)
	if _, err := os.Stat(binary); err == nil && p.released {
		return nil // A release does not change.
	}
	log.Printf("building %s", p.name)
	args := append(strings.Fields(p.command), "-o", binary, "github.com/idemkit/idemkit/benchmarks/"+p.pkg)
	cmd := exec.CommandContext(ctx, "go", args...)
	if p.released {
		cmd.Dir = filepath.Join(dir, "release-source")
		defer os.RemoveAll(cmd.Dir)
		if err := release.Extract(release.Latest, cmd.Dir); err != nil {
			return err
		}
		cmd.Env = append(cmd.Environ(), "GOWORK="+filepath.Join(cmd.Dir, "go.work"))
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
}
