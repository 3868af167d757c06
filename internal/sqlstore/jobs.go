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
)

// This file is the reading side of [core.JobStore], for both databases.

// jobsPage is how many jobs, with their inputs, a listing holds at once.
const jobsPage = 64

// jobRow is a record, and its row of idemkit_jobs. Either may be missing.
type jobRow struct {
	core.JobRecord
	digest Digest
	// state is Done for a missing record too.
	state     core.State
	holder    int64
	firstSeen int64
	retention time.Duration
}

// The tables that jobRows can read from. The first of each is the one to search.
const (
	fromJobs    = `idemkit_jobs LEFT JOIN idemkit_records USING (digest)`
	fromRecords = `idemkit_records LEFT JOIN idemkit_jobs USING (digest)`
)

// jobRows calls each on the rows that a query selects, until it returns false. from
// is the query from its tables on. Only withSeeds fills in Seed.
func (v view) jobRows(ctx context.Context, withSeeds bool, each func(jobRow) bool, from string, args ...any) error {
	seed := `NULL`
	if withSeeds {
		seed = `(SELECT payload FROM idemkit_steps WHERE record = idemkit_records.` + v.StepsReferTo + ` AND length(name) = 0)`
	}
	err := v.scanByIndex(ctx, func(rows *sql.Rows) error {
		r, err := v.scanJob(rows)
		if err == nil && !each(r) {
			return errStopped
		}
		return err
	}, `SELECT digest, scope, key, fingerprint, coalesce(owner, 0), coalesce(lease_until, 0), coalesce(first_seen, 0), `+v.holder()+`,
		started, coalesce(deadline, 0), coalesce(retention, 0), due, coalesce(backoff, 0), coalesce(tries, 0), `+seed+` FROM `+from, args...)
	if errors.Is(err, errStopped) {
		return nil
	}
	return err
}

func (v view) scanJob(rows *sql.Rows) (r jobRow, err error) {
	var (
		digest, scope, key, fingerprint          []byte
		leaseUntil, deadline, retention, backoff int64
		started, due                             sql.NullInt64
		tries                                    int
	)
	if err := rows.Scan(&digest, &scope, &key, &fingerprint, &r.Owner, &leaseUntil, &r.firstSeen, &r.holder,
		&started, &deadline, &retention, &due, &backoff, &tries, &r.Seed); err != nil {
		return r, err
	}
	copy(r.digest[:], digest)
	copy(r.ID.Scope[:], scope)
	copy(r.Fingerprint[:], fingerprint)
	r.ID.Key, r.retention, r.state = string(key), micros(retention), Row{LeaseUntil: leaseUntil}.State(v.now)
	switch {
	case r.state == core.Running && v.isDead(r.holder):
		r.state = core.Abandoned
	case r.state == core.Abandoned && ownertoken.InUse(r.Owner): // whatever the clock has done
		r.state = core.Running
	}
	if started.Valid && r.state != core.Done {
		r.Schedule = &core.Schedule{
			Age: micros(v.now - started.Int64), Left: micros(deadline - v.now), Parked: !due.Valid,
			Backoff: micros(backoff), Attempts: tries,
		}
		if due.Valid {
			r.Schedule.DueIn = micros(due.Int64 - v.now)
		}
	}
	return r, nil
}

func micros(n int64) time.Duration { return time.Duration(n) * time.Microsecond }

// serverView is a view for a store that has migrated its database, and so need not ask what that has.
func (a Admin) serverView(ctx context.Context) (view, error) {
	now, err := a.Now(ctx)
	return view{Admin: a, now: now, hasSteps: true, hasJobs: true}, err
}

// DueJobs implements [core.JobStore].
func (a Admin) DueJobs(ctx context.Context, name string, limit int) (due []core.JobRecord, err error) {
	v, err := a.serverView(ctx)
	if err != nil {
		return nil, err
	}
	from := fromJobs + ` WHERE job = $1 AND due <= $2 ORDER BY due`
	if a.Dead == nil { // Only the lease says who is running, so the database can leave those out.
		from = fmt.Sprintf(`%s WHERE job = $1 AND due <= $2 AND coalesce(lease_until, 0) <= $2 ORDER BY due LIMIT %d`, fromJobs, limit)
	}
	var ended []Digest
	err = v.jobRows(ctx, false, func(r jobRow) bool {
		switch r.state {
		case core.Abandoned:
			due = append(due, r.JobRecord)
		case core.Done:
			ended = append(ended, r.digest)
		}
		return len(due)+len(ended) < limit
	}, from, []byte(name), v.now)
	if err != nil {
		return nil, err
	}
	return due, v.settle(ctx, ended)
}

// settle follows a cancel, a release or a purge, also that of an older release, or
// one that was cut short. If such a record was an owed job and is no longer, it may
// expire again, and its schedule goes.
func (v view) settle(ctx context.Context, digests []Digest) error {
	if len(digests) == 0 || !v.hasJobs {
		return nil
	}
	among, args := withDigests(digests)
	_, err := v.Change(ctx, fmt.Sprintf(`UPDATE idemkit_records
		SET expires = %d + (SELECT retention FROM idemkit_jobs WHERE idemkit_jobs.digest = idemkit_records.digest)
		WHERE lease_until IS NULL AND digest IN (SELECT digest FROM idemkit_jobs WHERE %s)`, v.now, among), args...)
	if err != nil {
		return err
	}
	_, err = v.Change(ctx, fmt.Sprintf(`DELETE FROM idemkit_jobs WHERE %s AND NOT EXISTS
		(SELECT 1 FROM idemkit_records WHERE idemkit_records.digest = idemkit_jobs.digest AND expires = %d)`, among, Never), args...)
	return err
}

// OwedJobs implements [core.JobStore].
func (a Admin) OwedJobs(ctx context.Context, name string) iter.Seq2[core.JobRecord, error] {
	return func(yield func(core.JobRecord, error) bool) {
		err := a.eachOwed(ctx, name, func(_ view, r jobRow) bool { return yield(r.JobRecord, nil) })
		if err != nil {
			yield(core.JobRecord{}, err)
		}
	}
}

// eachOwed calls each on the owed jobs of a name, or of any for "", until it
// returns false. It holds no connection while each runs.
func (a Admin) eachOwed(ctx context.Context, name string, each func(view, jobRow) bool) error {
	for after := []byte{0}; ; {
		v, err := a.serverView(ctx)
		if err != nil {
			return err
		}
		var page []jobRow
		err = v.jobRows(ctx, true, func(r jobRow) bool {
			page = append(page, r)
			return true
		}, fromJobs+` WHERE digest > $1 AND (job = $2 OR $3) ORDER BY digest LIMIT $4`, after, []byte(name), name == "", jobsPage)
		if err != nil {
			return err
		}
		for _, r := range page {
			if r.Schedule != nil && !each(v, r) {
				return nil
			}
		}
		if len(page) < jobsPage {
			return nil
		}
		after = page[jobsPage-1].digest[:]
	}
}

// JobsOf implements [core.JobStore].
func (a Admin) JobsOf(ctx context.Context, id core.ID) (jobs []core.JobRecord, err error) {
	v, err := a.serverView(ctx)
	if err != nil {
		return nil, err
	}
	rows, err := v.within(ctx, id, false)
	for _, r := range rows {
		if r.ID.Job() != "" {
			jobs = append(jobs, r.JobRecord)
		}
	}
	return jobs, err
}

// within returns the unexpired records that are [core.ID.Within] id, as of one moment.
func (v view) within(ctx context.Context, id core.ID, withSeeds bool) (rows []jobRow, err error) {
	first, last := digestsAround(id)
	err = v.jobRows(ctx, withSeeds, func(r jobRow) bool {
		if r.ID.Within(id) {
			rows = append(rows, r)
		}
		return true
	}, fromRecords+` WHERE digest BETWEEN $1 AND $2 AND expires - $3 > 0`, first, last, v.now) // so as not to search by expires
	return rows, err
}
