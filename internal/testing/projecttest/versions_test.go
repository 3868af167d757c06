package projecttest

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

// existingApp is a tidy module that has yet to add idemkit.
type existingApp struct{ shell }

// newApp requires each module@version, and imports the package at its root.
func newApp(t *testing.T, user shell, source string, requirements ...string) existingApp {
	app := existingApp{user.in(t.TempDir())}
	app.run(t, "go", "mod", "init", "example.com/app")
	write(t, filepath.Join(app.dir, "main.go"), []byte(source))
	var paths []string
	for _, requirement := range requirements {
		app.run(t, "go", "mod", "edit", "-require", requirement)
		path, _, _ := strings.Cut(requirement, "@")
		paths = append(paths, path)
	}
	app.imports(t, "existing.go", paths)
	app.run(t, "go", "mod", "tidy")
	return app
}

func (a existingApp) imports(t *testing.T, file string, paths []string) {
	source := "package main\n"
	for _, path := range paths {
		source += fmt.Sprintf("import _ %q\n", path)
	}
	write(t, filepath.Join(a.dir, file), []byte(source))
}

// adopt gets an adapter and the SQLite store as the guide does, and builds the app with both.
func (a existingApp) adopt(t *testing.T, adapter string) (binary string) {
	packages := []string{module + "/adapters/" + adapter, module + "/sqlitestore"}
	a.run(t, "go", append([]string{"get"}, packages...)...)
	a.imports(t, "adopted.go", packages)
	binary = filepath.Join(a.dir, "app")
	builderOf(t, a.shell).run(t, "go", "build", "-ldflags=-w", "-o", binary)
	return binary
}

func TestAnAppThatAddsIdemkit(t *testing.T) {
	user := publish(t)
	for adapter, router := range map[string]string{
		"idemgin":   "github.com/gin-gonic/gin@v1.10.0",
		"idemecho":  "github.com/labstack/echo/v4@v4.13.0",
		"idemfiber": "github.com/gofiber/fiber/v2@v2.52.0",
	} {
		t.Run("keeps its versions, and builds with "+adapter, func(t *testing.T) {
			kept := []string{router, "github.com/jackc/pgx/v5@v5.5.5", "go.opentelemetry.io/otel@v1.24.0", "github.com/spf13/cobra@v1.8.0"}
			app := newApp(t, user, "package main\nfunc main() {}\n", kept...)
			app.adopt(t, adapter)
			for _, want := range kept {
				path, _, _ := strings.Cut(want, "@")
				if got := app.run(t, "go", "list", "-m", "-f", "{{.Path}}@{{.Version}}", path); got != want {
					t.Errorf("the app had %s, and now has %s", want, got)
				}
			}
		})
	}
	t.Run("still stores a nil as NULL on GORM's driver without cgo", func(t *testing.T) {
		app := newApp(t, user, string(sources(t)["internal/testing/projecttest/testdata/nilblob/main.go"]), "github.com/glebarez/sqlite@v1.11.0")
		if got := app.run(t, app.adopt(t, "idemhttp")); got != "null" {
			t.Errorf("a nil []byte was stored as %q", got)
		}
	})
}

// published is a shell that sees only the published go.mod, as a user does.
func published(t *testing.T) shell {
	sources(t)
	return shell{checkout(t).dir, []string{"GOWORK=off"}}
}

// modernc's SQLite is generated against one libc, and is only known to be right on that.
func TestUsersGetTheLibcThatModerncAsksFor(t *testing.T) {
	root := published(t)
	version := func(path string) string { return root.run(t, "go", "list", "-m", "-f", "{{.Path}}@{{.Version}}", path) }
	if edge := version("modernc.org/sqlite") + " " + version("modernc.org/libc"); !strings.Contains(root.run(t, "go", "mod", "graph")+"\n", edge+"\n") {
		t.Errorf("the first of these asks for another version of the second: %s", edge)
	}
}

func TestThePublishedGoModIsTidy(t *testing.T) {
	published(t).run(t, "go", "mod", "tidy", "-diff")
}
