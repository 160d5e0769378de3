-- What a batch guarantees where it drops or detaches tables: leaves, and the tables of a TTL.
\ir ../lib/agreement.sql
SELECT no_plan();

CREATE TABLE files AS SELECT 1 AS id;
SELECT retention_hold('files', 'case') AS hold \gset

-- Runs the command in "test.command" when the leaf events_2 is dropped or detached.
CREATE FUNCTION on_drop() RETURNS event_trigger LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('test.command') <> '' AND to_regclass('events') IS NOT NULL
       AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = to_regclass('events_2'))
       AND set_config('test.done', current_setting('test.done') || 'x', true) = 'x' THEN
        EXECUTE current_setting('test.command');
    END IF;
END $$;
SET test.command = '';
SET test.done = '';
SET retention.allow_future_as_of = on;
CREATE EVENT TRIGGER guard ON ddl_command_end WHEN TAG IN ('DROP TABLE', 'ALTER TABLE') EXECUTE FUNCTION on_drop();

-- Three expired leaves with 1, 2 and 3 rows.
CREATE PROCEDURE refill(add text, command text DEFAULT '') LANGUAGE plpgsql AS $$
BEGIN
    SET test.command = '';
    DROP TABLE IF EXISTS events, events_1, events_2, events_3;
    CREATE TABLE events (id int, at timestamptz) PARTITION BY RANGE (at);
    FOR n IN 1 .. 3 LOOP
        EXECUTE format('CREATE TABLE events_%s PARTITION OF events FOR VALUES FROM (%L) TO (%L)', n, ago(100 - n * 10), ago(90 - n * 10));
        INSERT INTO events SELECT n, ago(95 - n * 10) + i * interval '1 s' FROM generate_series(1, n) i;
    END LOOP;
    CREATE TABLE events_new PARTITION OF events FOR VALUES FROM (ago(60)) TO (MAXVALUE);
    EXECUTE 'SELECT ' || add;
    PERFORM set_config('test.command', command, false);
END $$;
CREATE FUNCTION policy(options text DEFAULT '') RETURNS text
RETURN format($$retention_add_policy('events', time_column => 'at', expire_after => '30d'%s)$$, options);
\set ttl '$$retention_drop_table_after(''events'', ''1 day'', keep_parent => true)$$'
\set refuse '$$DO $d$BEGIN RAISE ''not this one''; END$d$ $$'
\set later 'now() + interval ''2 days'''

-- Refusals
CREATE FUNCTION refused(add text, command text, name text DEFAULT 'events', as_of timestamptz DEFAULT t0()) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    counts text;
BEGIN
    CALL refill(add, command);
    counts := applied(name, as_of);
    RETURN concat_ws('; ', regexp_replace(counts, 'partitions=. ', ''), remaining('events'));
END $$;
SELECT is(refused(policy(options), :refuse), 'rows=4 skipped=2; 2', 'an event trigger keeps one leaf, and its rows' || options)
FROM unnest(ARRAY['', $$, leaves => 'detach'$$, $$, partition_by => 'id'$$, $$, keep_if => 'id IN (SELECT 0)'$$]) options;
SELECT matches(detail, 'leaf public.events_2 stays, because event trigger "guard" refuses: not this one', 'and is named') FROM last_pass;
SELECT throws_ok($$SELECT applied('events')$$, 'not this one', 'a pass that it leaves with nothing fails');
SELECT is(refused(:ttl, :refuse, 'events_ttl', :later), 'rows=4 skipped=2; 2', 'so with a TTL');
SELECT matches(detail, 'events_2 is not dropped, because event trigger "guard" refuses', 'which names it too') FROM last_pass;
SELECT throws_ok(format($$SELECT applied('events_ttl', %L)$$, :later), 'not this one', 'and fails likewise');

-- Holds
SELECT is(refused(:ttl, command, 'events_ttl', :later) || '; ' || remaining('files'), 'rows=4 skipped=2; 2; 1',
          'a hold keeps a TTL from setting off: ' || command)
FROM unnest(ARRAY['DELETE FROM files', 'TRUNCATE files', 'DROP TABLE files']) command;
SELECT matches(detail, 'under hold ' || :hold, 'and is named') FROM last_pass;
SELECT is(refused(policy(), command) || remaining('events_2') || '; ' || remaining('files'), 'rows=6; ; 1',
          'a leaf is emptied instead of setting off: ' || command)
FROM unnest(ARRAY['DELETE FROM files', 'TRUNCATE files', 'DROP TABLE files']) command;

-- Limits, and what the pass records
CALL refill(:ttl);
CALL retention_apply_batched('events_ttl', :later, time_limit => '0');
SELECT results_eq('SELECT status, row_count, method, cutoff IS NOT NULL FROM last_pass', $$VALUES ('more', 1::bigint, 'table', true)$$,
                  'a TTL drops one table whatever time_limit says');
CALL refill(policy());
CALL retention_apply_batched('events', t0(), time_limit => '0');
SELECT ok(row_count > 0 AND method ~ 'leaf' AND cutoff = ago(30), 'and a policy at least one leaf') FROM last_pass;
CALL refill(policy($$, partition_by => 'id'$$));
INSERT INTO events VALUES (4, ago(40));
CALL retention_apply_batched('events', t0(), time_limit => '0');
SELECT results_eq($$SELECT status, row_count, overdue_since FROM last_pass JOIN _retention.policy_status USING (policy)$$,
                  $$VALUES ('more', 6::bigint, ago(10))$$, 'partitions that have gone with their leaves are not overdue');
CALL refill(policy($$, keep_last => 1$$));
INSERT INTO events VALUES (4, ago(40)), (5, ago(1));
CALL retention_apply_batched('events', t0(), time_limit => '0');
SELECT results_eq($$SELECT status, row_count, overdue_since FROM last_pass JOIN _retention.policy_status USING (policy)$$,
                  $$VALUES ('more', 6::bigint, ago(10))$$, 'nor are planned rows that have');

CREATE FUNCTION limited(options text, row_limit int) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    CALL refill(policy($q$, leaves => 'detach'$q$ || options));
    RETURN regexp_replace(predicted('events', t0(), row_limit) || '; ' || applied('events', t0(), row_limit), 'partitions=. ', '', 'g');
END $$;
SELECT is(limited(options, row_limit), counts || '; ' || counts, format('a dry run foresees the leaves that a limit of %s detaches%s', row_limit, options))
FROM unnest(ARRAY['', $$, partition_by => 'id'$$, $$, partition_by => 'at'$$]) options,
     (VALUES (2, 'more rows=1'), (5, 'more rows=3'), (6, 'rows=6')) c (row_limit, counts);

SELECT * FROM finish();
