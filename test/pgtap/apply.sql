-- retention_apply, retention_apply_batched and what they record.
\ir ../lib/agreement.sql
SELECT no_plan();

CREATE PROCEDURE refill() LANGUAGE plpgsql AS $$
BEGIN
    DROP TABLE IF EXISTS events;
    CREATE TABLE events AS SELECT n AS id, (n + 2) / 3 AS run, ago(20 - n) AS at FROM generate_series(1, 12) n;
    PERFORM retention_add_policy('events', time_column => 'at', expire_after => '11d', batch_rows => 2);
END $$;

CALL refill();
BEGIN READ ONLY ISOLATION LEVEL SERIALIZABLE;
SELECT predicted('events') || ' ' || reasons('events') AS seen, pg_current_xact_id_if_assigned() IS NULL AS wrote_nothing \gset
COMMIT;
SELECT is(:'seen'::text, 'rows=9 expire_after=9, not expired=3', 'a dry run and a preview work in a read-only transaction');
SELECT ok(:'wrote_nothing' AND NOT EXISTS (SELECT FROM retention_passes), 'and write nothing');
BEGIN;
SELECT applied('events') \gset
ROLLBACK;
SELECT ok((SELECT count(*) = 12 FROM events) AND NOT EXISTS (SELECT FROM retention_audit WHERE action = 'purge'), 'ROLLBACK undoes a pass and its audit');
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT refuses($$SELECT applied('events')$$, 'READ COMMITTED', 'a real pass needs READ COMMITTED');
COMMIT;
SELECT refuses($$CALL retention_apply_batched('events')$$, 'transaction block.*retention_apply', 'the procedure must be able to commit');
SELECT refuses(format('SELECT retention_apply(%s)', arguments), cause, arguments)
FROM (VALUES ('NULL', 'policy'), ($$'events', NULL$$, 'dry_run'), ($$'evnets'$$, 'evnets'), ($$'events', row_limit => -1$$, 'row_limit'),
             ($$'events', as_of => now() + '1 hour'$$, 'allow_future_as_of'), ($$'events', true, 'infinity'$$, 'as_of')) v (arguments, cause);

CALL takes('events', 'more rows=3', NULL, 'row_limit stops a row policy at that many rows', row_limit => 3);
CALL takes('events', 'rows=6', '10 11 12', 'a limit that is just enough leaves nothing for later', row_limit => 6);
SELECT results_eq('SELECT policy, as_of, batch_count >= 3, finished_at >= started_at FROM last_pass',
                  $$VALUES ('events', t0(), true, true)$$, 'the pass is recorded');
SELECT results_eq('SELECT policy, relation, action, reason, dataset_key, partition_key, target, row_count, run_by FROM last_audit',
                  $$VALUES ('events', 'public.events', 'purge', 'expire_after', NULL::jsonb, NULL::jsonb, NULL::jsonb, 6::bigint, current_user::text COLLATE "default")$$,
                  'and its batches make one row of the audit');
SET retention.allow_future_as_of = on;
INSERT INTO events VALUES (13, 5, now());
SELECT is(applied('events', now() + '12 days'), 'rows=4', 'a future as_of can be allowed');
INSERT INTO events VALUES (14, 5, now() - interval '11 days 2 hours'), (15, 5, now() - interval '10 days');
SELECT is(applied('events', NULL), 'rows=1', 'as_of defaults to now');

CALL refill();
SELECT retention_alter_policy('events', partition_by => 'run') \gset
CALL takes('events', 'more partitions=2 rows=6', '7 8 9 10 11 12', 'row_limit stops a partition policy at the end of a partition', row_limit => 4);
CALL takes('events', 'partitions=1 rows=3', '10 11 12', 'which may be the last', row_limit => 1);

CALL refill();
SELECT retention_pause('events') \gset
SELECT is(applied('events'), 'paused', 'a paused policy takes nothing');
CALL retention_apply_batched('events', t0());
SELECT is(row_count, 9::bigint, 'in either way, but has a dry run') FROM retention_apply('events', true, t0());
SELECT retention_resume('events') \gset
CALL retention_apply_batched('events', t0(), time_limit => '0');
SELECT is(status, 'more', 'time_limit leaves work for later') FROM last_pass;
SELECT is(batch_count, 1::bigint, 'but not before the pass has done a batch') FROM last_pass;
CALL refill();
SELECT retention_alter_policy('events', rows_per_second => 1, batch_rows => 1) \gset
CALL retention_apply_batched('events', t0(), time_limit => '0');
SELECT is(row_count, 1::bigint, 'whatever its pace') FROM last_pass;

-- All policies
CALL refill();
CREATE TABLE a_fails AS SELECT 0 AS id, ago(9) AS at;
CREATE TABLE by_hand AS SELECT 1 AS id, ago(9) AS at;
CREATE TABLE z_last AS SELECT 1 AS id, ago(9) AS at;
SELECT retention_add_policy('z_last', time_column => 'at', expire_after => '1d'),
       retention_add_policy('by_hand', time_column => 'at', expire_after => '1d', manual => true),
       retention_add_policy('a_fails', time_column => 'at', expire_after => '1d', keep_if => '1 / id = 2') \gset
SELECT refuses($$SELECT applied('a_fails')$$, 'division by zero', 'a named policy raises its error');
SELECT results_eq('SELECT policy, relation, action, status, row_count FROM retention_apply(as_of => t0())',
                  $$VALUES ('a_fails', 'public.a_fails', 'purge', 'failed', 0::bigint), ('events', 'public.events', 'purge', 'done', 9),
                           ('z_last', 'public.z_last', 'purge', 'done', 1)$$, '* goes by name, past a failure, and leaves out manual policies');
SELECT matches(detail, 'division by zero', 'the failure is recorded') FROM retention_passes WHERE policy = 'a_fails' AND status = 'failed';
SELECT is(applied('by_hand'), 'rows=1', 'a manual policy is applied by name');

INSERT INTO z_last VALUES (2, ago(9));
\set ON_ERROR_STOP off
CALL retention_apply_batched(as_of => t0());
\set ON_ERROR_STOP on
SELECT matches(:'LAST_ERROR_MESSAGE'::text, 'a_fails', 'the procedure raises an error');
SELECT is(remaining('z_last'), '', 'after it has finished the others');
SELECT is(count(*), 2::bigint, 'and recorded the failure') FROM retention_passes WHERE status = 'failed';

SELECT retention_remove_policy('a_fails') \gset
CALL refill();
SELECT retention_alter_policy('events', run_every => '1 microsecond') \gset
INSERT INTO z_last VALUES (3, ago(9));
CALL retention_apply_batched(as_of => t0(), due_only => true);
SELECT is(remaining('events') || ', ' || remaining('z_last'), '10 11 12, 3', 'due_only applies the policies that are due');

-- A failure in mid-pass
CALL refill();
CREATE FUNCTION explode() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN PERFORM FROM missing_table; END$$;
CREATE TRIGGER explode BEFORE DELETE ON events FOR EACH ROW WHEN (OLD.id = 6) EXECUTE FUNCTION explode();
\set ON_ERROR_STOP off
CALL retention_apply_batched('events', t0());
\set ON_ERROR_STOP on
SELECT ok(p.status = 'failed' AND p.row_count > 0 AND a.row_count = p.row_count AND p.row_count + (SELECT count(*) FROM events) = 12,
          'batches before a failure stay committed and audited') FROM last_pass p, last_audit a;
SELECT pass_id FROM last_pass \gset
DROP TABLE events;
SELECT is(relation, 'public.events', 'the audit outlives the policy and the table') FROM retention_audit WHERE pass_id = :pass_id;

SELECT * FROM finish();
