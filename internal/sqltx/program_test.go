package sqltx_test

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

var programs = flag.Int("programs", 60, "how many random programs to run on each store")

// refused is the outcome of a call that idemkit itself failed, with an error that names the fix.
const refused = "refused"

// program makes random calls on a pool, and notes the outcome of each. Its choices
// depend on its seed alone. It keeps to what a real pool answers predictably:
//
//   - A setting is made on a sql.Conn or in a transaction, and put back before anything else runs.
//   - What runs beside an open transaction uses the table audit, which that transaction leaves alone.
//     A read of its rows would differ, by design: in a request they are one transaction.
type program struct {
	ctx      context.Context
	db       *sql.DB
	postgres bool
	random   *rand.Rand
	calls    []string
	outcomes []string
}

func (p *program) note(call, outcome string, err error) {
	if err != nil {
		outcome = "failed"
		if text := err.Error(); (strings.HasPrefix(text, "idemkit:") || strings.HasPrefix(text, "sqlitestore:")) && !strings.Contains(text, "aborted") && !strings.Contains(text, "read-only") {
			outcome = refused
		}
	}
	p.calls, p.outcomes = append(p.calls, call), append(p.outcomes, outcome)
}

func (p *program) exec(db core.DBTX, query string) {
	var changed int64
	result, err := db.ExecContext(p.ctx, query)
	if err == nil && (strings.HasPrefix(query, "UPDATE") || strings.HasPrefix(query, "DELETE")) {
		changed, err = result.RowsAffected()
	}
	p.note(query, fmt.Sprint(changed), err)
}

// query reads every row, and runs meanwhile, if set, after the first.
func (p *program) query(db core.DBTX, query string, meanwhile func()) {
	var values []string
	rows, err := db.QueryContext(p.ctx, query)
	for first := true; err == nil && rows.Next(); first = false {
		var value sql.NullString
		err = rows.Scan(&value)
		values = append(values, value.String)
		if first && meanwhile != nil {
			meanwhile()
		}
	}
	if err == nil {
		err = rows.Err()
	}
	p.note(query, fmt.Sprint(values), err)
}

func (p *program) pick(choices ...string) string {
	return strings.ReplaceAll(choices[p.random.IntN(len(choices))], "#", fmt.Sprint(p.random.IntN(6)))
}

// statements runs a few on the table orders. Duplicates and a wrong name make some fail.
func (p *program) statements(db core.DBTX) {
	for range 1 + p.random.IntN(3) {
		if p.random.IntN(2) == 0 {
			p.exec(db, p.pick(`INSERT INTO orders VALUES (#)`, `INSERT INTO orders VALUES (#), (1#)`, `UPDATE orders SET n = n + 100 WHERE n = #`,
				`DELETE FROM orders WHERE n < #`, `INSERT INTO odrers VALUES (#)`))
		} else {
			p.query(db, p.pick(`SELECT n FROM orders ORDER BY n`, `INSERT INTO orders VALUES (#) RETURNING n`,
				`WITH o AS (SELECT n FROM orders) SELECT count(*) FROM o`, `SELECT 'a' LIKE 'A'`), nil)
		}
	}
}

type beginner interface {
	BeginTx(context.Context, *sql.TxOptions) (*sql.Tx, error)
}

func (p *program) transaction(db beginner, unchangedPool bool) {
	readOnly := p.postgres && p.random.IntN(5) == 0 // A pool on SQLite would let it write.
	tx, err := db.BeginTx(p.ctx, &sql.TxOptions{ReadOnly: readOnly})
	if p.note(fmt.Sprint("BeginTx ", readOnly), "", err); err != nil {
		return
	}
	for range 1 + p.random.IntN(3) {
		switch choice := p.random.IntN(6); {
		case choice == 0:
			p.exec(tx, `SAVEPOINT s`)
			if p.outcomes[len(p.outcomes)-1] == "failed" {
				continue
			}
			p.statements(tx)
			p.exec(tx, p.pick(`ROLLBACK TO s`, `RELEASE s`))
		case choice == 1 && p.postgres:
			p.exec(tx, p.pick(`SET LOCAL search_path = tenant`, `SELECT set_config('search_path', 'tenant', true)`, `SET TRANSACTION READ ONLY`))
			unchangedPool = false
		case choice == 2 && unchangedPool:
			p.query(p.db, `SELECT n FROM audit ORDER BY n`, nil)
		case choice == 3 && unchangedPool && p.postgres: // On SQLite a pool would wait for itself.
			p.exec(p.db, p.pick(`INSERT INTO audit VALUES (#)`))
		default:
			p.statements(tx)
		}
	}
	if p.random.IntN(3) == 0 {
		p.note("Rollback", "", tx.Rollback())
	} else {
		p.note("Commit", "", tx.Commit())
	}
}

func (p *program) pinned() {
	temporary := [2]string{`CREATE TEMP TABLE cart AS SELECT n FROM orders`, `INSERT INTO audit SELECT n FROM cart; DROP TABLE cart`}
	changes := [][2]string{
		{`PRAGMA query_only = ON`, `PRAGMA query_only = OFF`}, {`PRAGMA case_sensitive_like = ON`, `PRAGMA case_sensitive_like = OFF`},
		{`PRAGMA foreign_keys = OFF`, `PRAGMA foreign_keys = ON`}, temporary,
	}
	if p.postgres {
		changes = [][2]string{{`SET search_path = tenant`, `RESET search_path`}, {`SET ROLE pg_read_all_data`, `RESET ROLE`}, temporary}
	}
	conn, err := p.db.Conn(p.ctx)
	if p.note("Conn", "", err); err != nil {
		return
	}
	defer conn.Close()
	change := changes[p.random.IntN(len(changes))]
	p.exec(conn, change[0])
	p.statements(conn)
	if p.random.IntN(2) == 0 && !strings.Contains(change[0], "query_only") { // under which a pool cannot even begin
		p.transaction(conn, false)
	}
	p.exec(conn, change[1])
}

func (p *program) run() {
	for range 1 + p.random.IntN(4) {
		switch p.random.IntN(5) {
		case 0:
			p.pinned()
		case 1, 2:
			p.transaction(p.db, true)
		case 3:
			p.query(p.db, `SELECT n FROM orders UNION ALL SELECT 99 ORDER BY 1`, func() { p.statements(p.db) })
		default:
			p.statements(p.db)
		}
	}
}

func TestRandomProgramsGiveWhatAPoolDoesOrAnError(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		pool, tables, settings := a.store.DB(), []string{"orders", "audit"}, `SELECT query_only || foreign_keys || ('a' LIKE 'A') ||
			(SELECT count(*) FROM temp.sqlite_schema) FROM pragma_query_only, pragma_foreign_keys`
		testdb.Exec(t, pool, `CREATE TABLE audit (n integer)`)
		if a.database.IsPostgres() {
			testdb.Exec(t, pool, `CREATE SCHEMA tenant; CREATE TABLE tenant.orders (n integer UNIQUE)`)
			tables, settings = append(tables, "tenant.orders"), `SELECT concat(current_user, current_schemas(false), to_regclass('cart'))`
		}
		clean := a.text(t.Context(), pool, settings)
		// drain returns what the tables hold, and empties them.
		drain := func() (held string) {
			for _, table := range tables {
				rows, err := pool.Query(`DELETE FROM ` + table + ` RETURNING n`)
				testdb.Must(t, err)
				held += fmt.Sprint(slices.Sorted(slices.Values(a.collect(rows))))
			}
			return held
		}
		empty, whole := drain(), 0
		for seed := range uint64(*programs) {
			run := func(ctx context.Context, db *sql.DB) *program {
				p := &program{ctx: ctx, db: db, postgres: a.database.IsPostgres(), random: rand.New(rand.NewPCG(seed, 0))}
				p.run()
				return p
			}
			want := run(t.Context(), pool)
			wantHeld := drain()
			var got *program
			status := a.post(fmt.Sprint(seed), func(ctx context.Context) int {
				if seed%2 == 1 {
					ctx = none
				}
				if got = run(ctx, a.db); slices.Contains(got.outcomes, refused) {
					return http.StatusInternalServerError
				}
				return http.StatusCreated
			})
			compared := slices.Index(append(got.outcomes, refused), refused)
			for i := range compared {
				if got.outcomes[i] != want.outcomes[i] {
					t.Fatalf("seed %d: the last of these gave %s, and %s on a pool:\n%s", seed, got.outcomes[i], want.outcomes[i], strings.Join(got.calls[:i+1], "\n"))
				}
			}
			if status == http.StatusCreated {
				whole++
			} else {
				wantHeld = empty
			}
			if held := drain(); held != wantHeld {
				t.Fatalf("seed %d: after a %d the tables hold %s, want %s:\n%s", seed, status, held, wantHeld, strings.Join(got.calls, "\n"))
			}
			a.readsEverywhere(settings, clean)
		}
		if whole < *programs*3/4 {
			t.Errorf("only %d of %d programs were served", whole, *programs)
		}
	})
}
