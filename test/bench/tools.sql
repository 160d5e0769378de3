-- The data, the DELETE loop and the checks that the cases share.

CREATE SCHEMA bench;
CREATE EXTENSION pg_prewarm SCHEMA bench;

-- Rows of about 120 bytes, spread evenly over 400 days from 2025-01-01, in runs of 20 for 25 tenants.
CREATE FUNCTION events(total bigint)
RETURNS TABLE (id bigint, ts timestamptz, day text, tenant integer, payload text)
LANGUAGE sql STABLE AS $$
	SELECT n, at, to_char(at, 'YYYYMMDD'), (n / 20 % 25)::integer, rpad(n::text, 64, 'payload')
	FROM (SELECT n, to_timestamp(1735689600 + (n - 0.5::float8) * 400 * 86400 / total) AS at
		  FROM (SELECT generate_series(1, total) AS n) numbers) times
$$;

-- Leaves of t that cover the same days.  Those of whole days are named as pg_partman would.
CREATE PROCEDURE bench.add_leaves(total integer) LANGUAGE plpgsql AS $$
DECLARE
	span interval := interval '9600 hours' / total;
	start timestamptz := '2025-01-01Z';
BEGIN
	FOR n IN 1..total LOOP
		EXECUTE format('CREATE TABLE %I PARTITION OF t FOR VALUES FROM (%L) TO (%L)',
			't_p' || to_char(start, CASE WHEN 400 % total = 0 THEN 'YYYY_MM_DD' ELSE 'YYYY_MM_DD_HH24MI' END),
			start, start + span);
		start := start + span;
		COMMIT;
	END LOOP;
END
$$;

-- Each batch is a range of the time's index, and starts where the last one ended.
CREATE PROCEDURE bench.delete_by_keyset(cutoff timestamptz) LANGUAGE plpgsql AS $$
DECLARE
	done timestamptz := '-infinity';
	next timestamptz;
BEGIN
	WHILE done < cutoff LOOP
		next := least((SELECT ts FROM t WHERE ts > done ORDER BY ts OFFSET 9999 LIMIT 1), cutoff);
		DELETE FROM t WHERE ts > done AND ts <= next;
		done := next;
		COMMIT;
	END LOOP;
END
$$;

CREATE PROCEDURE bench.keep_committing() LANGUAGE plpgsql AS $$
BEGIN
	LOOP
		PERFORM pg_current_xact_id();
		COMMIT;
		PERFORM pg_sleep(0.01);
	END LOOP;
END
$$;

-- What this backend has used so far.
CREATE FUNCTION bench.cpu_milliseconds() RETURNS numeric LANGUAGE sql AS $$
	SELECT split_part(pg_read_file('/proc/self/schedstat'), ' ', 1)::numeric / 1000000
$$;

CREATE PROCEDURE bench.prewarm() LANGUAGE sql AS $$
	SELECT count(bench.pg_prewarm(oid)) FROM pg_class
	WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'i')
$$;

-- Each table's count of rows, and a sum over all their columns.
CREATE FUNCTION bench.contents() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	name name;
	one text;
	contents text;
BEGIN
	FOR name IN SELECT relname FROM pg_class
				WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p') AND NOT relispartition
				ORDER BY 1
	LOOP
		EXECUTE format('SELECT format(''%%s rows of %%s (%%s)'', count(*), $1, sum(hash_record(r))) FROM %I r', name)
			INTO one USING name;
		contents := concat_ws(', ', contents, one);
	END LOOP;
	RETURN contents;
END
$$;

-- Keeps a core busy for "burst", so many times within "span", and touches no table.
CREATE PROCEDURE bench.compute(burst interval, times integer, span interval) LANGUAGE plpgsql AS $$
DECLARE
	ends timestamptz;
BEGIN
	FOR i IN 1..times LOOP
		ends := clock_timestamp() + burst;
		WHILE clock_timestamp() < ends LOOP
		END LOOP;
		PERFORM pg_sleep_until(now() + span * i / times);
	END LOOP;
END
$$;
