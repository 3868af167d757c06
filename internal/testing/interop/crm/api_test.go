package crm

import (
	"bytes"
	"mime"
	"mime/multipart"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/idemkit/idemkit/internal/testing/exampletest"
	"github.com/idemkit/idemkit/internal/testing/pgtest"
)

// onEachStack runs test on every router with SQLite, and on one with PostgreSQL.
func onEachStack(t *testing.T, test func(*testing.T, *process)) {
	onEachRouter(t, func(t *testing.T, framework string) { test(t, start(t, framework)) })
	t.Run("postgres", func(t *testing.T) { test(t, start(t, "gin", "-db", pgtest.URL(t))) })
}

func TestAContactIsCreatedChangedAndDeletedOnceEach(t *testing.T) {
	onEachStack(t, func(t *testing.T, app *process) {
		post := request{Path: contactsPath, Key: "post", Chunked: true, Body: `{"name":"Zoë <O'Neil>","phone":"+1 (555) 010-0100"}`,
			Header: map[string]string{"Content-Type": "Application/JSON; charset=UTF-8", "Authorization": "bearer demo"}}
		created := app.Send(t, post, http.StatusCreated)
		app.Replay(t, request{Path: contactsPath, Key: "post", Body: post.Body}, created)
		path := created.Header.Get("Location")
		want := contact{filepath.Base(path), "Zoë <O'Neil>", "+15550100100"}
		if got := exampletest.Decode[contact](t, created); got != want {
			t.Errorf("created %v, want %v", got, want)
		}

		patch := request{Method: http.MethodPatch, Path: path, Key: "patch", Body: `{"name":"Zoë"}`}
		app.Replay(t, patch, app.Send(t, patch, http.StatusOK))
		want.Name = "Zoë"
		if got := exampletest.Get[contact](t, app, path); got != want {
			t.Errorf("after the change it is %v, want %v", got, want)
		}

		remove := request{Method: http.MethodDelete, Path: path, Key: "delete"}
		app.Replay(t, remove, app.Send(t, remove, http.StatusNoContent))
		app.Send(t, request{Method: http.MethodDelete, Path: path}, http.StatusNotFound)
		wantWrites(t, app, 0, 3)
	})
}

func TestABadRequestIsExplainedAndCostsNothing(t *testing.T) {
	onEachStack(t, func(t *testing.T, app *process) {
		app.Send(t, create("", 1), http.StatusCreated)
		second := app.Send(t, create("k", 2), http.StatusCreated).Header.Get("Location")
		post := func(body string) request { return request{Path: contactsPath, Body: body} }
		patch := func(body string) request { return request{Method: http.MethodPatch, Path: second, Body: body} }
		for _, c := range []struct {
			request request
			status  int
			says    string
		}{
			{post(`{"name":"Ana"}`), 422, "both name and phone"},
			{post(`{"name":" ","phone":"5550100"}`), 422, "name must be"},
			{post(`{"name":"A\u0000","phone":"5550100"}`), 422, "control character"},
			{post(`{"name":"Ana","phone":"call me"}`), 422, "phone must have"},
			{post(`{"name":"Ana","phone":5550100}`), 422, "phone must be a string"},
			{post(`{"name":`), 400, "malformed_json"},
			{post("{\"name\":\"Zo\xeb\",\"phone\":\"5550100\"}"), 400, "UTF-8"},
			{post(strings.Repeat(" ", 1+64<<10)), 413, "too_large"},
			{create("other", 1), 409, "duplicate_phone"},
			{create("k", 3), 422, "idempotency_key_reused"},
			{patch(`{}`), 422, "name, phone or both"},
			{patch(`{"phone":"+1 555 000 0001"}`), 409, "duplicate_phone"},
			{request{Method: http.MethodGet, Path: contactsPath + "/%00"}, 404, "not_found"},
			{request{Path: second + "/files"}, 415, "multipart/form-data"},
			{upload(second, "", "photo", "a.txt", "text"), 422, "field named file"},
			{upload(second, "", "file", "", "text"), 422, "file's name"},
			{upload(second, "", "file", "a.txt", strings.Repeat("x", 1+2<<20)), 413, "too_large"},
			{upload(contactsPath+"/"+"01890a5d-ac96-774b-bcce-b302099a8057", "", "file", "a.txt", "text"), 404, "not_found"},
		} {
			if res := app.Send(t, c.request, c.status); !strings.Contains(res.Body, c.says) {
				t.Errorf("got %s, want it to say %q", res.Body, c.says)
			}
		}
		wantWrites(t, app, 2, 2)
	})
}

// upload returns a form with one file, under a new boundary each time.
func upload(contactPath, key, field, name, content string) request {
	var body strings.Builder
	form := multipart.NewWriter(&body)
	part, _ := form.CreateFormFile(field, name) // a strings.Builder cannot fail
	_, _ = part.Write([]byte(content))
	form.Close()
	return request{Path: contactPath + "/files", Key: key, Body: body.String(),
		Header: map[string]string{"Content-Type": form.FormDataContentType()}}
}

func TestAnUploadIsKeptOnceAndComesBackUnchanged(t *testing.T) {
	onEachStack(t, func(t *testing.T, app *process) {
		owner := app.Send(t, create("", 1), http.StatusCreated).Header.Get("Location")
		const name = `résumé "2".bin`
		content := strings.Repeat("\x00\xff\r\n", 1<<19)
		first := app.Send(t, upload(owner, "k", "file", name, content), http.StatusCreated)
		app.Replay(t, upload(owner, "k", "file", name, content), first)
		app.Send(t, upload(owner, "k", "file", name, "other"), http.StatusUnprocessableEntity)
		app.Send(t, upload(owner, "", "file", "empty", ""), http.StatusCreated)
		wantWrites(t, app, 1, 3)

		download := request{Method: http.MethodGet, Path: first.Header.Get("Location")}
		got := app.Send(t, download, http.StatusOK)
		_, params, err := mime.ParseMediaType(got.Header.Get("Content-Disposition"))
		if err != nil || params["filename"] != name || got.Body != content {
			t.Errorf("downloaded %d bytes as %q (%v), want %d as %q", len(got.Body), params["filename"], err, len(content), name)
		}
		app.Send(t, request{Method: http.MethodDelete, Path: owner}, http.StatusNoContent)
		app.Send(t, download, http.StatusNotFound)
	})
}

func TestKeysAndContactsBelongToAnAccountAndTokensAreKeptNowhere(t *testing.T) {
	onEachRouter(t, func(t *testing.T, framework string) {
		dir := t.TempDir()
		app := exampletest.Program{Dir: dir, Args: []string{"-framework", framework},
			Env: []string{"CRM_TOKENS=north:s3cret-old, north:s3cret-new, south:s3cret-south"}}.Serve(t)
		as := func(token string, r request) request {
			r.Header = map[string]string{"Authorization": "Bearer " + token}
			return r
		}
		first := app.Send(t, as("s3cret-old", create("k", 1)), http.StatusCreated)
		app.Replay(t, as("s3cret-new", create("k", 1)), first)
		app.Send(t, as("demo", create("k", 1)), http.StatusUnauthorized)
		app.Send(t, as("", create("k", 1)), http.StatusUnauthorized)
		if other := app.Send(t, as("s3cret-south", create("k", 1)), http.StatusCreated); other.Body == first.Body {
			t.Error("one account got another's response")
		}
		for _, method := range []string{http.MethodGet, http.MethodDelete} {
			app.Send(t, as("s3cret-south", request{Method: method, Path: first.Header.Get("Location")}), http.StatusNotFound)
		}

		app.Terminate(t)
		if err := app.Wait(); err != nil {
			t.Fatal(err)
		}
		db, err := os.ReadFile(filepath.Join(dir, "crm.db"))
		if err != nil || !bytes.Contains(db, []byte("Contact 1")) {
			t.Fatalf("the database lacks the contact: %v", err)
		}
		if bytes.Contains(append(db, app.Output()...), []byte("s3cret")) {
			t.Error("a token is in the database or the log")
		}
	})
}
