package projecttest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// publish commits the tracked files to a new repository, and returns the shell
// of a user for whom the module's URL leads there.
func publish(t *testing.T) (user shell) {
	root, home := checkout(t), t.TempDir()
	repository := filepath.Join(home, "repository")
	for name, content := range sources(t) {
		write(t, filepath.Join(repository, name), content)
	}
	user = shell{home, []string{
		"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		"GOWORK=off", "GOPRIVATE=" + module, "GONOPROXY=" + module, "GONOSUMDB=" + module,
		// This version must not stay in the real module cache, which only serves the dependencies.
		"GOMODCACHE=" + filepath.Join(home, "modules"), "GOFLAGS=-modcacherw",
		"GOPROXY=file://" + root.run(t, "go", "env", "GOMODCACHE") + "/cache/download," + root.run(t, "go", "env", "GOPROXY"),
	}}
	git := user.in(repository)
	git.run(t, "git", "init", "--initial-branch=main")
	git.run(t, "git", "add", "--force", ".")
	git.run(t, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message=Publish")
	return user
}

// install fetches the module as the user would, and builds testdata/app and the
// idemkit command from what arrived.
func install(t *testing.T, user shell) (app, command string) {
	project := user.in(filepath.Join(user.dir, "app"))
	check(t, os.CopyFS(project.dir, os.DirFS("testdata/app")))
	project.run(t, "go", "mod", "init", "example.com/app")
	project.run(t, "go", "get", module+"@latest")
	project.run(t, "go", "get", ".")
	// Even with -n, which compiles nothing, go install refuses a module that has a replace.
	user.run(t, "go", "install", "-n", module+"/cmd/idemkit@latest")

	builder := builderOf(t, project)
	app, command = filepath.Join(project.dir, "app"), filepath.Join(user.dir, "idemkit")
	builder.run(t, "go", "build", "-ldflags=-w", "-o", app)
	fetched := builder.run(t, "go", "list", "-m", "-f", "{{.Dir}}", module)
	builder.in(fetched).run(t, "go", "build", "-ldflags=-w", "-o", command, "./cmd/idemkit")
	return app, command
}

// builderOf returns a shell that builds project from the idemkit that it fetched. A cached
// build belongs to the path of its source. So that shell takes the other modules from the
// real module cache, or each run would compile SQLite again.
func builderOf(t *testing.T, project shell) shell {
	fetched := project.run(t, "go", "list", "-m", "-f", "{{.Dir}}", module)
	builder := shell{project.dir, []string{"GOWORK=off"}}
	builder.run(t, "go", "mod", "edit", "-replace", module+"="+alias(t, fetched))
	return builder
}

// alias returns another path to dir, without the @ that go mod edit would take for a version.
func alias(t *testing.T, dir string) string {
	link := filepath.Join(t.TempDir(), "fetched")
	check(t, os.Symlink(dir, link))
	return link
}

// start runs the app in the user's directory.
func start(t *testing.T, user shell, binary string) (url string) {
	app := user.command(t, binary)
	app.Stderr = t.Output()
	stdout, err := app.StdoutPipe()
	check(t, err)
	check(t, app.Start())
	t.Cleanup(func() { _ = app.Wait() }) // The end of the test's context has killed it.
	_, err = fmt.Fscanln(stdout, &url)
	check(t, err)
	return url
}

func wantAnswer(t *testing.T, url, want, replayed string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader("order"))
	check(t, err)
	req.Header.Set("Authorization", "Bearer demo")
	req.Header.Set("Idempotency-Key", "k")
	res, err := http.DefaultClient.Do(req)
	check(t, err)
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	check(t, err)
	if res.StatusCode != http.StatusCreated || string(body) != want || res.Header.Get("Idempotent-Replayed") != replayed {
		t.Fatalf("got %d %q with %v, want 201 %q with Idempotent-Replayed %q", res.StatusCode, body, res.Header, want, replayed)
	}
}

func TestAUserInstallsFromGitReplaysARequestAndReleasesItsKey(t *testing.T) {
	user := publish(t)
	app, command := install(t, user)
	url := start(t, user, app)
	wantAnswer(t, url, "run 1", "")
	wantAnswer(t, url, "run 1", "true")

	idemkit := func(verb string) string {
		return user.run(t, command, "--db", "app.db", "--json", verb, "--scope", "Bearer demo", "k")
	}
	var shown struct {
		Key, State string
		Status     int
	}
	check(t, json.Unmarshal([]byte(idemkit("show")), &shown))
	if shown.Key != "k" || shown.State != "done" || shown.Status != http.StatusCreated {
		t.Errorf("show printed %+v", shown)
	}
	wantAnswer(t, url, "run 1", "true")
	idemkit("release")
	wantAnswer(t, url, "run 2", "")
	wantAnswer(t, url, "run 2", "true")
}
