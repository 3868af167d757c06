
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
INSERT INTO public.calls VALUES ('steps done', 'réserve', '310e8d85-ac48-41b2-b7b6-5924538fce13');
INSERT INTO public.calls VALUES ('steps done', 'charge', '18e80b87-3bda-459d-8c84-0375dc0bc8ff');
INSERT INTO public.calls VALUES ('steps half', 'handler', '');
INSERT INTO public.calls VALUES ('steps half', 'réserve', '25db26b7-ecc0-4854-ae65-295afafc368a');
INSERT INTO public.calls VALUES ('steps half', 'charge', 'e62a6765-943c-4bba-80be-a48a4e127f53');
INSERT INTO public.calls VALUES ('steps purged', 'handler', '');
INSERT INTO public.calls VALUES ('steps purged', 'réserve', '263e1f6f-dc8a-47f3-a7fb-ec9c9499eb24');
INSERT INTO public.calls VALUES ('steps purged', 'charge', '56cb25c1-adb5-4397-81c0-06f51865e2fd');
INSERT INTO public.calls VALUES ('steps sealed done', 'handler', '');
INSERT INTO public.calls VALUES ('steps sealed done', 'réserve', 'eff4be8d-96f0-4509-bc5e-8a368be98948');
INSERT INTO public.calls VALUES ('steps sealed done', 'charge', '71f610e2-ebe0-4c21-83a5-bc520069dfe4');
INSERT INTO public.calls VALUES ('steps sealed half', 'handler', '');
INSERT INTO public.calls VALUES ('steps sealed half', 'réserve', '757784c8-9ca5-4421-a7b1-701492ff6701');
INSERT INTO public.calls VALUES ('steps sealed half', 'charge', '7b252314-2706-4ddf-87d3-31a3e6fbfe86');
INSERT INTO public.calls VALUES ('do done', 'réserve', '6a0ae462-cf0c-4bd7-9fab-865d4d64df8b');
INSERT INTO public.calls VALUES ('do done', 'charge', 'e70772cb-e241-498e-b574-01afdebe010a');
INSERT INTO public.calls VALUES ('do half', 'réserve', '0d75efc8-d9a7-4d62-8d83-1cbbd0ed5e07');
INSERT INTO public.calls VALUES ('do half', 'charge', '22c1425a-864e-4c1a-870c-344da8d798cb');

INSERT INTO public.idemkit_format VALUES (1);

INSERT INTO public.idemkit_records VALUES ('\xd3dde8c20d0c7f132d7ccade6506cde6', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x646f6e65', '\xe0eacc6aa7fce086c2f23f79332665badc63790888f557f097ed486bc68a988c', 1205920566060090041, NULL, 4952304675449693, '\x01c901010c436f6e74656e742d547970650219746578742f706c61696e3b20636861727365743d7574662d386f6c647e18fd35', 1798704675432040, 1, '\x504f5354202f6f7264657273');
INSERT INTO public.idemkit_records VALUES ('\x8243c916a6ef78c73ddbb6d9029f8780', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x66c3b36c6465642c2066c3b36c646564', '\x0000000000000000000000000000000000000000000000000000000000000000', 7827927602508648523, 1798704675457910, 1798704675458910, NULL, 1798704675457910, 1, NULL);
INSERT INTO public.idemkit_records VALUES ('\x7ddd13c92588dcda53d5c0b01a7715d6', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x66c3b36c646564', '\xe0eacc6aa7fce086c2f23f79332665badc63790888f557f097ed486bc68a988c', 7138264562542928541, NULL, 4952304675467819, '\x01c901010c436f6e74656e742d547970650219746578742f706c61696e3b20636861727365743d7574662d386f6c647e18fd35', 1798704675459325, 1, '\x504f5354202f6f7264657273');
INSERT INTO public.idemkit_records VALUES ('\x9f45117aa7c477e7477a6d6ae7ecac01', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x696e746572727570746564', '\xe0eacc6aa7fce086c2f23f79332665badc63790888f557f097ed486bc68a988c', 1357984362011581457, 1798704676472150, 4952304676472150, NULL, 1798704675472150, 1, '\x504f5354202f6f7264657273');
INSERT INTO public.idemkit_records VALUES ('\xcc39fe3f1766e71f1bb97861f4a09db6', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x737465707320646f6e65', '\xe0eacc6aa7fce086c2f23f79332665badc63790888f557f097ed486bc68a988c', 3127337928438624041, NULL, 4952304675489494, '\x01c901010c436f6e74656e742d547970650219746578742f706c61696e3b20636861727365743d7574662d386f6c647e18fd35', 1798704675473276, 1, '\x504f5354202f6f7264657273');
INSERT INTO public.idemkit_records VALUES ('\xce31775ceba9467e0d1fbede531d25b6', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x73746570732068616c66', '\xe0eacc6aa7fce086c2f23f79332665badc63790888f557f097ed486bc68a988c', 1572703013857856715, 1798704675523134, 4952304675523134, NULL, 1798704675494654, 1, '\x504f5354202f6f7264657273');
INSERT INTO public.idemkit_records VALUES ('\x04f759621ec3736165c2866f8ca06b39', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x7374657073207365616c656420646f6e65', '\x006b6579656480e6132df8728629e6588f22fbd1282fa3379fc3979f8b8992dd', 9185055913556098577, NULL, 4952304675588936, '\x0580e6132dc560bb35653a9bc519b972bb3ac346e5575a9fd2296162e39e5828996c9242c319c11345d2402d53e038d365e4028927f6119590fd600a33ebef4947490baef4b7c8721ede8cc8f851b0b0cc840d353ea5edd1c21af89e69fa8fff5e3335fc', 1798704675564193, 1, NULL);
INSERT INTO public.idemkit_records VALUES ('\x524112fb5a4b9b2ed452891c5d414e3e', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x7374657073207365616c65642068616c66', '\x006b6579656480e6132ddba083a0b3f52f9e2b82dec5f24a953b7da090e03645', 3598880451465697661, 1798704675608061, 4952304675608061, NULL, 1798704675591148, 1, NULL);
INSERT INTO public.idemkit_records VALUES ('\xbd3e03488e3515e4eb9093916b6b75b1', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x646f1f646f20646f6e65', '\xe3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855', 5793191297323100277, NULL, 4952304675630858, '\x02226f6c64221b7df33d', 1798704675610928, 1, NULL);
INSERT INTO public.idemkit_records VALUES ('\xd556c9f805d0d08b1453b9ea48eecad5', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x646f1f646f2068616c66', '\xe3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855', 2658429662059830427, 1798704675643555, 4952304675643555, NULL, 1798704675634257, 1, NULL);
INSERT INTO public.idemkit_records VALUES ('\x7839289a6b2ef9069a5cc674a6309a95', '\x283bb9deef02e6843abfb538efa1eca7', '\x707572676564', '\x0000000000000000000000000000000000000000000000000000000000000000', 8451384833266433669, NULL, 4952304675471268, '\x', 1798704675470068, 1, NULL);
INSERT INTO public.idemkit_records VALUES ('\x84ad04f171b30f044522d76fcd321401', '\x283bb9deef02e6843abfb538efa1eca7', '\x737465707320707572676564', '\x0000000000000000000000000000000000000000000000000000000000000000', 1221572593471734989, NULL, 4952304675558462, '\x', 1798704675528537, 1, NULL);

INSERT INTO public.idemkit_steps VALUES ('\xcc39fe3f1766e71f1bb97861f4a09db6', '\x', 1798704675477794, '\x043a6617ea0b50fb1a01dc2ac17828f738b224b322');
INSERT INTO public.idemkit_steps VALUES ('\xcc39fe3f1766e71f1bb97861f4a09db6', '\x72c3a97365727665', 1798704675486756, '\x03226f6c6422055cac85');
INSERT INTO public.idemkit_steps VALUES ('\xcc39fe3f1766e71f1bb97861f4a09db6', '\x636861726765', 1798704675488784, '\x03226f6c6422fbf0601f');
INSERT INTO public.idemkit_steps VALUES ('\xce31775ceba9467e0d1fbede531d25b6', '\x', 1798704675500972, '\x04c4936e9069aae9feb2b62b54a72214d426bb5fa1');
INSERT INTO public.idemkit_steps VALUES ('\xce31775ceba9467e0d1fbede531d25b6', '\x72c3a97365727665', 1798704675514975, '\x03226f6c642291abdc7f');
INSERT INTO public.idemkit_steps VALUES ('\x04f759621ec3736165c2866f8ca06b39', '\x', 1798704675574909, '\x04aa2e0abc9506710b94e6ac476cc6e804beb62d26');
INSERT INTO public.idemkit_steps VALUES ('\x04f759621ec3736165c2866f8ca06b39', '\x72c3a97365727665', 1798704675578781, '\x0580e6132d13a04668766f9a2741dd70d3a8b486484c28655b3e82ad43a587b8ec3c9099a6556c466b09f5a34ddd48c26f80242f403d9cf6280209');
INSERT INTO public.idemkit_steps VALUES ('\x04f759621ec3736165c2866f8ca06b39', '\x636861726765', 1798704675585700, '\x0580e6132de52157a6dbd5771eb69896688e6a47dc5c7106b1d37fa142aad08f267edb2ed4d5ebd7dfd667e90cef4f89f01760d1b9a27c38d325a9');
INSERT INTO public.idemkit_steps VALUES ('\x524112fb5a4b9b2ed452891c5d414e3e', '\x', 1798704675598122, '\x04d9e828d305c43efb42e579cf1b25c4c066958e35');
INSERT INTO public.idemkit_steps VALUES ('\x524112fb5a4b9b2ed452891c5d414e3e', '\x72c3a97365727665', 1798704675602932, '\x0580e6132d554d1a54440f0dfc67330ee2a7b6c4b4390fdfda48402a05669bdba6060154d2c4cf2e93988bd7167a7f24b25e76e6a42eb55ebe40ea');
INSERT INTO public.idemkit_steps VALUES ('\xbd3e03488e3515e4eb9093916b6b75b1', '\x', 1798704675614888, '\x04975f7b8f18b1c2a9d23cedd04f9ba1e5f2b7b8e4');
INSERT INTO public.idemkit_steps VALUES ('\xbd3e03488e3515e4eb9093916b6b75b1', '\x72c3a97365727665', 1798704675623192, '\x03226f6c64224bd48f35');
INSERT INTO public.idemkit_steps VALUES ('\xbd3e03488e3515e4eb9093916b6b75b1', '\x636861726765', 1798704675629039, '\x03226f6c6422b2448df9');
INSERT INTO public.idemkit_steps VALUES ('\xd556c9f805d0d08b1453b9ea48eecad5', '\x', 1798704675637078, '\x04764f26094e18051d0a6ed12e913561812c2a945c');
INSERT INTO public.idemkit_steps VALUES ('\xd556c9f805d0d08b1453b9ea48eecad5', '\x72c3a97365727665', 1798704675640817, '\x03226f6c6422fc2904b6');

ALTER TABLE ONLY public.idemkit_format
    ADD CONSTRAINT idemkit_format_pkey PRIMARY KEY (version);

ALTER TABLE ONLY public.idemkit_records
    ADD CONSTRAINT idemkit_records_pkey PRIMARY KEY (digest);

ALTER TABLE ONLY public.idemkit_steps
    ADD CONSTRAINT idemkit_steps_pkey PRIMARY KEY (record, name);

CREATE INDEX idemkit_records_expires ON public.idemkit_records USING btree (expires);

ALTER TABLE ONLY public.idemkit_steps
    ADD CONSTRAINT idemkit_steps_record_fkey FOREIGN KEY (record) REFERENCES public.idemkit_records(digest) ON DELETE CASCADE;

