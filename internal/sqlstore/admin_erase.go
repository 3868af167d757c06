package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/idemkit/idemkit/core"
)

// notRunning returns a condition on one of these records, of which it needs the holders.
func (v view) notRunning(p *params, records []record) string {
	condition := `(lease_ends IS NULL OR lease_ends <= ` + p.add(v.now)
	for _, r := range records {
		if r.HolderGone {
			condition += ` OR holder = ` + p.add(r.Holder)
		}
	}
	return condition + `)`
}

// Release implements [core.Admin].
func (a Admin) Release(ctx context.Context, id core.ID, force bool) error {
	v, err := a.view(ctx)
	if err != nil {
		return err
	}
	records, err := v.toRelease(ctx, id)
	if err != nil {
		return err
	}
	var p params
	remove := `DELETE FROM idemkit_records WHERE ` + p.among(records)
	if !force {
		remove += ` AND ` + v.notRunning(&p, records)
	}
	err = a.Transact(ctx, func(exec Exec) error {
		if removed, err := exec(remove, p...); removed == 0 || !force && removed < int64(len(records)) {
			return cmp.Or(err, core.ErrRunning)
		}
		return v.markReleased(exec, id, records)
	})
	if errors.Is(err, core.ErrRunning) { // Or they have gone meanwhile.
		_, err := v.toRelease(ctx, id)
		return cmp.Or(err, core.ErrRunning)
	}
	return err
}

// markReleased gives id's key a new [Released] mark, which outlasts the retention of each record.
func (v view) markReleased(exec Exec, id core.ID, records []record) error {
	var keptUntil int64
	for _, r := range records {
		keptUntil = max(keptUntil, r.KeptUntil, v.now+r.retention)
	}
	mark, _ := DigestOf(id).Around()
	_, err := exec(`INSERT INTO idemkit_records (digest, scope, key, fingerprint, state, owner_token, kept_until, retention)
		VALUES ($1, '', '', $2, 'released', $3, $4, 0) ON CONFLICT (digest) DO UPDATE SET owner_token = excluded.owner_token,
		kept_until = CASE WHEN excluded.kept_until > idemkit_records.kept_until THEN excluded.kept_until ELSE idemkit_records.kept_until END`,
		mark, noFingerprint, rand.Int64()|1, keptUntil)
	if err == nil && v.AfterMark != "" {
		_, err = exec(v.AfterMark, mark)
	}
	return err
}

var noFingerprint = make([]byte, len(Row{}.Fingerprint))

// toRelease returns what Release needs of id and its jobs, or [core.ErrNotFound]. It reads
// few columns, and those as text, so that a record with a damaged column can be released.
func (v view) toRelease(ctx context.Context, id core.ID) (records []record, err error) {
	first, last := DigestOf(id).Around()
	number := func(text []byte) int64 {
		n, _ := strconv.ParseInt(string(text), 10, 64)
		return n
	}
	err = v.scan(ctx, func(rows *sql.Rows) error {
		var digest, key, holder, keptUntil, retention []byte
		err := rows.Scan(&digest, &key, &holder, &keptUntil, &retention)
		r := record{id: core.ID{Scope: id.Scope, Key: string(key)}, retention: number(retention)}
		r.Holder, r.KeptUntil = number(holder), number(keptUntil)
		r.HolderGone = v.isDead(r.Holder)
		copy(r.digest[:], digest)
		if r.digest == DigestOf(id) || r.digest == DigestOf(r.id) && r.id.Within(id) {
			records = append(records, r)
		}
		return err
	}, `SELECT digest, key, `+v.Holder+`, kept_until, retention FROM idemkit_records
		WHERE digest BETWEEN $1 AND $2 AND coalesce(kept_until > $3, true)`, first, last, v.now)
	if err == nil && len(records) == 0 {
		err = core.ErrNotFound
	}
	return records, err
}

// Purge implements [core.Admin]. It reads the whole table but writes in small
// batches, so that servers are not held up. Records that wait for the sweep are
// purged too: they are still the caller's data.
func (a Admin) Purge(ctx context.Context, scope core.ScopeHash) (purged int64, err error) {
	v, err := a.view(ctx)
	if err != nil {
		return 0, err
	}
	type target struct { // Much smaller than a record, for a caller with millions.
		digest     Digest
		deadHolder int64
	}
	var targets []target
	err = a.scan(ctx, func(rows *sql.Rows) error {
		var t target
		var digest []byte
		var leased bool
		err := rows.Scan(&digest, &t.deadHolder, &leased)
		copy(t.digest[:], digest)
		if !leased || !v.isDead(t.deadHolder) {
			t.deadHolder = 0
		}
		targets = append(targets, t)
		return err
	}, fmt.Sprintf(`SELECT digest, %s, coalesce(lease_ends, 0) > $1 FROM idemkit_records WHERE scope = $2`, v.Holder), v.now, scope[:])
	if err != nil {
		return 0, err
	}
	for batch := range slices.Chunk(targets, adminBatch) {
		var records []record
		for _, t := range batch {
			records = append(records, record{digest: t.digest, Row: Row{Holder: t.deadHolder, HolderGone: t.deadHolder != 0}})
		}
		n, err := v.erase(ctx, records)
		if err != nil {
			return purged, err
		}
		purged += n
	}
	if a.Scrub == nil {
		return purged, nil
	}
	return purged, a.Scrub(ctx)
}

// erase purges those of the records that are not running, and counts their responses.
func (v view) erase(ctx context.Context, records []record) (responses int64, err error) {
	var p, q params
	update := `UPDATE idemkit_records SET state = CASE state WHEN 'cancelled' THEN state ELSE 'purged' END,
		fingerprint = ` + p.add(noFingerprint) + `, response = NULL, route = NULL, ` + v.end(&p) +
		` WHERE ` + p.among(records) + ` AND ` + v.notRunning(&p, records)
	eraseSteps := `DELETE FROM idemkit_steps WHERE record IN (SELECT ` + v.StepsReferTo + ` FROM idemkit_records
		WHERE lease_ends IS NULL AND fingerprint = ` + q.add(noFingerprint) + ` AND ` + q.among(records) + `)`
	err = v.Transact(ctx, func(exec Exec) (err error) {
		if responses, err = exec(update+` AND length(response) > 0`, p...); err != nil {
			return err
		}
		if _, err = exec(update+` AND fingerprint <> $1`, p...); err != nil {
			return err
		}
		_, err = exec(eraseSteps, q...)
		return err
	})
	return responses, err
}
