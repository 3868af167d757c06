package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/ownertoken"
	"github.com/idemkit/idemkit/internal/payload"
)

// found is a record as a view saw it.
type found struct {
	Row
	id                  core.ID
	state               core.State
	firstSeen, attempts int64 // zero if the first release wrote the record
	route               []byte
	holder              int64
	holderGone          bool // though the lease has not run out
	// steps counts the finished steps, and the notes of jobs.
	steps  int
	seeded bool
}

// hasStepRows reports whether idemkit_steps has anything of the record's.
func (f found) hasStepRows() bool { return f.seeded || f.steps > 0 }

var errStopped = errors.New("the caller has left the loop")

// find yields the unexpired records that the rest of a WHERE clause selects. Its
// parameters start at $2.
func (v view) find(ctx context.Context, clause string, args ...any) iter.Seq2[found, error] {
	additions := `0, 0, NULL, 0`
	if v.hasSteps {
		additions = fmt.Sprintf(`coalesce(first_seen, 0), coalesce(attempts, 0), route,
			(SELECT count(*) FROM idemkit_steps WHERE record = %s AND length(name) > 0)`, v.StepsReferTo)
	}
	query := `SELECT scope, key, fingerprint, owner, coalesce(lease_until, 0), expires, response, ` +
		v.holder() + `, ` + additions + `, ` + v.isSeeded() + ` FROM idemkit_records WHERE expires > $1 ` + clause
	return func(yield func(found, error) bool) {
		err := v.scan(ctx, func(rows *sql.Rows) error {
			var f found
			var scope, fingerprint []byte
			if err := rows.Scan(&scope, &f.id.Key, &fingerprint, &f.Owner, &f.LeaseUntil, &f.Expires, &f.Response,
				&f.holder, &f.firstSeen, &f.attempts, &f.route, &f.steps, &f.seeded); err != nil {
				return err
			}
			copy(f.id.Scope[:], scope)
			copy(f.Fingerprint[:], fingerprint)
			if f.state = f.State(v.now); f.state == core.Running && v.isDead(f.holder) {
				f.state, f.holderGone = core.Abandoned, true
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
		HalfDone: f.state == core.Abandoned && f.seeded && f.id.Job() == "", Cancelled: ownertoken.IsRevoked(f.Owner),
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
	isCall = isCall || f.id.Job() != ""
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
	return a.entries(ctx, `AND expires < $2 AND lease_until IS NOT NULL ORDER BY lease_until`, Never)
}

// Find implements [core.Admin]. An index on the key would cost every request.
func (a Admin) Find(ctx context.Context, key string) iter.Seq2[core.Entry, error] {
	ofCall := core.Call{Key: key}.ID().Key
	// A job's key ends with its caller's.
	candidates := a.entries(ctx, fmt.Sprintf(`AND (%s IN ($2, $3) OR substr(%[1]s, 1, %d) = $4 AND substr(%[1]s, length(%[1]s) + 1 - %[3]d) = $2)
		ORDER BY scope, key`, a.KeyBytes, len(payload.JobPrefix), len(key)), []byte(key), []byte(ofCall), []byte(payload.JobPrefix))
	return func(yield func(core.Entry, error) bool) {
		for entry, err := range candidates {
			caller := payload.CallerKey(entry.ID.Key)
			if (err != nil || caller == key || caller == ofCall) && !yield(entry, err) {
				return
			}
		}
	}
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
