-- Runs a case through the extension and through the model, and records where they differ.

CREATE TABLE stress.outcome (
    seed integer PRIMARY KEY,
    spec stress.spec,
    finished boolean DEFAULT false,
    decided boolean,                -- false: only the extension's own answers are compared
    reasons text[],
    rows_taken integer,
    problems text[] DEFAULT '{}',
    script text
);

-- The case in hand.
CREATE UNLOGGED TABLE stress.result (
    source text, status text, partition_count bigint, row_count bigint, related_count bigint, skipped_count bigint
);
CREATE UNLOGGED TABLE stress.after (id integer, relation text, fields jsonb);
CREATE UNLOGGED TABLE stress.preview (
    dataset_key jsonb, partition_key jsonb, unit_time timestamptz, row_count bigint, verdict text, reason text
);

CREATE VIEW stress.moved_tables (name) AS
SELECT child FROM stress.link WHERE moved UNION SELECT 'main' FROM stress.spec WHERE action = 'move';

CREATE FUNCTION stress.complain(problem text) RETURNS void LANGUAGE sql AS $$
    UPDATE stress.outcome SET problems = problems || problem WHERE seed = (SELECT seed FROM stress.spec)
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
                     format('SELECT * FROM retention_preview(''p'', %L)', s.as_of),
                     format('SELECT * FROM retention_apply(''p'', dry_run => true%s)', arguments),
                     format(CASE WHEN s.batched THEN 'CALL retention_apply_batched(''p''%s)'
                                 ELSE 'SELECT * FROM retention_apply(''p''%s)' END, arguments),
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

CREATE FUNCTION stress.due_rows() RETURNS integer[] LANGUAGE sql AS $$
    SELECT ARRAY(SELECT i.id FROM stress.item i JOIN stress.unit u ON u.id = i.unit WHERE u.goes)
$$;

-- Partitions, rows and related rows, for the fates that stress.follow() has set.
CREATE FUNCTION stress.model_counts(s stress.spec) RETURNS text LANGUAGE sql AS $$
    SELECT (count(DISTINCT unit) FILTER (WHERE fate = 'taken' AND s.partition_by IS NOT NULL),
            count(*) FILTER (WHERE fate = 'taken'), count(*) FILTER (WHERE fate = 'related'))::text
    FROM stress.item
$$;

CREATE FUNCTION stress.model_skipped() RETURNS bigint LANGUAGE sql AS $$
    SELECT coalesce(sum(row_count), 0) FROM stress.verdicts v
    WHERE reason IN ('undated', 'hold', 'referenced', 'refused')
       OR reason = 'override' AND NOT EXISTS (SELECT FROM stress.override o WHERE o.forever AND o.dataset_key = v.dataset_key)
$$;

-- Which rows a limit leaves is open, but not how many, and a partition is never cut.
CREATE FUNCTION stress.check_limit(s stress.spec, taken integer[], due integer[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    units integer[] := ARRAY(SELECT DISTINCT unit FROM stress.item WHERE id = ANY (taken));
    largest integer := (SELECT max(row_count) FROM stress.unit WHERE id = ANY (units));
BEGIN
    IF NOT taken <@ due THEN
        PERFORM stress.complain(format('row_limit: took %s, but only %s are due', taken, due));
    ELSIF cardinality(taken) <> (SELECT count(*) FROM stress.item WHERE unit = ANY (units)) THEN
        PERFORM stress.complain(format('row_limit: %s is part of a partition', taken));
    ELSIF cardinality(taken) < s.row_limit OR cardinality(taken) - largest >= s.row_limit THEN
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
               EXISTS (SELECT FROM stress.hold WHERE NOT lapsed AND relation IN ('main', name)) AS under_hold,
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

CREATE FUNCTION stress.check_audit(s stress.spec, pass bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM stress.expect('audit, by table',
        ARRAY(SELECT (relation, action, moved_to, sum(row_count))::text
              FROM retention_audit, LATERAL (SELECT CASE action WHEN 'move' THEN target #>> '{}' END) t (moved_to)
              WHERE pass_id = pass AND row_count > 0 GROUP BY relation, action, moved_to),
        ARRAY(SELECT ('c.' || relation, CASE WHEN s.action = 'move' AND moved.name IS NULL THEN 'purge' ELSE s.action END,
                      'c.' || moved.name || '_moved', count(*))::text
              FROM stress.item LEFT JOIN stress.moved_tables moved ON name = relation
              WHERE fate IN ('taken', 'related') GROUP BY relation, moved.name));
    PERFORM stress.expect('audit, repeated rows',
        ARRAY(SELECT (relation, dataset_key, partition_key)::text FROM retention_audit
              WHERE pass_id = pass GROUP BY relation, dataset_key, partition_key HAVING count(*) > 1), '{}');
    IF s.partition_by IS NULL THEN
        RETURN;
    END IF;

    -- A related row that several partitions share may be put down to any of them.
    PERFORM stress.expect('audit, by partition',
        ARRAY(SELECT concat_ws(' ', relation, dataset_key, partition_key, reason, row_count) FROM retention_audit
              WHERE pass_id = pass AND row_count > 0 AND substr(relation, 3) = ANY (unshared)),
        ARRAY(SELECT concat_ws(' ', 'c.' || i.relation, u.dataset_key, u.partition_key, u.expired, count(DISTINCT i.id))
              FROM stress.item i JOIN stress.reach r ON r.item = i.id JOIN stress.unit u ON u.id = r.unit
              WHERE i.relation = ANY (unshared) AND (i.fate = 'related' AND r.related OR i.fate = 'taken' AND i.unit = u.id)
              GROUP BY i.relation, u.id))
    FROM (SELECT ARRAY(SELECT name FROM stress.relations
                       EXCEPT SELECT relation FROM stress.item i JOIN stress.reach r ON r.item = i.id
                       WHERE r.related GROUP BY i.id HAVING count(*) > 1)) tables (unshared);
END $$;

-- A pass plans again when SET NULL has changed rows of its plan, and the table may then be small enough.
CREATE FUNCTION stress.size_may_stop_early(s stress.spec) RETURNS boolean LANGUAGE sql AS $$
    SELECT s.max_total_rows IS NOT NULL AND EXISTS (SELECT FROM stress.link WHERE child = 'main' AND on_delete = 'SET NULL')
$$;

CREATE FUNCTION stress.check_pass(s stress.spec, decided boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    pass retention_passes := (SELECT p FROM retention_passes p WHERE policy = 'p' ORDER BY pass_id DESC LIMIT 1);
    due integer[] := stress.due_rows();
    taken integer[];
    limited boolean := (cardinality(due) > s.row_limit) IS TRUE;
BEGIN
    INSERT INTO stress.result
    VALUES ('retention_passes', pass.status, pass.partition_count, pass.row_count, pass.related_count, pass.skipped_count);
    INSERT INTO stress.after SELECT id, name, fields FROM stress.relations, stress.rows_of(name);
    taken := ARRAY(SELECT i.id FROM stress.item i LEFT JOIN stress.after a USING (id)
                   WHERE i.relation = 'main' AND (a.id IS NULL OR s.action = 'archive' AND a.fields <> i.fields));

    IF NOT decided OR stress.size_may_stop_early(s) THEN
        PERFORM stress.follow(s, taken);
        PERFORM stress.check_rows(s);
        PERFORM stress.expect('rows that must stay', ARRAY(
            SELECT i.id::text FROM stress.item i LEFT JOIN stress.unit u ON u.id = i.unit
            WHERE i.held AND stress.fields_after(s, i) IS DISTINCT FROM i.fields
               OR i.fate = 'taken' AND (u.id IS NULL OR u.kept IS NOT NULL)), '{}');
        PERFORM stress.expect('rows taken, against the preview', ARRAY[cardinality(taken)::text], ARRAY[coalesce(sum(row_count), 0)::text])
        FROM stress.preview WHERE verdict <> 'keep'
        HAVING pass.status = 'done' AND NOT (stress.size_may_stop_early(s) AND cardinality(taken) < sum(row_count));
        RETURN;
    ELSIF stress.is_stopped(s) THEN
        PERFORM stress.expect('status', ARRAY(SELECT DISTINCT status FROM stress.result), '{stopped}');
        PERFORM stress.follow(s, '{}');
    ELSE
        IF limited THEN
            PERFORM stress.check_limit(s, taken, due);
        END IF;
        PERFORM stress.follow(s, CASE WHEN limited THEN taken ELSE due END);
        PERFORM stress.expect('counts of ' || source, ARRAY[(partition_count, row_count, related_count)::text], ARRAY[stress.model_counts(s)])
        FROM stress.result WHERE source <> 'the dry run' OR NOT limited;
        -- A limit may end the pass before it has met all that it would skip.
        PERFORM stress.expect('skipped_count of ' || source, ARRAY[skipped_count::text], ARRAY[skipped::text])
        FROM stress.result, stress.model_skipped() skipped WHERE (row_count >= s.row_limit) IS NOT TRUE OR skipped_count > skipped;
        -- A pass that meets its limit on the last row need not know that it was the last.
        PERFORM stress.expect('status of ' || source, ARRAY[status], ARRAY[CASE WHEN row_count < cardinality(due) THEN 'more' ELSE 'done' END])
        FROM stress.result WHERE (row_count = cardinality(due) AND row_count >= s.row_limit) IS NOT TRUE;
        -- Cascades and leaves change the order, and with it the partition that reaches the limit.
        PERFORM stress.expect('rows of the dry run', ARRAY[row_count::text], ARRAY[cardinality(taken)::text])
        FROM stress.result WHERE source = 'the dry run' AND limited AND (s.partition_by IS NULL OR NOT (stress.cascades_to_itself() OR stress.drops_leaves(s)));
    END IF;
    PERFORM stress.check_rows(s);
    PERFORM stress.check_leaves(s, pass.status = 'done');
    PERFORM stress.check_audit(s, pass.pass_id);
END $$;

-- Builds the case, and asks the model, the preview and the dry run.
CREATE FUNCTION stress.prepare(s stress.spec) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    step text;
    verdicts_decided boolean;
BEGIN
    FOR step IN SELECT statement FROM stress.script WHERE statement NOT LIKE 'SET % = %' ORDER BY line LOOP
        EXECUTE step;
    END LOOP;
    verdicts_decided := stress.run_model(s);

    PERFORM stress.set_caller(true);
    INSERT INTO stress.preview
    SELECT dataset_key, partition_key, unit_time, row_count, verdict, reason FROM retention_preview('p', s.as_of);
    INSERT INTO stress.result SELECT 'the dry run', status, partition_count, row_count, related_count, skipped_count
    FROM retention_apply('p', true, s.as_of, s.row_limit);
    PERFORM stress.set_caller(false);

    PERFORM stress.check_preview(s) WHERE verdicts_decided;
    RETURN verdicts_decided;
END $$;

-- An error leaves the case unfinished, which counts as a failure.
CREATE PROCEDURE stress.run_case(case_seed integer) LANGUAGE plpgsql AS $$
DECLARE
    s stress.spec;
    verdicts_decided boolean;
    scratch regclass;
BEGIN
    DROP SCHEMA IF EXISTS c CASCADE;
    PERFORM stress.set_caller(false);
    FOR scratch IN SELECT oid FROM pg_class WHERE relnamespace = 'stress'::regnamespace AND relkind = 'r' AND relpersistence = 'u' LOOP
        EXECUTE format('DELETE FROM %s', scratch);
    END LOOP;
    INSERT INTO stress.outcome (seed) VALUES (case_seed);
    COMMIT;

    s := stress.generate(case_seed);
    PERFORM stress.emit_settings();
    UPDATE stress.outcome SET spec = s, script = stress.script_text(s) WHERE seed = case_seed;
    COMMIT;

    verdicts_decided := stress.prepare(s);
    COMMIT;

    PERFORM stress.set_caller(true);
    IF s.batched THEN
        CALL retention_apply_batched('p', s.as_of, s.row_limit);
    ELSE
        INSERT INTO stress.result SELECT 'the pass', status, partition_count, row_count, related_count, skipped_count
        FROM retention_apply('p', false, s.as_of, s.row_limit);
    END IF;
    COMMIT;

    PERFORM stress.set_caller(false);
    PERFORM stress.check_pass(s, verdicts_decided);
    UPDATE stress.outcome
    SET finished = true, decided = verdicts_decided AND NOT stress.size_may_stop_early(s),
        reasons = ARRAY(SELECT DISTINCT reason FROM stress.verdicts),
        rows_taken = (SELECT count(fate) FROM stress.item), script = CASE WHEN problems <> '{}' THEN script END
    WHERE seed = case_seed;
END $$;

-- The statements that run these seeds, for \gexec.
CREATE FUNCTION stress.case_statements(first integer, last integer) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT statement
    FROM generate_series(first, last) seed,
         unnest(ARRAY[format('CALL stress.run_case(%s)', seed),
                      CASE WHEN (seed - first) % 40 = 10 THEN 'VACUUM (ANALYZE, SKIP_LOCKED)' END]) statement
    WHERE statement IS NOT NULL
$$;

CREATE VIEW stress.failures AS
SELECT seed, format(E'seed %s: %s', seed, array_to_string(problems || CASE WHEN NOT finished THEN '{it raised an error}'::text[] END, E'\n')) AS report,
       script
FROM stress.outcome WHERE problems <> '{}' OR NOT finished;
