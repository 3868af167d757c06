package sqlstore_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/idemkit/idemkit/adapters/idemadmin"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// The page reads each item's steps, as well as the list that Admin.Attention gives.
func TestTheOperatorsFirstViewReadsAsLittleOfALargeStore(t *testing.T) {
	if testing.Short() {
		t.Skip("fills a large store")
	}
	eachInTurn(t, func(t *testing.T, db testdb.Database) {
		readAfterAdding := func(jobs int) int {
			store := withoutSweep(t, db)
			addDoneKeys(t, db, store, 10*jobs)
			queue(t, store, "pay", jobs, time.Hour, parked, []byte("1"))
			if db.IsPostgres() { // Autovacuum's reads would be counted, but its statistics change the plans.
				testdb.Exec(t, store.DB(), `ALTER TABLE idemkit_records SET (autovacuum_enabled = off);
					ALTER TABLE idemkit_steps SET (autovacuum_enabled = off); ANALYZE`)
			}
			testdb.Must(t, store.Close())
			return bytesRead(t, db, func(s testdb.Store) {
				page, response := idemadmin.New(s.Admin(), idemadmin.Options{Authorize: func(*http.Request) bool { return true }}), httptest.NewRecorder()
				page.ServeHTTP(response, httptest.NewRequest("GET", "/", nil))
				if body := response.Body.String(); !strings.Contains(body, "downstream key") || !strings.Contains(body, "Next page") {
					t.Errorf("got %d, and no full page of steps:\n%s", response.Code, body)
				}
			})
		}
		ofATenth := readAfterAdding(*costJobs / 10)
		ofAll := readAfterAdding(*costJobs * 9 / 10)
		t.Logf("the first view reads %d KiB, and %d KiB of a tenth", ofAll>>10, ofATenth>>10)
		if ofAll > 2*ofATenth+64<<10 {
			t.Error("it reads more as the store grows")
		}
	})
}
