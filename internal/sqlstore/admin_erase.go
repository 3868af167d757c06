package sqlstore

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/idemkit/idemkit/core"
)

// notRunning returns a condition on a record. dead are holders that are known to be gone.
func (v view) notRunning(dead []int64) string {
	var condition strings.Builder
	fmt.Fprintf(&condition, `(lease_until IS NULL OR lease_until <= %d`, v.now)
	for _, holder := range dead {
		fmt.Fprintf(&condition, ` OR holder = %d`, holder)
	}
	return condition.String() + `)`
}

// allOrNone returns a condition that selects the n records which meet condition,
// or none if fewer do.
func (v view) allOrNone(condition string, n int) string {
	return fmt.Sprintf(`%s AND (SELECT count(*) FROM (SELECT 1 FROM idemkit_records WHERE %[1]s ORDER BY digest %s) AS chosen) = %d`,
		condition, v.ForUpdate, n)
}

// Release implements [core.Admin].
func (a Admin) Release(ctx context.Context, id core.ID, force bool) error {
	v, err := a.view(ctx)
	if err != nil {
		return err
	}
	digests, dead, err := v.toRelease(ctx, id)
	if err != nil {
		return err
	}
	condition, args := withDigests(digests)
	if !force {
		condition = v.allOrNone(condition+` AND `+v.notRunning(dead), len(digests))
	}
	removed, err := a.Change(ctx, `DELETE FROM idemkit_records WHERE `+condition, args...)
	if err != nil {
		return err
	}
	if removed == 0 {
		_, _, err := v.toRelease(ctx, id)
		return cmp.Or(err, core.ErrRunning)
	}
	if err := v.settle(ctx, digests); err != nil {
		return err
	}
	return a.publish(ctx, false)
}

// toRelease returns the digests of id and its jobs and their dead holders, or
// [core.ErrNotFound]. It reads no more, so that a record with a damaged column can be released.
func (v view) toRelease(ctx context.Context, id core.ID) (digests []Digest, dead []int64, err error) {
	first, last := digestsAround(id)
	own := DigestOf(id)
	err = v.scan(ctx, func(rows *sql.Rows) error {
		var digest, key, holderText []byte
		if err := rows.Scan(&digest, &key, &holderText); err != nil {
			return err
		}
		job := core.ID{Scope: id.Scope, Key: string(key)}
		switch jobDigest := DigestOf(job); {
		case bytes.Equal(digest, own[:]):
			digests = append(digests, own)
		case bytes.Equal(digest, jobDigest[:]) && job.Within(id):
			digests = append(digests, jobDigest)
		}
		if holder, err := strconv.ParseInt(string(holderText), 10, 64); err == nil && v.isDead(holder) {
			dead = append(dead, holder)
		}
		return nil
	}, `SELECT digest, key, `+v.holder()+` FROM idemkit_records WHERE digest BETWEEN $1 AND $2 AND expires > $3`, first, last, v.now)
	if err == nil && len(digests) == 0 {
		err = core.ErrNotFound
	}
	return digests, dead, err
}

// Purge implements [core.Admin]. It reads the whole table but writes in small
// batches, so that servers are not held up. Records that wait for the sweep are
// purged too: they are still the caller's data.
func (a Admin) Purge(ctx context.Context, scope core.ScopeHash) (purged int64, err error) {
	v, err := a.view(ctx)
	if err != nil {
		return 0, err
	}
	var digests []Digest
	var dead []int64
	err = a.scan(ctx, func(rows *sql.Rows) error {
		var digest []byte
		var holder int64
		var running bool
		err := rows.Scan(&digest, &holder, &running)
		digests = append(digests, Digest{})
		copy(digests[len(digests)-1][:], digest)
		if running && !slices.Contains(dead, holder) && v.isDead(holder) {
			dead = append(dead, holder)
		}
		return err
	}, `SELECT digest, `+v.holder()+`, coalesce(lease_until, 0) > $1 FROM idemkit_records WHERE scope = $2`, v.now, scope[:])
	if err != nil {
		return 0, err
	}
	for batch := range slices.Chunk(digests, adminBatch) {
		n, err := v.erase(ctx, batch, dead)
		if purged += n; err != nil {
			return purged, err
		}
		if err := v.settle(ctx, batch); err != nil {
			return purged, err
		}
	}
	return purged, a.publish(ctx, true)
}

// erase purges those of the records that are not running, and counts their responses.
func (v view) erase(ctx context.Context, digests []Digest, dead []int64) (responses int64, err error) {
	noFingerprint := make([]byte, len(Row{}.Fingerprint))
	update := `UPDATE idemkit_records SET fingerprint = $1, response = $2, lease_until = NULL`
	if v.hasSteps {
		update += `, route = NULL`
	}
	among, args := withDigests(digests, noFingerprint, []byte{})
	update += ` WHERE ` + among + ` AND ` + v.notRunning(dead)
	if responses, err = v.Change(ctx, update+` AND length(response) > 0`, args...); err != nil {
		return 0, err
	}
	if _, err = v.Change(ctx, update+` AND fingerprint <> $1`, args...); err != nil || !v.hasSteps {
		return responses, err
	}
	// Steps go last: a record that had lost them, but could still resume, would repeat them.
	among, args = withDigests(digests, noFingerprint)
	_, err = v.Change(ctx, `DELETE FROM idemkit_steps WHERE record IN (SELECT `+v.StepsReferTo+`
		FROM idemkit_records WHERE fingerprint = $1 AND lease_until IS NULL AND `+among+`)`, args...)
	return responses, err
}

// withDigests returns a condition that selects records by digest, and its arguments after those given.
func withDigests(digests []Digest, before ...any) (condition string, args []any) {
	args, marks := before, make([]string, len(digests))
	for i := range digests {
		args = append(args, digests[i][:])
		marks[i] = fmt.Sprint("$", len(args))
	}
	return `digest IN (` + strings.Join(marks, ",") + `)`, args
}

func (a Admin) publish(ctx context.Context, erased bool) error {
	if a.Publish == nil {
		return nil
	}
	return a.Publish(ctx, erased)
}
