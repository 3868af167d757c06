package sqltx_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

const createLines = `CREATE TABLE lines (n integer REFERENCES orders (n) DEFERRABLE INITIALLY DEFERRED)`

func TestADeferredConstraintThatFailsAtTheCommitIsNoReasonToRetry(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		var log strings.Builder
		a = a.with(func(c *core.Config) { c.Logger = slog.New(slog.NewTextHandler(&log, nil)) })
		testdb.Exec(t, a.db, createLines)
		orphan := func(ctx context.Context) (int, error) {
			a.insert(ctx, a.db, 1)
			a.exec(ctx, a.db, `INSERT INTO lines VALUES (404)`)
			return http.StatusCreated, nil
		}
		for _, key := range []string{"", "key"} {
			status := a.post(key, func(ctx context.Context) int { status, _ := orphan(ctx); return status })
			if status != http.StatusInternalServerError || !strings.Contains(log.String(), "lines") {
				t.Errorf("got status %d and the log %q", status, &log)
			}
		}
		_, err := core.Do(t.Context(), a.engine, core.Call{Scope: "jobs", Key: "key"}, orphan)
		if testdb.Names(t, err, "lines"); errors.Is(err, core.ErrUnavailable) {
			t.Errorf("Do asks for another call: %v", err)
		}
		a.has()
	})
}

func TestPostgresChecksADeferredConstraintAtTheAppsOwnCommit(t *testing.T) {
	a := onPostgres(t)
	testdb.Exec(t, a.db, createLines)
	a.answer(http.StatusCreated, func(ctx context.Context) {
		for n := range 3 {
			tx := a.begin(ctx, nil)
			_, err := tx.Exec(`INSERT INTO lines VALUES ($1)`, n)
			testdb.Must(t, err)
			if n != 1 {
				a.insert(ctx, tx, n)
			}
			violation, _ := tx.Commit().(*pgconn.PgError) //nolint:errorlint // Apps do this, so the error must not be wrapped.
			if (violation != nil && violation.Code == "23503") != (n == 1) {
				t.Errorf("commit %d gave %v", n, violation)
			}
		}
	})
	a.has(0, 2)
}

func TestARetryLoopGivesUpAfterAFailureToSerialize(t *testing.T) {
	a := onPostgres(t)
	testdb.Exec(t, a.db, insertOrder, 1)
	tries := 0
	try := func(ctx context.Context) error {
		tx, err := a.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelSerializable})
		if err != nil {
			return err
		}
		defer tx.Rollback() //nolint:errcheck // as apps do
		a.sees(ctx, tx, 1)
		if tries == 1 {
			testdb.Exec(t, a.store.DB(), `UPDATE orders SET n = n + 1`)
		}
		if _, err := tx.Exec(`UPDATE orders SET n = n * 10`); err != nil {
			return err
		}
		return tx.Commit()
	}
	loop := func(ctx context.Context) int {
		for tries < 100 {
			tries++
			if err := try(ctx); err == nil {
				return http.StatusOK
			} else if !strings.Contains(err.Error(), "40001") && !strings.Contains(err.Error(), "serializ") {
				break
			}
		}
		return http.StatusServiceUnavailable
	}
	if first, second := a.post("key", loop), a.post("key", loop); first != http.StatusServiceUnavailable || second != http.StatusOK || tries != 3 {
		t.Errorf("got %d and then %d, after %d tries", first, second, tries)
	}
	a.has(20)
}

func TestUnderReadCommittedARetryLoopGoesOn(t *testing.T) {
	a := onPostgres(t)
	a.joins(func(ctx context.Context) {
		tx := a.begin(ctx, nil)
		_, err := tx.Exec(`DO $$ BEGIN RAISE serialization_failure; END $$`)
		testdb.Names(t, err, "40001")
		testdb.Must(t, tx.Rollback())
		tx = a.begin(ctx, nil)
		a.insert(ctx, tx, 1)
		testdb.Must(t, tx.Commit())
	}, 1)
}

// counted is a result that reads the database as it is encoded.
type counted struct {
	ctx context.Context
	db  *sql.DB
	N   int
}

func (c counted) MarshalJSON() ([]byte, error) {
	ctx, cancel := context.WithTimeout(c.ctx, time.Minute)
	defer cancel()
	if err := c.db.QueryRowContext(ctx, countOrders).Scan(&c.N); err != nil {
		return nil, err
	}
	return json.Marshal(map[string]int{"N": c.N})
}

func TestAResultMayReadAsItIsEncoded(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		var step counted
		result, err := core.Do(t.Context(), a.engine, core.Call{Scope: "jobs", Key: "key"}, func(ctx context.Context) (_ counted, err error) {
			step, err = core.Step(ctx, "first", func(ctx context.Context, _ string) (counted, error) {
				return counted{ctx: ctx, db: a.db}, insert(ctx, a.db, 1)
			})
			return counted{ctx: ctx, db: a.db}, errors.Join(err, insert(ctx, a.db, 2))
		})
		if step.N != 1 || result.N != 2 || err != nil {
			t.Errorf("counted %d and %d: %v", step.N, result.N, err)
		}
	})
}

func TestOnSQLiteARequestCannotBeginItsTransactionAroundADo(t *testing.T) {
	a := onSQLite(t).with(func(c *core.Config) { c.TxTimeout = 10 * time.Second })
	a.answer(http.StatusCreated, func(request context.Context) {
		_, err := core.Do(request, a.engine, core.Call{Scope: "jobs", Key: "key"}, func(context.Context) (int, error) {
			return 0, insert(request, a.db, 1)
		})
		testdb.Names(t, err, "that core.Do gave")
		a.insert(request, a.db, 2)
	})
	a.has(2)
}
