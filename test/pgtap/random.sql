-- Random schemas, data and policies against the model in test/stress.  scripts/stress runs more.
-- setting: jit = off
\ir ../stress/random.sql
\set cases 120
SELECT plan(3);

\set ON_ERROR_STOP off
SELECT stress.case_statements(1, :cases) \gexec
\set ON_ERROR_STOP on

SELECT is(count(*), :cases::bigint, 'every case runs') FROM stress.outcome WHERE finished;
SELECT is_empty('SELECT seed FROM stress.failures', 'the extension agrees with the model');
SELECT diag(report, E'\n', script) FROM stress.failures ORDER BY length(script) LIMIT 1;
SELECT set_has('SELECT unnest(reasons) FROM stress.outcome',
               $$SELECT unnest('{undated,override,not expired,keep_last,keep_if,hold,referenced,archived,
                                 expire_after,max_total_rows,not kept}'::text[])$$,
               'the cases reach the verdicts');
SELECT * FROM finish();
