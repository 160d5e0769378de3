-- keep_last through the time's index: what goes, and how little is read.
\ir ../lib/agreement.sql
SELECT no_plan();

CREATE TABLE log (id int PRIMARY KEY, at timestamptz);
CREATE INDEX ON log (at);
INSERT INTO log SELECT n, ago(100 - n) FROM generate_series(1, 20) n;
INSERT INTO log VALUES (21, NULL), (22, '2999-01-01');
ANALYZE log;
SELECT retention_add_policy('log', time_column => 'at', keep_last => 3, batch_rows => 4), retention_hold('log', 'case', 'id IN (2, 19)') \gset
CALL takes('log', 'rows=16 skipped=3', '2 18 19 20 21 22', 'a capped log keeps its newest rows');
SELECT matches(method, '^sweep', 'and is swept') FROM last_pass;
SELECT is(reason, 'not kept', 'with the reason of a plan') FROM last_audit;

INSERT INTO log SELECT n, ago(1) FROM generate_series(31, 35) n;
CALL takes('log', 'rows=4 skipped=4', '2 19 21 22 33 34 35', 'the key decides among rows of one time');

CREATE TABLE readings (sensor int, at timestamptz);
CREATE INDEX ON readings (sensor, at);
SELECT retention_add_policy('readings', dataset_by => 'sensor', time_column => 'at', keep_last => 3, expire_after => '30d') \gset
CREATE FUNCTION buffers(fresh int) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    before bigint;
BEGIN
    TRUNCATE readings;
    INSERT INTO readings SELECT n % 10, t0() - n * interval '1 s' FROM generate_series(1, fresh) n;
    INSERT INTO readings VALUES (1, ago(40)), (10, ago(40)), (10, ago(41)), (10, ago(42)), (10, ago(1)), (10, NULL);
    ANALYZE readings;
    before := pg_stat_get_xact_blocks_fetched('readings'::regclass) + pg_stat_get_xact_blocks_fetched('readings_sensor_at_idx'::regclass);
    ASSERT (SELECT (row_count, skipped_count) = (2::bigint, 1::bigint) FROM retention_apply('readings', as_of => t0()));
    RETURN pg_stat_get_xact_blocks_fetched('readings'::regclass) + pg_stat_get_xact_blocks_fetched('readings_sensor_at_idx'::regclass) - before;
END $$;
SELECT cmp_ok(buffers(200000), '<=', 2 * buffers(20000), 'with little to do, ten times the rows take at most twice the buffers');

SELECT * FROM finish();
