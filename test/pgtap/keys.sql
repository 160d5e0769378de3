-- Keys of many types, under many kinds of index.
-- requires: citext
\ir ../lib/agreement.sql
SELECT no_plan();

CREATE SCHEMA ext;
CREATE EXTENSION citext SCHEMA ext;
CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0);
CREATE TYPE pair AS (a int, b int);
CREATE FUNCTION ext.lower_case(text) RETURNS text IMMUTABLE LANGUAGE sql RETURN lower($1);

-- Three values, smallest first, of which the first has two spellings.  Only the last is to stay.
CREATE FUNCTION keyed(type text, vals text[], index text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    outcome text;
BEGIN
    EXECUTE format('CREATE TABLE runs AS SELECT id, v::%s AS k, t0() AS at FROM unnest($1) WITH ORDINALITY u (v, id)', type) USING vals;
    CREATE TABLE notes AS TABLE runs;
    EXECUTE coalesce('CREATE INDEX ON runs ' || index, '');
    BEGIN
        PERFORM retention_add_policy('runs', partition_by => 'k', keep_last => 1, batch_rows => 1), retention_add_related('runs', 'notes');
        outcome := concat_ws(', ', predicted('runs'), applied('runs'), remaining('runs'), remaining('notes'));
        RAISE SQLSTATE 'UNDO0';
    EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
    END;
    PERFORM retention_add_policy('runs', dataset_by => 'k', time_column => 'at', expire_after => '0s');
    PERFORM retention_set_override('runs', jsonb_build_object('k', k), forever => true) FROM runs WHERE id = 2;
    outcome := concat_ws(', ', outcome, applied('runs'), remaining('runs'));
    DROP TABLE runs, notes;
    RETURN outcome;
EXCEPTION WHEN OTHERS THEN
    RETURN SQLERRM;
END $$;

SELECT is(keyed(type, vals, index), 'partitions=2 rows=3 related=3, partitions=2 rows=3 related=3, 4, 4, rows=2, 1 2', concat_ws(' ', type, index))
FROM (VALUES ('ext.citext', '{a,A,b,C}'::text[]), ('char(4)', '{a,"a ",b,c}'), ('varchar', ARRAY['', '', '''', '\']), ('name', '{a,a,b,c}'),
             ('float8', '{0,-0,Infinity,NaN}'), ('numeric', '{1,1.00,2,NaN}'), ('positive', '{1,1,2,10}'), ('money', '{1,1,2,3}'),
             ('interval', '{1 day,24 hours,2 days,1 mon}'), ('timestamptz', '{-infinity,-infinity,2020-01-01,2021-01-01}'),
             ('bytea', ARRAY['\x00', '\x00', '\x01', '\xff']), ('inet', '{10.0.0.1,10.0.0.1/32,10.0.0.9,10.0.0.10}'),
             ('jsonb', ARRAY['"a"', '"a"', '1', '{"a": 1}']), ('int[]', ARRAY['{}', '{}', '{1}', '{1,NULL}']), ('bit(2)', '{00,00,01,11}'),
             ('pair', ARRAY['(1,)', '(1,)', '(2,1)', '(,)']), ('int4range', ARRAY['[1,2]', '[1,3)', '[2,3)', '[3,)'])) t (type, vals),
     unnest(ARRAY[NULL, '(k DESC)']) index;

SELECT is(keyed('text', '{a,a,b,c}', index), 'partitions=2 rows=3 related=3, partitions=2 rows=3 related=3, 4, 4, rows=2, 1 2', index)
FROM unnest(ARRAY['(k) WHERE id > 2', '(k text_pattern_ops)', 'USING hash (k)', 'USING brin (k)', '(ext.lower_case(k))', '(k COLLATE "C" NULLS FIRST, id)',
                  '(id, k)', '(at DESC)', '(at) WHERE id > 3', '(id) INCLUDE (k)']) index;

-- Leaves whose columns and indexes differ from their parent's
CREATE TABLE loads (id int, junk int, source text, run int) PARTITION BY LIST (source);
ALTER TABLE loads DROP junk;
CREATE TABLE loads_a (run int, source text, id int);
CREATE TABLE loads_b PARTITION OF loads DEFAULT;
ALTER TABLE loads ATTACH PARTITION loads_a FOR VALUES IN ('a');
CREATE INDEX ON loads_a (run);
CREATE INDEX ON loads_b (run DESC);
INSERT INTO loads VALUES (1, 'a', 1), (2, 'b', 1), (3, 'a', 3), (4, NULL, 2), (5, 'a', NULL);
SELECT retention_add_policy('loads', partition_by => 'run', keep_last => 1) \gset
CALL takes('loads', 'partitions=3 rows=4', '3', 'a partition may span leaves of any layout');

CREATE TABLE blobs (id int, hash bytea, at timestamptz);
INSERT INTO blobs VALUES (1, '\x41', '2020-01-01 00:00+00');
SELECT retention_add_policy('blobs', dataset_by => 'hash', partition_by => 'at', expire_after => '1d', time_zone => 'UTC') \gset
SET bytea_output = 'escape'; SET TimeZone = 'Asia/Tokyo';
SELECT applied('blobs') \gset
SELECT is(dataset_key || partition_key, '{"hash": "\\x41", "at": "2020-01-01T00:00:00+00:00"}', 'keys are spelt alike for every caller') FROM last_audit;

SELECT * FROM finish();
