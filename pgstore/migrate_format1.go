package pgstore

// reshapeFormat1 is [sqlstore.Schema.Reshape]. It alters the tables in place, so they
// keep their grants, and no done record is written again.
func reshapeFormat1(hasSteps bool) []string {
	statements := []string{
		// What is new belongs in the schema that has the tables.
		`SELECT set_config('search_path', relnamespace::regnamespace::text, true) FROM pg_class WHERE oid = 'idemkit_records'::regclass`,
		// This lock holds up no request, and waiting for it makes autovacuum give way.
		`SET LOCAL lock_timeout = '3s'; LOCK idemkit_records IN SHARE UPDATE EXCLUSIVE MODE`,
		// Every request queues behind a wait for any stronger lock, so those waits are brief.
		`SET LOCAL lock_timeout = '100ms'; LOCK idemkit_records, idemkit_format`,
		`DELETE FROM idemkit_format; ALTER TABLE idemkit_format ADD salt bytea NOT NULL`,
		`ALTER TABLE idemkit_records RENAME owner TO owner_token;
		ALTER TABLE idemkit_records RENAME lease_until TO lease_ends;
		ALTER TABLE idemkit_records RENAME expires TO kept_until;
		ALTER INDEX idemkit_records_expires RENAME TO idemkit_records_kept_until`,
		`ALTER TABLE idemkit_records ALTER kept_until DROP NOT NULL,
			ADD IF NOT EXISTS first_seen bigint, ADD IF NOT EXISTS attempts integer, ADD IF NOT EXISTS route bytea,
			ADD state text NOT NULL DEFAULT 'done', ADD retention bigint NOT NULL DEFAULT 0, ADD recovery text,
			ADD job bytea, ADD deadline bigint, ADD due bigint, ADD backoff bigint, ADD tries bigint, ADD crashes bigint, ADD reason bytea;
		ALTER TABLE idemkit_records ALTER state DROP DEFAULT, ALTER retention DROP DEFAULT`,
		createRest,
		// Whoever could call an old function can call the new one, and nobody else.
		`REVOKE ALL ON FUNCTION idemkit_write FROM PUBLIC;` + grantEach(`FUNCTION idemkit_write`,
			`pg_proc, aclexplode(coalesce(proacl, acldefault('f', proowner)))
			WHERE proname IN ('idemkit_apply', 'idemkit_apply2', 'idemkit_apply_jobs')
			AND pronamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'idemkit_records'::regclass)`),
		`DROP FUNCTION IF EXISTS idemkit_apply, idemkit_apply2, idemkit_apply_jobs`,
	}
	if hasSteps {
		return statements
	}
	return append(statements, grantEach(`idemkit_steps`,
		`pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner))) WHERE oid = 'idemkit_records'::regclass`))
}

// grantEach returns SQL that grants on object each privilege that a query finds with aclexplode.
func grantEach(object, from string) string {
	return `DO $$ DECLARE g record; BEGIN
		FOR g IN SELECT DISTINCT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS name FROM ` + from + ` LOOP
			EXECUTE format('GRANT %s ON ` + object + ` TO %s', g.privilege_type, g.name);
		END LOOP;
	END $$`
}
