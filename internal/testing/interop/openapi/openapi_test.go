package openapi_test

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pb33f/libopenapi"
	validator "github.com/pb33f/libopenapi-validator"
	validation "github.com/pb33f/libopenapi-validator/errors"
	"github.com/pb33f/libopenapi/datamodel"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/exampletest"
)

func TestRealAnswersKeepTheContract(t *testing.T) {
	command := filepath.Join(t.TempDir(), "idemkit.exe")
	if testing.Short() {
		t.Skip("builds the command")
	}
	if out, err := exec.Command("go", "build", "-C", "../../../..", "-o", command, "./cmd/idemkit").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for name, policy := range map[string]core.Policy{"ietf": core.IETF(), "qx": core.QX(), "rumo": core.Rumo(), "stripe": core.Stripe()} {
		t.Run(name, func(t *testing.T) {
			printed, err := exec.Command(command, "openapi", "--policy", name, "--required").Output()
			must(t, err)
			contract, server := newContract(t, printed, policy), newServer(t, policy)

			first, replay := server.send(meeting("nothing")), server.send(meeting("nothing"))
			if err := errors.Join(contract.check(first), contract.check(replay)); err != nil || !replay.Replayed() {
				t.Errorf("an order and its replay, with the headers %v: %v", replay.Header, err)
			}
			byCode := map[string]exampletest.Response{}
			for _, answer := range server.provokeEveryError() {
				if err := contract.check(answer); err != nil {
					t.Errorf("%d %s: %v", answer.Status, answer.Body, err)
				}
				for _, code := range codesIn(answer.Body) {
					byCode[code] = answer
				}
			}
			if sent, published := slices.Sorted(maps.Keys(byCode)), codesIn(string(printed)); !slices.Equal(sent, published) {
				t.Fatalf("the server sent\n%q, but the contract has\n%q", sent, published)
			}

			t.Run("a wrong answer breaks it", func(t *testing.T) { checkWrongAnswers(t, contract, byCode[core.CodeStoreUnavailable], replay) })
			t.Run("it knows a valid key", func(t *testing.T) { checkKeys(t, contract) })
		})
	}
}

func checkWrongAnswers(t *testing.T, contract contract, outage, replay exampletest.Response) {
	withBody := func(old, with string) exampletest.Response {
		return exampletest.Response{Status: outage.Status, Header: outage.Header, Body: strings.Replace(outage.Body, old, with, 1)}
	}
	withHeader := func(r exampletest.Response, name string, values ...string) exampletest.Response {
		r.Header = r.Header.Clone()
		r.Header[name] = values
		maps.DeleteFunc(r.Header, func(_ string, values []string) bool { return values == nil })
		return r
	}
	for name, wrong := range map[string]exampletest.Response{
		"an unknown code":          withBody(core.CodeStoreUnavailable, "out_of_stock"),
		"another status's code":    withBody(core.CodeStoreUnavailable, core.CodeKeyReused),
		"no code":                  withBody(`"code"`, `"kode"`),
		"another status":           {Status: http.StatusConflict, Header: outage.Header, Body: outage.Body},
		"another media type":       withHeader(outage, "Content-Type", "text/html"),
		"no Retry-After":           withHeader(outage, "Retry-After"),
		"a Retry-After in words":   withHeader(outage, "Retry-After", "soon"),
		"a replay that is not one": withHeader(replay, "Idempotent-Replayed", "false"),
	} {
		if contract.check(wrong) == nil {
			t.Errorf("an answer with %s passed", name)
		}
	}
}

func checkKeys(t *testing.T, contract contract) {
	for length, want := range map[int]bool{0: false, 1: true, 255: true, 256: false} {
		request := httptest.NewRequest(http.MethodPost, "/orders", nil)
		if length > 0 {
			request.Header.Set("Idempotency-Key", strings.Repeat("k", length))
		}
		if valid, _ := contract.ValidateHttpRequest(request); valid != want {
			t.Errorf("a key of %d characters is valid: %t", length, valid)
		}
	}
}

// contract is api.yaml, with the components that the command printed.
type contract struct{ validator.Validator }

func newContract(t *testing.T, printed []byte, policy core.Policy) contract {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "idemkit.json"), printed, 0o600))
	api, err := os.ReadFile("api.yaml")
	must(t, err)
	if policy.Reused.Status != http.StatusUnprocessableEntity {
		api, _, _ = bytes.Cut(api, []byte("# Leave this one out"))
	}
	load := func(text []byte) validator.Validator {
		document, err := libopenapi.NewDocumentWithConfiguration(text, &datamodel.DocumentConfiguration{BasePath: dir, AllowFileReferences: true})
		must(t, err)
		v, errs := validator.NewValidator(document)
		must(t, errors.Join(errs...))
		must(t, asError(v.ValidateDocument()))
		return v
	}
	load(printed) // It must be valid OpenAPI by itself too.
	return contract{load(api)}
}

func (c contract) check(answer exampletest.Response) error {
	return asError(c.ValidateHttpResponse(httptest.NewRequest(http.MethodPost, "/orders", nil),
		&http.Response{StatusCode: answer.Status, Header: answer.Header, Body: io.NopCloser(strings.NewReader(answer.Body))}))
}

func asError(_ bool, failures []*validation.ValidationError) (err error) {
	for _, failure := range failures {
		err = errors.Join(err, failure)
	}
	return err
}

// codesIn returns, in order, the code of each error body in text.
func codesIn(text string) (codes []string) {
	for _, match := range regexp.MustCompile(`"code": ?"(\w+)"`).FindAllStringSubmatch(text, -1) {
		codes = append(codes, match[1])
	}
	slices.Sort(codes)
	return codes
}
