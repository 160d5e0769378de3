-- Adding, altering, pausing and removing policies, and the view of them.
\ir ../lib/agreement.sql
SET TimeZone = 'UTC';
SELECT no_plan();

CREATE SCHEMA "Shop Floor";
CREATE TABLE "Shop Floor"."Jobs" (id int PRIMARY KEY, "createdAt" timestamptz, "a, b" int, "order" int, line int, done boolean);
CREATE TABLE jobs (id int PRIMARY KEY, created_at timestamptz, line int, run int, done boolean, doc json);
CREATE TABLE old_jobs (LIKE jobs);
CREATE TABLE parts (id int PRIMARY KEY, job int REFERENCES jobs);
CREATE TABLE bolts (part int REFERENCES parts, spare boolean);
INSERT INTO jobs VALUES (1, ago(400), 1, 1, true);
CREATE VIEW changes AS SELECT count(*) FROM retention_audit WHERE action = 'policy';

SELECT is(retention_add_policy('jobs', time_column => ' CREATED_AT ', expire_after => '90d'), 'jobs', 'a policy is named after its table');
SELECT is(remaining('jobs'), '1', 'adding deletes nothing');
SELECT results_eq('SELECT relation, owner, action, paused, time_column, time_zone, expire_after, run_every, keep_last FROM retention_policies',
                  $$VALUES ('jobs'::regclass, current_user::text COLLATE "default", 'purge', false, 'created_at', 'UTC', interval '90 days', interval '1 hour', NULL::int)$$,
                  'the view has its options');
SELECT retention_add_policy('"Shop Floor"."Jobs"', time_column => 'createdAt', dataset_by => '"a, b" , order', keep_last => 1) AS name \gset
SELECT matches(:'name'::text, '^"?Shop Floor"?\."?Jobs"?$', 'with the schema in front; columns may be given by their exact names');
SELECT lives_ok($$SELECT retention_add_policy('"Shop Floor"."Jobs"', time_column => '"createdAt"', dataset_by => '"a, b","order"', keep_last => 1)$$, 'or as SQL spells them');
SELECT is(applied(:'name'), 'nothing', 'the name that is returned works');
SELECT retention_remove_policy(:'name') \gset

SELECT count FROM changes \gset
SET TimeZone = 'Asia/Kolkata'; SET search_path = tap, public;
SELECT is(retention_add_policy('jobs', time_column => 'created_at', expire_after => 'P90D'), 'jobs', 'a migration can be run again, under other settings');
SELECT lives_ok($$SELECT retention_add_policy('jobs', time_column => 'created_at', expire_after => '90d', run_every => '1h', manual => false, time_zone => 'utc')$$, 'or with defaults spelt out');
SET TimeZone = 'UTC'; RESET search_path;
SELECT is(count, :count::bigint, 'and changes nothing') FROM changes;
SELECT refuses($$SELECT retention_add_policy('jobs', time_column => 'created_at', expire_after => '9d')$$, 'expire_after.*replace', 'another definition needs replace');
SELECT refuses($$SELECT retention_add_policy('jobs', time_column => 'created_at', expire_after => '90d', time_zone => 'Asia/Tokyo')$$, 'time_zone', 'a zone that is given is compared');
SELECT refuses($$SELECT retention_add_policy('old_jobs', name => 'jobs', replace => true)$$, 'name', 'a name belongs to one table');

SELECT refuses(format('SELECT retention_add_policy(''jobs'', name => ''bad'', %s)', arguments), cause, left(arguments, 70))
FROM (VALUES ($$time_column => 'craeted_at'$$, 'time_column.*created_at'), ($$time_column => ''$$, 'time_column'),
             ($$partition_by => 'run, rnu'$$, 'partition_by.*rnu|rnu.*partition_by'), ($$partition_by => 'run,'$$, 'partition_by'),
             ($$partition_by => 'run, RUN'$$, 'partition_by'), ($$partition_by => 'doc'$$, 'partition_by'), ($$partition_by => 'ctid'$$, 'partition_by'),
             ($$dataset_by => 'lower(line)'$$, 'dataset_by'), ($$dataset_by => 'run', partition_by => 'run'$$, 'dataset_by'),
             ($$only_where => 'line'$$, 'only_where'), ($$only_where => ' '$$, 'only_where'), ($$only_where => 'done) OR (true'$$, 'only_where'),
             ($$only_where => 'done; DROP TABLE jobs'$$, 'only_where'), ($$only_where => 'done, done'$$, 'only_where'),
             ($$only_where => 'done ORDER BY 1'$$, 'only_where'), ($$only_where => 'done UNION SELECT true'$$, 'only_where'),
             ($$only_where => 'done FROM jobs'$$, 'only_where'), ($$only_where => 'done /*'$$, 'only_where'), ($$only_where => 'id = $1'$$, 'only_where'),
             ($$keep_last => 1, keep_if => 'count(*) > 1'$$, 'keep_if'), ($$keep_last => 1, keep_if => 'rank() OVER () = 1'$$, 'keep_if'),
             ($$keep_last => 1, keep_if => 'generate_series(1, 2) = 1'$$, 'keep_if'), ($$keep_if => 'done'$$, 'keep_if.*0 seconds'),
             ($$keep_last => 0$$, 'keep_last'), ($$batch_rows => 0$$, 'batch_rows'), ($$rows_per_second => 0$$, 'rows_per_second'), ($$workers => 0$$, 'workers'),
             ($$stop_above_percent => 101$$, 'stop_above_percent'), ($$stop_above_percent => 'NaN'$$, 'stop_above_percent'),
             ($$time_zone => 'Mars/Olympus'$$, 'time_zone'), ($$leaves => 'keep'$$, 'leaves.*detach'), ($$run_every => '0s'$$, 'run_every'),
             ($$archive_set => 'done = true', move_to => 'old_jobs'$$, 'archive_set.*move_to'), ($$move_to => 'changes'$$, 'move_to'),
             (format('only_where => %L', 'done' || repeat(' OR done', 8200)), 'only_where.*64')) v (arguments, cause);
SELECT refuses($$SELECT retention_add_policy('jobs', name => '*')$$, 'name', 'the name *');
SELECT refuses('SELECT retention_add_policy(NULL)', 'relation', 'no table');
SELECT refuses($$SELECT retention_add_policy('changes', expire_if => 'count > 0')$$, 'view', 'a view');
CREATE TEMP TABLE scratch (id int);
SELECT refuses($$SELECT retention_add_policy('scratch')$$, 'temporary', 'a temporary table');
SELECT refuses($$SELECT retention_add_policy('pg_class')$$, 'pg_class', 'a system catalog');
SELECT format('CREATE TABLE wide (%s)', string_agg('c' || n || ' int', ', ')) FROM generate_series(1, 33) n \gexec
SELECT string_agg('c' || n, ',') AS keys FROM generate_series(2, 33) n \gset
SELECT refuses(format($$SELECT retention_add_policy('wide', dataset_by => 'c1', partition_by => %L)$$, :'keys'), '32 key columns', '33 key columns');
INSERT INTO wide (c2) VALUES (1), (2);
SELECT retention_add_policy('wide', partition_by => :'keys', keep_last => 1) \gset
CALL takes('wide', 'partitions=1 rows=1', NULL, '32 work');

-- Altering
SELECT retention_alter_policy('jobs', dataset_by => 'line', partition_by => 'run', only_where => 'done', keep_last => 2, keep_if => 'id = 7') \gset
SELECT retention_alter_policy('jobs', batch_rows => 5, reset => ' KEEP_IF ') \gset
SELECT results_eq($$SELECT keep_last, keep_if, batch_rows FROM retention_policies WHERE policy = 'jobs'$$, 'VALUES (2, NULL::text, 5)', 'an alter leaves other options alone');
SELECT refuses(format('SELECT retention_alter_policy(''jobs'', %s)', arguments), cause, arguments)
FROM (VALUES ($$reset => 'only_where'$$, 'only_where.*replace'), ($$reset => 'dataset_by'$$, 'dataset_by.*replace'),
             ($$reset => 'partition_by'$$, 'partition_by.*replace'), ($$reset => 'expire_after'$$, 'keep_last.*replace'),
             ($$only_where => ''$$, 'only_where'), ($$dataset_by => ' '$$, 'dataset_by'), ($$reset => 'keep_lats'$$, 'keep_lats'),
             ($$keep_last => 1, reset => 'keep_last'$$, 'keep_last'), ($$move_to => 'old_jobs'$$, 'action'),
             ($$archive_set => 'done = false'$$, 'action')) v (arguments, cause);
SELECT refuses($$SELECT retention_add_policy('jobs', keep_last => 1, move_to => 'old_jobs', replace => true)$$, 'action.*remove', 'not even replace changes the action');
CREATE TABLE idle (id int PRIMARY KEY);
SELECT retention_add_policy('idle') \gset
SELECT refuses($$SELECT retention_alter_policy('idle', keep_last => 1)$$, 'keep_last.*replace', 'keep_last cannot become the only rule by an alter');
SELECT retention_add_policy('idle', keep_last => 1, replace => true) \gset
SELECT lives_ok($$SELECT retention_alter_policy('idle', keep_last => 2)$$, 'but once it is, its number can be changed');
SELECT retention_remove_policy('idle') \gset
SELECT refuses($$SELECT retention_alter_policy('josb', keep_last => 1)$$, 'josb', 'an unknown policy');

SELECT retention_set_override('jobs', '{"line": 1}', 3, '1 year 2 days'), retention_set_override('jobs', '{"line": null}', forever => true),
       retention_add_related('jobs', 'parts'), retention_add_related('jobs', 'bolts', only_where => $$NOT spare OR 'it''s' = '\'$$, via => 'parts'),
       retention_record_run('jobs', '{"line": 1, "run": 5}'), retention_pause('jobs') \gset
SELECT retention_add_policy('jobs', dataset_by => 'line', partition_by => 'run', time_column => 'created_at', expire_after => '1 mon 12:00:00.5',
                            max_total_rows => 5000000000, shrink_to => 0, min_dataset_rows => 3, stop_above_percent => 12.5, time_zone => 'Europe/Oslo',
                            keep_if => E'doc ->> ''k'' = ''%s''\n-- why', overrides_from => $$SELECT 2 AS line, '1d' AS expire_after$$, manual => true,
                            run_every => '5 min', rows_per_second => 100, artifact_type => 'Job''s', replace => true) \gset
SELECT ok(paused AND keep_last IS NULL AND definition ~ 'set_override.*set_override.*parts.*bolts' AND EXISTS (SELECT FROM retention_runs),
          'replace keeps overrides, related tables, runs and the pause') FROM retention_policies WHERE policy = 'jobs';

-- A test that the policy is the same after it is removed, and its definition run under other settings.
CREATE FUNCTION recreates(name text, claim text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    before jsonb := (SELECT to_jsonb(p) - 'created_at' FROM retention_policies p WHERE policy = name);
    verdicts text := predicted(name);
BEGIN
    PERFORM retention_remove_policy(name);
    SET search_path = ''; SET IntervalStyle = 'sql_standard'; SET TimeZone = 'Asia/Dubai';
    EXECUTE before ->> 'definition';
    EXECUTE before ->> 'definition';
    RESET search_path; RESET IntervalStyle; SET TimeZone = 'UTC';
    RETURN is(concat(to_jsonb(p) - 'created_at', predicted(name)), concat(before, verdicts), claim) FROM retention_policies p WHERE policy = name;
END $$;
SELECT recreates('jobs', 'definition recreates a policy');
SELECT retention_add_policy('jobs', name => 'It''s a move', keep_last => 1, move_to => 'old_jobs'), retention_add_related('It''s a move', 'parts', discard => true) \gset
SELECT recreates('It''s a move', 'a move too');
CREATE TABLE "Shop Floor".parts AS SELECT 1 AS job;
SET search_path = "Shop Floor", public;
SELECT retention_add_policy('jobs', name => 'subquery', time_column => 'created_at', expire_after => '1d', keep_if => 'jobs.id IN (SELECT job FROM parts)') \gset
RESET search_path;
SELECT recreates('subquery', 'and one whose expression needs its search_path');

-- Pausing and removing
SELECT count(retention_resume(policy)) FROM retention_policies \gset
SELECT is_empty('SELECT FROM retention_policies WHERE paused', 'each policy resumes');
SELECT retention_pause(), retention_pause() \gset
SELECT is_empty('SELECT FROM retention_policies WHERE NOT paused', 'and pause, manual ones too');
SELECT retention_remove_policy('jobs'), retention_remove_policy('jobs', if_exists => true) \gset
SELECT refuses($$SELECT retention_remove_policy('jobs')$$, 'jobs.*does not exist', 'a policy is removed once');
SELECT retention_add_policy('jobs', dataset_by => 'line', paused => true) \gset
SELECT ok(paused AND definition !~ 'override|related', 'a new one inherits nothing from it') FROM retention_policies WHERE policy = 'jobs';
SELECT is(sum(row_count), 0::numeric, 'changes of policy are audited, with no rows') FROM retention_audit WHERE action = 'policy';

SELECT * FROM finish();
