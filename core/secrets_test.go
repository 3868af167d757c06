package core_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/payload"
	"github.com/idemkit/idemkit/internal/sqlstore"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/internal/wire"
)

// under returns an engine whose ring has a secret for each letter.
func (s setup) under(letters string) setup {
	return s.with(func(c *core.Config) {
		c.Secrets = nil
		for _, letter := range []byte(letters) {
			c.Secrets = append(c.Secrets, bytes.Repeat([]byte{letter}, 32))
		}
	})
}

// leave writes a done record, an abandoned one with a step, and one with no result.
func (s setup) leave() {
	s.gives("result", "done", returning("result"))
	s.fails(errWork, "abandoned", then(step("a", returning("step")), failing))
	s.with(func(c *core.Config) { c.MaxResponseBytes = 1 }).gives("large", "empty", returning("large"))
}

// reads checks that those records work, and still tell another input.
func (s setup) reads() {
	s.Helper()
	for _, key := range []string{"done", "abandoned", "empty"} {
		_, err := core.Do(s.Context(), s.engine, core.Call{Scope: s.Name(), Key: key, Input: []byte("other")}, s.never)
		is(s, err, core.ErrReused)
	}
	s.gives("result", "done", s.never)
	s.fails(core.ErrResultGone, "empty", s.never)
	s.fails(errWork, "abandoned", then(step("a", s.never), failing))
	s.gives("step", "abandoned", step("a", s.never))
	s.gives("step", "abandoned", s.never)
}

func TestSecrets(t *testing.T) {
	allSetups.run(t, map[string]func(setup){
		"records from before them still work": func(s setup) {
			s.leave()
			s.under("a").reads()
		},
		"any secret of the ring opens, and the first seals": func(s setup) {
			s.under("a").leave()
			s.under("ba").reads()
			s.under("ba").gives("new", "new", returning("new"))
			s.under("b").gives("new", "new", s.never)
		},
		"a secret that has left the ring makes its keys unavailable": func(s setup) {
			s.under("a").leave()
			for _, ring := range []string{"b", ""} {
				for _, key := range []string{"done", "abandoned", "empty"} {
					s.under(ring).fails(core.ErrUnavailable, key, s.never)
				}
			}
			s.under("a").reads()
		},
		"a step under a secret that has left neither runs again nor ends its key": func(s setup) {
			s.under("a").leave()
			s.under("ba").fails(errWork, "abandoned", then(step("b", returning("under b")), failing))
			s.under("a").fails(core.ErrUnavailable, "abandoned", func(ctx context.Context) (string, error) {
				_, err := step("b", s.never)(ctx)
				testdb.Names(s, err, "Config.Secrets")
				return "ignored the error", nil
			})
			s.under("ab").gives("under b", "abandoned", step("b", s.never))
		},
	})
}

// post sends a request through idemhttp, whose handler puts text in all that is stored.
func (s setup) post(key, text string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(http.MethodPost, "/"+text+"?"+text, strings.NewReader(text)), httptest.NewRecorder()
	r.Header.Set("Idempotency-Key", key)
	protect := idemhttp.New(s.engine, idemhttp.Options{Scope: func(*http.Request) string { return s.Name() }})
	protect(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		result, err := step("a", returning(text))(r.Context())
		testdb.Must(s, err)
		w.Header().Set("X-Text", text)
		_, _ = io.WriteString(w, result)
	})).ServeHTTP(w, r)
	return w
}

func TestNothingSealedCanBeFoundOnDisk(t *testing.T) {
	const marker = "4242424242424242"
	for ring, readable := range map[string]bool{"a": false, "": true} {
		database := testdb.SQLite(t)
		s := setup{T: t, config: core.Config{Store: database.Open(t)}}.under(ring)
		equal(t, "the answer", s.post("k", marker).Body.String(), marker)
		_, err := core.Do(t.Context(), s.engine, core.Call{Scope: "s", Key: "k", Input: []byte(marker)}, returning(marker))
		testdb.Must(t, err)

		var disk []byte
		files, _ := filepath.Glob(string(database) + "*")
		for _, path := range files {
			content, _ := os.ReadFile(path) // A folder has nothing to search.
			disk = append(disk, content...)
		}
		plainHash := sha256.Sum256([]byte(marker))
		equal(t, "the marker is on disk", bytes.Contains(disk, []byte(marker)), readable)
		equal(t, "its plain hash is on disk", bytes.Contains(disk, plainHash[:]), readable)
	}
}

// stored is what a done record holds.
type stored struct{ fingerprint, response []byte }

// resummed repairs the checksum, which needs no secret, so that only the seal can tell.
func (r stored) resummed() stored {
	r.response = payload.Encode(payload.Kind(r.response[0]), r.response[1:len(r.response)-4], r.fingerprint)
	return r
}

func TestASealedRecordThatWasTamperedWithGets503(t *testing.T) {
	cases := map[string]func(setup){}
	for name, tamper := range map[string]func(own, other stored) stored{
		"swapped whole":        func(_, other stored) stored { return other },
		"its response swapped": func(own, other stored) stored { return stored{own.fingerprint, other.response}.resummed() },
		"its fingerprint changed": func(own, _ stored) stored {
			own.fingerprint[31] ^= 1
			return own.resummed()
		},
		"one bit changed": func(own, _ stored) stored {
			own.response[40] ^= 1
			return own.resummed()
		},
		"replaced with a plain response": func(own, _ stored) stored {
			return stored{own.fingerprint, payload.EncodeResponse(wire.Response{Status: 200}, own.fingerprint)}
		},
	} {
		cases[name] = func(s setup) {
			s = s.under("a")
			record := func(key string) (r stored, digest sqlstore.Digest) {
				equal(s, "the first status", s.post(key, "same").Code, 200)
				digest = sqlstore.DigestOf(core.ID{Scope: core.HashScope(s.Name()), Key: key})
				testdb.Must(s, s.sql.DB().QueryRowContext(context.Background(),
					`SELECT fingerprint, response FROM idemkit_records WHERE digest = $1`, digest[:]).Scan(&r.fingerprint, &r.response))
				return r, digest
			}
			own, digest := record("own")
			other, _ := record("other")
			own = tamper(own, other)
			testdb.Exec(s, s.sql.DB(), `UPDATE idemkit_records SET fingerprint = $1, response = $2 WHERE digest = $3`, own.fingerprint, own.response, digest[:])
			equal(s, "the retry's status", s.post("own", "same").Code, 503)
			equal(s, "the other key's", s.post("other", "same").Code, 200)
		}
	}
	sqlSetups.run(t, cases)
}
