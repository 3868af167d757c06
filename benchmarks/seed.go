package main

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"time"

	_ "github.com/mattn/go-sqlite3" // the driver "sqlite3"

	"github.com/idemkit/idemkit/benchmarks/internal/load"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/payload"
	"github.com/idemkit/idemkit/internal/wire"
	"github.com/idemkit/idemkit/sqlitestore"
)

// fullStore is a SQLite file that is seeded once and serves every round of one
// contender. After a round it is put back to its live keys.
//
// A record's id is about its expiry, so the ids tell three kinds apart: those
// that expire during a round, the live ones from firstLive to lastLive, and the
// round's new keys, which have a whole day before them.
type fullStore struct {
	live int
	// expiring is how many more records expire in each second of a round.
	expiring int
	plan     load.Plan

	path                string
	firstLive, lastLive int64
	diskPerKey          float64
}

func (f *fullStore) play(ctx context.Context, t turn) (r round, err error) {
	if f.path == "" {
		// The file lies beside the round's folder, which does not last.
		if err := f.seed(ctx, t.dir+".db"); err != nil {
			return r, err
		}
	}
	// The extra second covers this write and the server's start.
	window := f.plan.Warmup + f.plan.Duration + time.Second
	expiring := int(window.Seconds() * float64(f.expiring))
	if err := f.edit(func(db *sql.DB) error { return clone(ctx, db, expiring, time.Now(), window) }); err != nil {
		return r, err
	}
	t.db = f.path
	if r, err = steady(f.plan)(ctx, t); err != nil {
		return r, err
	}
	r.diskPerKey = f.diskPerKey
	err = f.edit(func(db *sql.DB) error {
		var unswept, added, live int64
		err := db.QueryRowContext(ctx, `SELECT (SELECT count(*) FROM idemkit_records WHERE id < ?),
			(SELECT count(*) FROM idemkit_records WHERE id > ?), (SELECT count(*) FROM idemkit_records)`,
			f.firstLive, f.lastLive).Scan(&unswept, &added, &live)
		if err != nil {
			return err
		}
		if live -= unswept + added; live != int64(f.live) || added != r.Keys {
			return fmt.Errorf("the store kept %d of %d live records and %d of %d new ones", live, f.live, added, r.Keys)
		}
		r.swept = float64(int64(expiring) - unswept)
		_, err = db.ExecContext(ctx, `DELETE FROM idemkit_records WHERE id < ?; DELETE FROM idemkit_records WHERE id > ?`, f.firstLive, f.lastLive)
		return err
	})
	return r, err
}

// seed fills the store as a day's traffic does, but for the first and last hour.
func (f *fullStore) seed(ctx context.Context, path string) error {
	log.Print(english.Sprintf("seeding %d keys", f.live))
	const spread = 22 * time.Hour
	first := time.Now().Add(time.Hour)
	f.path, f.firstLive, f.lastLive = path, first.UnixMicro(), first.Add(spread+time.Hour/2).UnixMicro()
	if err := saveOne(ctx, path, time.Hour+spread+time.Minute); err != nil {
		return err
	}
	if err := f.edit(func(db *sql.DB) error { return clone(ctx, db, f.live-1, first, spread) }); err != nil {
		return err
	}
	file, err := os.Stat(path)
	if err == nil {
		f.diskPerKey = float64(file.Size()) / float64(f.live)
	}
	return err
}

// edit changes the file while no server has it open: with no journal, with room
// to cache the whole index, and with a sync that spares the round the writing out.
func (f *fullStore) edit(change func(*sql.DB) error) error {
	db, err := sql.Open("sqlite3", f.path+"?_journal_mode=OFF&_synchronous=FULL&_cache_size=-1000000")
	if err != nil {
		return err
	}
	return errors.Join(change(db), db.Close())
}

// saveOne has the store itself leave a record like those of the work.
func saveOne(ctx context.Context, path string, retention time.Duration) (err error) {
	store, err := sqlitestore.Open(path, sqlitestore.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	request := load.NewRequest()
	claim := core.Claim{
		ID:          core.ID{Scope: core.HashScope(load.Authorization), Key: string(request.Key())},
		Fingerprint: sha256.Sum256(request), Owner: 1 << 62, Lease: time.Minute, Retention: retention,
		Route: http.MethodPost + " " + load.Path,
	}
	if _, err := store.Claim(ctx, claim); err != nil {
		return err
	}
	return store.Save(ctx, claim, payload.EncodeResponse(wire.Response{
		Status: http.StatusCreated, Body: load.Answer(request.Body(), 0),
		Header: []wire.Field{{Name: "Content-Type", Values: []string{"application/json"}}},
	}, claim.Fingerprint[:]))
}

// clone adds n copies of the last record, which expire evenly over spread. Each
// has a random digest, so the index grows as it does under real keys.
func clone(ctx context.Context, db *sql.DB, n int, first time.Time, spread time.Duration) error {
	var others string
	err := db.QueryRowContext(ctx, `SELECT group_concat(name) FROM pragma_table_info('idemkit_records')
		WHERE name NOT IN ('id', 'kept_until', 'digest')`).Scan(&others)
	if err != nil || n == 0 {
		return err
	}
	const batch = 1_000_000
	step := max(1, spread.Microseconds()/int64(n))
	for from := 0; from < n; from += batch {
		if from > 0 {
			log.Print(english.Sprintf("seeded %d", from))
		}
		// If it read the table that it fills, SQLite would write every row twice.
		_, err := db.ExecContext(ctx, `CREATE TEMP TABLE IF NOT EXISTS model AS SELECT * FROM idemkit_records ORDER BY id DESC LIMIT 1;
			WITH RECURSIVE series(i) AS (SELECT ?1 UNION ALL SELECT i + 1 FROM series WHERE i + 1 < ?2)
			INSERT INTO idemkit_records (id, kept_until, digest, `+others+`)
			SELECT ?3 + i*?4, ?3 + i*?4, randomblob(16), `+others+` FROM series CROSS JOIN model`,
			from, min(from+batch, n), first.UnixMicro(), step)
		if err != nil {
			return err
		}
	}
	return nil
}
