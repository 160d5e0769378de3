-- leaves => 'detach' never deletes a row, and rows that wait are overdue.
SELECT no_plan();
SET client_min_messages = warning;

CREATE PROCEDURE make(name text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format($f$
        CREATE TABLE %1$s (id int, run int, pinned boolean, at timestamptz) PARTITION BY RANGE (at);
        CREATE TABLE %1$s_1 PARTITION OF %1$s FOR VALUES FROM ('2020-01-01Z') TO ('2020-02-01Z');
        CREATE TABLE %1$s_2 PARTITION OF %1$s FOR VALUES FROM ('2020-02-01Z') TO ('2020-03-01Z');
        CREATE TABLE %1$s_3 PARTITION OF %1$s FOR VALUES FROM ('2020-03-01Z') TO ('2020-04-01Z');
        CREATE TABLE %1$s_4 PARTITION OF %1$s FOR VALUES FROM ('2020-04-01Z') TO ('2020-05-01Z');
        CREATE TABLE %1$s_rest PARTITION OF %1$s DEFAULT;
        INSERT INTO %1$s VALUES (1, 1, true, '2020-01-15Z'), (2, 2, false, '2020-01-15Z'), (3, 2, false, '2020-02-15Z'),
            (4, 4, false, '2020-03-15Z'), (5, 5, false, '2020-04-15Z'), (6, 6, false, '2019-01-01Z')$f$, name);
END $$;
CREATE FUNCTION predicted(name text) RETURNS integer LANGUAGE sql AS
$$ SELECT row_count::integer FROM retention_apply(name, as_of => t0(), dry_run => true) $$;

CALL make('swept');
CALL make('planned');
CALL make('split');
CALL make('fired');
CREATE TRIGGER same BEFORE DELETE ON fired FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
CREATE RULE noted AS ON DELETE TO fired DO ALSO NOTIFY fired;
SELECT retention_add_policy('swept', expire_after => '1 year', leaves => 'detach', keep_if => 'pinned'),
       retention_add_policy('planned', expire_after => '1 year', leaves => 'detach', keep_last => 1),
       retention_hold('planned', 'case', 'id = 1'),
       retention_add_policy('split', partition_by => 'run', time_column => 'at', expire_after => '1 year', leaves => 'detach', keep_if => 'pinned'),
       retention_add_policy('fired', expire_after => '1 year', leaves => 'detach') \gset

SELECT unnest(ARRAY[is(predicted(name), n, name || ': the dry run'), is(purged(name), n, name || ': the pass'),
                    is(remaining(name), rest, name || ': only whole leaves go')])
FROM (VALUES ('swept', 2, '1 2 5 6'), ('planned', 2, '1 2 5 6'), ('split', 1, '1 2 3 5 6'), ('fired', 0, '1 2 3 4 5 6')) v (name, n, rest);
SELECT is(remaining('swept_2') || remaining('swept_3'), '34', 'the detached leaves have their rows');
SELECT is(remaining($$retention_audit WHERE policy = 'swept' AND pass_id > 0$$, $$concat_ws(':', action, target #>> '{}', row_count)$$),
          'detach:public.swept_2:1 detach:public.swept_3:1', 'each is audited by name');
SELECT is(remaining($$retention_audit WHERE policy = 'split' AND pass_id > 0$$, $$concat_ws(':', action, target #>> '{}', partition_key)$$),
          'detach:public.split_3:{"run": 4}', 'also for partitions');
SELECT matches(problem, cause, 'health says why: ' || cause)
FROM retention_health, unnest(ARRAY['swept_rest is not detached, because it is a DEFAULT leaf', 'swept_4 is not detached, because it is the newest',
                                    'swept_1 is not detached, because some of it is held']) cause
WHERE policy = 'swept';
SELECT matches(detail, 'fired_1 is not detached, because .*delete rule') FROM retention_passes WHERE policy = 'fired';
SELECT ok(overdue_seconds > 5 * 365 * 86400, policy || ': what waits is overdue') FROM retention_health;
SELECT refuses($$SELECT retention_ingest('split', 'SELECT 7 AS id, now() AS at', 'replace')$$, 'detach.*deletes nothing',
               'nor does replacing a run delete rows');
SELECT retention_alter_policy('fired', reset => 'leaves') \gset
SELECT is(state, 'waiting', 'a policy that starts to delete waits') FROM retention_health WHERE policy = 'fired';

CREATE TABLE waits (at timestamptz) PARTITION BY RANGE (at);
CREATE TABLE waits_1 PARTITION OF waits FOR VALUES FROM (now() - interval '40 days') TO (now() - interval '20 days');
INSERT INTO waits VALUES (now() - interval '35 days');
CREATE TABLE sheets (run) AS VALUES (1), (2);
SELECT retention_add_policy('waits', expire_after => '30 days'),
       retention_add_policy('waits', name => 'waits_planned', expire_after => '30 days', stop_above_percent => 99),
       retention_add_policy('sheets', partition_by => 'run', export_only => true) \gset
SELECT retention_record_run('sheets', '{"run": 3}', now() - interval '5 days') \gset
SELECT count(*) FROM unnest('{waits,waits_planned,sheets}'::text[]) name, retention_apply(name) \gset
SELECT is(round(overdue_seconds / 86400.0), 5::numeric, policy || ': overdue for five days')
FROM retention_health WHERE policy ~ 'waits|sheets';

SELECT * FROM finish();
