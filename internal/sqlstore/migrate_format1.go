package sqlstore

import (
	"cmp"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/payload"
)

// This file, and each store's file of the same name, are all that knows format 1.
//
// Format 1 had three shapes: idemkit_records alone; that with more columns, and
// idemkit_steps; and those with idemkit_jobs, which held the schedules. It named no
// state. A record had ended if it had no lease, was cancelled if its owner was
// negative, purged if its fingerprint was zero, and owed if it expired in the year 9999.
//
// [Schema.Reshape] leaves the tables as [Schema.Create] would, with idemkit_format
// empty, and idemkit_jobs as it was. Each record is 'done' with no retention, and has
// its old owner, lease_until and expires as owner_token, lease_ends and kept_until.

// year9999 is when an owed job expired.
const year9999 = `253370764800000000`

func (m *migration) fromFormat1() {
	var hasSteps bool
	hasSteps, m.err = m.hasTable(m.ctx, m.tx, "idemkit_steps")
	for _, statement := range m.Reshape(hasSteps) {
		m.exec(statement)
	}
	m.nameStates()
	m.writeJournals()
	m.unfoldKeys()
}

func (m *migration) nameStates() {
	m.exec(`UPDATE idemkit_records SET owner_token = abs(owner_token),
		state      = CASE WHEN lease_ends IS NOT NULL THEN 'open' WHEN owner_token < 0 THEN 'cancelled' ELSE 'purged' END,
		retention  = coalesce(kept_until - lease_ends, 0),
		first_seen = coalesce(first_seen, 0)
		WHERE lease_ends IS NOT NULL OR owner_token < 0 OR fingerprint = $1`, noFingerprint)

	m.exec(`CREATE TABLE IF NOT EXISTS idemkit_jobs (digest bytea, job bytea, started bigint, deadline bigint,
		retention bigint, due bigint, backoff bigint, tries bigint)`)
	m.exec(`UPDATE idemkit_records SET state = CASE WHEN j.due IS NULL THEN 'parked' ELSE 'owed' END, kept_until = NULL,
		job = j.job, first_seen = j.started, deadline = j.deadline, retention = j.retention, due = j.due, backoff = j.backoff, tries = j.tries
		FROM idemkit_jobs AS j WHERE j.digest = idemkit_records.digest AND lease_ends IS NOT NULL AND kept_until = ` + year9999)
	// These are left by a cancel or a purge that was cut short, or that knew no jobs.
	retention := `coalesce((SELECT j.retention FROM idemkit_jobs AS j WHERE j.digest = idemkit_records.digest), $1)`
	m.exec(`UPDATE idemkit_records SET retention = `+retention+`, kept_until = $2 + `+retention+` WHERE kept_until = `+year9999,
		(24 * time.Hour).Microseconds(), time.Now().UnixMicro())
	m.exec(`DROP TABLE idemkit_jobs`)
}

// writeJournals gives each unfinished record the entries of its finished steps and of its
// jobs. They name no build, so the code that resumes the record must reach them all.
func (m *migration) writeJournals() {
	journals := map[core.ID][]payload.Entry{}
	add := func(id core.ID, event payload.Event, name string, at int64) {
		entries, unfinished := journals[id]
		if unfinished && !slices.ContainsFunc(entries, func(e payload.Entry) bool { return e.Event == event && e.Name == name }) {
			journals[id] = append(entries, payload.Entry{Event: event, Name: name, At: time.UnixMicro(at)})
		}
	}
	m.scan(func(rows *sql.Rows) error {
		var s storedStep
		var name []byte // NULL for a record with no steps
		id, err := scanID(rows, &s.finished, &s.payload, &name)
		s.name = string(name)
		if _, met := journals[id]; !met {
			journals[id] = nil
		}
		if s.isJobNote(id) {
			add(id, payload.RanJob, s.name, s.finished)
		} else if s.name != payload.SeedName {
			add(id, payload.BeganStep, s.name, s.finished)
		}
		return err
	}, `SELECT scope, key, coalesce(finished, 0), CASE WHEN job IS NULL THEN payload END, name FROM idemkit_records
		LEFT JOIN idemkit_steps ON record = `+m.StepsReferTo+` AND length(name) > 0 WHERE lease_ends IS NOT NULL`)
	m.scan(func(rows *sql.Rows) error {
		var started int64
		id, err := scanID(rows, &started)
		if name, caller := payload.CutJobKey(id.Key); name != "" {
			add(core.ID{Scope: id.Scope, Key: caller}, payload.RanJob, name, started)
		}
		return err
	}, `SELECT scope, key, coalesce(first_seen, 0) FROM idemkit_records WHERE key LIKE 'job%'`)

	var p params
	var values []string
	flush := func() {
		if len(values) > 0 {
			m.exec(`INSERT INTO idemkit_steps (record, name, finished, payload) VALUES `+strings.Join(values, ","), p...)
		}
		p, values = nil, nil
	}
	for id, entries := range journals {
		slices.SortFunc(entries, func(x, y payload.Entry) int { return cmp.Or(x.At.Compare(y.At), cmp.Compare(x.Name, y.Name)) })
		digest := DigestOf(id)
		for i, e := range entries {
			values = append(values, fmt.Sprintf(`((SELECT %s FROM idemkit_records WHERE digest = %s), %s, %s, %s)`, m.StepsReferTo,
				p.add(digest[:]), p.add([]byte(payload.EntryName(i+1))), p.add(e.At.UnixMicro()), p.add(e.Encode(placeOf(id), i+1))))
			if len(values) == 64 {
				flush()
			}
		}
	}
	flush()
}

// unfoldKeys is for a header line "K, K", into which a proxy folds two equal lines. The
// shape without attempts stored that whole, and a retry now has the key K. The record is
// copied, not moved, because the quoted key "K, K" was stored alike, and still is.
func (m *migration) unfoldKeys() {
	var folded []core.ID
	m.scan(func(rows *sql.Rows) error {
		id, err := scanID(rows)
		folded = append(folded, id)
		return err
	}, `SELECT scope, key FROM idemkit_records WHERE attempts IS NULL AND lease_ends IS NULL AND key LIKE '%, %'`)
	for _, id := range folded {
		parts := strings.Split(id.Key, ", ")
		if count := len(parts); len(slices.Compact(parts)) == 1 {
			from, to := DigestOf(id), DigestOf(core.ID{Scope: id.Scope, Key: parts[0]})
			const rest = `scope, fingerprint, state, owner_token, kept_until, retention, response`
			m.exec(fmt.Sprintf(`INSERT INTO idemkit_records (digest, key, %s) SELECT $1, substr(key, 1, (length(key) + 2) / %d - 2), %[1]s
				FROM idemkit_records WHERE digest = $2 ON CONFLICT DO NOTHING`, rest, count), to[:], from[:])
		}
	}
}

// scanID scans a row that opens with the columns scope and key.
func scanID(rows *sql.Rows, rest ...any) (id core.ID, err error) {
	var scope []byte
	err = rows.Scan(append([]any{&scope, &id.Key}, rest...)...)
	copy(id.Scope[:], scope)
	return id, err
}
