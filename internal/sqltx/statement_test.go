package sqltx_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// handles are the ways in which a handler reaches its transaction.
func (a app) handles(ctx context.Context) []core.DBTX { return []core.DBTX{a.db, a.coreTx(ctx)} }

func TestALoopCanInsertIntoTheTableThatItReads(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		double := func(ctx context.Context, db core.DBTX, offset int) {
			rows, err := db.QueryContext(ctx, `SELECT n FROM orders`)
			testdb.Must(t, err)
			for rows.Next() {
				var n int
				testdb.Must(t, rows.Scan(&n))
				a.insert(ctx, db, n+offset)
			}
			testdb.Must(t, rows.Err())
		}
		testdb.Exec(t, a.store.DB(), `INSERT INTO orders VALUES (1), (2)`)
		a.answer(http.StatusCreated, func(ctx context.Context) {
			double(ctx, a.db, 2) // These rows are the pool's.
			double(ctx, a.db, 4)
			double(ctx, a.coreTx(ctx), 8)
			tx := a.begin(ctx, nil)
			double(ctx, tx, 16)
			testdb.Must(t, tx.Commit())
		})
		a.sees(t.Context(), a.db, 32)
	})
}

func numbersTo(n int) string {
	return fmt.Sprintf(`WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < %d) SELECT n FROM c`, n)
}

func TestGoroutinesThatQueryAtOnceAreAllAnswered(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		a.answer(http.StatusCreated, func(ctx context.Context) {
			var group errgroup.Group
			for n, db := range slices.Repeat(a.handles(ctx), 8) {
				group.Go(func() error {
					rows, err := db.QueryContext(ctx, numbersTo(100))
					if err != nil {
						return err
					}
					sum := 0
					for i := 0; rows.Next(); sum += i {
						err = errors.Join(err, rows.Scan(&i))
					}
					if sum != 5050 {
						t.Errorf("the sum is %d", sum)
					}
					return errors.Join(err, rows.Err(), insert(ctx, db, n))
				})
			}
			testdb.Must(t, group.Wait())
		})
		a.sees(t.Context(), a.db, 16)
	})
}

func TestALongResultArrivesWhole(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		a.joins(func(ctx context.Context) {
			for n := range 2 { // from the pool, and then from the transaction
				rows, err := a.db.QueryContext(ctx, numbersTo(2500))
				testdb.Must(t, err)
				a.insert(ctx, a.db, n)
				if got := a.collect(rows); len(got) != 2500 || !slices.IsSorted(got) {
					t.Errorf("got %d rows", len(got))
				}
			}
		}, 0, 1)
	})
}

func TestAHandlerGoesOnAfterAUniqueViolation(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		_, want := a.store.DB().Exec(`INSERT INTO orders VALUES (1), (1)`)
		a.joins(func(ctx context.Context) {
			a.insert(ctx, a.db, 1)
			for _, err := range []error{
				insert(ctx, a.db, 1), a.db.QueryRowContext(ctx, `INSERT INTO orders VALUES (9), (1) RETURNING n`).Scan(new(int)),
			} {
				if reflect.TypeOf(err) != reflect.TypeOf(want) || err.Error() != want.Error() {
					t.Errorf("got %T %[1]v, want the driver's own %T %[2]v", err, want) // Apps assert its type.
				}
			}
			testdb.Names(t, a.db.QueryRowContext(ctx, `SELECT n FROM odrers`).Scan(new(int)), "odrers")
			a.insert(ctx, a.db, 2)
		}, 1, 2)
	})
}

func TestAHandlerGoesOnAfterAStatementsDeadline(t *testing.T) {
	if testdb.Driver == "glebarez" {
		t.Skip("this driver cannot interrupt a Query, even on a plain pool")
	}
	inEachApp(t, func(t *testing.T, a app) {
		const endless = `WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n FROM c) SELECT count(*) FROM c`
		slowWrite := `INSERT INTO orders SELECT max(n) FROM (` + numbersTo(500_000) + `) c`
		a.joins(func(ctx context.Context) {
			for n, slow := range []string{endless, endless, slowWrite, slowWrite + " RETURNING n"} {
				brief, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
				err := a.db.QueryRowContext(brief, slow).Scan(new(int))
				if cancel(); !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("%s: got %v", slow, err)
				}
				a.insert(ctx, a.db, n)
			}
		}, 0, 1, 2, 3)
	})
}

func TestEndlessRowsEndWithTheTransaction(t *testing.T) {
	a := onSQLite(t).with(func(c *core.Config) { c.TxTimeout = 200 * time.Millisecond })
	status := a.post("", func(ctx context.Context) int {
		if rows, err := a.coreTx(ctx).QueryContext(ctx, `WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n FROM c) SELECT n FROM c`); err == nil {
			defer rows.Close()
		}
		_ = insert(ctx, a.db, 1) // which first reads them all
		return http.StatusCreated
	})
	if status != http.StatusServiceUnavailable {
		t.Errorf("got status %d", status)
	}
}

func TestAStatementsDeadlineEndsWithIt(t *testing.T) {
	a := onPostgres(t)
	a.joins(func(ctx context.Context) {
		timeout := func() (setting string) {
			testdb.Must(t, a.coreTx(ctx).QueryRowContext(ctx, `SHOW statement_timeout`).Scan(&setting))
			return setting
		}
		before := timeout()
		limited, cancel := context.WithTimeout(ctx, 20*time.Second)
		defer cancel()
		if a.insert(limited, a.db, 1); timeout() != before {
			t.Errorf("statement_timeout went from %s to %s", before, timeout())
		}
	}, 1)
}

type shout string

func (s shout) Value() (driver.Value, error) { return strings.ToUpper(string(s)), nil }

func TestValuesAndColumnTypesAreThePools(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		testdb.Exec(t, a.store.DB(), `CREATE TABLE things (name varchar(9), price numeric(5, 2), made timestamp, data bytea, gone boolean)`)
		testdb.Exec(t, a.db, `INSERT INTO things VALUES ($1, $2, $3, $4, $5)`, "MUG", 1.5, time.Unix(1e9, 0).UTC(), []byte{0, 1}, nil)
		describe := func(ctx context.Context, db core.DBTX, meanwhile func()) string {
			rows, err := db.QueryContext(ctx, `SELECT * FROM things WHERE name = $1 AND price > $2`, shout("mug"), uint8(1))
			testdb.Must(t, err)
			defer rows.Close()
			meanwhile()
			types, err := rows.ColumnTypes()
			testdb.Must(t, err)
			var text strings.Builder
			values := make([]any, len(types))
			for i, c := range types {
				values[i] = new(any)
				fmt.Fprintln(&text, c.Name(), c.DatabaseTypeName(), c.ScanType(), fmt.Sprint(c.Length()), fmt.Sprint(c.DecimalSize()), fmt.Sprint(c.Nullable()))
			}
			rows.Next()
			testdb.Must(t, rows.Scan(values...))
			for _, v := range values {
				fmt.Fprintf(&text, "%T %[1]v\n", *v.(*any))
			}
			return text.String()
		}
		want := describe(t.Context(), a.store.DB(), func() {})
		a.answer(http.StatusOK, func(ctx context.Context) {
			for _, got := range []string{
				describe(t.Context(), a.db, func() {}), describe(ctx, a.db, func() { a.insert(ctx, a.db, 1) }),
				describe(ctx, a.db, func() {}), describe(ctx, a.db, func() { a.insert(ctx, a.db, 2) }), describe(ctx, a.coreTx(ctx), func() {}),
			} {
				if got != want {
					t.Errorf("got\n%swant\n%s", got, want)
				}
			}
		})
	})
}

func TestNamedArgumentsAndNewIDsPassThrough(t *testing.T) {
	a := onSQLite(t)
	a.joins(func(ctx context.Context) {
		for i, db := range a.handles(ctx) {
			result, err := db.ExecContext(ctx, `INSERT INTO orders VALUES (:a - :b)`, sql.Named("b", i), sql.Named("a", 9))
			testdb.Must(t, err)
			if id, _ := result.LastInsertId(); id != int64(i+1) {
				t.Errorf("got id %d", id)
			}
			_, err = db.ExecContext(ctx, insertOrder, struct{}{})
			testdb.Names(t, err, "argument $1")
		}
	}, 8, 9)
}

func TestADeadlineThatEndsWithItsWriteCostsOnlyThatWrite(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		kept := 0
		a.answer(http.StatusCreated, func(ctx context.Context) {
			a.coreTx(ctx)
			for n := range 500 {
				brief, cancel := context.WithTimeout(ctx, time.Duration(n)*2*time.Microsecond)
				err := insert(brief, a.db, n)
				if cancel(); err == nil {
					kept++
				} else if !errors.Is(err, context.DeadlineExceeded) {
					t.Fatalf("write %d: %v", n, err)
				}
			}
		})
		a.sees(t.Context(), a.db, kept)
	})
}

type panics struct{}

func (panics) Value() (driver.Value, error) { panic(errDeclined) }

func TestAnArgumentsPanicReachesTheHandler(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		a.joins(func(ctx context.Context) {
			for n := range 2 { // on the pool, and then in the transaction
				func() {
					defer func() {
						if recover() == nil {
							t.Error("there was no panic")
						}
					}()
					_, _ = a.db.ExecContext(context.WithoutCancel(ctx), `SELECT cast($1 AS text)`, panics{})
				}()
				a.insert(ctx, a.db, n)
			}
		}, 0, 1)
	})
}
