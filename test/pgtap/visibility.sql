-- What monitors and auditors see, and that nobody writes through a view.
\ir ../lib/agreement.sql
SELECT no_plan();

CREATE ROLE keeper;
CREATE ROLE monitor IN ROLE pg_monitor;
CREATE ROLE auditor IN ROLE pg_read_all_data;
CREATE SCHEMA vault AUTHORIZATION keeper;
GRANT USAGE ON SCHEMA vault TO PUBLIC;

CREATE FUNCTION everything() RETURNS TABLE (view name, content text) LANGUAGE sql AS $$
    SELECT relname, query_to_xml(format(
        'SELECT to_jsonb(v) - ''{overdue_seconds,total_bytes}''::text[] FROM %s v ORDER BY 1', oid::regclass), true, false, '')::text
    FROM pg_class WHERE relkind = 'v' AND relname LIKE 'retention\_%' ORDER BY 1
$$;

SET ROLE keeper;
CREATE TABLE vault.codes (code, at) AS VALUES ('hush-1', date '2020-01-01');
CREATE TABLE vault.runs (tenant, run, at) AS VALUES ('hush-2', 1, date '2020-01-01'), ('hush-3', 1, date '2020-01-01');
CREATE TABLE vault.exports AS TABLE vault.runs;
CREATE TABLE vault.scratch ();
SELECT retention_add_policy('vault.codes', name => 'codes', time_column => 'at', expire_after => '1d', keep_if => 'code::int < 0'),
       retention_add_policy('vault.runs', name => 'runs', dataset_by => 'tenant', partition_by => 'run', time_column => 'at', expire_after => '1d'),
       retention_add_policy('vault.exports', name => 'kept', time_column => 'at', expire_after => '1d', keep_if => $$tenant LIKE 'hush%'$$),
       retention_set_override('runs', '{"tenant": "hush-2"}', forever => true),
       retention_hold('vault.runs', 'hush-4', $$tenant = 'hush-3'$$),
       retention_drop_table_after('vault.scratch'), retention_drop_new_tables_after('vault') \gset
SELECT count(*) FROM retention_apply() \gset
SELECT retention_add_policy('vault.exports', name => 'exports', partition_by => 'run', export_only => true) \gset

SET ROLE monitor;
SELECT is_empty($$SELECT view FROM everything() WHERE content ~ 'hush'$$, 'a monitor sees no value in any view');
SELECT is(problem, 'SQLSTATE 22P02 (invalid_text_representation)', 'health names the error') FROM retention_health WHERE policy = 'codes';
SELECT is(detail, 'SQLSTATE 22P02 (invalid_text_representation)', 'and so does the pass') FROM retention_passes WHERE policy = 'codes';
SELECT is(detail, 'skipped 1 row held by a hold', 'it sees counts') FROM retention_passes WHERE policy = 'runs';
SELECT set_eq($$SELECT policy FROM retention_check() WHERE problem ~ 'not checked'$$, 'SELECT policy FROM retention_health',
              'retention_check lists the policies that it may not check');

RESET ROLE;
GRANT SELECT ON vault.codes, vault.runs TO monitor;
SET ROLE monitor;
SELECT matches(problem, 'hush-1', 'a monitor who may read the table sees the error') FROM retention_health WHERE policy = 'codes';
SELECT matches(detail, 'hush-1', 'in the pass too') FROM retention_passes WHERE policy = 'codes';
SELECT is(count(dataset_key), 1::bigint, 'and the keys') FROM retention_artifacts;
SET ROLE keeper;
CREATE TABLE vault.secrets (code) AS VALUES ('hush-5');
SELECT retention_add_policy('vault.codes', name => 'peeking', time_column => 'at', expire_after => '1d',
                            keep_if => 'length(code) IN (SELECT code::int FROM vault.secrets)') \gset
SELECT count(*) FROM retention_apply('peek*') \gset
SET ROLE monitor;
SELECT matches(problem, '^SQLSTATE 22P02', 'but not if the rule reads another table') FROM retention_health WHERE policy = 'peeking';
RESET ROLE;
SELECT retention_remove_policy('peeking') \gset
ALTER TABLE vault.codes ENABLE ROW LEVEL SECURITY;
SET ROLE monitor;
SELECT doesnt_match(problem, 'hush', 'but not past row security') FROM retention_health WHERE policy = 'codes';

RESET ROLE;
ALTER TABLE vault.codes DROP code;
CREATE TABLE in_full AS SELECT * FROM everything() LIMIT 0;
INSERT INTO in_full SELECT * FROM everything();
SET ROLE monitor;
SELECT matches(_retention.policy_fault('codes'), '^SQLSTATE \w{5} \(\w+\)$', 'nor why a policy is broken');
SET ROLE auditor;
SELECT is(e.content, f.content, 'an auditor sees all of ' || view) FROM everything() e JOIN in_full f USING (view);
SELECT refuses($$SELECT retention_pause('runs')$$, 'owner', 'and manages nothing');

RESET ROLE;
SELECT is_empty($$SELECT relname FROM pg_class WHERE relkind = 'v' AND relname LIKE 'retention\_%' AND pg_relation_is_updatable(oid, true) <> 0$$,
                'no view can be written through');

SELECT retention_release(retention_hold('vault.runs', 'over')) \gset
SET retention.keep_audit = '1 year';
SELECT count(*) FROM retention_pause() \gset
UPDATE _retention.audit SET at = at - interval '2 years';
SELECT count(*) - 1 AS old FROM retention_audit \gset
CALL retention_apply_batched(due_only => true);
SET ROLE keeper;
SELECT results_eq('SELECT action, reason, row_count FROM retention_audit ORDER BY 1',
                  format($$VALUES ('hold', 'hush-4', 0::bigint), ('prune', 'keep_audit', %s)$$, :old),
                  'pruning says how much went, and spares the hold in force');
SELECT retention_release(hold_id) FROM retention_holds \gset
RESET ROLE;
UPDATE _retention.audit SET at = at - interval '2 years';
CALL retention_apply_batched(due_only => true);
SELECT results_eq('SELECT action, row_count FROM retention_audit', format($$VALUES ('prune', %s::bigint)$$, :old + 2),
                  'until it is released; the count goes on');

SELECT * FROM finish();
