package sqlitestore

// reshapeFormat1 is [sqlstore.Schema.Reshape]. SQLite cannot alter a column, so the
// records move to a new table. They keep their ids, to which idemkit_steps refers.
func reshapeFormat1(hasSteps bool) []string {
	history := `NULL, NULL, NULL, NULL`
	if hasSteps {
		history = `first_seen, attempts, route, holder`
	}
	return []string{
		// Without the first pragma, the old table's pages would keep what a purge must erase.
		// Without the second, the rename would follow into the app's views, or fail on one.
		`PRAGMA secure_delete = ON; PRAGMA legacy_alter_table = ON;
		DROP TRIGGER IF EXISTS idemkit_steps_leave;
		DROP INDEX idemkit_records_digest;
		DROP TABLE idemkit_format;
		ALTER TABLE idemkit_records RENAME TO idemkit_format1_records`,
		createTables,
		`INSERT INTO idemkit_records (id, digest, scope, key, fingerprint, state, owner_token, lease_ends, kept_until, retention,
			response, first_seen, attempts, route, holder)
		SELECT id, digest, scope, key, fingerprint, 'done', owner, lease_until, expires, 0,
			response, ` + history + ` FROM idemkit_format1_records`,
		`DROP TABLE idemkit_format1_records`,
		createIndexes,
		moveAside + ` lease_ends IS NOT NULL AND key LIKE 'job' || char(31) || '%'`,
	}
}
