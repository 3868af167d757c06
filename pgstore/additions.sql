-- What was added to format 1 without raising it. A server of the first release
-- ignores all of this, and goes on calling idemkit_apply.

-- The additions belong in the schema that has the tables.
SELECT set_config('search_path', relnamespace::regnamespace::text, true) FROM pg_class WHERE oid = 'idemkit_records'::regclass;

-- This lock holds up no request, and waiting for it makes autovacuum give way.
SET LOCAL lock_timeout = '3s';
LOCK idemkit_records IN SHARE UPDATE EXCLUSIVE MODE;

-- Every request queues behind an ALTER that waits for its lock, so it waits briefly.
SET LOCAL lock_timeout = '100ms';
ALTER TABLE idemkit_records
	ADD first_seen bigint,
	ADD attempts   integer,
	ADD route      bytea;

CREATE TABLE idemkit_steps (
	record   bytea NOT NULL REFERENCES idemkit_records ON DELETE CASCADE,
	name     bytea NOT NULL,
	finished bigint NOT NULL,
	payload  bytea NOT NULL,
	PRIMARY KEY (record, name)
);

-- idemkit_apply2 makes a batch of writes, and returns a row for each. It waits
-- for no row lock, so batches cannot deadlock: such a write comes back 'busy'.
-- A write's bytes start in data at "at": digest, scope, fingerprint, key, response
-- (or a step's payload), and label, which is a claim's route or a step's name.
CREATE FUNCTION idemkit_apply2(writes text, data bytea)
RETURNS TABLE (outcome text, found_fingerprint bytea, found_owner bigint, found_response bytea)
LANGUAGE plpgsql
SET enable_seqscan = off -- or a plan made for an empty table outlives it
AS $$
DECLARE
	clock   bigint := extract(epoch FROM clock_timestamp()) * 1000000;
	standby boolean := current_setting('synchronous_standby_names') <> '';
	w       record;
	id      bytea;
	label   bytea;
	r       idemkit_records;
	ours    boolean;
	-- earlier says that the outcome vouches for what an earlier commit wrote.
	earlier boolean;
BEGIN
	IF current_setting('synchronous_commit') = 'off' THEN
		PERFORM set_config('synchronous_commit', 'on', true);
	END IF;

	FOR w IN SELECT * FROM json_to_recordset(writes::json) AS (
		kind text, at integer, key_size integer, response_size integer, label_size integer,
		lock bigint, owner bigint, replaces bigint, lease bigint, retention bigint)
	LOOP
		id := substr(data, w.at, 16);
		label := substr(data, w.at + 64 + w.key_size + w.response_size, w.label_size);
		outcome := 'ok';
		found_fingerprint := NULL;
		found_owner := 0;
		found_response := NULL;
		earlier := false;

		IF w.kind = 'claim' THEN
			-- An insert would wait for a rival's commit, and this lock does not.
			ours := pg_try_advisory_xact_lock(w.lock);
			SELECT * INTO r FROM idemkit_records WHERE digest = id;
			IF r.expires > clock AND (r.lease_until <= clock AND r.owner = w.replaces) IS NOT TRUE THEN
				outcome := CASE WHEN r.lease_until IS NULL THEN 'done' WHEN r.lease_until > clock THEN 'running' ELSE 'abandoned' END;
				found_fingerprint := r.fingerprint;
				found_owner := r.owner;
				found_response := r.response;
				earlier := r.lease_until IS NULL;
			ELSE
				IF ours AND FOUND THEN
					PERFORM FROM idemkit_records WHERE digest = id AND expires = r.expires
						AND lease_until IS NOT DISTINCT FROM r.lease_until FOR UPDATE SKIP LOCKED;
					ours := FOUND;
				END IF;
				outcome := CASE WHEN ours THEN 'claimed' ELSE 'busy' END;
				IF ours AND r.expires > clock THEN -- A takeover keeps the row, and so its steps.
					UPDATE idemkit_records SET fingerprint = substr(data, w.at + 32, 32), owner = w.owner,
						lease_until = clock + w.lease, expires = clock + w.lease + w.retention,
						attempts = coalesce(attempts, 1) + 1, route = nullif(label, '') WHERE digest = id;
				ELSIF ours THEN
					IF FOUND THEN
						DELETE FROM idemkit_records WHERE digest = id;
					END IF;
					INSERT INTO idemkit_records (digest, scope, key, fingerprint, owner, lease_until, expires, first_seen, attempts, route)
					VALUES (id, substr(data, w.at + 16, 16), substr(data, w.at + 64, w.key_size), substr(data, w.at + 32, 32),
						w.owner, clock + w.lease, clock + w.lease + w.retention, clock, 1, nullif(label, ''));
				END IF;
			END IF;
		ELSIF w.kind = 'load_step' THEN
			SELECT payload INTO found_response FROM idemkit_records LEFT JOIN idemkit_steps ON record = digest AND name = label
				WHERE digest = id AND owner = w.owner AND lease_until IS NOT NULL;
			outcome := CASE WHEN FOUND THEN 'ok' ELSE 'lost' END;
			earlier := found_response IS NOT NULL;
		ELSIF w.kind = 'probe' THEN
			INSERT INTO idemkit_records (digest, scope, key, fingerprint, owner, expires) VALUES (id, '', '', '', 0, 0);
			DELETE FROM idemkit_records WHERE digest = id;
		ELSE
			PERFORM FROM idemkit_records WHERE digest = id AND owner = w.owner AND lease_until IS NOT NULL FOR UPDATE SKIP LOCKED;
			IF NOT FOUND THEN
				SELECT * INTO r FROM idemkit_records WHERE digest = id AND owner = w.owner;
				outcome := CASE WHEN r.lease_until IS NOT NULL THEN 'busy' WHEN FOUND AND w.kind = 'save' THEN 'ok' ELSE 'lost' END;
				earlier := outcome = 'ok';
			ELSIF w.kind = 'save' THEN
				UPDATE idemkit_records SET lease_until = NULL, expires = clock + w.retention,
					response = substr(data, w.at + 64 + w.key_size, w.response_size) WHERE digest = id;
			ELSIF w.kind = 'renew' THEN
				UPDATE idemkit_records SET lease_until = clock + w.lease, expires = clock + w.lease + w.retention WHERE digest = id;
			ELSIF w.kind = 'free' THEN
				DELETE FROM idemkit_records WHERE digest = id;
			ELSE -- save_step or commit_step
				INSERT INTO idemkit_steps VALUES (id, label, clock, substr(data, w.at + 64 + w.key_size, w.response_size))
					ON CONFLICT DO NOTHING;
				outcome := CASE WHEN FOUND OR w.kind = 'save_step' THEN 'ok' ELSE 'taken' END;
			END IF;
		END IF;

		-- A commit whose wait for the standby was cancelled is visible, though no standby
		-- may have it. A row lock is logged, so it makes this commit wait for both.
		IF standby AND earlier THEN
			PERFORM FROM idemkit_records WHERE digest = id FOR KEY SHARE SKIP LOCKED;
			IF NOT FOUND THEN
				outcome := 'busy';
			END IF;
		END IF;
		RETURN NEXT;
	END LOOP;
END
$$
