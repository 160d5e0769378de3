-- The data, the usual DELETE loops and the checks that the cases share.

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

CREATE PROCEDURE bench.delete_by_id(cutoff timestamptz) LANGUAGE plpgsql AS $$
BEGIN
	LOOP
		DELETE FROM t WHERE id IN (SELECT id FROM t WHERE ts <= cutoff LIMIT 10000);
		EXIT WHEN NOT FOUND;
		COMMIT;
	END LOOP;
END
$$;

CREATE PROCEDURE bench.delete_by_ctid(cutoff timestamptz) LANGUAGE plpgsql AS $$
BEGIN
	LOOP
		DELETE FROM t WHERE ctid = ANY (ARRAY(SELECT ctid FROM t WHERE ts <= cutoff LIMIT 10000));
		EXIT WHEN NOT FOUND;
		COMMIT;
	END LOOP;
END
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
