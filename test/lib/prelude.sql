-- Loaded into each pgTAP test's database.  pgTAP and these helpers live in the schema "tap",
-- which leaves "public" to the extension and the test.
CREATE SCHEMA tap;
GRANT USAGE ON SCHEMA tap TO PUBLIC;
CREATE EXTENSION pgtap SCHEMA tap;
ALTER DATABASE :"DBNAME" SET search_path = public, tap;

-- A fixed "now", so that no result depends on the day on which the tests run.
CREATE FUNCTION tap.t0() RETURNS timestamptz
LANGUAGE sql IMMUTABLE
RETURN timestamptz '2026-06-30 12:00:00+00';

-- What is left in a table, as in '1 2 5 NULL': the expression's distinct values, in order.
CREATE FUNCTION tap.remaining(relation text, expression text DEFAULT 'id') RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    survivors text[];
BEGIN
    EXECUTE format('SELECT ARRAY(SELECT kept.item::text FROM (SELECT DISTINCT %s FROM %s) kept (item)
                                 ORDER BY kept.item)', expression, relation)
    INTO survivors;
    RETURN array_to_string(survivors, ' ', 'NULL');
END $$;

-- Runs a real pass as of t0(), and gives the number of rows that it took.
CREATE FUNCTION tap.purged(name text) RETURNS integer
LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT pass.row_count FROM public.retention_apply(name, as_of => tap.t0()) pass LIMIT 1);
END $$;

-- A test that the statement raises an error whose message, detail or hint matches the pattern,
-- in any letter case.  A call of something that the extension lacks does not count as a refusal.
CREATE FUNCTION tap.refuses(statement text, pattern text, description text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    detail text;
    hint text;
    complaint text := 'no error was raised';
BEGIN
    BEGIN
        EXECUTE statement;
    EXCEPTION WHEN OTHERS THEN
        GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
        complaint := SQLERRM;
        IF complaint !~ '^(function|procedure|type) .*retention_.* does not exist' THEN
            RETURN tap.imatches(concat_ws(' ', complaint, detail, hint), pattern, description);
        END IF;
    END;
    RETURN concat_ws(E'\n', tap.fail(description), tap.diag(complaint));
END $$;
