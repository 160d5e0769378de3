-- Random schemas, data and policies against the model in test/stress.  scripts/stress runs more.
-- setting: jit = off
\ir ../stress/random.sql
SELECT plan(6);

\set ON_ERROR_STOP off
SELECT stress.case_statements(1, 70, '{on}') \gexec
SELECT stress.case_statements(71, 120, '{off}') \gexec
\set ON_ERROR_STOP on

SELECT is(count(*), 120::bigint, 'every case runs') FROM stress.outcome WHERE stage = 'finished';
SELECT is_empty('SELECT seed FROM stress.failures', 'the extension agrees with the model');
SELECT diag(report, E'\n', script) FROM stress.failures ORDER BY length(script) LIMIT 1;
SELECT set_has('SELECT unnest(reasons) FROM stress.outcome',
               $$SELECT unnest('{undated,override,not expired,keep_last,keep_if,hold,referenced,archived,
                                 expire_after,expire_if,max_total_rows,not kept}'::text[])$$,
               'the cases reach the verdicts');
SELECT is_empty('SELECT path, fast_paths FROM stress.paths WHERE passes = 0', 'and each path');
SELECT ok(sum(rows_blocked) > 0 AND sum(rows_chained) > 0 AND sum(rows_cascaded) > 0, 'and triggers, chains and cascades')
FROM stress.outcome;
SELECT set_has('SELECT unnest(erased) FROM stress.outcome', $$SELECT unnest('{live erase,live keep,moved erase,stored erase}'::text[])$$,
               'and erasures reach live, moved and stored rows');
SELECT * FROM finish();
