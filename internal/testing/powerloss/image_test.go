//go:build linux && (amd64 || arm64)

package powerloss

import (
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/sqlitestore"
)

// What can be wrong with an image.
var (
	errDamaged   = errors.New("the database is damaged")
	errLost      = errors.New("an acknowledged response is lost")
	errClaimLost = errors.New("a handler ran before its claim was on disk, and so runs again")
	errWriteLost = errors.New("a write through DB() is lost")
	errStepLost  = errors.New("a step's downstream key or result has changed")
	errJobLost   = errors.New("a job that had begun, or was queued, does not end with each of its effects once")
	errRows      = errors.New("an atomic record does not have exactly its one row")
)

// cuts returns n moments, in order, each as the number of events before it. Half
// are close to a checkpoint, a start of the WAL or a failure, and a sixth follow the start
// of a handler in the default mode. If a sync fails, none is before that, because the other scenarios cover those.
func (r recording) cuts(random *rand.Rand, n int) []int {
	from := max(0, slices.IndexFunc(r.trace, func(e event) bool { return e.kind == syncFailed }))
	var landmarks []int
	for i, e := range r.trace {
		syncsDatabase := e.file == database && (e.kind == syncBegan || e.kind == syncSucceeded)
		if i >= from && (syncsDatabase || e.startsWAL() || e.kind == truncated || e.kind == syncFailed) {
			landmarks = append(landmarks, i)
		}
	}
	cuts := make([]int, n)
	for i := range cuts {
		if cuts[i] = from + random.IntN(len(r.trace)-from); i%2 == 1 {
			reach := []int{3, 30, 300}[random.IntN(3)]
			cuts[i] = min(max(from, landmarks[random.IntN(len(landmarks))]+random.IntN(2*reach)-reach/2), len(r.trace))
		} else if i%6 == 0 {
			cuts[i] += 1 + slices.IndexFunc(r.trace[cuts[i]:], func(e event) bool { return e.kind == noted && e.note.Kind == ran })
		}
	}
	slices.Sort(cuts)
	return cuts
}

// checkImages cuts the power n times. It returns what was wrong with the images,
// and how many acknowledged responses they had to replay in all.
func (r recording) checkImages(t *testing.T, random *rand.Rand, n int) (faults []error, replays int) {
	d, dir, played := newDisk(r.initial), filepath.Join(t.TempDir(), "image"), 0
	var notes []note
	var buffer []byte
	acknowledgements := 0
	for _, cut := range r.cuts(random, n) {
		for ; played < cut; played++ {
			e := r.trace[played]
			if d.play(played, e); e.kind == noted {
				if notes = append(notes, e.note); e.note.Kind == acknowledged {
					acknowledgements++
				}
			}
		}
		testdb.Must(t, os.Mkdir(dir, 0o700))
		path := filepath.Join(dir, "test.db")
		for id, suffix := range suffixes {
			buffer = d.files[id].image(random, buffer)
			testdb.Must(t, os.WriteFile(path+suffix, buffer, 0o600))
		}
		if err := checkImage(path, notes); err != nil {
			faults = append(faults, fmt.Errorf("cut after event %d of %d (%s): %w", cut, len(r.trace), r.leadUp(cut), err))
		}
		replays += acknowledgements
		testdb.Must(t, os.RemoveAll(dir))
	}
	return faults, replays
}

// leadUp lists the rare events before a cut, for whoever has to explain its image.
func (r recording) leadUp(cut int) string {
	var list []string
	for i, e := range r.trace[:cut] {
		switch name := [...]string{database: "database", wal: "WAL"}[e.file]; {
		case e.startsWAL():
			list = append(list, fmt.Sprint(i, " WAL started"))
		case e.kind == truncated:
			list = append(list, fmt.Sprint(i, " ", name, " truncated"))
		case e.kind == syncFailed:
			list = append(list, fmt.Sprint(i, " ", name, " sync FAILED"))
		case e.kind == syncSucceeded && e.file == database:
			list = append(list, fmt.Sprint(i, " database synced"))
		}
	}
	return strings.Join(list[max(0, len(list)-12):], ", ")
}

// checkImage starts the app on an image, lets it finish its jobs alone, and then
// retries every request that had arrived. The answers and the rows must agree with
// all that was noted.
func checkImage(path string, notes []note) error {
	quiet := slog.New(slog.DiscardHandler)
	store, err := testdb.OpenSQLite(path, sqlitestore.Options{SkipSync: true, Logger: quiet})
	if err != nil {
		return fmt.Errorf("%w: %w", errDamaged, err)
	}
	defer store.Close()
	var verdict string
	if err := store.DB().QueryRow(`PRAGMA integrity_check(1)`).Scan(&verdict); verdict != "ok" {
		return errors.Join(fmt.Errorf("%w: %q", errDamaged, verdict), err)
	}
	// The leases would have ended during the reboot.
	if _, err := store.DB().Exec(`UPDATE idemkit_records SET lease_ends = 1 WHERE lease_ends IS NOT NULL`); err != nil {
		return err
	}
	ranAgain := map[string]string{} // what core.Rerun told each handler that a retry ran
	a, err := newApp(store, quiet, func(n note) {
		if n.Kind == ran { // No job notes this, so only the retries' goroutine gets here.
			ranAgain[n.Key] = n.Value
		}
	})
	if err != nil {
		return err
	}
	jobFault := a.checkJobs(notes)
	answers := map[string]string{}
	for _, n := range notes {
		if _, retried := answers[n.Key]; n.Kind == arrived && !retried {
			if answers[n.Key], err = retry(a, n.Key); err != nil {
				return err
			}
		}
	}
	orders, ordersErr := receipts(store.DB(), "orders")
	reservations, reservationsErr := receipts(store.DB(), "reservations")
	if err := errors.Join(ordersErr, reservationsErr); err != nil {
		return fmt.Errorf("%w: %w", errDamaged, err)
	}
	wrong := map[error]error{} // the first of each kind
	report := func(kind error, n note, found ...string) {
		if wrong[kind] == nil {
			wrong[kind] = fmt.Errorf("%w: %s had %q, and now has %q", kind, n.Key, n.Value, found)
		}
	}
	mayHaveWritten := map[string]bool{}
	for _, n := range notes {
		if n.Kind == ran || n.Kind == failed {
			mayHaveWritten[n.Key] = n.Kind == ran
		}
	}
	for _, n := range notes {
		rerun, runsAgain := ranAgain[n.Key]
		answer, r := answers[n.Key], routeOf(n.Key)
		isOnly := func(rows []string) bool { return len(rows) == 1 && strings.Contains(answer, rows[0]) }
		switch {
		case n.Kind == acknowledged && answer != n.Value: // Each run makes a new receipt.
			report(errLost, n, answer)
		case n.Kind == ran && mayHaveWritten[n.Key] && runsAgain && (!r.hasSteps() || rerun != "true"): // Only steps resume.
			report(errClaimLost, n, answer)
		case n.Kind == stepSaw && !strings.Contains(answer, n.Value):
			report(errStepLost, n, answer)
		case n.Kind == committed && !slices.Contains(orders[n.Key], n.Value):
			report(errWriteLost, n, orders[n.Key]...)
		case n.Kind == arrived && r.atomic() && (!isOnly(orders[n.Key]) || r.hasSteps() && !isOnly(reservations[n.Key])):
			report(errRows, note{Key: n.Key, Value: answer}, slices.Concat(orders[n.Key], reservations[n.Key])...)
		}
	}
	return errors.Join(wrong[errLost], wrong[errClaimLost], wrong[errStepLost], wrong[errWriteLost], wrong[errRows], jobFault)
}

// retry wants a 201, or in the default mode the answer that the outcome is unknown.
func retry(handler http.Handler, key string) (body string, err error) {
	request, _ := http.NewRequest(http.MethodPost, "/", http.NoBody)
	request.RequestURI = "/"
	request.Header.Set("Idempotency-Key", key)
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, request)
	isUnknown := !routeOf(key).atomic() && strings.Contains(response.Body.String(), "idempotency_outcome_unknown")
	if response.Code != http.StatusCreated && !isUnknown {
		return "", fmt.Errorf("the retry of %s got %d: %s", key, response.Code, response.Body)
	}
	return response.Body.String(), nil
}

func receipts(db *sql.DB, table string) (map[string][]string, error) {
	rows, err := db.Query(`SELECT key, receipt FROM ` + table)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	byKey := map[string][]string{}
	for rows.Next() {
		var key, receipt string
		if err := rows.Scan(&key, &receipt); err != nil {
			return nil, err
		}
		byKey[key] = append(byKey[key], receipt)
	}
	return byKey, rows.Err()
}
