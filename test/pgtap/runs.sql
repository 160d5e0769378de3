-- Recorded runs, by_arrival and export_only.
SET client_min_messages = error;
SET retention.allow_future_as_of = on;
SELECT no_plan();

CREATE FUNCTION states(name text) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(concat(partition_key ->> 'run', ':', state), ' ' ORDER BY partition_key)
    FROM retention_runs WHERE policy = name
$$;

-- Empty runs
CREATE TABLE findings (dataset text, run int, id int);
INSERT INTO findings VALUES ('a', 1, 1), ('a', 2, 2), ('b', 1, 3), (NULL, 1, 4);
SELECT retention_add_policy('findings', dataset_by => 'dataset', partition_by => 'run', keep_last => 2) \gset
SELECT retention_record_run('findings', '{"dataset": "a", "run": 3}') \gset
SELECT is(purged('findings'), 1, 'an empty run takes a place among the newest');
SELECT is(remaining('findings'), '2 3 4', 'of its own dataset');
SELECT retention_record_run('findings', '{"dataset": "a", "run": "3"}') \gset
SELECT is(states('findings'), '3:recorded', 'keys are cast, so recording it again adds nothing');
SELECT count(retention_record_run('findings', jsonb_build_object('dataset', NULL, 'run', n)))
FROM generate_series(4, 6) n \gset
SELECT results_eq($$SELECT partition_count, row_count FROM retention_apply('findings', dry_run => true)$$,
                  'VALUES (2::bigint, 1::bigint)', 'a dry run counts an empty run that goes');
SELECT results_eq($$SELECT partition_count, row_count FROM retention_apply('findings')$$,
                  'VALUES (2::bigint, 1::bigint)', 'and so does the pass; NULL is a dataset');
SELECT is(states('findings'), '3:recorded 5:recorded 6:recorded', 'a purged run leaves the view');

SELECT refuses($$SELECT retention_record_run('findings', '{"run": 1}')$$, 'dataset', 'an incomplete key');
SELECT refuses($$SELECT retention_record_run('findings', '{"dataset": "a", "run": 1, "rnu": 1}')$$, 'rnu', 'an unknown column');
SELECT refuses($$SELECT retention_record_run('findings', '{"dataset": "a", "run": "x"}')$$, 'run', 'a value of the wrong type');
SELECT refuses($$SELECT retention_record_run('findings', '[1]')$$, 'object', 'a key that is no object');
SELECT refuses($$SELECT retention_record_run('findings', NULL)$$, 'key must not be null', 'no key');
SELECT refuses($$SELECT retention_record_run('findings', '{"dataset": "a", "run": 1}', NULL)$$, 'at must not', 'no time');
SELECT refuses($$SELECT retention_record_run('findings', '{"dataset": "a", "run": 1}', '-infinity')$$, 'finite', 'an endless time');
SELECT refuses($$SELECT retention_mark_exported('findings', '{"dataset": "a", "run": 2}')$$, 'export_only', 'a mark without effect');
CREATE TABLE log (at timestamptz);
SELECT retention_add_policy('log', time_column => 'at', expire_after => '1 day') \gset
SELECT refuses($$SELECT retention_record_run('log', '{}')$$, 'partition_by', 'a row policy has no runs');

ALTER TABLE findings RENAME run TO load;
SELECT is(count(*), 3::bigint, 'keys follow a renamed column') FROM retention_runs WHERE partition_key ? 'load';
SELECT retention_remove_policy('findings') \gset
SELECT is_empty('TABLE _retention.run', 'runs go with their policy');

-- The time of an empty run
CREATE TABLE timed (run int, at timestamptz);
INSERT INTO timed VALUES (1, t0() - interval '20 days'), (2, t0());
SELECT retention_add_policy('timed', partition_by => 'run', time_column => 'at', expire_after => '10 days') \gset
SELECT retention_record_run('timed', '{"run": 2}', t0() - interval '30 days'),
       retention_record_run('timed', '{"run": 3}', t0() - interval '10 days'),
       retention_record_run('timed', '{"run": 4}', t0() - interval '9 days') \gset
SELECT is(purged('timed'), 1, 'a run with rows has the time of its rows');
SELECT is(states('timed'), '2:recorded 4:recorded', 'an empty one has the recorded time');

-- A partly purged run that is loaded again
UPDATE _retention.run SET partly_purged = true, verdict_reason = 'expire_after', verdict_checksum = 1
WHERE partition_key = '{"run": 2}';
SELECT is(states('timed'), '2:partly purged 4:recorded', 'a partly purged run shows');
SELECT retention_record_run('timed', '{"run": 2}') \gset
SELECT is(states('timed'), '2:recorded 4:recorded', 'until it is recorded again');
SELECT is_empty('SELECT FROM _retention.run WHERE verdict_reason IS NOT NULL', 'which ends the old verdict');

-- by_arrival
CREATE TABLE arrivals (run text);
INSERT INTO arrivals VALUES ('old');
SELECT retention_add_policy('arrivals', partition_by => 'run', by_arrival => true, expire_after => '7 days') \gset
SELECT is(states('arrivals'), 'old:recorded', 'adding the policy sees what is there');
INSERT INTO arrivals VALUES ('new'), ('backdated');
SELECT retention_record_run('arrivals', '{"run": "backdated"}', now() - interval '8 days') \gset
SELECT is(row_count, 1::bigint, 'a recorded time counts') FROM retention_apply('arrivals', dry_run => true);
SELECT is(states('arrivals'), 'backdated:recorded old:recorded', 'a dry run starts no clock');
SELECT is(row_count, 1::bigint, 'the pass agrees') FROM retention_apply('arrivals', as_of => now() + interval '6 days');
SELECT ok(at <= clock_timestamp(), 'a pass notes the real time, not as_of')
FROM retention_runs WHERE partition_key = '{"run": "new"}';
INSERT INTO arrivals VALUES ('backdated');
SELECT is(row_count, 0::bigint, 'a partition that comes back starts afresh') FROM retention_apply('arrivals');
SELECT at + interval '7 days' AS due FROM retention_runs WHERE partition_key = '{"run": "new"}' \gset
SELECT count(*) FROM retention_apply('arrivals', as_of => :'due') \gset
SELECT is(remaining('arrivals', 'run'), 'backdated', 'each goes on its own clock');

-- export_only
CREATE TABLE workbook (run int);
INSERT INTO workbook VALUES (1), (2), (2);
SELECT retention_add_policy('workbook', partition_by => 'run', export_only => true) \gset
INSERT INTO workbook VALUES (3);
SELECT is(states('workbook'), '1:marked for deletion 2:marked for deletion 3:marked for deletion',
          'each partition is marked from the start, seen by a pass or not');
SELECT retention_mark_exported('workbook', '{"run": 3}'), retention_mark_exported('workbook', '{"run": 3}') \gset
SELECT is(states('workbook'), '1:marked for deletion 2:marked for deletion 3:exported', 'marking is idempotent');
SELECT is(row_count, 1::bigint, 'only what is exported goes, however late')
FROM retention_apply('workbook', as_of => now() + interval '100 years');
SELECT is(reason, 'export_only', 'for that reason') FROM retention_audit WHERE policy = 'workbook' AND action = 'purge';
INSERT INTO workbook VALUES (3);
SELECT is(purged('workbook'), 0, 'a partition that comes back needs a new export');
SELECT refuses($$SELECT retention_mark_exported('workbook', '{"run": 9}')$$, '9.*does not exist', 'no mark in advance');
SELECT retention_record_run('workbook', '{"run": 9}') \gset
SELECT lives_ok($$SELECT retention_mark_exported('workbook', '{"run": 9}')$$, 'but an empty run can be marked');
SELECT retention_mark_exported('workbook', '{"run": 2}') \gset
SELECT retention_record_run('workbook', '{"run": 2}') \gset
SELECT is(purged('workbook'), 0, 'a run that is loaded again is no longer exported');
SELECT is(states('workbook'), '1:marked for deletion 2:marked for deletion 3:marked for deletion', 'the empty one went');

CREATE TABLE reports (run int, at timestamptz DEFAULT '2020-01-01');
INSERT INTO reports VALUES (1), (2), (3);
SELECT retention_add_policy('reports', partition_by => 'run', time_column => 'at', export_only => true, batch_rows => 1) \gset
SELECT count(retention_mark_exported('reports', jsonb_build_object('run', run))) FROM reports \gset
CREATE FUNCTION reload() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO reports VALUES (2);
    PERFORM retention_record_run('reports', '{"run": 2}');
    RETURN NULL;
END $$;
CREATE TRIGGER reload AFTER DELETE ON reports FOR EACH ROW WHEN (old.run = 1) EXECUTE FUNCTION reload();
SELECT purged('reports') \gset
SELECT is(remaining('reports', 'run'), '2', 'a run that is loaded again in mid-pass stays');

CREATE ROLE stranger;
GRANT ALL ON workbook TO stranger;
SET ROLE stranger;
SELECT is_empty($$SELECT FROM retention_runs UNION ALL SELECT FROM _retention.unseen_runs('workbook')$$,
                'others see no runs');
SELECT refuses($$SELECT retention_mark_exported('workbook', '{"run": 1}')$$, 'owner', 'mark none');
SELECT refuses($$SELECT retention_record_run('workbook', '{"run": 1}')$$, 'owner', 'and record none');
RESET ROLE;

ALTER TABLE workbook DROP run;
SELECT lives_ok('SELECT count(*) FROM retention_runs', 'a broken policy does not fail the view');

CREATE TABLE builds AS SELECT 1 AS run;
SELECT retention_add_policy('builds', partition_by => 'run', keep_last => 1, only_where => 'run < 100'),
       retention_record_run('builds', '{"run": 100}') \gset
SELECT is(purged('builds'), 0, 'a run whose key is outside only_where takes no place among the newest');

SELECT * FROM finish();
