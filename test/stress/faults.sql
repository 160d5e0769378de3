-- Passes of every kind beside an application that writes, refreshes and holds rows.  The
-- application notes what it does in the same transaction, so the notes survive a crash with it.
CREATE SCHEMA chaos;
CREATE SEQUENCE chaos.ids;
CREATE TABLE chaos.written (relation text, row_count bigint);
CREATE TABLE chaos.promised (relation text, id bigint, hold_id bigint);

CREATE TABLE logs (id bigint PRIMARY KEY, at timestamptz, run bigint, note text);
CREATE INDEX ON logs (at);
CREATE TABLE orders (LIKE logs INCLUDING ALL);
CREATE TABLE runs (LIKE logs INCLUDING ALL);
CREATE INDEX ON runs (run);
CREATE TABLE hot (LIKE logs INCLUDING ALL);
CREATE TABLE cold (LIKE logs);
CREATE TABLE people (LIKE logs INCLUDING ALL);
CREATE TABLE days (LIKE logs) PARTITION BY RANGE (at);
CREATE INDEX ON days (id);
CREATE TABLE days_new PARTITION OF days FOR VALUES FROM ('2001-01-01') TO (MAXVALUE);
CREATE TABLE items (id bigint REFERENCES orders);
CREATE INDEX ON items (id);
CREATE TABLE findings (id bigint, run bigint);
CREATE INDEX ON findings (run);

SELECT retention_add_policy(name::regclass, time_column => 'at', expire_after => '1 year', batch_rows => 25,
                            partition_by => CASE name WHEN 'runs' THEN 'run' END,
                            move_to => CASE name WHEN 'hot' THEN 'cold'::regclass END,
                            archive_set => CASE name WHEN 'people' THEN 'note = NULL' END)
FROM unnest('{logs,orders,runs,hot,people,days}'::text[]) name;
SELECT retention_add_related('orders', 'items');
SELECT retention_add_related('runs', 'findings');

CREATE FUNCTION chaos.some_table() RETURNS text
LANGUAGE sql AS $$ SELECT stress.pick('logs', 'orders', 'runs', 'hot', 'people', 'days') $$;

-- Adds rows of one run, with their related rows.
CREATE FUNCTION chaos.add_rows(name text, row_count integer, at timestamptz) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    ids bigint[] := ARRAY(SELECT nextval('chaos.ids') FROM generate_series(1, row_count));
BEGIN
    EXECUTE format('INSERT INTO %I SELECT unnest($1), $2, $1[1], ''personal''', name) USING ids, at;
    INSERT INTO chaos.written VALUES (name, row_count);
    IF name = 'orders' THEN
        INSERT INTO items SELECT unnest(ids || ids);
        INSERT INTO chaos.written VALUES ('items', 2 * row_count);
    ELSIF name = 'runs' THEN
        INSERT INTO findings SELECT unnest(ids), ids[1];
        INSERT INTO chaos.written VALUES ('findings', row_count);
    END IF;
    RETURN ids;
END $$;

CREATE PROCEDURE chaos.refill(name text) LANGUAGE plpgsql AS $$
BEGIN
    IF name = 'days' AND to_regclass('days_old') IS NULL THEN
        CREATE TABLE days_old PARTITION OF days FOR VALUES FROM ('2000-01-01') TO ('2000-02-01');
        COMMIT;
    END IF;
    PERFORM chaos.add_rows(name, stress.roll(1, 60), '2000-01-15') FROM generate_series(1, 6);
    COMMIT;
END $$;

-- Applies policies for ever.  Its application_name tells when it is in a pass.
CREATE PROCEDURE chaos.apply(seed integer) LANGUAGE plpgsql AS $$
DECLARE
    name text;
BEGIN
    PERFORM stress.seed(seed);
    LOOP
        name := chaos.some_table();
        CALL chaos.refill(name);
        SET application_name = 'pass';
        COMMIT;
        IF stress.chance(0.8) THEN
            CALL retention_apply_batched(name);
        ELSE
            PERFORM retention_apply(name);
        END IF;
        SET application_name = 'refill';
        COMMIT;
    END LOOP;
END $$;

CREATE FUNCTION chaos.is_intact(name text, row_id bigint) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    intact boolean;
BEGIN
    EXECUTE format('SELECT EXISTS (SELECT FROM %I WHERE id = $1 AND note IS NOT NULL)', name) INTO intact USING row_id;
    RETURN intact AND (name <> 'orders' OR (SELECT count(*) FROM items WHERE id = row_id) = 2);
END $$;

CREATE PROCEDURE chaos.hold(name text, row_id bigint) LANGUAGE plpgsql AS $$
DECLARE
    hold bigint := retention_hold(CASE WHEN name = 'orders' AND stress.chance(0.5) THEN 'items' ELSE name END::regclass,
                                  'hold ' || nextval('chaos.ids'), 'id = ' || row_id);
BEGIN
    COMMIT;
    INSERT INTO chaos.promised SELECT name, row_id, hold WHERE chaos.is_intact(name, row_id);
END $$;

-- A promise that was broken is left for chaos.problems to find.
CREATE PROCEDURE chaos.release(hold bigint) LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM chaos.promised WHERE hold_id = hold AND chaos.is_intact(relation, id);
    COMMIT;
    PERFORM retention_release(hold);
END $$;

-- Writes for ever, mostly to rows that a pass is about to take.  Writers with odd seeds also hold rows.
CREATE PROCEDURE chaos.write(seed integer) LANGUAGE plpgsql AS $$
DECLARE
    name text;
    row_id bigint;
    hold bigint;
BEGIN
    PERFORM stress.seed(seed);
    LOOP
        name := chaos.some_table();
        EXECUTE format('SELECT id FROM %I WHERE at < ''2001-01-01'' AND note IS NOT NULL ORDER BY random() LIMIT 1', name) INTO row_id;
        COMMIT;
        IF row_id IS NULL AND stress.chance(0.9) THEN
            PERFORM pg_sleep(0.002);
        ELSIF row_id IS NULL THEN
            INSERT INTO chaos.promised SELECT name, unnest(chaos.add_rows(name, 1, now()));
        ELSIF seed % 2 = 0 THEN
            EXECUTE format('UPDATE %I SET at = now() WHERE id = $1 AND note IS NOT NULL RETURNING id', name) INTO row_id USING row_id;
            INSERT INTO chaos.promised SELECT name, row_id WHERE row_id IS NOT NULL;
            PERFORM pg_sleep(random() / 50);
        ELSE
            CALL chaos.hold(name, row_id);
            PERFORM pg_sleep(random() / 20);
        END IF;
        COMMIT;
        hold := (SELECT min(hold_id) FROM retention_holds HAVING count(*) > 2);
        IF seed % 2 = 1 AND hold IS NOT NULL THEN
            CALL chaos.release(hold);
        END IF;
        COMMIT;
    END LOOP;
END $$;

-- Waits for a pass, cancels or terminates it if that is the fault, and returns its process.
CREATE FUNCTION chaos.strike(fault text) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    victim integer;
BEGIN
    LOOP
        SELECT pid INTO victim FROM pg_stat_activity WHERE application_name = 'pass';
        EXIT WHEN FOUND;
        PERFORM pg_sleep(0.005), pg_stat_clear_snapshot();
    END LOOP;
    PERFORM CASE fault WHEN 'cancel' THEN pg_cancel_backend(victim) WHEN 'terminate' THEN pg_terminate_backend(victim) END;
    RETURN victim;
END $$;

CREATE PROCEDURE chaos.stop_writers() LANGUAGE plpgsql AS $$
BEGIN
    LOOP
        PERFORM pg_terminate_backend(pid) FROM pg_stat_activity
        WHERE backend_type = 'client backend' AND pid <> pg_backend_pid();
        EXIT WHEN NOT FOUND;
        PERFORM pg_sleep(0.005), pg_stat_clear_snapshot();
    END LOOP;
END $$;

CREATE VIEW chaos.present (relation, row_count) AS
VALUES ('logs', (SELECT count(*) FROM logs)), ('orders', (SELECT count(*) FROM orders)),
       ('items', (SELECT count(*) FROM items)), ('runs', (SELECT count(*) FROM runs)),
       ('findings', (SELECT count(*) FROM findings)), ('hot', (SELECT count(*) FROM hot)),
       ('people', (SELECT count(note) FROM people)), ('days', (SELECT count(*) FROM days));

-- What must hold whenever no pass is running.
CREATE VIEW chaos.problems AS
SELECT format('%s: %s rows were written, %s are present and %s are in the audit', p.relation, written, p.row_count, audited)
FROM chaos.present p,
     LATERAL (SELECT coalesce(sum(row_count), 0) FROM chaos.written WHERE relation = p.relation) w (written),
     LATERAL (SELECT coalesce(sum(row_count), 0) FROM retention_audit WHERE relation = 'public.' || p.relation) a (audited)
WHERE written <> p.row_count + audited
UNION ALL
SELECT format('%s: row %s was %s, but has gone', relation, id, CASE WHEN hold_id IS NULL THEN 'fresh' ELSE 'held' END)
FROM chaos.promised WHERE NOT chaos.is_intact(relation, id)
UNION ALL
SELECT format('findings: run %s is orphaned', run) FROM (SELECT run FROM findings EXCEPT SELECT run FROM runs) orphans
UNION ALL
SELECT format('items: order %s has lost some', id) FROM orders LEFT JOIN items i USING (id) GROUP BY id HAVING count(i) <> 2
UNION ALL
SELECT 'hot: a row was lost or copied on its way to cold' FROM (TABLE hot UNION ALL TABLE cold) both_tables
HAVING count(*) <> count(DISTINCT id) OR count(*) <> (SELECT sum(row_count) FROM chaos.written WHERE relation = 'hot')
UNION ALL
SELECT format('pass %s is %s: %s', pass_id, status, detail) FROM retention_passes WHERE status IN ('running', 'failed')
UNION ALL
SELECT format('pass %s counts %s rows, and its audit %s', pass_id, p.row_count + p.related_count, a.row_count)
FROM retention_passes p LEFT JOIN (SELECT pass_id, sum(row_count) AS row_count FROM retention_audit GROUP BY 1) a USING (pass_id)
WHERE p.row_count + p.related_count <> coalesce(a.row_count, 0);

-- The first pass may only end the verdicts on partitions that were written to when half purged.
CREATE PROCEDURE chaos.finish() LANGUAGE plpgsql AS $$
DECLARE
    hold bigint;
BEGIN
    FOREACH hold IN ARRAY ARRAY(SELECT hold_id FROM retention_holds) LOOP
        CALL chaos.release(hold);
    END LOOP;
    COMMIT;
    CALL retention_apply_batched();
    CALL retention_apply_batched();
END $$;

CREATE VIEW chaos.leftovers AS
SELECT format('%s: %s expired rows are left', tableoid::regclass, count(*))
FROM (SELECT tableoid, * FROM logs UNION ALL SELECT tableoid, * FROM orders UNION ALL SELECT tableoid, * FROM hot
      UNION ALL SELECT tableoid, * FROM days UNION ALL SELECT tableoid, * FROM people
      UNION ALL SELECT tableoid, * FROM runs WHERE run NOT IN (SELECT run FROM runs WHERE at > '2001-01-01')) all_rows
WHERE at < '2001-01-01' AND note IS NOT NULL GROUP BY tableoid;

CREATE FUNCTION chaos.summary() RETURNS text LANGUAGE sql AS $$
    SELECT format('%s batched passes cut short, %s rows taken, %s holds',
                  (SELECT count(*) FROM retention_passes WHERE status = 'interrupted'),
                  sum(row_count), count(*) FILTER (WHERE action = 'hold'))
    FROM retention_audit
$$;
