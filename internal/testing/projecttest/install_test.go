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
func publish(t *testing.T) (user shell, bin string) {
	root, home := checkout(t), t.TempDir()
	repository, bin := filepath.Join(home, "repository"), filepath.Join(home, "bin")
	for name, content := range sources(t) {
		write(t, filepath.Join(repository, name), content)
	}
	user = shell{home, []string{
		"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		"GOWORK=off", "GOBIN=" + bin, "GOPRIVATE=" + module, "GONOPROXY=" + module, "GONOSUMDB=" + module,
		// This version must not stay in the real module cache, which only serves the
		// dependencies. With -trimpath their builds stay cached, but for SQLite's C,
		// which is quick to compile unoptimised.
		"GOMODCACHE=" + filepath.Join(home, "modules"), "GOFLAGS=-modcacherw -trimpath", "CGO_CFLAGS=-O0",
		"GOPROXY=file://" + root.run(t, "go", "env", "GOMODCACHE") + "/cache/download," + root.run(t, "go", "env", "GOPROXY"),
	}}
	git := user.in(repository)
	git.run(t, "git", "init", "--initial-branch=main")
	git.run(t, "git", "add", "--force", ".")
	git.run(t, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message=Publish")
	return user, bin
}

// startApp builds testdata/app as a module of its own, and runs it in the
// user's directory.
func startApp(t *testing.T, user shell) (url string) {
	project := user.in(filepath.Join(user.dir, "app"))
	check(t, os.CopyFS(project.dir, os.DirFS("testdata/app")))
	project.run(t, "go", "mod", "init", "example.com/app")
	project.run(t, "go", "get", module+"@latest")
	project.run(t, "go", "get", ".")
	project.run(t, "go", "build", "-o", "app")

	app := user.command(t, filepath.Join(project.dir, "app"))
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
	user, bin := publish(t)
	url := startApp(t, user)
	wantAnswer(t, url, "run 1", "")
	wantAnswer(t, url, "run 1", "true")

	// go install refuses a module that has a replace.
	user.run(t, "go", "install", module+"/cmd/idemkit@latest")
	idemkit := func(verb string) string {
		return user.run(t, filepath.Join(bin, "idemkit"), "--db", "app.db", "--json", verb, "--scope", "Bearer demo", "k")
	}
	var shown struct {
		Key, State string
		Status     int
	}
	check(t, json.Unmarshal([]byte(idemkit("show")), &shown))
	if shown.Key != "k" || shown.State != "done" || shown.Status != http.StatusCreated {
		t.Errorf("show printed %+v", shown)
	}
	wantAnswer(t, url, "run 1", "true") // The server now has it cached.
	idemkit("release")
	wantAnswer(t, url, "run 2", "")
	wantAnswer(t, url, "run 2", "true")
}
