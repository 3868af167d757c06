package projecttest

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
)

func TestAFileThatOneDriverWroteResumesAndReplaysUnderTheOthers(t *testing.T) {
	sources(t)
	root, dir := checkout(t), t.TempDir()
	for _, driver := range []string{"mattn", "modernc", "glebarez"} {
		root.run(t, "go", "build", "-tags="+driver, "-ldflags=-w", "-o", filepath.Join(dir, driver), "./internal/testing/projecttest/testdata/checkout")
	}
	file := filepath.Join(dir, "shop.db")
	for _, key := range []string{
		"mattn modernc glebarez", "mattn glebarez modernc", "modernc mattn glebarez",
		"modernc glebarez mattn", "glebarez mattn modernc", "glebarez modernc mattn",
	} {
		drivers := strings.Fields(key)
		dies, resumes, replays := drivers[0], drivers[1], drivers[2]
		root.run(t, filepath.Join(dir, dies), file, key, "die")
		want := dies + " " + resumes + " 2" // who ran each step, and the rows that they left
		for _, driver := range []string{resumes, replays} {
			if got := root.run(t, filepath.Join(dir, driver), file, key); got != want {
				t.Errorf("%s printed %q, want %q", driver, got, want)
			}
		}
	}
}

func TestTheCommandWithoutCgoServesAFileOfTheDefaultDriver(t *testing.T) {
	sources(t)
	root, dir := checkout(t), t.TempDir()
	app, command, file := filepath.Join(dir, "app"), filepath.Join(dir, "idemkit"), filepath.Join(dir, "my 100% #1.db")
	root.run(t, "go", "build", "-ldflags=-w", "-o", app, "./internal/testing/projecttest/testdata/checkout")
	shell{root.dir, []string{"CGO_ENABLED=0"}}.run(t, "go", "build", "-ldflags=-w", "-o", command, "./cmd/idemkit")

	root.run(t, app, file, "k")
	var shown struct{ State string }
	check(t, json.Unmarshal([]byte(root.run(t, command, "--db", file, "--json", "show", "--do", "--scope", "shop", "k")), &shown))
	if shown.State != "done" {
		t.Errorf("show printed %+v", shown)
	}
	root.run(t, command, "--db", file, "backup", "--to", file+".backup")
	root.run(t, command, "--db", file, "release", "--do", "--scope", "shop", "k")
	if released, kept := root.run(t, app, file, "k"), root.run(t, app, file+".backup", "k"); released != "mattn mattn 4" || kept != "mattn mattn 2" {
		t.Errorf("the released key gives %q, and its backup %q", released, kept)
	}
	if _, err := root.try(t, command, "--db", file+"?_fk=1", "stats"); err == nil || !strings.Contains(err.Error(), "without a DSN's") {
		t.Errorf("a DSN for a path: %v", err)
	}
}
