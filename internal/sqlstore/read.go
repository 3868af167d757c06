package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"iter"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/payload"
)

// record is a whole row of idemkit_records, as a view saw it.
type record struct {
	Row
	id     core.ID
	digest Digest
	// found is the state in which a claim would find it.
	found                          core.State
	retention, firstSeen, attempts int64
	route, reason                  []byte
	due, backoff, tries, crashes   int64
	// seedBytes is zero if no step of its own has begun.
	seedBytes int64
	// steps counts the finished steps, and the notes of jobs.
	steps int
}

// query says which records to read.
type query struct {
	// where returns a condition, and perhaps an ORDER BY and a LIMIT.
	where func(*params) string
	// responses asks for [Row.Response].
	responses bool
	// wholeTable is for a condition that no index serves.
	wholeTable bool
}

// ofSteps returns a subquery on a record's rows in idemkit_steps.
func (d Dialect) ofSteps(value, condition string) string {
	return `(SELECT ` + value + ` FROM idemkit_steps WHERE record = ` + d.StepsReferTo + ` AND ` + condition + `)`
}

func (d Dialect) seedBytes() string {
	return `coalesce(` + d.ofSteps(`length(payload)`, `length(name) = 0`) + `, 0)`
}

// hasSteps avoids EXISTS, for which PostgreSQL may read all of idemkit_steps into a hash table.
func (d Dialect) hasSteps() string { return `(` + d.ofSteps(`1`, `true LIMIT 1`) + ` IS NOT NULL)` }

// isJournal returns a condition on a row of idemkit_steps: that it is no step's, nor the seed.
func isJournal(p *params) string {
	return fmt.Sprintf(`substr(name, 1, %d) = %s`, len(payload.EntryPrefix), p.add([]byte(payload.EntryPrefix)))
}

// each yields the unexpired records that q selects. It holds a connection meanwhile.
func (v view) each(ctx context.Context, q query) iter.Seq2[record, error] {
	var p params
	response, scan := `NULL`, v.scanByIndex
	if q.responses {
		response = `response`
	}
	if q.wholeTable {
		scan = v.scan
	}
	text := `SELECT digest, scope, key, fingerprint, state, owner_token, coalesce(lease_ends, 0), coalesce(kept_until, 0), retention,
		coalesce(first_seen, 0), coalesce(attempts, 0), route, coalesce(recovery, ''), reason, ` + v.Holder + `,
		coalesce(deadline, 0), coalesce(due, 0), coalesce(backoff, 0), coalesce(tries, 0), coalesce(crashes, 0),
		` + v.seedBytes() + `, ` + v.hasSteps() + `, ` + v.ofSteps(`count(*)`, `length(name) > 0 AND NOT `+isJournal(&p)) + `, ` + response + `
		FROM idemkit_records WHERE state <> 'released' AND coalesce(kept_until > ` + p.add(v.now) + `, true) AND ` + q.where(&p)
	return func(yield func(record, error) bool) {
		stopped := false
		err := scan(ctx, func(rows *sql.Rows) error {
			r, err := v.scanRecord(rows)
			if stopped = err == nil && !yield(r, nil); stopped {
				return errStopped
			}
			return err
		}, text, p...)
		if err != nil && !stopped {
			yield(record{}, err)
		}
	}
}

func (v view) scanRecord(rows *sql.Rows) (r record, err error) {
	var digest, scope, fingerprint []byte
	err = rows.Scan(&digest, &scope, &r.Key, &fingerprint, &r.State, &r.Owner, &r.LeaseEnds, &r.KeptUntil, &r.retention,
		&r.firstSeen, &r.attempts, &r.route, &r.Recovery, &r.reason, &r.Holder,
		&r.Deadline, &r.due, &r.backoff, &r.tries, &r.crashes, &r.seedBytes, &r.HasSteps, &r.steps, &r.Response)
	copy(r.digest[:], digest)
	copy(r.id.Scope[:], scope)
	copy(r.Fingerprint[:], fingerprint)
	r.id.Key = string(r.Key)
	r.HolderGone = r.LeaseEnds > v.now && v.isDead(r.Holder)
	r.found = r.Record(v.now).State
	return r, err
}

// all returns the records that each would yield, if keep reports true of them.
func (v view) all(ctx context.Context, q query, keep func(record) bool) (records []record, err error) {
	for r, err := range v.each(ctx, q) {
		if err != nil {
			return nil, err
		}
		if keep == nil || keep(r) {
			records = append(records, r)
		}
	}
	return records, nil
}

// one returns the record of id, with its response, or [core.ErrNotFound].
func (a Admin) one(ctx context.Context, id core.ID) (v view, r record, err error) {
	if v, err = a.view(ctx); err != nil {
		return v, r, err
	}
	digest := DigestOf(id)
	for r, err := range v.each(ctx, query{responses: true, where: func(p *params) string { return `digest = ` + p.add(digest[:]) }}) {
		return v, r, err
	}
	return v, r, core.ErrNotFound
}

// within returns the records that are [core.ID.Within] id, as of one moment.
func (a Admin) within(ctx context.Context, id core.ID) (v view, records []record, err error) {
	if v, err = a.view(ctx); err != nil {
		return v, nil, err
	}
	first, last := DigestOf(id).Around()
	records, err = v.all(ctx,
		query{where: func(p *params) string { return `digest BETWEEN ` + p.add(first) + ` AND ` + p.add(last) }},
		func(r record) bool { return r.id.Within(id) })
	return v, records, err
}

// position is a place in the index of unfinished records. The zero value is its start.
type position struct {
	firstSeen int64
	digest    Digest
}

func (r record) position() position { return position{r.firstSeen, r.digest} }

// walk goes through the unfinished records of one state, oldest first.
type walk struct {
	state State
	// only, if set, returns a further condition.
	only  func(*params) string
	after position
	// pageSize is how many records are read at once.
	pageSize int
}

// pages calls each on one page after another, until it returns an error. No page is
// empty, and no connection is held while each runs.
func (a Admin) pages(ctx context.Context, w walk, each func(view, []record) error) error {
	where := func(p *params) string {
		condition := fmt.Sprintf(`state = '%s' AND (first_seen, digest) > (%s, %s)`, w.state, p.add(w.after.firstSeen), p.add(w.after.digest[:]))
		if w.only != nil {
			condition += ` AND ` + w.only(p)
		}
		return fmt.Sprint(condition, ` ORDER BY first_seen, digest LIMIT `, w.pageSize)
	}
	for {
		v, err := a.view(ctx)
		if err != nil {
			return err
		}
		page, err := v.all(ctx, query{where: where}, nil)
		if err != nil || len(page) == 0 {
			return err
		}
		next := page[len(page)-1].position()
		if err := each(v, page); err != nil || len(page) < w.pageSize {
			return err
		}
		w.after = next
	}
}

// named returns the condition of a walk through the jobs of one name.
func named(job string) func(*params) string {
	return func(p *params) string { return `job = ` + p.add([]byte(job)) }
}
