package sqlitestore

import "github.com/idemkit/idemkit/internal/sqlstore"

// The schema is part of the format; see docs/reference/format.md.
var schema = sqlstore.Schema{
	Exists: `SELECT count(*) FROM sqlite_schema WHERE name = 'idemkit_format'`,
	Steps: []string{`
CREATE TABLE idemkit_format (version INTEGER NOT NULL);
CREATE TABLE idemkit_records (
	id          INTEGER PRIMARY KEY, -- about when it will expire, so the sweep needs no index
	digest      BLOB NOT NULL,
	scope       BLOB NOT NULL,
	key         TEXT NOT NULL,
	fingerprint BLOB NOT NULL,
	owner       INTEGER NOT NULL,
	lease_until INTEGER,             -- NULL once the record is done
	expires     INTEGER NOT NULL,
	response    BLOB
);
CREATE UNIQUE INDEX idemkit_records_digest ON idemkit_records (digest)`},

	// A trigger, unlike a cascade, also fires on a connection without foreign keys.
	ForSteps: sqlstore.Addition{Added: `SELECT count(*) FROM sqlite_schema WHERE name = 'idemkit_steps'`, SQL: `
ALTER TABLE idemkit_records ADD COLUMN first_seen INTEGER;
ALTER TABLE idemkit_records ADD COLUMN attempts INTEGER;
ALTER TABLE idemkit_records ADD COLUMN route BLOB;
ALTER TABLE idemkit_records ADD COLUMN holder INTEGER;
CREATE TABLE idemkit_steps (
	record   INTEGER NOT NULL, -- idemkit_records.id
	name     BLOB NOT NULL,
	finished INTEGER NOT NULL,
	payload  BLOB NOT NULL,
	PRIMARY KEY (record, name)
);
CREATE TRIGGER idemkit_steps_leave AFTER DELETE ON idemkit_records BEGIN
	DELETE FROM idemkit_steps WHERE record = old.id;
END`},

	ForJobs: sqlstore.Addition{Added: `SELECT count(*) FROM sqlite_schema WHERE name = 'idemkit_jobs'`, SQL: `
CREATE TABLE idemkit_jobs (
	digest    BLOB PRIMARY KEY, -- of its record
	job       BLOB NOT NULL,
	started   INTEGER NOT NULL,
	deadline  INTEGER NOT NULL,
	retention INTEGER NOT NULL,
	due       INTEGER,          -- NULL while the job is parked
	backoff   INTEGER NOT NULL,
	tries     INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX idemkit_jobs_due ON idemkit_jobs (job, due)`},
}
