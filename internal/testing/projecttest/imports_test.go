package projecttest

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

// heavy names what a user should compile only by choice, by a part of its path.
var heavy = map[string]string{
	"gin-gonic/gin": "gin", "labstack/echo/v4": "echo4", "labstack/echo/v5": "echo5",
	"gofiber/fiber/v2": "fiber2", "gofiber/fiber/v3": "fiber3", "valyala/fasthttp": "fasthttp",
	"go-sqlite3": "mattn", "modernc.org/": "modernc", "glebarez/": "glebarez", "idemkit/sqlitestore": "sqlite",
	"jackc/pgx/v5/pgconn": "pgx", "lib/pq": "pq", "opentelemetry": "otel", "otel/sdk": "otel-sdk",
}

// A package that is not listed brings none of it.
var brings = map[string]string{
	"adapters/idemgin":    "gin",
	"adapters/idemecho":   "echo4",
	"adapters/idemecho5":  "echo5",
	"adapters/idemfiber":  "fasthttp fiber2",
	"adapters/idemfiber3": "fasthttp fiber3",
	"adapters/idemotel":   "otel",
	"pgstore/pgxtx":       "pgx",
	"sqlitestore":         "cgo mattn sqlite",
}

func TestAPackageBringsNoRouterDriverOrCgoButItsOwn(t *testing.T) {
	sources(t)
	root := checkout(t)
	root.env = []string{"CGO_ENABLED=1"}
	for path := range strings.FieldsSeq(root.run(t, "go", "list", "./core/...", "./adapters/...", "./sqlitestore", "./pgstore/...")) {
		name := strings.TrimPrefix(path, module+"/")
		if strings.Contains(name, "/internal/") {
			continue
		}
		found := map[string]bool{}
		const format = `{{if not .Standard}}{{.ImportPath}} {{if .CgoFiles}}cgo{{end}}{{end}}`
		for dependency := range strings.FieldsSeq(root.run(t, "go", "list", "-deps", "-f", format, path)) {
			if dependency == "cgo" {
				found["cgo"] = true
			}
			for part, label := range heavy {
				if strings.Contains(dependency, part) {
					found[label] = true
				}
			}
		}
		if got := strings.Join(slices.Sorted(maps.Keys(found)), " "); got != brings[name] {
			t.Errorf("%s brings %q, want %q", name, got, brings[name])
		}
	}
}
