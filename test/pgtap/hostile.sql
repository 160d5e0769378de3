-- Awkward names and values stay data, and input past a limit is refused.
-- hostile_latin1.sql runs this file again, so its letters are all in LATIN1.
SELECT no_plan();

CREATE TABLE awkward (n serial, word text);
INSERT INTO awkward (word) VALUES
    ('it''s "x" 100%s %I %n'), (E'two\nlines, back\\slash\\'), ('$$ $1 $x$ a.b = {"c"} /*'), ('''); DROP TABLE canary; --'), ('NULL'),
    ('Ünï çödé ÿ' || repeat('é', 20));
CREATE TABLE canary ();

-- The word is in the name of the schema, the tables, each column and the policy, and in the keys.
CREATE FUNCTION build(word text, kind text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    ds text := quote_ident('d' || word);
    run text := quote_ident('r' || word);
    at text := quote_ident('t' || word);
    main text := format('%I.%I', word, 'm' || word);
    child text := format('%I.%I', word, 'c' || word);
    target text := format('%I.%I', word, 'o' || word);
BEGIN
    EXECUTE format('CREATE SCHEMA %I', word);
    EXECUTE format('CREATE TABLE %s (id int, %s text, %s text, %s date) %s', main, ds, run, at,
                   CASE kind WHEN 'leaves' THEN format('PARTITION BY RANGE (%s)', at) END);
    IF kind = 'leaves' THEN
        EXECUTE format('CREATE TABLE %s PARTITION OF %s FOR VALUES FROM (MINVALUE) TO (''2021-01-01'')', child, main);
        EXECUTE format('CREATE TABLE %s PARTITION OF %s FOR VALUES FROM (''2021-01-01'') TO (MAXVALUE)', target, main);
    ELSE
        EXECUTE format('CREATE INDEX ON %s (%s, %s)', main, ds, run);
        EXECUTE format('CREATE TABLE %s (LIKE %s)', target, main);
    END IF;
    EXECUTE format($q$INSERT INTO %s VALUES (1, $1, $1, '2020-01-01'), (2, $1, $1 || 'held', '2022-01-01'),
                                            (3, $1 || 'forever', $1, '2022-01-01'), (4, $1, $1 || 'new', '2026-06-30')$q$, main) USING word;
    PERFORM retention_add_policy(main::regclass, name => word, dataset_by => ds, time_column => at, expire_after => '30 days',
        partition_by => CASE WHEN kind IN ('partitions', 'archive') THEN run END, batch_rows => 1,
        only_where => format('%s <> %L', run, word || 'x'), artifact_type => word,
        archive_set => CASE kind WHEN 'archive' THEN format('%s = %L', run, word || 'archive') END,
        move_to => CASE kind WHEN 'move' THEN target::regclass END);
    IF kind <> 'leaves' THEN
        EXECUTE format('CREATE TABLE %s AS TABLE %s', child, main);
        PERFORM retention_add_related(word, child::regclass, join_on => format('%s, %s = %2$s', ds, run), discard => kind = 'move');
    END IF;
    PERFORM retention_set_override(word, jsonb_build_object('d' || word, word || 'forever'), forever => true);
    PERFORM retention_hold(main::regclass, word, format('%s = %L', run, word || 'held'));
END $$;

CREATE FUNCTION try(word text, kind text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    recreate text;
    outcome text;
BEGIN
    PERFORM build(word, kind);
    SELECT definition INTO recreate FROM retention_policies WHERE policy = word;
    PERFORM retention_remove_policy(word);
    EXECUTE recreate;
    ASSERT recreate = (SELECT definition FROM retention_policies WHERE policy = word), 'the definition recreates the policy';
    PERFORM retention_check(word), retention_preview(word, t0());

    outcome := (SELECT concat_ws(' ', status, row_count, related_count, skipped_count) FROM retention_apply(word, as_of => t0()));
    outcome := outcome || ' | ' || remaining(format('%I.%I WHERE %I NOT LIKE ''%%archive''', word, 'm' || word, 'r' || word));
    ASSERT kind NOT IN ('partitions', 'archive') OR EXISTS (
        SELECT FROM retention_audit WHERE policy = word AND dataset_key = jsonb_build_object('d' || word, word)
                                      AND partition_key = jsonb_build_object('r' || word, word)), 'the audit has the keys';
    RAISE SQLSTATE 'UNDO0';
EXCEPTION
    WHEN SQLSTATE 'UNDO0' THEN RETURN outcome;
    WHEN OTHERS OR assert_failure THEN RETURN SQLERRM;
END $$;

SELECT is(try(word, kind), CASE kind WHEN 'leaves' THEN 'done 1 0 1 | 2 3 4' ELSE 'done 1 1 1 | 2 3 4' END,
          format('%s, with awkward word %s', kind, n))
FROM awkward, unnest('{rows,partitions,archive,move,leaves}'::text[]) kind;

SET standard_conforming_strings = off;
SET escape_string_warning = off;
SELECT is(try(word, 'partitions'), 'done 1 1 1 | 2 3 4', 'backslashes, with standard_conforming_strings off') FROM awkward WHERE n = 2;
RESET standard_conforming_strings;
SELECT has_table('canary', 'no name was run as SQL');

-- Tables and columns may have the names that generated SQL gives to its own.
CREATE FUNCTION try_name(name text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    outcome text;
BEGIN
    EXECUTE format('CREATE TABLE %I ("the id" int PRIMARY KEY, %1$I int, "the day" date)', name);
    EXECUTE format('CREATE TABLE "the child" (%I int REFERENCES %1$I)', name);
    EXECUTE format('INSERT INTO %I SELECT g, g, date ''2020-01-01'' + g FROM generate_series(1, 6) g', name);
    INSERT INTO "the child" VALUES (1), (2), (3);
    PERFORM retention_add_policy(quote_ident(name)::regclass, name => 'rows', time_column => 'the day', max_total_rows => 5,
                                 keep_if => format('%I.%1$I = 1', name));
    PERFORM retention_add_policy(quote_ident(name)::regclass, name => 'runs', partition_by => name, keep_last => 1,
                                 only_where => format('%I > 1', name));
    PERFORM retention_add_related(policy, '"the child"', only_where => format('%I > 0', name)) FROM unnest('{rows,runs}'::text[]) policy;
    PERFORM retention_hold(quote_ident(name)::regclass, 'case', format('%I = 4', name));
    PERFORM purged('rows'), purged('runs');
    outcome := remaining(quote_ident(name), '"the id"') || ' | ' || remaining('"the child"', quote_ident(name));
    RAISE SQLSTATE 'UNDO0';
EXCEPTION
    WHEN SQLSTATE 'UNDO0' THEN RETURN outcome;
    WHEN OTHERS THEN RETURN SQLERRM;
END $$;

SELECT is(try_name(name), '1 4 6 | 1', 'a table and a column named ' || name)
FROM unnest('{t,u,p,s,k1,c1,unit,number,rows,time,tid,row count,kept,changed0}'::text[]) name;

-- Limits
SELECT format('CREATE TABLE wide (%s, at timestamptz)', string_agg('c' || i || ' int', ', ')) FROM generate_series(1, 33) i \gexec
INSERT INTO wide (c1, c32, at) VALUES (1, NULL, '2020-01-01'), (2, 1, '2020-01-01');
CREATE FUNCTION first_columns(low int, high int) RETURNS text
LANGUAGE sql RETURN (SELECT string_agg('c' || i, ', ') FROM generate_series(low, high) i);

SELECT refuses($$SELECT retention_add_policy('wide', partition_by => first_columns(1, 33))$$, 'partition_by.*32', '33 key columns');
SELECT refuses($$SELECT retention_add_policy('wide', dataset_by => first_columns(1, 16), partition_by => first_columns(17, 33))$$,
               '32', '33 key columns in two lists');
SELECT retention_add_policy('wide', partition_by => first_columns(1, 32), keep_last => 1) \gset
SELECT is(purged('wide'), 1, '32 key columns work');

SELECT refuses(format($$SELECT retention_add_policy('wide', name => 'long', dataset_by => 'c1', expire_after => '1 day', %s => %L)$$,
                      CASE option WHEN 'time_column' THEN '' ELSE $$time_column => 'at', $$ END || option, rpad(start || ' /*', 65535, 'x') || '*/'),
               option || '.*(64 ?kB|65536)', option || ' of more than 64 kB')
FROM (VALUES ('only_where', 'true'), ('keep_if', 'true'), ('time_column', 'at'), ('archive_set', 'c2 = 1'),
             ('overrides_from', 'SELECT 1 AS c1, ''1d'' AS expire_after')) options (option, start);
SELECT refuses($$SELECT retention_hold('wide', 'case', rpad('true /*', 65535, 'x') || '*/')$$, 'condition.*(64 ?kB|65536)', 'so is a hold''s condition');
SELECT lives_ok($$SELECT retention_alter_policy('wide', only_where => rpad('true /*', 65534, 'x') || '*/')$$, '64 kB work');
SELECT refuses($$SELECT retention_alter_policy('wide', only_where => repeat('(', 30000) || 'true' || repeat(')', 30000))$$,
               'only_where', 'an expression that is too deep for the server');
SELECT refuses($$SELECT '1000 years 1 day'::retention_period$$, '1,000 years', 'more than 1,000 years');

SELECT format('CREATE TABLE related_%s AS SELECT 0 AS c1', i) FROM generate_series(1, 257) i \gexec
INSERT INTO wide (c1) VALUES (0);
SELECT count(retention_add_related('wide', ('related_' || i)::regclass, join_on => 'c1')) FROM generate_series(1, 256) i \gset
SELECT refuses($$SELECT retention_add_related('wide', 'related_257', join_on => 'c1')$$, '256', '257 related tables');
SELECT is(related_count, 256::bigint, '256 related tables work') FROM retention_apply('wide');

SELECT * FROM finish();
