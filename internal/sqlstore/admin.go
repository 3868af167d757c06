package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/payload"
)

// adminBatch is how many records an operator's command changes at once.
const adminBatch = 256

// Admin implements [core.Admin] in the SQL that both databases speak. SQLite
// numbers parameters in order of appearance, so $1 must come before $2.
//
// It also works on a database without the schema's additions, and asks on each
// call whether they are there: a server may add them at any time.
type Admin struct {
	DB     *sql.DB
	Schema Schema
	// StepsReferTo is the column of idemkit_records that idemkit_steps.record holds.
	StepsReferTo string
	// KeyBytes is an expression for the column key that can be compared with a []byte.
	KeyBytes string
	// Now reads the store's clock, in microseconds since 1970.
	Now func(context.Context) (int64, error)
	// Change commits one statement, and returns the number of rows that it changed.
	Change func(ctx context.Context, query string, args ...any) (int64, error)
	// Publish, if set, returns once every server sees what was just written.
	// erased says that no copy of the old data should remain.
	Publish func(ctx context.Context, erased bool) error
	// Dead, if set, is given a running record's column holder, unless that is NULL or
	// zero. It reports whether that process is gone, which makes the record abandoned.
	Dead func(holder int64) bool
}

// view is an Admin for the length of one call.
type view struct {
	Admin
	now int64
	// These say which of the schema's additions the database has.
	hasSteps, hasJobs bool
}

func (a Admin) view(ctx context.Context) (v view, err error) {
	v.Admin = a
	if v.hasSteps, err = a.Schema.ForSteps.IsIn(ctx, a.DB); err != nil {
		return v, err
	}
	if v.hasJobs, err = a.Schema.ForJobs.IsIn(ctx, a.DB); err != nil {
		return v, err
	}
	v.now, err = a.Now(ctx)
	return v, err
}

// holder returns an expression for a record's holder, or for zero if it has none.
func (v view) holder() string {
	if v.Dead == nil || !v.hasSteps {
		return "0"
	}
	return "coalesce(holder, 0)"
}

func (v view) isDead(holder int64) bool { return holder != 0 && v.Dead(holder) }

// Stats implements [core.Admin].
func (a Admin) Stats(ctx context.Context) (s core.Stats, err error) {
	v, err := a.view(ctx)
	if err != nil {
		return s, err
	}
	err = a.DB.QueryRowContext(ctx, `SELECT
		count(*) FILTER (WHERE expires > $1 AND lease_until > $1),
		count(*) FILTER (WHERE expires > $1 AND lease_until <= $1),
		count(*) FILTER (WHERE expires > $1 AND lease_until IS NULL),
		count(*) FILTER (WHERE expires <= $1),
		coalesce(sum(length(response)) FILTER (WHERE expires > $1), 0)
		FROM idemkit_records`, v.now).Scan(&s.Running, &s.Abandoned, &s.Done, &s.Expired, &s.ResponseBytes)
	if err != nil || s.Running == 0 || a.Dead == nil {
		return s, err
	}
	err = a.scan(ctx, func(rows *sql.Rows) error {
		var holder, held int64
		err := rows.Scan(&holder, &held)
		if v.isDead(holder) {
			held = min(held, s.Running) // The two queries see different moments.
			s.Running, s.Abandoned = s.Running-held, s.Abandoned+held
		}
		return err
	}, `SELECT `+v.holder()+`, count(*) FROM idemkit_records WHERE lease_until > $1 GROUP BY 1`, v.now)
	return s, err
}

// scan calls each on every row of a query, until it returns an error.
func (a Admin) scan(ctx context.Context, each func(*sql.Rows) error, query string, args ...any) error {
	rows, err := a.DB.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := each(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// found is a record as a view saw it.
type found struct {
	Row
	id                  core.ID
	state               core.State
	firstSeen, attempts int64 // zero if the first release wrote the record
	route               []byte
	holder              int64
	// steps counts the finished steps. begun is set once the record has its seed.
	steps int
	begun bool
}

var errStopped = errors.New("the caller has left the loop")

// find yields the unexpired records that the rest of a WHERE clause selects. Its
// parameters start at $2.
func (v view) find(ctx context.Context, clause string, args ...any) iter.Seq2[found, error] {
	additions := `0, 0, NULL, 0, false`
	if v.hasSteps {
		additions = fmt.Sprintf(`coalesce(first_seen, 0), coalesce(attempts, 0), route,
			(SELECT count(*) FROM idemkit_steps WHERE record = %s AND length(name) > 0),
			EXISTS (SELECT 1 FROM idemkit_steps WHERE record = %[1]s)`, v.StepsReferTo)
	}
	query := `SELECT scope, key, fingerprint, owner, coalesce(lease_until, 0), expires, response, ` +
		v.holder() + `, ` + additions + ` FROM idemkit_records WHERE expires > $1 ` + clause
	return func(yield func(found, error) bool) {
		err := v.scan(ctx, func(rows *sql.Rows) error {
			var f found
			var scope, fingerprint []byte
			if err := rows.Scan(&scope, &f.id.Key, &fingerprint, &f.Owner, &f.LeaseUntil, &f.Expires, &f.Response,
				&f.holder, &f.firstSeen, &f.attempts, &f.route, &f.steps, &f.begun); err != nil {
				return err
			}
			copy(f.id.Scope[:], scope)
			copy(f.Fingerprint[:], fingerprint)
			if f.state = f.State(v.now); f.state == core.Running && v.isDead(f.holder) {
				f.state = core.Abandoned
			}
			if !yield(f, nil) {
				return errStopped
			}
			return nil
		}, query, append([]any{v.now}, args...)...)
		if err != nil && !errors.Is(err, errStopped) {
			yield(found{}, err)
		}
	}
}

// one returns the record of id, or [core.ErrNotFound].
func (v view) one(ctx context.Context, id core.ID) (found, error) {
	digest := DigestOf(id)
	for f, err := range v.find(ctx, `AND digest = $2`, digest[:]) {
		return f, err
	}
	return found{}, core.ErrNotFound
}

func (f found) entry() core.Entry {
	e := core.Entry{
		ID: f.id, State: f.state, Expires: time.UnixMicro(f.Expires), ResponseBytes: len(f.Response),
		Attempts: int(f.attempts), Route: string(f.route), Steps: f.steps,
	}
	if f.firstSeen != 0 {
		e.FirstSeen = time.UnixMicro(f.firstSeen)
	}
	if e.State != core.Done {
		e.LeaseEnds = time.UnixMicro(f.LeaseUntil)
	}
	if len(f.Response) == 0 {
		return e
	}
	_, isCall := f.id.CallKey()
	switch kind, content, _ := payload.Decode(f.Response, f.Fingerprint[:]); {
	case kind == payload.Sealed:
		e.Sealed = true
	case kind == payload.Response && !isCall:
		response, err := payload.ParseResponse(content)
		e.Status, e.Damaged = response.Status, err != nil
	default:
		e.Damaged = kind != payload.Result || !isCall
	}
	return e
}

func (a Admin) entries(ctx context.Context, clause string, args ...any) iter.Seq2[core.Entry, error] {
	return func(yield func(core.Entry, error) bool) {
		v, err := a.view(ctx)
		if err != nil {
			yield(core.Entry{}, err)
			return
		}
		for f, err := range v.find(ctx, clause, args...) {
			if !yield(f.entry(), err) {
				return
			}
		}
	}
}

// List implements [core.Admin].
func (a Admin) List(ctx context.Context) iter.Seq2[core.Entry, error] {
	return a.entries(ctx, `AND lease_until IS NOT NULL ORDER BY lease_until`)
}

// Find implements [core.Admin]. An index on the key would cost every request.
func (a Admin) Find(ctx context.Context, key string) iter.Seq2[core.Entry, error] {
	ofCall := core.Call{Key: key}.ID().Key
	return a.entries(ctx, `AND `+a.KeyBytes+` IN ($2, $3) ORDER BY scope, key`, []byte(key), []byte(ofCall))
}

// Show implements [core.Admin].
func (a Admin) Show(ctx context.Context, id core.ID) (core.Entry, error) {
	v, err := a.view(ctx)
	if err != nil {
		return core.Entry{}, err
	}
	f, err := v.one(ctx, id)
	if err != nil {
		return core.Entry{}, err
	}
	return f.entry(), nil
}

// Affected returns the number of rows that a statement changed.
func Affected[Result interface{ RowsAffected() (int64, error) }](result Result, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}
