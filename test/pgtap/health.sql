-- retention_health: each state, its cause, and who may see it.
SELECT no_plan();
SET client_min_messages = error;

CREATE FUNCTION tap.events(name text, options text DEFAULT '') RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format($sql$
        CREATE TABLE %1$I (id int PRIMARY KEY, at timestamptz);
        INSERT INTO %1$I SELECT n, now() - n * interval '24 hours' FROM generate_series(0, 9) n;
        SELECT retention_add_policy(%1$L, time_column => 'at', expire_after => '108 hours' %2$s)
    $sql$, name, options);
END $$;

CREATE FUNCTION tap.health(name text) RETURNS text LANGUAGE sql
RETURN (SELECT concat_ws(': ', state, problem) FROM retention_health WHERE policy = name);

CREATE FUNCTION tap.run(statement text) RETURNS void LANGUAGE plpgsql AS $$BEGIN EXECUTE statement; END$$;

CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'not today'; END$$;

SELECT tap.events('plain'), tap.events('failing'), tap.events('stopped', ', stop_above_percent => 10'),
    tap.events('late', ', run_every => ''1 ms'''), tap.events('manual', ', run_every => ''1 ms'', manual => true'),
    tap.events('held'), tap.events('undated'), tap.events('limited');

SELECT is(tap.health('plain'), 'never run', 'a new policy');
SELECT is(h.next_run, p.created_at + '1 hour', 'first runs one period after it was added')
FROM retention_health h JOIN retention_policies p USING (policy) WHERE policy = 'plain';
SELECT matches(tap.health('late'), '^behind: .*three periods.*shared_preload_libraries', 'one that nothing runs');
SELECT is((state, next_run)::text, '(behind,)', 'a manual one with run_every, that no job runs')
FROM retention_health WHERE policy = 'manual';

CREATE TRIGGER refuse BEFORE DELETE ON failing EXECUTE FUNCTION refuse();
INSERT INTO undated VALUES (100, NULL);
SELECT tap.run($$SELECT retention_hold('held', 'a lawsuit', 'id = 9')$$);
SELECT tap.run($$SELECT retention_apply('limited', row_limit => 2)$$);
SELECT matches(tap.health('limited'), '^ok: the last pass left work for later: row_limit', 'an unfinished pass');
SELECT tap.run('SELECT retention_apply()');
SELECT tap.run('SELECT retention_apply()');

SELECT is((state, problem, last_success IS NOT NULL, skipped_count, overdue_seconds, consecutive_failures,
           rows_total, worker_seen_at)::text, '(ok,,t,0,0,0,5,)', 'a policy that does its job')
FROM retention_health WHERE policy = 'plain';
SELECT is(next_run, (SELECT max(started_at) + '1 hour' FROM retention_passes p WHERE p.policy = h.policy),
          'next runs one period after its last pass')
FROM retention_health h WHERE policy = 'plain';
SELECT matches(tap.health('failing'), '^failing: .*not today', 'a failing one');
SELECT is(consecutive_failures, 2::bigint, 'counts its failures') FROM retention_health WHERE policy = 'failing';
SELECT matches(tap.health('stopped'), '^stopped: .*stop_above_percent', 'a stopped one');
SELECT is((tap.health('undated'), skipped_count)::text, '(ok,1)', 'a NULL time is counted, and is no problem')
FROM retention_health WHERE policy = 'undated';
SELECT matches(tap.health('held'), '^ok: .*1 row held', 'held rows');
SELECT is((skipped_count, overdue_seconds / 3600)::text, '(1,108)', 'are counted, with how overdue they are')
FROM retention_health WHERE policy = 'held';

DROP TRIGGER refuse ON failing;
SELECT tap.run($$SELECT retention_apply(p, as_of => '2000-01-01') FROM unnest('{failing,stopped}'::text[]) p$$);
SELECT matches(tap.health(p), '^' || p, 'a pass at an instant when nothing was due leaves it ' || p)
FROM unnest('{failing,stopped}'::text[]) p;
BEGIN;
SELECT tap.run($$SELECT retention_alter_policy('stopped', expire_after => '1 year')$$);
SELECT tap.run($$SELECT retention_apply('stopped', as_of => '2000-01-01')$$);
SELECT tap.health('stopped') AS altered \gset
ROLLBACK;
SELECT is(:'altered'::text, 'ok', 'unless the policy has been changed since');
SELECT tap.run($$SELECT retention_apply('failing')$$);
SELECT is(tap.health('failing'), 'ok', 'one good pass ends the failure');

SELECT tap.run($$SELECT retention_pause('plain')$$);
SELECT matches(tap.health('plain'), '^paused: .*retention_resume', 'a paused policy');
SELECT is(next_run, NULL, 'has no next run') FROM retention_health WHERE policy = 'plain';
SELECT tap.run($$SELECT retention_resume('plain')$$);

ALTER TABLE plain ALTER at TYPE timestamp;
SELECT matches(tap.health('plain'), '^broken: .*time_column', 'a changed type shows before any pass');
ALTER TABLE plain DROP at;
SELECT matches(tap.health('plain'), '^broken: .*"at"', 'and so does a dropped column');

-- A refused archive, and a partition that is left half purged.
CREATE TABLE names (id int, at timestamptz, name text CHECK (name IS NOT NULL OR id > 1));
INSERT INTO names VALUES (1, '2020-01-01', 'a'), (2, '2020-01-01', 'b');
SELECT tap.run($$SELECT retention_add_policy('names', time_column => 'at', expire_after => '1 day',
    archive_set => 'name = NULL'); SELECT retention_apply('names')$$);
SELECT matches(tap.health('names'), '^ok: .*1 row refused', 'refused rows');

CREATE TABLE runs AS SELECT n / 1000 AS run FROM generate_series(0, 1999) n;
SELECT tap.run($$SELECT retention_add_policy('runs', partition_by => 'run', keep_last => 1, batch_rows => 10, rows_per_second => 100)$$);
CALL retention_apply_batched('runs', time_limit => '500 ms');
SELECT tap.run($$SELECT retention_hold('runs', 'a lawsuit', 'run = 0'); SELECT retention_apply('runs')$$);
SELECT matches(tap.health('runs'), '1 partition is partly purged', 'a partly purged run');

-- Rights.
CREATE ROLE alice;
CREATE ROLE bob;
CREATE ROLE watcher IN ROLE pg_monitor;
ALTER TABLE held OWNER TO alice;
SELECT matches(tap.health('held'), '^paused: .*new owner', 'a change of owner pauses a policy');
SET ROLE alice;
SELECT is(tap.remaining('retention_health', 'policy'), 'held', 'an owner sees her own policies');
SET ROLE bob;
SELECT is_empty('SELECT * FROM retention_health', 'a stranger sees none');
SELECT is(_retention.policy_fault('plain'), NULL, 'nor what is wrong with them');
SET ROLE watcher;
SELECT is(count(*), 10::bigint, 'pg_monitor sees all') FROM retention_health;
SELECT matches(tap.health('plain'), '^broken', 'with their state');
SELECT is_empty('SELECT * FROM retention_progress', 'and that no pass is running');
RESET ROLE;

BEGIN READ ONLY;
SELECT count(state) AS seen FROM retention_health \gset
SELECT count(*) AS locks FROM pg_locks WHERE relation = 'stopped'::regclass \gset
COMMIT;
SELECT is(:seen || ' ' || :locks, '10 0', 'the view writes nothing, and keeps no lock on a table');

-- The limits of the clock, and of a job that has no run_every.
SELECT tap.events('daily', ', run_every => ''1 day'''), tap.events('job', ', manual => true');
CREATE FUNCTION tap.unseen_for(name text, gap interval) RETURNS boolean LANGUAGE sql AS $$
    UPDATE _retention.policy_binding SET confirmed_at = now() - gap WHERE policy = name;
    SELECT tap.health(name) ~ '^stopped: the clock' $$;
SELECT is(tap.unseen_for(name, gap::interval), stops, format('%s after %s', name, gap))
FROM (VALUES ('daily', '790 hours', false), ('daily', '794 hours', true), ('job', '401 days', true), ('job', '399 days', false)) v (name, gap, stops);

SELECT tap.run($$SELECT retention_apply('job')$$);
CREATE FUNCTION tap.state_after_passes(hours_ago int[]) RETURNS text LANGUAGE sql AS $$
    UPDATE _retention.policy_status SET recent_starts = ARRAY(SELECT now() - n * interval '1 hour' FROM unnest(hours_ago) n) WHERE policy = 'job';
    SELECT state FROM retention_health WHERE policy = 'job' $$;
SELECT is(tap.state_after_passes(hours_ago::int[]), state, description)
FROM (VALUES ('{900,901}', 'ok', 'two passes show no habit'), ('{23,24,25}', 'ok', 'an hourly job has a day'), ('{25,26,27}', 'behind', 'and no more'),
             ('{59,60,61,62,82}', 'ok', 'the longest gap of five counts'), ('{61,62,63,64,84}', 'behind', 'three times')) v (hours_ago, state, description);

SELECT * FROM finish();
