-- The rest of the schema, after tables.sql. The migration from format 1 runs it too.
CREATE TABLE IF NOT EXISTS idemkit_steps (
	record   bytea NOT NULL REFERENCES idemkit_records ON DELETE CASCADE,
	name     bytea NOT NULL,
	finished bigint NOT NULL,
	payload  bytea NOT NULL,
	PRIMARY KEY (record, name)
);

CREATE INDEX idemkit_records_unfinished ON idemkit_records (state, first_seen, digest)
	WHERE state IN ('open', 'owed', 'parked', 'parked_key');
CREATE INDEX idemkit_records_due ON idemkit_records (job, due) WHERE due IS NOT NULL;
CREATE INDEX idemkit_records_deadline ON idemkit_records (deadline) WHERE due IS NOT NULL;

-- idemkit_write makes a batch of writes, and returns a row for each. It waits for no
-- row lock, so batches cannot deadlock: such a write comes back 'busy'.
--
-- A write's bytes start in data at "at": digest, scope, fingerprint, key, response, label
-- and short seed. The response may be a step's payload, a job's seed or a key's reason.
-- The label is a claim's route, a step's name or a job's reason.
--
-- Before its own row, a look_up returns one with the outcome 'found' for each record.
CREATE FUNCTION idemkit_write(writes text, data bytea)
RETURNS TABLE (outcome text, found_fingerprint bytea, found_owner bigint, found_response bytea, found_rest text)
LANGUAGE plpgsql
SET enable_seqscan = off -- or a plan made for an empty table outlives it
AS $$
DECLARE
	clock   bigint := extract(epoch FROM clock_timestamp()) * 1000000;
	standby boolean := current_setting('synchronous_standby_names') <> '';
	w       record;
	id      bytea;
	content bytea;
	label   bytea;
	r       idemkit_records;
	ours    boolean;
	-- earlier names the records of which the outcome vouches for what an earlier commit wrote.
	earlier bytea[];
BEGIN
	IF current_setting('synchronous_commit') = 'off' THEN
		PERFORM set_config('synchronous_commit', 'on', true);
	END IF;

	FOR w IN SELECT * FROM json_to_recordset(writes::json) AS (
		kind text, at integer, key_size integer, response_size integer, label_size integer,
		lock bigint, owner bigint, replaces bigint, lease bigint, retention bigint, recovery text,
		name_size integer, short_size integer, age bigint, time_left bigint, due_in bigint, backoff bigint, tries bigint, crashes bigint)
	LOOP
		id := substr(data, w.at, 16);
		content := substr(data, w.at + 64 + w.key_size, w.response_size);
		label := substr(data, w.at + 64 + w.key_size + w.response_size, w.label_size);
		outcome := 'ok';
		found_fingerprint := NULL;
		found_owner := 0;
		found_response := NULL;
		found_rest := NULL;
		earlier := NULL;

		IF w.kind IN ('claim', 'withdraw') THEN
			-- An insert would wait for a rival's commit, and this lock does not.
			ours := pg_try_advisory_xact_lock(w.lock);
			SELECT * INTO r FROM idemkit_records WHERE digest = id;
			IF FOUND AND (r.kept_until <= clock OR r.lease_ends <= clock AND r.owner_token = w.replaces) IS NOT TRUE THEN
				outcome := CASE
					WHEN w.kind = 'withdraw' THEN CASE WHEN r.state = 'cancelled' AND r.owner_token = w.owner THEN 'ok' ELSE 'lost' END
					WHEN r.state = 'cancelled' THEN 'cancelled'
					WHEN r.lease_ends IS NULL THEN 'done'
					WHEN r.lease_ends > clock THEN 'running'
					ELSE 'abandoned' END;
				found_fingerprint := r.fingerprint;
				found_owner := r.owner_token;
				found_response := r.response;
				earlier := CASE WHEN r.lease_ends IS NULL THEN ARRAY[id] END;
			ELSE
				IF ours AND FOUND THEN
					PERFORM FROM idemkit_records WHERE digest = id AND (owner_token, lease_ends, kept_until)
						IS NOT DISTINCT FROM (r.owner_token, r.lease_ends, r.kept_until) FOR UPDATE SKIP LOCKED;
					ours := FOUND;
				END IF;
				IF NOT ours THEN
					outcome := 'busy';
				ELSIF w.kind = 'withdraw' THEN
					IF (r.kept_until <= clock) IS NOT TRUE AND EXISTS (SELECT FROM idemkit_steps WHERE record = id) THEN
						outcome := 'lost';
					ELSE
						DELETE FROM idemkit_records WHERE digest = id;
						INSERT INTO idemkit_records (digest, scope, key, fingerprint, state, owner_token, kept_until, retention, first_seen, attempts)
						VALUES (id, substr(data, w.at + 16, 16), substr(data, w.at + 64, w.key_size), decode(repeat('00', 32), 'hex'),
							'cancelled', w.owner, clock + w.retention, w.retention, clock, 1);
					END IF;
				ELSIF FOUND AND (r.kept_until <= clock) IS NOT TRUE THEN -- A takeover keeps the row, and so its steps and its state.
					outcome := 'claimed';
					UPDATE idemkit_records SET fingerprint = substr(data, w.at + 32, 32), owner_token = w.owner, lease_ends = clock + w.lease,
						kept_until = CASE state WHEN 'open' THEN clock + w.lease + w.retention END,
						retention = CASE state WHEN 'open' THEN w.retention ELSE retention END,
						recovery = w.recovery, attempts = coalesce(attempts, 1) + 1, route = nullif(label, '') WHERE digest = id;
				ELSE
					outcome := 'claimed';
					IF FOUND THEN
						DELETE FROM idemkit_records WHERE digest = id;
					END IF;
					INSERT INTO idemkit_records (digest, scope, key, fingerprint, state, owner_token, lease_ends, kept_until, retention,
						recovery, first_seen, attempts, route)
					VALUES (id, substr(data, w.at + 16, 16), substr(data, w.at + 64, w.key_size), substr(data, w.at + 32, 32), 'open', w.owner,
						clock + w.lease, clock + w.lease + w.retention, w.retention, w.recovery, clock, 1, nullif(label, ''));
				END IF;
			END IF;

		ELSIF w.kind = 'look_up' THEN
			outcome := 'found';
			FOR id, ours, found_fingerprint, found_owner, found_response, found_rest IN
				SELECT digest, lease_ends IS NULL, fingerprint, owner_token, response, json_build_object(
					'Key', encode(key, 'base64'), 'State', state, 'LeaseEnds', lease_ends, 'KeptUntil', kept_until, 'Recovery', recovery,
					'Deadline', deadline, 'HasSteps', (SELECT true FROM idemkit_steps WHERE record = digest LIMIT 1)) -- EXISTS may hash the table
				FROM idemkit_records
				WHERE digest BETWEEN substr(data, w.at, 8) AND substr(data, w.at, 8) || decode('ffffffffffffffff', 'hex')
					AND (scope = substr(data, w.at + 16, 16) OR state = 'released')
			LOOP
				earlier := CASE WHEN ours THEN array_append(earlier, id) ELSE earlier END;
				RETURN NEXT;
			END LOOP;
			outcome := 'ok';
			found_owner := 0;
			found_response := NULL;
			found_rest := clock;

		ELSIF w.kind = 'load_step' THEN
			SELECT payload INTO found_response FROM idemkit_records LEFT JOIN idemkit_steps ON record = digest AND name = label
				WHERE digest = id AND owner_token = w.owner AND lease_ends IS NOT NULL;
			outcome := CASE WHEN FOUND THEN 'ok' ELSE 'lost' END;
			earlier := CASE WHEN found_response IS NOT NULL THEN ARRAY[id] END;

		ELSIF w.kind = 'probe' THEN
			INSERT INTO idemkit_records (digest, scope, key, fingerprint, state, owner_token, retention) VALUES (id, '', '', '', 'done', 0, 0);
			DELETE FROM idemkit_records WHERE digest = id;

		ELSE -- a write by the record's owner
			IF w.kind = 'queue_job' THEN
				-- A claim would take an advisory lock, of which one transaction cannot have thousands.
				INSERT INTO idemkit_records (digest, scope, key, fingerprint, state, owner_token, lease_ends, retention, recovery, first_seen, attempts)
				VALUES (id, substr(data, w.at + 16, 16), substr(data, w.at + 64, w.key_size), substr(data, w.at + 32, 32),
					'open', w.owner, clock, w.retention, w.recovery, clock, 1) ON CONFLICT DO NOTHING;
			END IF;
			PERFORM FROM idemkit_records WHERE digest = id AND owner_token = w.owner AND lease_ends IS NOT NULL FOR UPDATE SKIP LOCKED;
			IF NOT FOUND THEN
				SELECT * INTO r FROM idemkit_records WHERE digest = id AND owner_token = w.owner;
				outcome := CASE WHEN r.lease_ends IS NOT NULL THEN 'busy' WHEN r.state = 'done' AND w.kind = 'save' THEN 'ok' ELSE 'lost' END;
				earlier := CASE WHEN outcome = 'ok' THEN ARRAY[id] END;
			ELSIF w.kind = 'save' THEN
				UPDATE idemkit_records SET state = 'done', lease_ends = NULL, kept_until = clock + w.retention, retention = w.retention,
					due = NULL, reason = NULL, response = content WHERE digest = id;
			ELSIF w.kind = 'renew' THEN
				UPDATE idemkit_records SET lease_ends = clock + w.lease, recovery = w.recovery,
					kept_until = CASE state WHEN 'open' THEN clock + w.lease + w.retention END WHERE digest = id;
			ELSIF w.kind = 'free' THEN
				DELETE FROM idemkit_records WHERE digest = id;
			ELSIF w.kind IN ('save_step', 'commit_step') THEN
				INSERT INTO idemkit_steps VALUES (id, label, clock, content) ON CONFLICT DO NOTHING;
				outcome := CASE WHEN FOUND OR w.kind = 'save_step' THEN 'ok' ELSE 'taken' END;
			ELSIF w.kind = 'park_key' THEN
				UPDATE idemkit_records SET state = 'parked_key', kept_until = NULL, deadline = NULL, reason = content WHERE digest = id;
			ELSE -- save_job or queue_job. Only the first has a seed, and a job's name follows the first four bytes of its key.
				UPDATE idemkit_records SET state = CASE WHEN w.due_in IS NULL THEN 'parked' ELSE 'owed' END, kept_until = NULL,
					due = clock + w.due_in, backoff = w.backoff, tries = w.tries, crashes = w.crashes, reason = nullif(label, ''),
					job        = substr(data, w.at + 68, w.name_size),
					first_seen = CASE WHEN content = '' THEN first_seen ELSE clock - w.age END,
					deadline   = CASE WHEN content = '' THEN deadline ELSE clock + w.time_left END,
					retention  = CASE WHEN content = '' THEN retention ELSE w.retention END
					WHERE digest = id AND (content <> '' OR job IS NOT NULL);
				outcome := CASE WHEN FOUND THEN 'ok' ELSE 'lost' END;
				IF content <> '' THEN
					INSERT INTO idemkit_steps VALUES (id, '', clock, content) ON CONFLICT DO NOTHING;
				END IF;
				IF w.short_size > 0 THEN -- The name is sqlstore.ShortSeedName.
					INSERT INTO idemkit_steps VALUES (id, convert_to(chr(31) || 'journal' || chr(31) || 'seed', 'UTF8'), clock,
						substr(data, w.at + 64 + w.key_size + w.response_size + w.label_size, w.short_size)) ON CONFLICT DO NOTHING;
				END IF;
			END IF;
		END IF;

		-- A commit whose wait for the standby was cancelled is visible, though no standby
		-- may have it. A row lock is logged, so it makes this commit wait for both.
		IF standby AND earlier IS NOT NULL THEN
			IF (SELECT count(*) FROM (SELECT FROM idemkit_records WHERE digest = ANY (earlier) FOR KEY SHARE SKIP LOCKED) AS locked)
				< cardinality(earlier) THEN
				outcome := 'busy';
			END IF;
		END IF;
		RETURN NEXT;
	END LOOP;
END
$$;
