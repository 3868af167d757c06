-- The schema is this file and then write.sql. It is part of the format:
-- docs/reference/format.md describes each column.
CREATE TABLE idemkit_format (version integer PRIMARY KEY, salt bytea NOT NULL);

CREATE TABLE idemkit_records (
	digest      bytea PRIMARY KEY,
	scope       bytea NOT NULL,
	key         bytea NOT NULL, -- UTF-8, whatever the database's encoding
	fingerprint bytea NOT NULL,
	owner_token bigint NOT NULL,
	lease_ends  bigint,         -- NULL once the record has ended
	kept_until  bigint,         -- NULL while it is owed or parked
	response    bytea,
	first_seen  bigint,
	attempts    integer,
	route       bytea,
	state       text NOT NULL,
	retention   bigint NOT NULL,
	recovery    text,
	job         bytea,
	deadline    bigint,
	due         bigint,         -- NULL unless the state is 'owed'
	backoff     bigint,
	tries       bigint,
	crashes     bigint,
	reason      bytea
);

CREATE INDEX idemkit_records_kept_until ON idemkit_records (kept_until);
