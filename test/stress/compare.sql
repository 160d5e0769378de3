-- Runs a case through the extension and through the model, and records where they differ.

CREATE TABLE stress.outcome (
    seed integer,
    fast_paths boolean,
    spec stress.spec,
    stage text DEFAULT 'begun',     -- then prepared, applied, finished
    decided boolean,                -- false: the rules allow several outcomes
    reasons text[],
    method text,
    rows_taken integer,
    rows_blocked integer,           -- due, but kept by triggers
    rows_chained integer,           -- of units that went, and that another unit referenced
    rows_cascaded integer,
    erased text[],                  -- see stress.check_erasure()
    problems text[] DEFAULT '{}',
    script text,
    PRIMARY KEY (seed, fast_paths)
);

-- The case in hand.
CREATE UNLOGGED TABLE stress.current_case (seed integer, fast_paths boolean);
CREATE VIEW stress.current_outcome AS SELECT * FROM stress.outcome WHERE (seed, fast_paths) = (TABLE stress.current_case);
CREATE UNLOGGED TABLE stress.result (
    source text, status text, partition_count bigint, row_count bigint, related_count bigint, skipped_count bigint, detail text
);
CREATE UNLOGGED TABLE stress.last_pass (pass_id bigint);   -- of the cases before it
CREATE UNLOGGED TABLE stress.after (id integer, relation text, fields jsonb);
CREATE UNLOGGED TABLE stress.preview (
    dataset_key jsonb, partition_key jsonb, unit_time timestamptz, row_count bigint, verdict text, reason text
);

CREATE VIEW stress.moved_tables (name) AS
SELECT child FROM stress.link WHERE moved UNION SELECT 'main' FROM stress.spec WHERE action = 'move';

CREATE FUNCTION stress.complain(problem text) RETURNS void LANGUAGE sql AS $$
    UPDATE stress.current_outcome SET problems = problems || problem
$$;

-- Compares two collections of rows, in any order.
CREATE FUNCTION stress.expect(what text, have text[], want text[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    extra text[] := ARRAY(SELECT unnest(have) EXCEPT ALL SELECT unnest(want) ORDER BY 1 LIMIT 5);
    missing text[] := ARRAY(SELECT unnest(want) EXCEPT ALL SELECT unnest(have) ORDER BY 1 LIMIT 5);
BEGIN
    IF extra <> '{}' OR missing <> '{}' THEN
        PERFORM stress.complain(format(E'%s\n  have: %s\n  want: %s', what,
                                       array_to_string(extra, E'\n        '), array_to_string(missing, E'\n        ')));
    END IF;
END $$;

-- No result may depend on these settings of the caller.
CREATE FUNCTION stress.emit_settings() RETURNS void LANGUAGE sql AS $$
    SELECT stress.emit('SET %s', setting)
    FROM unnest(ARRAY['TimeZone = ''Pacific/Kiritimati''', 'DateStyle = ''SQL, DMY''', 'IntervalStyle = sql_standard',
                      'extra_float_digits = -10', 'enable_seqscan = off', 'enable_hashagg = off', 'enable_tidscan = off',
                      'work_mem = ''64kB''', 'random_page_cost = 0.01']) setting
    WHERE stress.chance(0.25)
$$;

CREATE FUNCTION stress.set_caller(on_or_off boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    setting text;
BEGIN
    FOR setting IN SELECT statement FROM stress.script WHERE statement LIKE 'SET % = %' LOOP
        EXECUTE CASE WHEN on_or_off THEN setting ELSE 'RESET ' || split_part(setting, ' ', 2) END;
    END LOOP;
    IF NOT on_or_off THEN
        PERFORM set_config('TimeZone', time_zone, false) FROM stress.spec;
    END IF;
END $$;

CREATE FUNCTION stress.script_text(s stress.spec) RETURNS text LANGUAGE sql AS $$
    SELECT concat_ws(E';\n', string_agg(statement, E';\n' ORDER BY line),
                     format('SELECT * FROM retention_preview(%L, %L)', s.policy, s.as_of),
                     format('SELECT * FROM retention_apply(%L, dry_run => true%s)', s.policy, arguments),
                     format(CASE WHEN s.batched THEN 'CALL retention_apply_batched(%L%s)'
                                 ELSE 'SELECT * FROM retention_apply(%L%s)' END, s.policy, arguments),
                     'SELECT * FROM retention_audit WHERE row_count > 0;')
    FROM stress.script, stress.named('as_of', s.as_of::text, 'row_limit', s.row_limit::text) arguments
    GROUP BY arguments
$$;

-- Where a cascade runs through the policy's table, a held row may lie behind one that stays anyway.
CREATE FUNCTION stress.comparable(reason text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN reason = 'hold' AND stress.cascades_to_itself() THEN 'referenced' ELSE reason END
$$;

CREATE FUNCTION stress.check_preview(s stress.spec) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF s.partition_by IS NULL THEN
        PERFORM stress.expect('preview',
            ARRAY(SELECT (verdict, why, sum(row_count))::text FROM stress.preview, stress.comparable(reason) why GROUP BY verdict, why),
            ARRAY(SELECT (verdict, why, count(*))::text FROM stress.verdicts, stress.comparable(reason) why GROUP BY verdict, why));
    ELSE
        PERFORM stress.expect('preview',
            ARRAY(SELECT concat_ws(' ', dataset_key, partition_key, unit_time, row_count, verdict, stress.comparable(reason))
                  FROM stress.preview),
            ARRAY(SELECT concat_ws(' ', dataset_key, partition_key, moment, row_count, verdict, stress.comparable(reason))
                  FROM stress.verdicts));
    END IF;
END $$;

CREATE FUNCTION stress.is_stopped(s stress.spec) RETURNS boolean LANGUAGE sql AS $$
    SELECT (100 * sum(row_count) FILTER (WHERE goes) > s.stop_above_percent * sum(row_count)) IS TRUE FROM stress.unit
$$;

-- Partitions, rows and related rows, for the fates that stress.follow() has set.
CREATE FUNCTION stress.model_counts(s stress.spec) RETURNS text LANGUAGE sql AS $$
    SELECT (count(DISTINCT unit) FILTER (WHERE fate = 'taken' AND s.partition_by IS NOT NULL),
            count(*) FILTER (WHERE fate = 'taken'), count(*) FILTER (WHERE fate = 'related'))::text
    FROM stress.item
$$;

CREATE FUNCTION stress.model_skipped() RETURNS bigint LANGUAGE sql AS $$
    SELECT coalesce(sum(row_count), 0) FROM stress.verdicts v
    WHERE reason IN ('undated', 'far future', 'hold', 'referenced', 'refused') OR blocked
       OR reason = 'override' AND NOT stress.is_kept_by_other(v.id)
          AND NOT EXISTS (SELECT FROM stress.override o WHERE o.forever AND o.dataset_key = v.dataset_key)
$$;

CREATE FUNCTION stress.cycle_passes_limit(s stress.spec, so_far bigint, gone integer[] DEFAULT '{}') RETURNS boolean LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM stress.cycles WHERE is_cycle AND unit <> ALL (gone) AND so_far + row_count > s.row_limit)
$$;

-- Which rows a limit leaves is open, but not how many, and a partition is never cut.  Nor is a cycle,
-- so the pass may end before one that would pass the limit.
CREATE FUNCTION stress.check_limit(s stress.spec, taken integer[], due integer[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    units integer[] := ARRAY(SELECT DISTINCT unit FROM stress.item WHERE id = ANY (taken));
    largest integer := CASE WHEN s.partition_by IS NULL THEN 1 ELSE (SELECT max(row_count) FROM stress.cycles WHERE unit = ANY (units)) END;
BEGIN
    IF NOT taken <@ due THEN
        PERFORM stress.complain(format('row_limit: took %s, but only %s are due', taken, due));
    ELSIF cardinality(taken) <> (SELECT count(*) FROM stress.item WHERE unit = ANY (units)) THEN
        PERFORM stress.complain(format('row_limit: %s is part of a partition', taken));
    ELSIF cardinality(taken) - largest >= s.row_limit
          OR cardinality(taken) < s.row_limit AND NOT stress.cycle_passes_limit(s, cardinality(taken), units) THEN
        PERFORM stress.complain(format('row_limit: took %s rows of %s', cardinality(taken), cardinality(due)));
    END IF;
END $$;

CREATE FUNCTION stress.check_rows(s stress.spec) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    -- A move may see a row before or after ON DELETE SET NULL has changed it.
    unsettled text[] := '{ref,ref_bucket,extra_ref}';
    moved text;
BEGIN
    PERFORM stress.expect('survivors',
        ARRAY(SELECT relation || fields FROM stress.after),
        ARRAY(SELECT relation || expected FROM stress.item i, stress.fields_after(s, i) expected WHERE expected IS NOT NULL));
    FOR moved IN TABLE stress.moved_tables LOOP
        PERFORM stress.expect('moved rows of ' || moved,
            ARRAY(SELECT (fields - unsettled)::text FROM stress.rows_of(moved || '_moved')),
            ARRAY(SELECT (fields - unsettled)::text FROM stress.item WHERE relation = moved AND fate IS NOT NULL));
    END LOOP;
    IF s.on_purge THEN
        PERFORM stress.expect('rows that on_purge saw', ARRAY(SELECT id::text FROM stress.rows_of('seen')),
            ARRAY(SELECT id::text FROM stress.item
                  WHERE fate IS NOT NULL AND (relation = 'main' OR relation IN (SELECT child FROM stress.link WHERE related))));
    END IF;
    IF to_regclass('c.log') IS NOT NULL THEN
        PERFORM stress.expect('rows that the trigger logged', ARRAY(SELECT id::text FROM stress.rows_of('log')),
            ARRAY(SELECT id::text FROM stress.item JOIN stress.refusal USING (relation) WHERE kind = 'veto' AND fate IS NOT NULL));
    END IF;
END $$;

CREATE FUNCTION stress.check_leaves(s stress.spec, complete boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    r record;
BEGIN
    FOR r IN
        SELECT name, to_regclass('c.' || name) IS NOT NULL AS present,
               EXISTS (SELECT FROM pg_inherits WHERE inhrelid = to_regclass('c.' || name)) AS attached,
               stress.drops_leaves(s) AND upper <= s.as_of - s.expire_after AND upper < max(upper) OVER ()
                   AND NOT EXISTS (SELECT FROM stress.item WHERE starts_with(leaf, name) AND fate IS NULL) AS removable,
               EXISTS (SELECT FROM stress.hold WHERE NOT lapsed AND (cascades OR relation IN ('main', name))) AS under_hold,
               -- Under a limit, a leaf that holds only part of a partition is emptied; the next pass drops it.
               s.row_limit IS NOT NULL AND s.leaves IS DISTINCT FROM 'detach'
                   AND EXISTS (SELECT FROM stress.item a JOIN stress.item b USING (unit)
                               WHERE starts_with(a.leaf, name) AND NOT starts_with(b.leaf, name)) AS only_emptied
        FROM stress.time_range
    LOOP
        IF NOT r.attached AND (NOT r.removable OR r.present <> (s.leaves IS NOT DISTINCT FROM 'detach'))
           OR r.attached AND r.removable AND complete AND stress.leaves_wait(s) AND NOT r.under_hold
              AND NOT r.only_emptied THEN
            PERFORM stress.complain(format('leaves: %s', to_jsonb(r)));
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION stress.check_audit(s stress.spec, pass bigint, decided boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM stress.expect('audit, by table',
        ARRAY(SELECT (relation, action, moved_to, reason = 'cascade', sum(row_count))::text
              FROM retention_audit, LATERAL (SELECT CASE action WHEN 'move' THEN target #>> '{}' END) t (moved_to)
              WHERE pass_id = pass AND row_count > 0 GROUP BY relation, action, moved_to, reason = 'cascade'),
        ARRAY(SELECT ('c.' || relation, CASE WHEN s.action = 'move' AND moved.name IS NULL THEN 'purge'
                                            WHEN s.leaves = 'detach' THEN 'detach' ELSE s.action END,
                      'c.' || moved.name || '_moved', fate = 'cascaded', count(*))::text
              FROM stress.item LEFT JOIN stress.moved_tables moved ON name = relation
              WHERE fate IN ('taken', 'related', 'cascaded') GROUP BY relation, moved.name, fate
              UNION ALL
              SELECT ('c.side_part', 'purge', NULL, true, count(*))::text FROM stress.item WHERE fate = 'cleaned up' HAVING count(*) > 0));
    PERFORM stress.expect('audit, repeated rows',
        ARRAY(SELECT (relation, dataset_key, partition_key)::text FROM retention_audit
              WHERE pass_id = pass GROUP BY relation, dataset_key, partition_key, reason = 'cascade',
                                           CASE action WHEN 'detach' THEN target END HAVING count(*) > 1), '{}');
    IF s.partition_by IS NULL OR NOT decided THEN
        RETURN;
    END IF;

    -- A related row that several partitions share may be put down to any of them.
    PERFORM stress.expect('audit, by partition',
        ARRAY(SELECT concat_ws(' ', relation, dataset_key, partition_key, reason, sum(row_count)) FROM retention_audit
              WHERE pass_id = pass AND row_count > 0 AND substr(relation, 3) = ANY (unshared)
              GROUP BY relation, dataset_key, partition_key, reason),
        ARRAY(SELECT concat_ws(' ', 'c.' || i.relation, u.dataset_key, u.partition_key,
                               CASE i.fate WHEN 'cascaded' THEN 'cascade' ELSE u.expired END, count(DISTINCT i.id))
              FROM stress.item i JOIN stress.reach r ON r.item = i.id JOIN stress.unit u ON u.id = r.unit
              WHERE i.relation = ANY (unshared) AND (i.fate = 'related' AND r.related OR i.fate = 'cascaded' AND r.deleted
                                                     OR i.fate = 'taken' AND i.unit = u.id)
              GROUP BY i.relation, i.fate, u.id))
    FROM (SELECT ARRAY(SELECT name FROM stress.relations
                       EXCEPT SELECT relation FROM stress.item i JOIN stress.reach r ON r.item = i.id
                       WHERE r.related OR r.deleted AND relation <> 'main' GROUP BY i.id HAVING count(*) > 1)) tables (unshared);
END $$;

-- A pass plans again when SET NULL has changed rows of its plan, and the table may then be small enough.
CREATE FUNCTION stress.size_may_stop_early(s stress.spec) RETURNS boolean LANGUAGE sql AS $$
    SELECT s.max_total_rows IS NOT NULL AND EXISTS (SELECT FROM stress.link WHERE child = 'main' AND on_delete = 'SET NULL')
$$;

-- The status and skipped_count of a dry run or a pass, which had this many rows to take.
CREATE FUNCTION stress.check_status(s stress.spec, r stress.result, due integer) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    skipped bigint := stress.model_skipped();
    -- A limit may end the pass before it has met all that it would skip, or knows that the last row was the last.
    cut_short boolean := s.row_limit IS NOT NULL AND (r.row_count >= s.row_limit OR r.row_count < due
                                                      OR r.status = 'more' AND stress.cycle_passes_limit(s, r.row_count));
BEGIN
    IF NOT cut_short OR r.skipped_count > skipped THEN
        PERFORM stress.expect('skipped_count of ' || r.source, ARRAY[r.skipped_count::text], ARRAY[skipped::text]);
    END IF;
    IF NOT cut_short OR r.row_count < due THEN
        PERFORM stress.expect('status of ' || r.source, ARRAY[r.status], ARRAY[CASE WHEN r.row_count < due THEN 'more' ELSE 'done' END]);
    END IF;
END $$;

CREATE FUNCTION stress.check_dry_run(s stress.spec) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    r stress.result := (SELECT result FROM stress.result WHERE source = 'the dry run');
    due integer[] := stress.due_rows();
BEGIN
    IF stress.is_stopped(s) THEN
        PERFORM stress.expect('status of the dry run', ARRAY[r.status], '{stopped}');
        RETURN;
    END IF;
    PERFORM stress.check_status(s, r, cardinality(due));
    IF cardinality(due) > s.row_limit THEN
        RETURN;
    END IF;
    PERFORM stress.follow(s, due);
    PERFORM stress.expect('counts of the dry run', ARRAY[(r.partition_count, r.row_count, r.related_count)::text], ARRAY[stress.model_counts(s)]);
    PERFORM stress.expect('cascades of the dry run',
        string_to_array(substring(r.detail FROM 'foreign keys would also delete ((?:(?:, )?\d+ rows? of c\.\w+)+)'), ', '),
        ARRAY(SELECT format('%s %s of c.%s', count(*), CASE count(*) WHEN 1 THEN 'row' ELSE 'rows' END, relation)
              FROM stress.item WHERE fate = 'cascaded' GROUP BY relation));
END $$;

-- What holds even where the rules allow several outcomes.
CREATE FUNCTION stress.check_open_pass(s stress.spec, pass stress.result, taken integer[], plan_decided boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM stress.follow(s, taken);
    PERFORM stress.expect('rows that must stay', ARRAY(
        SELECT i.id::text FROM stress.item i LEFT JOIN stress.unit u ON u.id = i.unit
        WHERE i.held AND stress.fields_after(s, i) IS DISTINCT FROM i.fields
           OR (i.vetoed OR i.raises) AND i.fate IS NOT NULL
           OR i.fate = 'taken' AND (u.id IS NULL OR u.kept IS NOT NULL OR plan_decided AND NOT u.goes)), '{}');
    PERFORM stress.expect('units that fit a batch, but went in part', ARRAY(
        SELECT u.id::text FROM stress.unit u JOIN stress.item i ON i.unit = u.id
        WHERE (u.row_count > s.batch_rows) IS NOT TRUE GROUP BY u.id HAVING count(i.fate) NOT IN (0, count(*))), '{}');
    PERFORM stress.expect('rows and related rows of ' || source, ARRAY[(row_count, related_count)::text],
        ARRAY(SELECT (count(*) FILTER (WHERE fate = 'taken'), count(*) FILTER (WHERE fate = 'related'))::text FROM stress.item))
    FROM stress.result WHERE source <> 'the dry run';
    IF pass.status <> 'done' THEN
        RETURN;
    ELSIF plan_decided THEN
        PERFORM stress.expect('rows that must go', ARRAY(SELECT unnest(stress.due_rows())::text EXCEPT SELECT unnest(taken)::text), '{}');
    ELSE
        PERFORM stress.expect('rows taken, against the preview', ARRAY[cardinality(taken)::text], ARRAY[coalesce(sum(row_count), 0)::text])
        FROM stress.preview WHERE verdict <> 'keep'
        HAVING NOT ((stress.size_may_stop_early(s) OR stress.has_triggers()) AND cardinality(taken) < sum(row_count));
    END IF;
END $$;

CREATE FUNCTION stress.check_decided_pass(s stress.spec, taken integer[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    due integer[] := stress.due_rows();
    -- A cycle that passes the limit ends the pass, which cannot know that a trigger would refuse it.
    limited boolean := (cardinality(due) > s.row_limit
                        OR cardinality(taken) < cardinality(due) AND stress.cycle_passes_limit(s, cardinality(taken))) IS TRUE;
BEGIN
    IF limited THEN
        PERFORM stress.check_limit(s, taken, due);
        -- Keys and leaves change the order, and with it the partition or the cycle that reaches the limit.
        PERFORM stress.expect('rows of the dry run', ARRAY[row_count::text], ARRAY[cardinality(taken)::text])
        FROM stress.result
        WHERE source = 'the dry run' AND NOT EXISTS (SELECT FROM stress.unit WHERE blocked)
          AND CASE WHEN s.partition_by IS NULL THEN NOT EXISTS (SELECT FROM stress.cycles WHERE is_cycle)
                   ELSE NOT EXISTS (SELECT FROM stress.need WHERE other IS NOT NULL) AND NOT stress.cascades_to_itself()
                        AND NOT stress.drops_leaves(s) END;
    END IF;
    PERFORM stress.follow(s, CASE WHEN limited THEN taken ELSE due END);
    PERFORM stress.expect('counts of ' || source, ARRAY[(partition_count, row_count, related_count)::text], ARRAY[stress.model_counts(s)]),
            stress.check_status(s, result, cardinality(due))
    FROM stress.result WHERE source <> 'the dry run';
END $$;

-- False if the rules allow several outcomes.
CREATE FUNCTION stress.check_pass(s stress.spec, plan_decided boolean, pass_id bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    pass stress.result := (SELECT result FROM stress.result WHERE source <> 'the dry run' LIMIT 1);
    triggers record := stress.run_triggers(s);
    decided boolean := plan_decided AND triggers.decided;
    taken integer[];
BEGIN
    INSERT INTO stress.after SELECT id, name, fields FROM stress.relations, stress.rows_of(name);
    taken := ARRAY(SELECT i.id FROM stress.item i LEFT JOIN stress.after a USING (id)
                   WHERE i.relation = 'main' AND (a.id IS NULL OR s.action = 'archive' AND a.fields <> i.fields));

    IF plan_decided AND stress.is_stopped(s) THEN
        PERFORM stress.expect('status', ARRAY(SELECT DISTINCT status FROM stress.result), '{stopped}');
        PERFORM stress.follow(s, '{}');
    ELSIF pass.status = 'failed' THEN
        IF pass.detail !~ 'the trigger objects|undo_for would not keep' OR plan_decided AND NOT triggers.fails THEN
            PERFORM stress.complain('the pass failed: ' || pass.detail);
        END IF;
        PERFORM stress.follow(s, '{}');
    ELSIF NOT decided THEN
        PERFORM stress.check_open_pass(s, pass, taken, plan_decided);
    ELSIF triggers.fails AND NOT (pass.status = 'more' AND stress.cycle_passes_limit(s, 0)) THEN
        PERFORM stress.expect('status, when exceptions leave nothing to take', ARRAY[pass.status], '{failed}');
        PERFORM stress.follow(s, '{}');
    ELSE
        PERFORM stress.check_decided_pass(s, taken);
    END IF;
    PERFORM stress.check_rows(s);
    PERFORM stress.check_leaves(s, pass.status = 'done') WHERE decided;
    PERFORM stress.check_audit(s, pass_id, decided);
    RETURN decided;
END $$;

-- Builds the case, and asks the model, the preview and the dry run.  False if the plan is left open.
CREATE FUNCTION stress.prepare(s stress.spec) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    step text;
    verdicts_decided boolean;
BEGIN
    FOR step IN SELECT statement FROM stress.script WHERE statement NOT LIKE 'SET % = %' ORDER BY line LOOP
        EXECUTE step;
    END LOOP;
    INSERT INTO stress.before_purge SELECT stress.all_rows() WHERE s.undo;
    verdicts_decided := stress.run_model(s);

    PERFORM stress.set_caller(true);
    INSERT INTO stress.preview
    SELECT dataset_key, partition_key, unit_time, row_count, verdict, reason FROM retention_preview(s.policy, s.as_of);
    INSERT INTO stress.result SELECT 'the dry run', status, partition_count, row_count, related_count, skipped_count, detail
    FROM retention_apply(s.policy, true, s.as_of, s.row_limit);
    PERFORM stress.set_caller(false);

    PERFORM stress.check_preview(s) WHERE verdicts_decided;
    IF NOT verdicts_decided OR stress.size_may_stop_early(s) THEN
        RETURN false;
    END IF;
    PERFORM stress.check_dry_run(s);
    RETURN true;
END $$;

-- A case is three statements, because nothing can catch the error of a procedure that commits.
CREATE PROCEDURE stress.begin_case(case_seed integer, fast boolean) LANGUAGE plpgsql AS $$
DECLARE
    s stress.spec;
    plan_decided boolean;
    scratch regclass;
BEGIN
    PERFORM retention_release(hold_id) FROM retention_holds WHERE enforce;
    DROP SCHEMA IF EXISTS c, t CASCADE;
    PERFORM stress.set_caller(false);
    FOR scratch IN SELECT oid FROM pg_class WHERE relnamespace = 'stress'::regnamespace AND relkind = 'r' AND relpersistence = 'u' LOOP
        EXECUTE format('DELETE FROM %s', scratch);
    END LOOP;
    INSERT INTO stress.current_case VALUES (case_seed, fast);
    INSERT INTO stress.outcome (seed, fast_paths) VALUES (case_seed, fast);
    COMMIT;

    s := stress.generate(case_seed);
    PERFORM stress.emit_settings();
    PERFORM stress.emit('SET retention.fast_paths = off') WHERE NOT fast;
    UPDATE stress.current_outcome SET spec = s, script = stress.script_text(s);
    COMMIT;

    plan_decided := stress.prepare(s);
    UPDATE stress.current_outcome SET stage = 'prepared', decided = plan_decided;
    INSERT INTO stress.last_pass SELECT coalesce(max(pass_id), 0) FROM retention_passes;
END $$;

CREATE PROCEDURE stress.apply_case() LANGUAGE plpgsql AS $$
DECLARE
    s stress.spec := (SELECT spec FROM stress.spec spec);
BEGIN
    IF NOT EXISTS (SELECT FROM stress.current_outcome WHERE stage = 'prepared') THEN
        RETURN;
    END IF;
    PERFORM stress.set_caller(true);
    IF s.batched THEN
        CALL retention_apply_batched(s.policy, s.as_of, s.row_limit);
    ELSE
        BEGIN
            INSERT INTO stress.result SELECT 'the pass', status, partition_count, row_count, related_count, skipped_count, detail
            FROM retention_apply(s.policy, false, s.as_of, s.row_limit);
        EXCEPTION WHEN raise_exception OR triggered_action_exception THEN
            INSERT INTO stress.result (source, status, detail) VALUES ('the pass', 'failed', SQLERRM);
        END;
    END IF;
    UPDATE stress.current_outcome SET stage = 'applied';
END $$;

-- Any error but that of a failed pass leaves the case unfinished, which counts as a failure.
CREATE PROCEDURE stress.check_case() LANGUAGE plpgsql AS $$
DECLARE
    o stress.current_outcome := (SELECT c FROM stress.current_outcome c);
    pass retention_passes := (SELECT p FROM retention_passes p WHERE pass_id > (TABLE stress.last_pass));
BEGIN
    PERFORM stress.set_caller(false);
    IF o.stage <> 'applied' AND pass.status IS DISTINCT FROM 'failed' THEN
        RETURN;
    ELSIF pass.pass_id IS NOT NULL THEN
        INSERT INTO stress.result VALUES ('retention_passes', pass.status, pass.partition_count, pass.row_count, pass.related_count,
                                          pass.skipped_count, pass.detail);
    ELSIF NOT EXISTS (SELECT FROM stress.result WHERE source = 'the pass' AND status = 'failed') THEN
        PERFORM stress.complain('the pass is not in retention_passes');
    END IF;
    IF o.stage <> 'applied' OR (o.spec).batched THEN
        PERFORM stress.expect('whether the procedure raised an error', ARRAY[(o.stage <> 'applied')::text], ARRAY[(pass.status = 'failed')::text]);
    END IF;
    IF NOT o.fast_paths AND pass.method ~ '(^|; )sweep|keys as sets' THEN
        PERFORM stress.complain('fast paths are off, but the method is ' || pass.method);
    END IF;
    o.decided := stress.check_pass(o.spec, o.decided, pass.pass_id);
    o.erased := stress.check_erasure(o.spec);
    PERFORM stress.check_restore(o.spec) WHERE (o.spec).undo;
    UPDATE stress.current_outcome
    SET stage = 'finished', decided = o.decided, method = pass.method, erased = o.erased,
        reasons = ARRAY(SELECT DISTINCT reason FROM stress.verdicts),
        rows_taken = (SELECT count(fate) FROM stress.item),
        rows_blocked = (SELECT coalesce(sum(row_count), 0) FROM stress.unit WHERE blocked),
        rows_chained = (SELECT count(fate) FROM stress.item WHERE unit IN (SELECT unit FROM stress.need WHERE NOT cascades)),
        rows_cascaded = (SELECT count(*) FROM stress.item WHERE fate = 'cascaded'),
        script = CASE WHEN problems <> '{}' THEN script END;
END $$;

-- The statements that run these seeds, for \gexec.  "modes" are the values of retention.fast_paths.
CREATE FUNCTION stress.case_statements(first integer, last integer, modes boolean[]) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT statement
    FROM generate_series(first, last) seed, unnest(modes) WITH ORDINALITY mode (fast, turn),
         unnest(ARRAY[format('CALL stress.begin_case(%s, %L)', seed, fast), 'CALL stress.apply_case()', 'CALL stress.check_case()',
                      CASE WHEN ((seed - first) * cardinality(modes) + turn) % 40 = 10 THEN 'VACUUM (ANALYZE, SKIP_LOCKED)' END])
             WITH ORDINALITY step (statement, place)
    WHERE statement IS NOT NULL
    ORDER BY seed, turn, place
$$;

CREATE VIEW stress.failures AS
SELECT seed, mode, script,
       format(E'seed %s, fast paths %s: %s', seed, mode,
              array_to_string(problems || CASE WHEN stage <> 'finished' THEN '{it raised an error}'::text[] END, E'\n')) AS report
FROM stress.outcome, LATERAL (SELECT CASE WHEN fast_paths THEN 'on' ELSE 'off' END) m (mode)
WHERE problems <> '{}' OR stage <> 'finished';

-- The paths that these modes must take, and how many passes took each.
CREATE VIEW stress.paths AS
SELECT path, fast_paths, count(*) FILTER (WHERE method ~ ('(^|; )' || path)) AS passes
FROM (VALUES ('sweep', true), ('keys as sets', true), ('batch', true), ('leaf', true),
             ('keys by the server', false), ('batch', false), ('leaf', false)) expected (path, fast_paths)
     JOIN stress.outcome USING (fast_paths)
GROUP BY path, fast_paths;
