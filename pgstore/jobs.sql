-- What jobs added to format 1 without raising it. Older servers ignore all of this.
-- It takes no lock on idemkit_records, so it holds up no request.

-- The additions belong in the schema that has the tables.
SELECT set_config('search_path', relnamespace::regnamespace::text, true) FROM pg_class WHERE oid = 'idemkit_records'::regclass;

-- A row for each job that is owed. A foreign key would slow the sweep of every record.
CREATE TABLE idemkit_jobs (
	digest    bytea PRIMARY KEY, -- of its record
	job       bytea NOT NULL,
	started   bigint NOT NULL,
	deadline  bigint NOT NULL,
	retention bigint NOT NULL,
	due       bigint,            -- NULL while the job is parked
	backoff   bigint NOT NULL,
	tries     bigint NOT NULL
);

CREATE INDEX idemkit_jobs_due ON idemkit_jobs (job, due);

-- idemkit_apply_jobs has idemkit_apply2 make a batch of writes, and then keeps
-- idemkit_jobs in step with those to a job's record. Such a write has a job_kind
-- beside its kind, and the job's name follows the first four bytes of its key.
CREATE FUNCTION idemkit_apply_jobs(writes text, data bytea)
RETURNS TABLE (outcome text, found_fingerprint bytea, found_owner bigint, found_response bytea)
LANGUAGE plpgsql
SET enable_seqscan = off -- or a plan made for an empty table outlives it
AS $$
DECLARE
	clock bigint := extract(epoch FROM clock_timestamp()) * 1000000;
	never CONSTANT bigint := 253370764800000000;
	w     record;
	id    bytea;
BEGIN
	FOR w IN SELECT * FROM ROWS FROM (
		json_to_recordset(writes::json) AS (
			job_kind text, at integer, key_size integer, response_size integer, name_size integer, owner bigint,
			retention bigint, age bigint, time_left bigint, due_in bigint, backoff bigint, tries bigint),
		idemkit_apply2(writes, data))
	LOOP
		id := substr(data, w.at, 16);
		outcome := w.outcome;
		found_fingerprint := w.found_fingerprint;
		found_owner := w.found_owner;
		found_response := w.found_response;

		IF w.job_kind = 'queue_job' THEN
			-- A claim would take an advisory lock, of which one transaction cannot have thousands.
			INSERT INTO idemkit_records (digest, scope, key, fingerprint, owner, lease_until, expires, first_seen, attempts)
			VALUES (id, substr(data, w.at + 16, 16), substr(data, w.at + 64, w.key_size), substr(data, w.at + 32, 32),
				w.owner, clock, never, clock, 1) ON CONFLICT DO NOTHING;
			INSERT INTO idemkit_steps VALUES (id, '', clock, substr(data, w.at + 64 + w.key_size, w.response_size))
				ON CONFLICT DO NOTHING;
			outcome := 'ok';
		END IF;

		IF w.job_kind IS NOT NULL AND outcome IN ('ok', 'claimed') THEN
			IF w.job_kind IN ('save', 'free') THEN
				DELETE FROM idemkit_jobs WHERE digest = id;
			ELSIF w.job_kind IN ('save_job', 'queue_job') AND w.response_size > 0 THEN
				INSERT INTO idemkit_jobs VALUES (id, substr(data, w.at + 68, w.name_size), clock - w.age, clock + w.time_left,
					w.retention, clock + w.due_in, w.backoff, w.tries)
				ON CONFLICT (digest) DO UPDATE SET (started, deadline, retention, due, backoff, tries) =
					(excluded.started, excluded.deadline, excluded.retention, excluded.due, excluded.backoff, excluded.tries);
			ELSIF w.job_kind = 'save_job' THEN
				UPDATE idemkit_jobs SET due = clock + w.due_in, backoff = w.backoff, tries = w.tries WHERE digest = id;
			END IF;
			IF w.job_kind IN ('claim', 'renew', 'save_job') THEN
				UPDATE idemkit_records SET expires = never
					WHERE digest = (SELECT digest FROM idemkit_jobs WHERE digest = id) AND lease_until IS NOT NULL AND expires <> never;
			END IF;
		END IF;
		RETURN NEXT;
	END LOOP;
END
$$
