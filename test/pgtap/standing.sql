-- The wait after a change that lets much more go, pauses with and without a name, and trials.
SELECT plan(47);
SET client_min_messages = error;

CREATE FUNCTION state_of(name text) RETURNS text LANGUAGE sql
    AS $$SELECT state FROM retention_health WHERE policy = name$$;

-- The state in which a change leaves a new policy.
CREATE FUNCTION state_after(definition text, change text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    state text;
BEGIN
    CREATE TABLE t (tenant int, run int, at timestamptz, pinned boolean);
    EXECUTE format($f$SELECT retention_add_policy('t', dataset_by => 'tenant', partition_by => 'run',
                                                  time_column => 'at', %s)$f$, definition);
    EXECUTE 'SELECT ' || change;
    state := state_of('t');
    DROP TABLE t;
    RETURN state;
END $$;

SELECT is(state_after(definition, format($$retention_alter_policy('t', %s)$$, change)) = 'waiting', waits, change)
FROM (VALUES
    ($$expire_after => '1 year'$$, $$expire_after => '6 months'$$, true),
    ($$expire_after => '60 days'$$, $$expire_after => '1 month'$$, true),
    ($$expire_after => '90 days'$$, $$expire_after => '46 days'$$, false),
    ($$keep_last => 10$$, $$keep_last => 5$$, true),
    ($$keep_last => 10$$, $$keep_last => 6$$, false),
    ($$keep_last => 10$$, $$expire_after => '1 day'$$, false),
    ($$expire_after => '1 day', keep_last => 3$$, $$reset => 'keep_last'$$, true),
    ($$expire_after => '1 day', keep_if => 'pinned'$$, $$reset => 'keep_if'$$, true),
    ($$expire_after => '1 day', overrides_from => 'SELECT 1 AS tenant, interval ''1 year'' AS expire_after'$$,
     $$reset => 'overrides_from'$$, true),
    ($$expire_after => '1 day', keep_if => 'pinned'$$, $$keep_if => 'false'$$, true),
    ($$expire_after => '1 day', keep_if => 'pinned'$$, $$keep_if => 'pinned AND run > 5'$$, true),
    ($$expire_after => '1 day', keep_if => 'pinned'$$, $$keep_if => 'run > 5 OR pinned'$$, false),
    ($$expire_after => '1 day', keep_if => 'run > 5'$$, $$keep_if => 'run > 3'$$, false),
    ($$expire_after => '1 day'$$, $$keep_if => 'pinned', only_where => 'run > 5'$$, false),
    ($$expire_after => '1 day', only_where => 'run > 5'$$, $$only_where => 'run > 3'$$, true),
    ($$expire_after => '1 day', only_where => 'run > 5'$$, $$only_where => 'run > 5 AND NOT pinned'$$, false),
    ($$expire_after => '1 year'$$, $$overrides_from => 'SELECT 1 AS tenant, interval ''1 day'' AS expire_after'$$, true),
    ($$overrides_from => 'SELECT 1 AS tenant, interval ''1 year'' AS expire_after'$$,
     $$overrides_from => 'SELECT 1 AS tenant, interval ''1 day'' AS expire_after'$$, true),
    ($$max_total_rows => 100$$, $$max_total_rows => 50$$, true),
    ($$expire_after => '1 day'$$, $$max_total_rows => 100$$, true),
    ($$max_total_rows => 100$$, $$shrink_to => 10$$, true),
    ($$expire_after => '1 day', max_total_rows => 100$$, $$reset => 'max_total_rows'$$, false)
) c (definition, change, waits);

SELECT is(state_after($$expire_after => '90 days', keep_last => 4$$, change) = 'waiting', waits, name)
FROM (VALUES
    ($$retention_add_policy('t', dataset_by => 'tenant', partition_by => 'run', time_column => 'at', keep_last => 4,
                            replace => true)$$, true, 'a replace that drops the age'),
    ($$retention_add_policy('t', partition_by => 'run', time_column => 'at', expire_after => '90 days', keep_last => 4,
                            replace => true)$$, true, 'a replace that drops the datasets'),
    ($$retention_set_override('t', '{"tenant": 1}', expire_after => '9 days')$$, true, 'a short override'),
    ($$retention_set_override('t', '{"tenant": 1}', keep_last => 0)$$, true, 'an override that lifts the floor'),
    ($$retention_set_override('t', '{"tenant": 1}', expire_after => '7 years')$$, false, 'a long override'),
    ($$retention_set_override('t', '{"tenant": 1}', expire_after => '7 years'),
       retention_remove_override('t', '{"tenant": 1}')$$, true, 'removing it'),
    ($$retention_set_override('t', '{"tenant": 1}', forever => true),
       retention_set_override('t', '{"tenant": 1}', expire_after => '7 years')$$, true, 'the end of a forever'),
    ($$set_config('retention.grace', '0', true), retention_alter_policy('t', keep_last => 1)$$, false, 'without grace')
) c (change, waits, name);
RESET retention.grace;

CREATE TABLE typo AS SELECT now() - interval '30 days' AS at FROM generate_series(1, 10);
SELECT retention_add_policy('typo', time_column => 'at', expire_after => '90 days', run_every => '1 ms'),
       retention_alter_policy('typo', expire_after => '9 days') \gset
CALL retention_apply_batched();
CALL retention_apply_batched(due_only => true);
CALL retention_apply_batched('typo', due_only => true);
SELECT is(status, 'waiting', '''*'' leaves it') FROM retention_apply();
SELECT is(count(*), 10::bigint, 'as does due_only') FROM typo;
SELECT is(row_count, 10::bigint, 'a dry run shows what would go') FROM retention_apply('typo', dry_run => true);
SELECT retention_pause(), retention_resume() \gset
SELECT ok(state = 'waiting' AND next_run > now() + '23 hours', 'neither that nor a resume without a name ends the wait')
FROM retention_health;
SELECT is(row_count, 1::bigint, 'a pass by name runs') FROM retention_apply('typo', row_limit => 1);
SELECT is(row_count, 9::bigint, 'and ends the wait') FROM retention_apply();
SELECT retention_alter_policy('typo', expire_after => '1 day') \gset
SELECT is(state_of('typo'), 'waiting', 'the next change starts another');
SELECT retention_resume('typo') \gset
SELECT is(status, 'done', 'which a resume by name ends') FROM retention_apply();

INSERT INTO typo SELECT now() - interval '30 days' FROM generate_series(1, 10);
CALL retention_apply_batched('typo', row_limit => 1);
SELECT retention_alter_policy('typo', run_every => '1 ms') \gset
SELECT is(next_run, (SELECT max(started_at) + '1 ms' FROM retention_passes), 'a trial brings no pass forward')
FROM retention_health;

CREATE SCHEMA scratch;
SELECT retention_drop_new_tables_after('scratch', '30 days') \gset
CREATE TABLE scratch.early ();
SELECT retention_drop_table_after('scratch.early', '0 seconds'), retention_drop_new_tables_after('scratch', '0 seconds') \gset
CREATE TABLE scratch.late ();
SELECT is(status, 'waiting', 'a shortened TTL waits: ' || policy) FROM retention_apply() WHERE action = 'drop';
DROP SCHEMA scratch CASCADE;

CREATE FUNCTION paused() RETURNS text LANGUAGE sql
    AS $$SELECT string_agg(policy, ' ' ORDER BY policy) FROM retention_policies WHERE paused$$;
SELECT count(retention_add_policy('typo', name => n, time_column => 'at', expire_after => '1 year', paused => n = 'added'))
FROM unnest('{added, before, after}'::text[]) n \gset
SELECT retention_pause('before'), retention_pause(), retention_pause('after') \gset
SELECT is(paused(), 'added after before typo', 'all are paused');
SELECT retention_resume() \gset
SELECT is(paused(), 'added after before', 'what was paused by name, or added paused, stays so');
DELETE FROM _retention.policy_binding;
SELECT retention_resume() \gset
SELECT is(paused(), 'added after before', 'after a restore too');
SELECT is(state_of('added'), 'paused', 'though it is no longer restored');
SELECT retention_resume('added') \gset
SELECT retention_add_policy('typo', name => 'added', time_column => 'at', expire_after => '1 year', paused => true,
                            replace => true) \gset
SELECT is(paused(), 'after before', 'adding an unchanged definition never pauses');
SELECT throws_ok($$SET retention.grace = 24$$, '22023', NULL, 'grace needs a unit');

SELECT * FROM finish();
