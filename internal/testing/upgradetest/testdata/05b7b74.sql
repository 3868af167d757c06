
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
    response bytea
);

INSERT INTO public.calls VALUES ('done', 'handler', '');
INSERT INTO public.calls VALUES ('fólded, fólded', 'handler', '');
INSERT INTO public.calls VALUES ('purged', 'handler', '');
INSERT INTO public.calls VALUES ('interrupted', 'handler', '');

INSERT INTO public.idemkit_format VALUES (1);

INSERT INTO public.idemkit_records VALUES ('\xd3dde8c20d0c7f132d7ccade6506cde6', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x646f6e65', '\xe0eacc6aa7fce086c2f23f79332665badc63790888f557f097ed486bc68a988c', 3587227188634716531, NULL, 4952304659341745, '\x01c901010c436f6e74656e742d547970650219746578742f706c61696e3b20636861727365743d7574662d386f6c647e18fd35');
INSERT INTO public.idemkit_records VALUES ('\x8243c916a6ef78c73ddbb6d9029f8780', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x66c3b36c6465642c2066c3b36c646564', '\xe0eacc6aa7fce086c2f23f79332665badc63790888f557f097ed486bc68a988c', 1927588282948208279, NULL, 4952304659345774, '\x01c901010c436f6e74656e742d547970650219746578742f706c61696e3b20636861727365743d7574662d386f6c647e18fd35');
INSERT INTO public.idemkit_records VALUES ('\x9f45117aa7c477e7477a6d6ae7ecac01', '\x24d4b96f58da6d4a8512313bbd02a28e', '\x696e746572727570746564', '\xe0eacc6aa7fce086c2f23f79332665badc63790888f557f097ed486bc68a988c', 7448940563051652031, 1798704660348985, 4952304660348985, NULL);
INSERT INTO public.idemkit_records VALUES ('\x7839289a6b2ef9069a5cc674a6309a95', '\x283bb9deef02e6843abfb538efa1eca7', '\x707572676564', '\xe0eacc6aa7fce086c2f23f79332665badc63790888f557f097ed486bc68a988c', 5575799052120918545, NULL, 4952304659348159, '\x');

ALTER TABLE ONLY public.idemkit_format
    ADD CONSTRAINT idemkit_format_pkey PRIMARY KEY (version);

ALTER TABLE ONLY public.idemkit_records
    ADD CONSTRAINT idemkit_records_pkey PRIMARY KEY (digest);

CREATE INDEX idemkit_records_expires ON public.idemkit_records USING btree (expires);

