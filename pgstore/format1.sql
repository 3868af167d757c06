-- Format 1. Times are in microseconds since 1970, by the database's clock.
CREATE TABLE idemkit_format (version integer PRIMARY KEY);

CREATE TABLE idemkit_records (
	digest      bytea PRIMARY KEY,
	scope       bytea NOT NULL,
	key         bytea NOT NULL, -- UTF-8, whatever the database's encoding
	fingerprint bytea NOT NULL,
	owner       bigint NOT NULL,
	lease_until bigint,         -- NULL once the record is done
	expires     bigint NOT NULL,
	response    bytea
);

CREATE INDEX idemkit_records_expires ON idemkit_records (expires);

-- idemkit_apply makes a batch of writes, and returns a row for each. It waits
-- for no row lock, so batches cannot deadlock: such a write comes back 'busy'.
-- A write's bytes start in data at "at": digest, scope, fingerprint, key, response.
CREATE FUNCTION idemkit_apply(writes text, data bytea)
RETURNS TABLE (outcome text, found_fingerprint bytea, found_owner bigint, found_response bytea)
LANGUAGE plpgsql
SET enable_seqscan = off -- or a plan made for an empty table outlives it
AS $$
DECLARE
	clock  bigint := extract(epoch FROM clock_timestamp()) * 1000000;
	w      record;
	id     bytea;
	r      idemkit_records;
	ours   boolean;
BEGIN
	IF current_setting('synchronous_commit') = 'off' THEN
		PERFORM set_config('synchronous_commit', 'on', true);
	END IF;

	FOR w IN SELECT * FROM json_to_recordset(writes::json) AS (
		kind text, at integer, key_size integer, response_size integer,
		lock bigint, owner bigint, replaces bigint, lease bigint, retention bigint)
	LOOP
		id := substr(data, w.at, 16);
		outcome := 'ok';
		found_fingerprint := NULL;
		found_owner := 0;
		found_response := NULL;

		IF w.kind = 'claim' THEN
			-- An insert would wait for a rival's commit, and this lock does not.
			ours := pg_try_advisory_xact_lock(w.lock);
			SELECT * INTO r FROM idemkit_records WHERE digest = id;
			IF r.expires > clock AND (r.lease_until <= clock AND r.owner = w.replaces) IS NOT TRUE THEN
				outcome := CASE WHEN r.lease_until IS NULL THEN 'done' WHEN r.lease_until > clock THEN 'running' ELSE 'abandoned' END;
				found_fingerprint := r.fingerprint;
				found_owner := r.owner;
				found_response := r.response;
			ELSE
				IF ours AND FOUND THEN
					DELETE FROM idemkit_records WHERE digest = (SELECT digest FROM idemkit_records
						WHERE digest = id AND expires = r.expires FOR UPDATE SKIP LOCKED);
					ours := FOUND;
				END IF;
				outcome := CASE WHEN ours THEN 'claimed' ELSE 'busy' END;
				IF ours THEN
					INSERT INTO idemkit_records VALUES (id, substr(data, w.at + 16, 16), substr(data, w.at + 64, w.key_size),
						substr(data, w.at + 32, 32), w.owner, clock + w.lease, clock + w.lease + w.retention, NULL);
				END IF;
			END IF;
		ELSE
			PERFORM FROM idemkit_records WHERE digest = id AND owner = w.owner AND lease_until IS NOT NULL FOR UPDATE SKIP LOCKED;
			IF NOT FOUND THEN
				SELECT * INTO r FROM idemkit_records WHERE digest = id AND owner = w.owner;
				outcome := CASE WHEN r.lease_until IS NOT NULL THEN 'busy' WHEN FOUND AND w.kind = 'save' THEN 'ok' ELSE 'lost' END;
			ELSIF w.kind = 'save' THEN
				UPDATE idemkit_records SET lease_until = NULL, expires = clock + w.retention,
					response = substr(data, w.at + 64 + w.key_size, w.response_size) WHERE digest = id;
			ELSIF w.kind = 'renew' THEN
				UPDATE idemkit_records SET lease_until = clock + w.lease, expires = clock + w.lease + w.retention WHERE digest = id;
			ELSE
				DELETE FROM idemkit_records WHERE digest = id;
			END IF;
		END IF;
		RETURN NEXT;
	END LOOP;
END
$$
