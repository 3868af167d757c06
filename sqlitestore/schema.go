package sqlitestore

import "github.com/idemkit/idemkit/internal/sqlstore"

var schema = sqlstore.Schema{
	Dialect: sqlstore.Dialect{
		StepsReferTo: "id", KeyBytes: "CAST(key AS BLOB)", Holder: "coalesce(holder, 0)",
		AfterMark: moveAside + ` digest = $1`,
	},
	HasTable: `SELECT count(*) FROM sqlite_schema WHERE name = $1`,
	IsLocked: isBusy,
	Create:   createTables + createIndexes,
	Reshape:  reshapeFormat1,
}

// The schema is part of the format: docs/reference/format.md describes each column.
// The response comes last, since SQLite reads through a large value to reach a later one.
const createTables = `
CREATE TABLE idemkit_format (version INTEGER NOT NULL, salt BLOB NOT NULL);

CREATE TABLE idemkit_records (
	id          INTEGER PRIMARY KEY, -- about when it will expire, or negative; see sweep.go
	digest      BLOB NOT NULL,
	scope       BLOB NOT NULL,
	key         TEXT NOT NULL,
	fingerprint BLOB NOT NULL,
	state       TEXT NOT NULL,
	owner_token INTEGER NOT NULL,
	holder      INTEGER,
	lease_ends  INTEGER,             -- NULL once the record has ended
	kept_until  INTEGER,             -- NULL while it is owed or parked
	retention   INTEGER NOT NULL,
	recovery    TEXT,
	first_seen  INTEGER,
	attempts    INTEGER,
	route       BLOB,
	job         BLOB,
	deadline    INTEGER,
	due         INTEGER,             -- NULL unless the state is 'owed'
	backoff     INTEGER,
	tries       INTEGER,
	crashes     INTEGER,
	reason      BLOB,
	response    BLOB
);

CREATE TABLE IF NOT EXISTS idemkit_steps (
	record   INTEGER NOT NULL, -- idemkit_records.id
	name     BLOB NOT NULL,
	finished INTEGER NOT NULL,
	payload  BLOB NOT NULL,
	PRIMARY KEY (record, name)
);`

// A key that is done is only in the first index. A trigger, unlike a cascade, also
// fires on a connection without foreign keys.
const createIndexes = `
CREATE UNIQUE INDEX idemkit_records_digest ON idemkit_records (digest);
CREATE INDEX idemkit_records_unfinished ON idemkit_records (state, first_seen, digest)
	WHERE state = 'open' OR state = 'owed' OR state = 'parked' OR state = 'parked_key';
CREATE INDEX idemkit_records_due ON idemkit_records (job, due) WHERE due IS NOT NULL;
CREATE INDEX idemkit_records_deadline ON idemkit_records (deadline) WHERE due IS NOT NULL;
CREATE INDEX idemkit_records_aside ON idemkit_records (kept_until) WHERE id < 0 AND kept_until IS NOT NULL;

CREATE TRIGGER idemkit_steps_leave AFTER DELETE ON idemkit_records BEGIN
	DELETE FROM idemkit_steps WHERE record = old.id;
END;
CREATE TRIGGER idemkit_steps_follow AFTER UPDATE OF id ON idemkit_records BEGIN
	UPDATE idemkit_steps SET record = new.id WHERE record = old.id;
END;`
