
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE FUNCTION public.idemkit_apply(writes text, data bytea) RETURNS TABLE(outcome text, found_fingerprint bytea, found_owner bigint, found_response bytea)
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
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
$$;

CREATE FUNCTION public.idemkit_apply2(writes text, data bytea) RETURNS TABLE(outcome text, found_fingerprint bytea, found_owner bigint, found_response bytea)
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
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
$$;

CREATE FUNCTION public.idemkit_apply_jobs(writes text, data bytea) RETURNS TABLE(outcome text, found_fingerprint bytea, found_owner bigint, found_response bytea)
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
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
$$;

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE public.calls (
    key text,
    what text,
    downstream text
);

CREATE TABLE public.idemkit_format (
    version integer NOT NULL
);

CREATE TABLE public.idemkit_jobs (
    digest bytea NOT NULL,
    job bytea NOT NULL,
    started bigint NOT NULL,
    deadline bigint NOT NULL,
    retention bigint NOT NULL,
    due bigint,
    backoff bigint NOT NULL,
    tries bigint NOT NULL
);

CREATE TABLE public.idemkit_records (
    digest bytea NOT NULL,
    scope bytea NOT NULL,
    key bytea NOT NULL,
    fingerprint bytea NOT NULL,
    owner bigint NOT NULL,
    lease_until bigint,
    expires bigint NOT NULL,
    response bytea,
    first_seen bigint,
    attempts integer,
    route bytea
);

CREATE TABLE public.idemkit_steps (
    record bytea NOT NULL,
    name bytea NOT NULL,
    finished bigint NOT NULL,
    payload bytea NOT NULL
);

INSERT INTO public.calls VALUES ('done', 'handler', '');
INSERT INTO public.calls VALUES ('fólded, fólded', 'handler', '');
INSERT INTO public.calls VALUES ('purged', 'handler', '');
INSERT INTO public.calls VALUES ('interrupted', 'handler', '');
INSERT INTO public.calls VALUES ('steps done', 'handler', '');
INSERT INTO public.calls VALUES ('steps done', 'réserve', '0941e9cf-9271-4ac1-8135-77b859383e32');
INSERT INTO public.calls VALUES ('steps done', 'charge', '08fef6e6-9a99-4c3f-bf9b-834b00aea03a');
INSERT INTO public.calls VALUES ('steps half', 'handler', '');
INSERT INTO public.calls VALUES ('steps half', 'réserve', '08caa9a0-e11f-4c10-8599-3dab9c5af1fb');
INSERT INTO public.calls VALUES ('steps half', 'charge', '2dbeb898-7db3-437c-bf3a-21c977e9ba2e');
INSERT INTO public.calls VALUES ('steps purged', 'handler', '');
INSERT INTO public.calls VALUES ('steps purged', 'réserve', '98f0e981-32cd-40b7-9a53-68b59d4d23d3');
INSERT INTO public.calls VALUES ('steps purged', 'charge', 'c9e99384-2da6-4542-b909-3655f994b24c');
INSERT INTO public.calls VALUES ('steps sealed done', 'handler', '');
INSERT INTO public.calls VALUES ('steps sealed done', 'réserve', 'a27fdd5f-ec28-404e-bf68-01ea5c12e28a');
INSERT INTO public.calls VALUES ('steps sealed done', 'charge', '7ae9a330-ad9c-4bbb-b517-8591a50ce704');
INSERT INTO public.calls VALUES ('steps sealed half', 'handler', '');
INSERT INTO public.calls VALUES ('steps sealed half', 'réserve', '727c8044-39b4-444d-bda0-78117774274e');
INSERT INTO public.calls VALUES ('steps sealed half', 'charge', '6236df6f-081d-4d23-baee-d2513056c77e');
INSERT INTO public.calls VALUES ('do done', 'réserve', '9f9941b0-bf44-4224-b848-ba9d05685084');
INSERT INTO public.calls VALUES ('do done', 'charge', '6cfc68e8-29c4-4e0b-850b-36d4313a91b1');
INSERT INTO public.calls VALUES ('do half', 'réserve', '8a99c34b-ac11-43fa-aa90-39db6579ebf0');
INSERT INTO public.calls VALUES ('do half', 'charge', 'adc18d2c-f07d-484a-a8f2-26574fb206db');
INSERT INTO public.calls VALUES ('job done', 'handler', '');
INSERT INTO public.calls VALUES ('job done', 'réserve', '2f893b8b-92fb-425a-8ad5-23290604cb17');
INSERT INTO public.calls VALUES ('job done', 'charge', 'e4e92bf1-788f-4720-9c1d-6468a0296339');
INSERT INTO public.calls VALUES ('job owed', 'handler', '');
INSERT INTO public.calls VALUES ('job owed', 'réserve', '6fabf23e-f7c2-4cd3-b8d6-d3ae35fc12ea');
INSERT INTO public.calls VALUES ('job owed', 'charge', 'f9e1e7ef-e1d0-44d7-874f-5483cdeeab38');
INSERT INTO public.calls VALUES ('job cancelled', 'handler', '');
INSERT INTO public.calls VALUES ('job cancelled', 'réserve', '9d077ce2-3a7f-4b65-9128-2359a5d28843');
INSERT INTO public.calls VALUES ('job cancelled', 'charge', 'b382a145-18f6-4416-8e9a-ec6f2d2624f7');
INSERT INTO public.calls VALUES ('job purged', 'handler', '');
INSERT INTO public.calls VALUES ('job purged', 'réserve', 'f2d88d67-46d2-4599-93f3-f3e9a3f1a145');
INSERT INTO public.calls VALUES ('job purged', 'charge', 'd5cfbeca-39c0-4159-8da3-a1dd282f8682');
INSERT INTO public.calls VALUES ('job queued', 'handler', '');
INSERT INTO public.calls VALUES ('job sealed owed', 'handler', '');
INSERT INTO public.calls VALUES ('job sealed owed', 'réserve', 'e74290f3-09a8-4ff6-afe6-4f5f716fd74f');
INSERT INTO public.calls VALUES ('job sealed owed', 'charge', 'ee6eae3d-0f9e-47bf-a04f-0516b4659d47');
INSERT INTO public.calls VALUES ('job parked', 'handler', '');
INSERT INTO public.calls VALUES ('job parked', 'réserve', '29ac0456-cf28-4c3a-a45d-b2cdfe5abe80');
INSERT INTO public.calls VALUES ('job parked', 'charge', 'bdac8e71-2f58-4ddb-a807-388a5ed4474f');
INSERT INTO public.calls VALUES ('job parked', 'handler', '');

INSERT INTO public.idemkit_format VALUES (1);

INSERT INTO public.idemkit_jobs VALUES ('\x7f41c669a847a9a71d46d972c88416ed', '\x636865636b6f7574', 1798704697241501, 3375504697241500, 3153600000000000, 1798704707273640, 10000000, 1);
INSERT INTO public.idemkit_jobs VALUES ('\x8a1689bd93f6fd01e2b95086ab1a4fd9', '\x636865636b6f7574', 1798704697453675, 3375504697453675, 3153600000000000, 1798704697453675, 0, 0);
INSERT INTO public.idemkit_jobs VALUES ('\x7e98055706d3d039d19403076514abe1', '\x636865636b6f7574', 1798704697489003, 3375504697489002, 3153600000000000, 1798704707515621, 10000000, 1);
INSERT INTO public.idemkit_jobs VALUES ('\x0f54feaf16af3dd1dd65d40c4003151d', '\x636865636b6f7574', 1798704697543378, 1798704697543378, 3153600000000000, NULL, 10000000, 1);

INSERT INTO public.idemkit_records VALUES ('\xd3dde8c20d0c7f132d7ccade6506cde6', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x646f6e65', '\xe0eacc6aa7fce086c2f23f79332665badc63790888f557f097ed486bc68a988c', 6590240247048101151, NULL, 4952304696843866, '\x01c901010c436f6e74656e742d547970650219746578742f706c61696e3b20636861727365743d7574662d386f6c647e18fd35', 1798704696835668, 1, '\x504f5354202f6f7264657273');
INSERT INTO public.idemkit_records VALUES ('\x8243c916a6ef78c73ddbb6d9029f8780', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x66c3b36c6465642c2066c3b36c646564', '\x0000000000000000000000000000000000000000000000000000000000000000', 2457937400724463699, 1798704696846136, 1798704696847136, NULL, 1798704696846136, 1, NULL);
INSERT INTO public.idemkit_records VALUES ('\x7ddd13c92588dcda53d5c0b01a7715d6', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x66c3b36c646564', '\xe0eacc6aa7fce086c2f23f79332665badc63790888f557f097ed486bc68a988c', 5895367222765387117, NULL, 4952304696849382, '\x01c901010c436f6e74656e742d547970650219746578742f706c61696e3b20636861727365743d7574662d386f6c647e18fd35', 1798704696847312, 1, '\x504f5354202f6f7264657273');
INSERT INTO public.idemkit_records VALUES ('\xcc39fe3f1766e71f1bb97861f4a09db6', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x737465707320646f6e65', '\xe0eacc6aa7fce086c2f23f79332665badc63790888f557f097ed486bc68a988c', 3419942470404151183, NULL, 4952304696914915, '\x01c901010c436f6e74656e742d547970650219746578742f706c61696e3b20636861727365743d7574662d386f6c647e18fd35', 1798704696882977, 1, '\x504f5354202f6f7264657273');
INSERT INTO public.idemkit_records VALUES ('\xce31775ceba9467e0d1fbede531d25b6', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x73746570732068616c66', '\xe0eacc6aa7fce086c2f23f79332665badc63790888f557f097ed486bc68a988c', 5618401847530258791, 1798704696970116, 4952304696970116, NULL, 1798704696927123, 1, '\x504f5354202f6f7264657273');
INSERT INTO public.idemkit_records VALUES ('\x04f759621ec3736165c2866f8ca06b39', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x7374657073207365616c656420646f6e65', '\x006b6579656480e6132df8728629e6588f22fbd1282fa3379fc3979f8b8992dd', 6885140992194967287, NULL, 4952304697055741, '\x0580e6132dd0e7cd4fad8dc9da71d1247256bd272ab3fee267bb6e12ad117e3014c5d84f93046b4aeeb72c39124b5b50265e796587c77422395ce3219e1083e9bc02a4087adde6fa8d94b82389ec3c602ce40641f78ae7829089aaece9e33932fc6c5824', 1798704697019105, 1, NULL);
INSERT INTO public.idemkit_records VALUES ('\x524112fb5a4b9b2ed452891c5d414e3e', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x7374657073207365616c65642068616c66', '\x006b6579656480e6132ddba083a0b3f52f9e2b82dec5f24a953b7da090e03645', 417070249624806427, 1798704697086746, 4952304697086746, NULL, 1798704697063097, 1, NULL);
INSERT INTO public.idemkit_records VALUES ('\xbd3e03488e3515e4eb9093916b6b75b1', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x646f1f646f20646f6e65', '\xe3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855', 7352480975584462257, NULL, 4952304697107271, '\x02226f6c64221b7df33d', 1798704697090195, 1, NULL);
INSERT INTO public.idemkit_records VALUES ('\xd556c9f805d0d08b1453b9ea48eecad5', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x646f1f646f2068616c66', '\xe3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855', 5690415351566852781, 1798704697147610, 4952304697147610, NULL, 1798704697111258, 1, NULL);
INSERT INTO public.idemkit_records VALUES ('\xb7545cc9c723c54ea2e4d265bddc610d', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x6a6f621f636865636b6f75741f6a6f6220646f6e65', '\xe0eacc6aa7fce086c2f23f79332665badc63790888f557f097ed486bc68a988c', 5395325697526938837, NULL, 4952304697183363, '\x02226f6c6422880d19e3', 1798704697161942, 1, NULL);
INSERT INTO public.idemkit_records VALUES ('\xb7545cc9c723c54ef2ee7e9a7f4c3ac8', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x6a6f6220646f6e65', '\xe0eacc6aa7fce086c2f23f79332665badc63790888f557f097ed486bc68a988c', 5769903588827945353, NULL, 4952304697186929, '\x01c901010c436f6e74656e742d547970650219746578742f706c61696e3b20636861727365743d7574662d386f6c647e18fd35', 1798704697155137, 1, '\x504f5354202f6f7264657273');
INSERT INTO public.idemkit_records VALUES ('\x7f41c669a847a9a71d46d972c88416ed', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x6a6f621f636865636b6f75741f6a6f62206f776564', '\xe0eacc6aa7fce086c2f23f79332665badc63790888f557f097ed486bc68a988c', 5438678615697224897, 1798704697279110, 253370764800000000, NULL, 1798704697211469, 1, NULL);
INSERT INTO public.idemkit_records VALUES ('\x7f41c669a847a9a73a4dbafd31146b2c', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x6a6f62206f776564', '\xe0eacc6aa7fce086c2f23f79332665badc63790888f557f097ed486bc68a988c', 7272501026953232703, 1798704697284741, 4952304697284741, NULL, 1798704697195116, 1, '\x504f5354202f6f7264657273');
INSERT INTO public.idemkit_records VALUES ('\xece3ba3d8a4a268ab95c3bb74d9ac50a', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x6a6f6220717565756564', '\xe0eacc6aa7fce086c2f23f79332665badc63790888f557f097ed486bc68a988c', 915153430297636881, NULL, 4952304697455406, '\x01c901010c436f6e74656e742d547970650219746578742f706c61696e3b20636861727365743d7574662d386f6c647e18fd35', 1798704697422928, 1, '\x504f5354202f6f7264657273');
INSERT INTO public.idemkit_records VALUES ('\x8a1689bd93f6fd01e2b95086ab1a4fd9', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x6a6f621f636865636b6f75741f5a4b465a3235504b57564e414f3544515051584e4558525a4c49', '\x5e8c9902207afaeb7120430c585a445f21e92932081d64bc99f80e4925bcb002', 8128988175503577437, 1798704697453675, 253370764800000000, NULL, 1798704697453675, 1, NULL);
INSERT INTO public.idemkit_records VALUES ('\x7e98055706d3d039d19403076514abe1', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x6a6f621f636865636b6f75741f6a6f62207365616c6564206f776564', '\x006b6579656480e6132de3e23e171dd03a7570c8a95923554d6bcd92de8dab9b', 7616513751148318035, 1798704697533729, 253370764800000000, NULL, 1798704697489227, 1, NULL);
INSERT INTO public.idemkit_records VALUES ('\x7e98055706d3d0398a233f5396b448e5', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x6a6f62207365616c6564206f776564', '\x006b6579656480e6132defc0683dfdadc128d52b3485b04f8dba5c42c200b2c9', 8796160498252007991, 1798704697538291, 4952304697538291, NULL, 1798704697483923, 1, NULL);
INSERT INTO public.idemkit_records VALUES ('\x9f45117aa7c477e7477a6d6ae7ecac01', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x696e746572727570746564', '\xe0eacc6aa7fce086c2f23f79332665badc63790888f557f097ed486bc68a988c', 5918065802157194531, 1798704698555082, 4952304698555082, NULL, 1798704696865227, 1, '\x504f5354202f6f7264657273');
INSERT INTO public.idemkit_records VALUES ('\x0f54feaf16af3dd1dd65d40c4003151d', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x6a6f621f636865636b6f75741f6a6f62207061726b6564', '\xe0eacc6aa7fce086c2f23f79332665badc63790888f557f097ed486bc68a988c', 259181831462624833, 1798704697627204, 253370764800000000, NULL, 1798704697543505, 2, NULL);
INSERT INTO public.idemkit_records VALUES ('\x0f54feaf16af3dd1e854b0fe0475e477', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x6a6f62207061726b6564', '\xe0eacc6aa7fce086c2f23f79332665badc63790888f557f097ed486bc68a988c', 525743781784058415, 1798704697637827, 4952304697637827, NULL, 1798704697540182, 2, '\x504f5354202f6f7264657273');
INSERT INTO public.idemkit_records VALUES ('\x3dd70a01a0a045f7d59d6be7628669ef', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x6a6f622063616e63656c6c6564', '\xe0eacc6aa7fce086c2f23f79332665badc63790888f557f097ed486bc68a988c', -7948564884198850183, NULL, 4952304697346846, NULL, 1798704697286770, 1, '\x504f5354202f6f7264657273');
INSERT INTO public.idemkit_records VALUES ('\x3dd70a01a0a045f7a6e02ca5d1893c9f', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x6a6f621f636865636b6f75741f6a6f622063616e63656c6c6564', '\xe0eacc6aa7fce086c2f23f79332665badc63790888f557f097ed486bc68a988c', -7622019464598525705, NULL, 4952304697648622, NULL, 1798704697299563, 1, NULL);
INSERT INTO public.idemkit_records VALUES ('\x7839289a6b2ef9069a5cc674a6309a95', '\x283bb9deef02e6843abfb538efa1eca7', '\x707572676564', '\x0000000000000000000000000000000000000000000000000000000000000000', 6690255740395375859, NULL, 4952304696862483, '\x', 1798704696850866, 1, NULL);
INSERT INTO public.idemkit_records VALUES ('\x84ad04f171b30f044522d76fcd321401', '\x283bb9deef02e6843abfb538efa1eca7', '\x737465707320707572676564', '\x0000000000000000000000000000000000000000000000000000000000000000', 8838450277567862243, NULL, 4952304697006587, '\x', 1798704696980409, 1, NULL);
INSERT INTO public.idemkit_records VALUES ('\x335afe71e041ee50d262d926af20bbd6', '\x283bb9deef02e6843abfb538efa1eca7', '\x6a6f6220707572676564', '\x0000000000000000000000000000000000000000000000000000000000000000', 2246184228310621, NULL, 4952304697412120, '\x', 1798704697351016, 1, NULL);
INSERT INTO public.idemkit_records VALUES ('\x335afe71e041ee50184ded30f9921b87', '\x283bb9deef02e6843abfb538efa1eca7', '\x6a6f621f636865636b6f75741f6a6f6220707572676564', '\x0000000000000000000000000000000000000000000000000000000000000000', 1006151793779693507, NULL, 4952304697671102, '\x', 1798704697367526, 1, NULL);

INSERT INTO public.idemkit_steps VALUES ('\xcc39fe3f1766e71f1bb97861f4a09db6', '\x', 1798704696890873, '\x04210c130cea8b909eb105af7a19d3ba0f8112105d');
INSERT INTO public.idemkit_steps VALUES ('\xcc39fe3f1766e71f1bb97861f4a09db6', '\x72c3a97365727665', 1798704696900562, '\x03226f6c642225010e83');
INSERT INTO public.idemkit_steps VALUES ('\xcc39fe3f1766e71f1bb97861f4a09db6', '\x636861726765', 1798704696910915, '\x03226f6c6422e9b4c1ec');
INSERT INTO public.idemkit_steps VALUES ('\xce31775ceba9467e0d1fbede531d25b6', '\x', 1798704696938738, '\x0471ba910b1a733b3177a33748c6b73dccf501796c');
INSERT INTO public.idemkit_steps VALUES ('\xce31775ceba9467e0d1fbede531d25b6', '\x72c3a97365727665', 1798704696958971, '\x03226f6c6422330573ad');
INSERT INTO public.idemkit_steps VALUES ('\x04f759621ec3736165c2866f8ca06b39', '\x', 1798704697030605, '\x04a1f2ff0a66571701db86169f8370491f611e6b0e');
INSERT INTO public.idemkit_steps VALUES ('\x04f759621ec3736165c2866f8ca06b39', '\x72c3a97365727665', 1798704697039137, '\x0580e6132d51e0102cc40380421c90481e8d1d2bde13108970e5b3ff7fd4f00c0138ad5c70b389f13008afa089c392f2f09d319c87b07dbca870d2');
INSERT INTO public.idemkit_steps VALUES ('\x04f759621ec3736165c2866f8ca06b39', '\x636861726765', 1798704697046855, '\x0580e6132db16e43856e74b1ec9b34a8f7c814c0adfc0d55ff503245d3aecd57daf94eb1ab2981da81c6fdc6a8c45f69e4ce801fc893668b443466');
INSERT INTO public.idemkit_steps VALUES ('\x524112fb5a4b9b2ed452891c5d414e3e', '\x', 1798704697071013, '\x049f85a0aeaa0c06aa10dd08214c4fecb0567492ee');
INSERT INTO public.idemkit_steps VALUES ('\x524112fb5a4b9b2ed452891c5d414e3e', '\x72c3a97365727665', 1798704697081058, '\x0580e6132dfdce6e3e6126f8f9a0124d9e16fb7e6ec72d0af67ed2030b4d1670be6910b13da07e55f014e1fb511a87bbea0c68a587d4145bf50d3d');
INSERT INTO public.idemkit_steps VALUES ('\xbd3e03488e3515e4eb9093916b6b75b1', '\x', 1798704697094987, '\x046f25ed730566a42b9e247e71d1a4e8a8463344d2');
INSERT INTO public.idemkit_steps VALUES ('\xbd3e03488e3515e4eb9093916b6b75b1', '\x72c3a97365727665', 1798704697098733, '\x03226f6c64224ac0829c');
INSERT INTO public.idemkit_steps VALUES ('\xbd3e03488e3515e4eb9093916b6b75b1', '\x636861726765', 1798704697105247, '\x03226f6c642208b06518');
INSERT INTO public.idemkit_steps VALUES ('\xd556c9f805d0d08b1453b9ea48eecad5', '\x', 1798704697116471, '\x04568b3715b39df400cea53c47264a79414207a5b6');
INSERT INTO public.idemkit_steps VALUES ('\xd556c9f805d0d08b1453b9ea48eecad5', '\x72c3a97365727665', 1798704697132584, '\x03226f6c6422e8896474');
INSERT INTO public.idemkit_steps VALUES ('\xb7545cc9c723c54ea2e4d265bddc610d', '\x', 1798704697165820, '\x04f4399c748d88da0c404934c45f181db006226a6f6220646f6e65228c321569ef71ce89');
INSERT INTO public.idemkit_steps VALUES ('\xb7545cc9c723c54ea2e4d265bddc610d', '\x72c3a97365727665', 1798704697179462, '\x03226f6c64221adc6caa');
INSERT INTO public.idemkit_steps VALUES ('\xb7545cc9c723c54ea2e4d265bddc610d', '\x636861726765', 1798704697181345, '\x03226f6c64220bb81964');
INSERT INTO public.idemkit_steps VALUES ('\x7f41c669a847a9a71d46d972c88416ed', '\x', 1798704697257296, '\x041916fb059f5fb3263496819fab6b693606226a6f62206f776564225a480907a0da4f27');
INSERT INTO public.idemkit_steps VALUES ('\x7f41c669a847a9a71d46d972c88416ed', '\x72c3a97365727665', 1798704697262952, '\x03226f6c6422049ec89c');
INSERT INTO public.idemkit_steps VALUES ('\x7f41c669a847a9a73a4dbafd31146b2c', '\x636865636b6f7574', 1798704697282790, '\x07645cd6c3');
INSERT INTO public.idemkit_steps VALUES ('\x3dd70a01a0a045f7a6e02ca5d1893c9f', '\x', 1798704697306824, '\x045880f4ba0f1117e3d29834994509caad06226a6f622063616e63656c6c656422e8b82f0d4717f63f');
INSERT INTO public.idemkit_steps VALUES ('\x3dd70a01a0a045f7a6e02ca5d1893c9f', '\x72c3a97365727665', 1798704697332785, '\x03226f6c64227b563000');
INSERT INTO public.idemkit_steps VALUES ('\x3dd70a01a0a045f7d59d6be7628669ef', '\x636865636b6f7574', 1798704697342398, '\x075793ba50');
INSERT INTO public.idemkit_steps VALUES ('\x8a1689bd93f6fd01e2b95086ab1a4fd9', '\x', 1798704697453675, '\x048e426b2380634b5e761f905da6b098b806226a6f6220717565756564227ec2bc7d0eb53a3d');
INSERT INTO public.idemkit_steps VALUES ('\x7e98055706d3d039d19403076514abe1', '\x', 1798704697492997, '\x04c5b6715c93502c8d7de39295a11428f90580e6132d7a054f4ab3a75b67aec3fa26ae85308442ff92f1f6c12a238c4a34f250186ebcb3c9acedb65f9883b4363422134ae2cbca3686bfdf4d88742a290415b93a315a8dc120abb455');
INSERT INTO public.idemkit_steps VALUES ('\x7e98055706d3d039d19403076514abe1', '\x72c3a97365727665', 1798704697507777, '\x0580e6132db3890ab63c1f3a13bf40ee772e643e28cae125129b94638bac3d35156d25c946ef8f09df052a009c4e497456170387e077a4b8378291');
INSERT INTO public.idemkit_steps VALUES ('\x7e98055706d3d0398a233f5396b448e5', '\x636865636b6f7574', 1798704697537086, '\x0580e6132dfc29a6696156478bfcdb9e039961e390225e50821c32282f784e47de05caab4d1b75e791ed1cda523689da2dc3ebba2727');
INSERT INTO public.idemkit_steps VALUES ('\x0f54feaf16af3dd1dd65d40c4003151d', '\x', 1798704697546225, '\x04a11b86ed59dab98bc8b23714d5deb28506226a6f62207061726b656422280649456957a900');
INSERT INTO public.idemkit_steps VALUES ('\x0f54feaf16af3dd1dd65d40c4003151d', '\x72c3a97365727665', 1798704697559190, '\x03226f6c6422dfab010c');
INSERT INTO public.idemkit_steps VALUES ('\x0f54feaf16af3dd1e854b0fe0475e477', '\x636865636b6f7574', 1798704697579154, '\x07e9442c15');

ALTER TABLE ONLY public.idemkit_format
    ADD CONSTRAINT idemkit_format_pkey PRIMARY KEY (version);

ALTER TABLE ONLY public.idemkit_jobs
    ADD CONSTRAINT idemkit_jobs_pkey PRIMARY KEY (digest);

ALTER TABLE ONLY public.idemkit_records
    ADD CONSTRAINT idemkit_records_pkey PRIMARY KEY (digest);

ALTER TABLE ONLY public.idemkit_steps
    ADD CONSTRAINT idemkit_steps_pkey PRIMARY KEY (record, name);

CREATE INDEX idemkit_jobs_due ON public.idemkit_jobs USING btree (job, due);

CREATE INDEX idemkit_records_expires ON public.idemkit_records USING btree (expires);

ALTER TABLE ONLY public.idemkit_steps
    ADD CONSTRAINT idemkit_steps_record_fkey FOREIGN KEY (record) REFERENCES public.idemkit_records(digest) ON DELETE CASCADE;

