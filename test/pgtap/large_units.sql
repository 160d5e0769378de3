-- Units that span batches, and units that change while a pass runs.
\ir ../lib/agreement.sql
SELECT no_plan();

-- Notes the transaction of each delete.  Deleting a row runs the SQL that "hooks" has for it.
CREATE TABLE hooks (id int, command text);
CREATE TABLE tap.deletes (xact xid8, relation text);
CREATE FUNCTION watch() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO deletes VALUES (pg_current_xact_id(), TG_TABLE_NAME);
    EXECUTE coalesce((SELECT command FROM hooks WHERE id = OLD.id), '');
    RETURN NULL;
END $$;
CREATE VIEW largest_batch AS SELECT max(count) AS rows FROM (SELECT count(*) FROM deletes GROUP BY xact) b;

-- Runs 1 to 3 have "size" rows each, with the ids 100 run + n.
CREATE PROCEDURE refill(size int) LANGUAGE plpgsql AS $$
BEGIN
    DROP TABLE IF EXISTS samples, readings;
    TRUNCATE hooks, deletes;
    CREATE TABLE samples AS SELECT 100 * run + n AS id, run, ago(50 - run) AS at, false AS pinned
    FROM generate_series(1, 3) run, generate_series(1, size) n;
    CREATE TRIGGER watch AFTER DELETE ON samples FOR EACH ROW EXECUTE FUNCTION watch();
    PERFORM retention_add_policy('samples', partition_by => 'run', time_column => 'at', expire_after => '30d', keep_last => 1,
                                 keep_if => 'pinned', batch_rows => 4);
END $$;

CALL refill(3);
CALL retention_apply_batched('samples', t0());
SELECT is(rows, 3::bigint, 'a unit that fits in a batch is not split') FROM largest_batch;
CALL refill(10);
CALL retention_apply_batched('samples', t0());
SELECT cmp_ok(rows, '<=', 4::bigint, 'a larger one is') FROM largest_batch;
SELECT results_eq('SELECT row_count FROM last_audit', 'VALUES (10::bigint), (10)', 'and has one row in the audit');
SELECT is_empty('SELECT FROM retention_runs', 'once it is gone, nothing is recorded as started');

CALL refill(1);
CREATE TABLE readings AS SELECT -n AS id, 1 + n % 3 AS run FROM generate_series(1, 90) n;
CREATE TRIGGER watch AFTER DELETE ON readings FOR EACH ROW EXECUTE FUNCTION watch();
INSERT INTO hooks VALUES (101, $$SELECT 1 / (count(*) = 0)::int FROM readings WHERE run = 1$$);
SELECT retention_add_related('samples', 'readings') \gset
CALL retention_apply_batched('samples', t0());
SELECT is((recorded())[1], 'partitions=2 rows=2 related=60', 'a run''s related rows are more than a batch, and none outlives it');
SELECT is(rows, 31::bigint, 'they go in one batch with their unit, and no other unit does') FROM largest_batch;

-- Leaves run 1 half purged.
CREATE PROCEDURE half_purge() LANGUAGE plpgsql AS $$
BEGIN
    CALL refill(10);
    INSERT INTO hooks VALUES (103, 'SELECT retention_pause()');
    CALL retention_apply_batched('samples', t0());
    TRUNCATE hooks;
    PERFORM retention_resume();
END $$;

CALL half_purge();
SELECT results_eq('SELECT partition_key, state FROM retention_runs', $$VALUES ('{"run": 1}'::jsonb, 'partly purged')$$, 'an unfinished unit is recorded as started');
SELECT count(*) AS rest FROM samples WHERE run = 1 \gset
DELETE FROM samples WHERE run > 1;
CALL takes('samples', 'partitions=1 rows=' || :rest, '', 'a later pass finishes it without ranking it again');

CALL half_purge();
SELECT count(*) AS rest FROM samples WHERE run = 1 \gset
SELECT retention_hold('samples', 'late', 'id = 110') AS hold \gset
CALL takes('samples', 'partitions=1 rows=10 skipped=' || :rest, NULL, 'unless it is held');
SELECT is(state, 'partly purged', 'and then it stays partly purged') FROM retention_runs;
SELECT retention_release(:hold) \gset
CALL takes('samples', 'partitions=1 rows=' || :rest, NULL, 'until it is released');

CALL half_purge();
UPDATE samples SET pinned = true WHERE id = 110;
CALL takes('samples', 'partitions=1 rows=10', NULL, 'or kept');

CALL half_purge();
INSERT INTO samples VALUES (199, 1, ago(0), false);
CALL takes('samples', 'partitions=2 rows=20', '105 106 107 108 109 110 199', 'or has been refreshed, which makes it the newest');
CALL takes('samples', 'nothing', NULL, 'no later pass goes by the old verdict');

CALL half_purge();
INSERT INTO samples VALUES (199, 1, ago(49), false);
CALL takes('samples', 'partitions=1 rows=10 skipped=7', NULL, 'even an old row that is written since stops it');

-- While the first unit goes, the second changes.
CREATE FUNCTION after(command text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    CALL refill(3);
    CREATE TABLE readings AS SELECT -id AS id, run FROM samples WHERE id % 100 = 1;
    PERFORM retention_add_related('samples', 'readings');
    INSERT INTO hooks VALUES (101, command);
    PERFORM applied('samples');
    RETURN remaining('samples WHERE run = 2') || ', ' || remaining('readings WHERE run = 2');
END $$;
SELECT is(after(command), survivors, description)
FROM (VALUES ('', ', ', 'a unit is judged again before its batch'),
             ('UPDATE samples SET at = t0() WHERE id = 202', '201 202 203, -201', 'a refreshed one stays, with its related rows'),
             ('INSERT INTO samples VALUES (204, 2, t0(), false)', '201 202 203 204, -201', 'so does one with a new row'),
             ('UPDATE samples SET pinned = true WHERE id = 203', '201 202 203, -201', 'one that is now kept'),
             ('DELETE FROM samples WHERE run = 3', '201 202 203, -201', 'and one whose newer unit is gone')) v (command, survivors, description);

-- A row with more related rows than a batch.  A hold on it arrives while they are being deleted.
CREATE TABLE orders (id int PRIMARY KEY, at timestamptz);
CREATE TABLE lines (id int, "order" int REFERENCES orders);
CREATE TRIGGER watch AFTER DELETE ON lines FOR EACH ROW EXECUTE FUNCTION watch();
SELECT retention_add_policy('orders', time_column => 'at', expire_after => '30d', batch_rows => 4),
       retention_add_related('orders', 'lines') \gset
CREATE VIEW started AS
    SELECT partition_key, r.state, problem FROM retention_runs r JOIN retention_health USING (policy) WHERE policy = 'orders';
INSERT INTO orders VALUES (7, ago(40)), (8, ago(39));
INSERT INTO lines SELECT n, 7 + (n > 1020)::int FROM generate_series(1001, 1040) n;
INSERT INTO hooks VALUES (1010, $$SELECT retention_hold('orders', 'late', 'id = 7')$$);
CALL retention_apply_batched('orders', t0());
SELECT is(count(*), 20 * (SELECT count(*) FROM orders), 'a row that stays has all its related rows') FROM lines;
SELECT retention_release(hold_id) FROM retention_holds WHERE relation = 'orders'::regclass \gset
CALL retention_apply_batched('orders', t0());
SELECT is(remaining('orders') || (SELECT count(*) FROM started), '0', 'and none is ever partly purged');

SELECT * FROM finish();
