-- Turns a seed into a case: its description, and the script that builds it.

-- The rows to insert.  Children use some of the columns.
CREATE UNLOGGED TABLE stress.draft (
    relation text, id integer, bucket integer, ds text, zone integer, run integer, sub text, at text,
    moment timestamptz, pinned boolean, active boolean, disputed boolean, ref integer, ref_bucket integer, note text,
    next integer, next_bucket integer
);

CREATE FUNCTION stress.emit(template text, VARIADIC arguments text[] DEFAULT '{}') RETURNS void
LANGUAGE sql AS $$ INSERT INTO stress.script (statement) VALUES (format(template, VARIADIC arguments)) $$;

CREATE FUNCTION stress.list(columns text[]) RETURNS text
LANGUAGE sql IMMUTABLE AS $$ SELECT array_to_string(columns, ', ') $$;

-- ", name => 'value'" for each pair whose value is not NULL.
CREATE FUNCTION stress.named(VARIADIC pairs text[]) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(string_agg(format(', %s => %L', pairs[i], pairs[i + 1]), '' ORDER BY i), '')
    FROM generate_series(1, cardinality(pairs), 2) i WHERE pairs[i + 1] IS NOT NULL
$$;

-- True for one seed in "share".  It uses no dice, so the other choices stay the same.
CREATE FUNCTION stress.one_in(share integer, s stress.spec, what text) RETURNS boolean
LANGUAGE sql IMMUTABLE RETURN hashtext(what || s.seed) % share = 0;

CREATE FUNCTION stress.some_period() RETURNS interval LANGUAGE sql AS $$
    SELECT stress.pick('0 seconds', '36 hours', '10 days', '10 days', '30 days', '1 month', '1 month 2 days 3 hours')::interval
$$;

CREATE FUNCTION stress.choose_table(INOUT s stress.spec) LANGUAGE plpgsql AS $$
BEGIN
    s.layout := stress.pick('plain', 'plain', 'plain', 'plain', 'inherited', 'list', 'hash', 'range', 'nested',
                            'by run', 'by time', 'by time', 'by time, nested');
    IF s.aim = 'leaf' THEN
        s.layout := stress.pick('by time', 'by time', 'by time, nested');
    END IF;
    s.clock := CASE
        WHEN s.layout LIKE 'by time%' THEN stress.pick('timestamptz', 'timestamptz', 'timestamp', 'date', 'epoch_ms', 'number day')
        WHEN s.aim IS NULL AND stress.chance(0.15) THEN NULL
        WHEN stress.chance(0.3) THEN stress.pick('timestamptz', 'timestamp', 'date')
        ELSE stress.pick(VARIADIC ARRAY(SELECT name FROM stress.clock ORDER BY name))
    END;
    s.triggered := s.aim IS NULL AND s.layout <> 'inherited' AND stress.chance(0.1);
    s.unique_key := CASE WHEN s.layout IN ('plain', 'hash', 'range') THEN '{id}'
                         WHEN s.layout IN ('list', 'nested') THEN '{bucket,id}' END;
    s.primary_key := stress.maybe(0.6, CASE s.layout
        WHEN 'by run' THEN '{id,run}'
        WHEN 'by time' THEN '{id,at}'
        WHEN 'by time, nested' THEN '{bucket,id,at}'
        WHEN 'plain' THEN stress.pick('{id}', '{bucket,id}')::text[]
        ELSE coalesce(s.unique_key, '{id}') END);
END $$;

CREATE FUNCTION stress.choose_policy(INOUT s stress.spec, row_count integer) LANGUAGE plpgsql AS $$
BEGIN
    s.action := CASE s.aim WHEN 'leaf' THEN 'purge' ELSE stress.pick('purge', 'purge', 'purge', 'purge', 'move', 'archive') END;
    s.dataset_by := stress.pick(NULL, '{ds}', '{ds}', '{ds,zone}');
    s.partition_by := stress.maybe(0.5, stress.pick('{run}', '{run}', '{run,sub}', '{at}'));
    IF s.partition_by = '{at}' AND (s.clock IS NULL OR s.action = 'archive')
       OR s.partition_by IS NULL AND s.clock IS NULL AND s.primary_key IS NULL THEN
        s.partition_by := '{run}';
    END IF;
    s.only_where := stress.chance(0.25);
    s.keep_if := stress.chance(0.25);
    s.expire_after := stress.maybe(0.8 * (s.clock IS NOT NULL)::integer, stress.some_period());
    s.keep_last := stress.maybe(0.4, stress.roll(1, 4));
    s.overrides_from := s.clock IS NOT NULL AND s.dataset_by IS NOT NULL AND stress.chance(0.15);
    IF s.action <> 'archive' AND stress.chance(0.25) THEN
        s.max_total_rows := stress.roll(1, greatest(1, row_count * 2 / 3));
        s.shrink_to := stress.maybe(0.5, stress.roll(0, s.max_total_rows));
        s.min_dataset_rows := stress.maybe(0.3, stress.roll(0, row_count / 4));
    END IF;
    IF s.aim IS NOT NULL THEN
        s.expire_after := stress.some_period();
    END IF;
    IF s.aim = 'sweep' THEN
        SELECT NULL, NULL, NULL, NULL, NULL, false
        INTO s.partition_by, s.keep_last, s.max_total_rows, s.shrink_to, s.min_dataset_rows, s.overrides_from;
    END IF;
    s.expire_if := s.aim IS NULL AND hashint4(s.seed) % 5 = 0;
    IF s.partition_by IS NULL AND NOT s.expire_if AND num_nonnulls(s.expire_after, s.keep_last, s.max_total_rows) = 0 THEN
        s.keep_last := stress.roll(1, 6);
    END IF;
    IF s.action = 'archive' AND s.partition_by IS NULL THEN
        s.archive_column := 'note';
        s.archive_value := stress.pick('NULL', '''gone''');
    ELSIF s.action = 'archive' THEN
        s.archive_column := 'run';
        s.archive_value := stress.pick('run / 3 * 3', 'run / 2', 'least(run + 1, 4)', 'nullif(run / 2 * 2, 2)', '0');
    END IF;
    IF s.action = 'purge' AND s.layout LIKE 'by time%' AND s.expire_after IS NOT NULL THEN
        s.leaves := stress.pick(NULL, NULL, 'drop', 'detach', 'delete_rows');
        s.expire_if := s.expire_if AND s.leaves IS DISTINCT FROM 'detach';
    END IF;
    s.undo := s.action = 'purge' AND s.leaves IS DISTINCT FROM 'detach' AND s.seed % 3 <> 0;
    s.on_purge := s.action <> 'archive' AND NOT s.undo AND NOT stress.one_in(3, s, 'on_purge');
    s.policy := CASE WHEN stress.one_in(10, s, 'template') THEN 'c.p' ELSE 'p' END;
    s.stop_above_percent := stress.maybe(0.05, stress.roll(10, 90));
    s.batch_rows := stress.pick(NULL, 1, 2, 3, 7, 20) * (1 + row_count / 100);
    -- A leaf that is to be detached is never cut, so it would stop the pass short of a limit.
    s.row_limit := stress.maybe(0.15 * (s.leaves IS DISTINCT FROM 'detach' AND s.aim IS DISTINCT FROM 'sweep')::integer,
                                stress.roll(1, 1 + row_count / 3));
    s.batched := stress.chance(0.5);
END $$;

-- Instants gather at the cutoffs and at whole days, so that boundaries and ties are common.
CREATE FUNCTION stress.some_instant(s stress.spec) RETURNS timestamptz LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE stress.roll(1, 5)
        WHEN 1 THEN s.as_of - coalesce(s.expire_after, '10 days')
                    + stress.pick('0', '0', '1 us', '-1 us', '1 ms', '1 s', '-1 s', '1 hour', '-1 hour', '-1 day')::interval
        WHEN 2 THEN date_trunc('day', s.as_of) - stress.roll(0, 12) * interval '5 days'
        WHEN 3 THEN s.as_of - stress.roll(0, 6) * interval '10 days'
        ELSE s.as_of - stress.roll(-48, 2000) * interval '1 hour'
    END;
END $$;

CREATE FUNCTION stress.draft_time(INOUT r stress.draft, s stress.spec, clock stress.clock, instant timestamptz, odd float8)
LANGUAGE plpgsql AS $$
BEGIN
    SELECT * INTO r.at, r.moment FROM stress.write_time(clock, instant);
    IF stress.chance(odd) AND ('at' = ANY (s.primary_key)) IS NOT TRUE THEN
        -- A table that has only numbers of another unit would be refused.
        r.at := CASE WHEN EXISTS (SELECT FROM stress.draft WHERE moment IS NOT NULL AND active) OR clock.per_second IS NULL
                     THEN stress.pick(VARIADIC clock.undated || NULL::text) END;
        r.moment := NULL;
    ELSIF stress.chance(odd) AND clock.type IN ('timestamptz', 'timestamp', 'date') THEN
        r.at := stress.pick('infinity', '-infinity');
        r.moment := r.at;
    ELSIF stress.chance(odd) AND clock.name <> 'epoch' THEN
        SELECT * INTO r.at, r.moment FROM stress.write_time(clock, '2150-06-01');
    ELSIF stress.chance(odd) AND clock.type = 'text' THEN
        r.at := ' ' || r.at || ' ';
    END IF;
END $$;

CREATE FUNCTION stress.some_flag(probability float8) RETURNS boolean
LANGUAGE sql AS $$ SELECT stress.maybe(0.96, stress.chance(probability)) $$;

CREATE FUNCTION stress.draft_main(s stress.spec, row_count integer) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    clock stress.clock := (SELECT c FROM stress.clock c WHERE name = s.clock);
    odd float8 := stress.pick(0, 0.03, 0.1);
    runs integer := stress.roll(2, 8 + row_count / 20);
    run_times timestamptz[] := ARRAY(SELECT stress.some_instant(s) FROM generate_series(0, runs));
    by_run float8 := CASE WHEN s.partition_by IS NULL THEN 0.2 ELSE 0.9 END;
    r stress.draft;
BEGIN
    FOR id IN 1..row_count LOOP
        r.relation := 'main';
        r.id := id;
        r.bucket := stress.roll(0, 3);
        r.ds := stress.maybe(1 - odd, stress.pick('a', 'a', 'b', 'c'));
        r.zone := stress.maybe(1 - odd, stress.pick(1, 1, 2));
        r.run := stress.maybe(CASE WHEN 'run' = ANY (s.primary_key) THEN 1 ELSE 1 - odd END, stress.roll(0, runs));
        r.sub := stress.maybe(1 - odd, stress.pick('x', 'x', 'y'));
        r.pinned := stress.some_flag(0.1);
        r.active := stress.some_flag(0.85);
        r.disputed := stress.some_flag(0.1);
        r.note := stress.pick('secret', 'secret', 'gone', NULL);
        IF s.clock IS NOT NULL THEN
            r := stress.draft_time(r, s, clock, coalesce(stress.maybe(by_run, run_times[r.run + 1]), stress.some_instant(s)), odd);
        END IF;
        INSERT INTO stress.draft VALUES (r.*);
    END LOOP;
END $$;

CREATE FUNCTION stress.create_time_ranges(s stress.spec) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    clock stress.clock := (SELECT c FROM stress.clock c WHERE name = s.clock);
    lower timestamptz := date_trunc('day', s.as_of) - stress.roll(40, 70) * interval '1 day';
    upper timestamptz;
    name text;
BEGIN
    FOR i IN 1..stress.roll(1, 7) LOOP
        name := 'main_' || i;
        upper := lower + stress.pick(3, 7, 10, 10, 20, 30) * interval '1 day';
        IF i = 1 AND stress.chance(0.2) THEN
            lower := '-infinity';
        END IF;
        INSERT INTO stress.time_range VALUES (name, lower, upper);
        PERFORM stress.emit('CREATE TABLE c.%s PARTITION OF c.main FOR VALUES FROM (%s) TO (%L)%s', name,
                            CASE WHEN isfinite(lower) THEN quote_literal((stress.write_time(clock, lower)).stored) ELSE 'MINVALUE' END,
                            (stress.write_time(clock, upper)).stored,
                            CASE WHEN s.layout LIKE '%nested' THEN ' PARTITION BY LIST (bucket)' END);
        IF s.layout LIKE '%nested' THEN
            PERFORM stress.emit('CREATE TABLE c.%s_a PARTITION OF c.%1$s FOR VALUES IN (0, 1)', name);
            PERFORM stress.emit('CREATE TABLE c.%s_b PARTITION OF c.%1$s FOR VALUES IN (2, 3)', name);
        END IF;
        lower := upper;
    END LOOP;
    PERFORM stress.emit('CREATE TABLE c.main_rest PARTITION OF c.main DEFAULT');

END $$;

-- Every layout but "plain" has a child or partition main_1.
CREATE FUNCTION stress.create_main(s stress.spec) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    part text := 'CREATE TABLE c.main_%s PARTITION OF c.main%s %s';
BEGIN
    -- A low fillfactor spreads few rows over many blocks.
    PERFORM stress.emit('CREATE TABLE c.main (junk int, id int, bucket int, ds text, zone int, run int, sub text, at %s, moment timestamptz, '
                        'pinned bool, active bool, disputed bool, ref int, ref_bucket int, extra_ref int, note text, '
                        'next int, next_bucket int%s) %s',
                        coalesce((SELECT type FROM stress.clock WHERE name = s.clock), 'text'),
                        ', PRIMARY KEY (' || stress.list(s.primary_key) || ')',
                        CASE WHEN s.layout IN ('plain', 'inherited') THEN stress.maybe(0.7, 'WITH (fillfactor = 10)')
                             WHEN s.layout IN ('list', 'nested') THEN 'PARTITION BY LIST (bucket)'
                             WHEN s.layout IN ('hash', 'range') THEN format('PARTITION BY %s (id)', s.layout)
                             WHEN s.layout = 'by run' THEN 'PARTITION BY LIST (run)'
                             ELSE 'PARTITION BY RANGE (at)' END);
    -- Partitions and children then number their columns differently.
    PERFORM stress.emit('ALTER TABLE c.main DROP junk');
    IF s.triggered THEN
        PERFORM stress.emit('CREATE FUNCTION c.pass_on() RETURNS trigger LANGUAGE plpgsql AS ''BEGIN RETURN coalesce(NEW, OLD); END''');
        PERFORM stress.emit('CREATE TRIGGER pass_on %s UPDATE OR DELETE ON c.main FOR EACH ROW EXECUTE FUNCTION c.pass_on()',
                            stress.pick('BEFORE', 'AFTER'));
    END IF;
    CASE s.layout
    WHEN 'plain' THEN
    WHEN 'inherited' THEN
        PERFORM stress.emit('CREATE TABLE c.main_1 () INHERITS (c.main)');
        PERFORM stress.emit('CREATE TABLE c.main_2 () INHERITS (c.%s)', stress.pick('main', 'main_1'));
    WHEN 'list', 'by run' THEN
        PERFORM stress.emit(part, '1', '', 'FOR VALUES IN (1, 2)');
        PERFORM stress.emit(part, '2', '', 'DEFAULT');
    WHEN 'hash' THEN
        PERFORM stress.emit(part, '1', '', 'FOR VALUES WITH (MODULUS 2, REMAINDER 0)');
        PERFORM stress.emit(part, '2', '', 'FOR VALUES WITH (MODULUS 2, REMAINDER 1)');
    WHEN 'range' THEN
        PERFORM stress.emit(part, '1', '', 'FOR VALUES FROM (MINVALUE) TO (15)');
        PERFORM stress.emit(part, '2', '', 'FOR VALUES FROM (15) TO (MAXVALUE)');
    WHEN 'nested' THEN
        PERFORM stress.emit(part, '1', '', 'FOR VALUES IN (0, 1) PARTITION BY HASH (id)');
        PERFORM stress.emit(part, '1_a', '_1', 'FOR VALUES WITH (MODULUS 2, REMAINDER 0)');
        PERFORM stress.emit(part, '1_b', '_1', 'FOR VALUES WITH (MODULUS 2, REMAINDER 1)');
        PERFORM stress.emit(part, '2', '', 'DEFAULT');
    ELSE
        PERFORM stress.create_time_ranges(s);
    END CASE;
END $$;

-- Mostly indexes that suit the policy, in any direction; some that only look as if they did.
CREATE FUNCTION stress.create_indexes(s stress.spec) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    columns text[];
    direction text;
BEGIN
    FOR i IN 1..stress.roll(0, 2) LOOP
        columns := CASE stress.roll(1, 6)
            WHEN 1 THEN s.dataset_by || '{at}'::text[]
            WHEN 2 THEN s.dataset_by || s.partition_by
            WHEN 3 THEN s.dataset_by || s.partition_by || '{at}'::text[]
            WHEN 4 THEN s.partition_by || s.dataset_by
            WHEN 5 THEN '{at,id}'
        END;
        direction := stress.pick('', '', '', ' DESC', NULL);
        PERFORM stress.emit('CREATE INDEX ON c.%s (%s)%s',
                            CASE WHEN s.layout <> 'plain' AND stress.chance(0.2) THEN 'main_1' ELSE 'main' END,
                            string_agg(name || coalesce(direction, stress.pick('', ' DESC', ' NULLS FIRST', ' DESC NULLS LAST')), ', '),
                            stress.maybe(0.1, stress.pick(' WHERE active', ' WHERE bucket > 0')))
        FROM unnest(coalesce(columns, '{at}')) name;
    END LOOP;
END $$;

CREATE FUNCTION stress.insert_rows(source text, target text, columns text[], filter integer[] DEFAULT NULL) RETURNS void
LANGUAGE sql AS $$
    SELECT stress.emit(E'INSERT INTO c.%s (%s) VALUES\n%s', target, stress.list(columns), string_agg(line, E',\n' ORDER BY hashint4(d.id + s.seed), d.id))
    FROM stress.spec s, stress.draft d, to_jsonb(d) fields,
         LATERAL (SELECT '  (' || string_agg(quote_nullable(fields ->> name), ', ') || ')' FROM unnest(columns) name) l (line)
    WHERE relation = source AND (filter IS NULL OR id % 3 = ANY (filter))
    HAVING count(*) > 0
$$;

CREATE FUNCTION stress.fill_main(s stress.spec) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    columns text[] := '{id,bucket,ds,zone,run,sub,at,moment,pinned,active,disputed,ref,ref_bucket,note,next,next_bucket}';
BEGIN
    IF s.layout = 'inherited' THEN
        PERFORM stress.insert_rows('main', 'main', columns, '{0}');
        PERFORM stress.insert_rows('main', 'main_1', columns, '{1}');
        PERFORM stress.insert_rows('main', 'main_2', columns, '{2}');
    ELSE
        PERFORM stress.insert_rows('main', 'main', columns);
    END IF;
END $$;

-- A link by the parent's unique key, or by its id where it has none.
CREATE FUNCTION stress.link_by_key(s stress.spec, child text, parent text) RETURNS stress.link LANGUAGE plpgsql AS $$
DECLARE
    l stress.link := (child, parent, '{ref}', '{id}', NULL, false, false, false);
BEGIN
    IF parent = 'main' AND s.unique_key = '{bucket,id}' THEN
        l.child_columns := '{ref_bucket,ref}';
        l.parent_columns := s.unique_key;
    END IF;
    IF parent <> 'main' OR s.unique_key IS NOT NULL THEN
        l.on_delete := stress.pick('RESTRICT', 'NO ACTION', 'CASCADE', 'CASCADE', 'SET NULL');
    END IF;
    RETURN l;
END $$;

CREATE FUNCTION stress.add_foreign_key(l stress.link) RETURNS void LANGUAGE sql AS $$
    SELECT stress.emit('CREATE UNIQUE INDEX IF NOT EXISTS %s_key ON c.%1$s (%s)', l.parent, stress.list(l.parent_columns));
    SELECT stress.emit('ALTER TABLE c.%s ADD FOREIGN KEY (%s) REFERENCES c.%s (%s) ON DELETE %s%s',
                       l.child, stress.list(l.child_columns), l.parent, stress.list(l.parent_columns), l.on_delete,
                       stress.maybe(0.2, ' DEFERRABLE INITIALLY DEFERRED'));
$$;

-- Trees, and now and then a cycle or a row that references itself.
CREATE FUNCTION stress.draft_trees() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    share float8 := stress.pick(0.1, 0.3, 0.7);
    last integer := (SELECT max(id) FROM stress.draft);
BEGIN
    FOR i IN 1..coalesce(last, 0) LOOP
        CONTINUE WHEN NOT stress.chance(share);
        UPDATE stress.draft SET (ref, ref_bucket) = (parent.id, parent.bucket)
        FROM stress.draft parent
        WHERE draft.id = i AND parent.id = (SELECT stress.roll(1, CASE WHEN stress.chance(0.9) THEN i ELSE last END));
    END LOOP;
END $$;

-- Long chains in no order of id, time or place.  Old rows are chained apart from the others, so that
-- many a chain is due as a whole.  Each row also gets the one that references it as its "next".
CREATE FUNCTION stress.draft_chains(s stress.spec) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    cut float8 := stress.pick(0, 0.05, 0.2);
    rings float8 := stress.pick(0, 0, 0.5);
    r record;
    head integer;
    previous integer;
BEGIN
    FOR r IN
        SELECT id, lead(old) OVER (ORDER BY old, hashint4(id - s.seed), id) IS DISTINCT FROM old AS last
        FROM stress.draft, LATERAL (SELECT (moment <= s.as_of - s.expire_after AND (NOT s.only_where OR active)
                                            AND (NOT s.keep_if OR NOT pinned)) IS TRUE) guess (old)
        ORDER BY old, hashint4(id - s.seed), id
    LOOP
        UPDATE stress.draft SET ref = previous WHERE id = r.id;
        head := coalesce(head, r.id);
        previous := r.id;
        IF stress.chance(cut) OR r.last THEN
            IF stress.chance(rings) THEN
                UPDATE stress.draft SET ref = r.id WHERE id = head;
            END IF;
            head := NULL;
            previous := NULL;
        END IF;
    END LOOP;
    UPDATE stress.draft SET ref_bucket = parent.bucket FROM stress.draft parent WHERE parent.id = draft.ref;
    UPDATE stress.draft SET (next, next_bucket) = (child.id, child.bucket) FROM stress.draft child WHERE child.ref = draft.id;
END $$;

CREATE FUNCTION stress.link_main_to_itself(s stress.spec) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    l stress.link := stress.link_by_key(s, 'main', 'main');
    shape text := stress.pick('trees', 'trees', 'chains', 'chains', 'doubly linked');
BEGIN
    IF shape = 'trees' THEN
        PERFORM stress.draft_trees();
    ELSE
        PERFORM stress.draft_chains(s);
        l.on_delete := stress.pick('RESTRICT', 'NO ACTION', l.on_delete);
    END IF;
    INSERT INTO stress.link VALUES (l.*);
    IF shape = 'doubly linked' THEN
        l.child_columns := replace(l.child_columns::text, 'ref', 'next');
        l.on_delete := stress.pick('RESTRICT', 'NO ACTION');
        INSERT INTO stress.link VALUES (l.*);
    END IF;
END $$;

CREATE FUNCTION stress.choose_link(s stress.spec, child text) RETURNS stress.link LANGUAGE plpgsql AS $$
DECLARE
    above stress.link := stress.maybe(0.5, stress.pick(VARIADIC ARRAY(
        SELECT l FROM stress.link l
        WHERE l.child <> 'main' AND l.parent_columns && '{id}' AND NOT (l.only_where AND l.on_delete = 'CASCADE') IS TRUE
        ORDER BY l.child) || NULL::stress.link));
    l stress.link := stress.link_by_key(s, child, coalesce(above.child, 'main'));
BEGIN
    IF l.parent = 'main' AND stress.chance(0.4) THEN
        l.on_delete := NULL;
        l.parent_columns := CASE WHEN s.partition_by <> '{at}' AND stress.chance(0.7) THEN s.dataset_by || s.partition_by
                                 WHEN s.action = 'archive' THEN '{ds}'
                                 ELSE stress.pick('{ds}', '{ds,run}')::text[] END;
        l.child_columns := l.parent_columns;
    END IF;
    l.related := above.related IS NOT false AND (l.on_delete IS NULL OR stress.chance(CASE l.on_delete WHEN 'CASCADE' THEN 0.4 ELSE 0.65 END));
    IF s.action = 'move' AND l.on_delete = 'CASCADE' AND NOT l.related THEN
        l.on_delete := 'RESTRICT';
    ELSIF l.related AND l.parent_columns && '{id}' AND stress.chance(0.25) THEN
        l.on_delete := NULL;
    END IF;
    l.only_where := l.related AND stress.chance(0.2) AND (s.action = 'move' AND l.on_delete = 'CASCADE') IS NOT TRUE;
    l.moved := l.related AND s.action = 'move' AND stress.chance(0.7);
    RETURN l;
END $$;

CREATE FUNCTION stress.create_child(s stress.spec, number integer) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    l stress.link := stress.choose_link(s, 'child' || number);
    share float8 := CASE WHEN l.related OR l.on_delete = 'CASCADE' THEN stress.pick(0.2, 0.6) ELSE 0.1 END;
BEGIN
    INSERT INTO stress.link VALUES (l.*);
    -- OFFSET 0 makes the dice fall in the order of ids, whatever the plan.
    INSERT INTO stress.draft (relation, id, ds, zone, run, sub, active, disputed, ref, ref_bucket)
    SELECT l.child, number * 10000 + row_number() OVER (), ds, zone, run, sub, stress.some_flag(0.8), stress.some_flag(0.05),
           stress.maybe(0.95, id), bucket
    FROM (SELECT d.* FROM stress.draft d, generate_series(1, 2) copy WHERE relation = l.parent ORDER BY id OFFSET 0) parents
    WHERE stress.chance(share);
    IF l.on_delete IS NULL THEN
        INSERT INTO stress.draft (relation, id, ds, zone, run, sub, active, ref, ref_bucket)
        VALUES (l.child, number * 10000, 'orphan', 1, -1, 'x', true, -1, 0);
    END IF;

    PERFORM stress.emit('CREATE TABLE c.%s (id int, ds text, zone int, run int, sub text, active bool, disputed bool, ref int, '
                        'ref_bucket int, extra_ref int)', l.child);
    PERFORM stress.insert_rows(l.child, l.child, '{id,ds,zone,run,sub,active,disputed,ref,ref_bucket}');
    IF stress.chance(0.3) THEN
        PERFORM stress.emit('CREATE INDEX ON c.%s (%s)', l.child, stress.list(l.child_columns));
    END IF;
    IF l.on_delete IS NOT NULL THEN
        PERFORM stress.add_foreign_key(l);
    END IF;
END $$;

-- A second foreign key, to a related table: from another one, or from "main", which makes a cycle.
-- Most of its rows stay within one row of "main".
CREATE FUNCTION stress.add_cross_link(s stress.spec) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    keyed text[] := ARRAY(SELECT child FROM stress.link WHERE related AND parent = 'main' AND parent_columns && '{id}'
                                                          AND (only_where AND on_delete = 'CASCADE') IS NOT TRUE ORDER BY 1);
    l stress.link := (stress.pick(VARIADIC keyed || '{main}'), stress.pick(VARIADIC keyed || NULL::text), '{extra_ref}', '{id}',
                      stress.pick('RESTRICT', 'NO ACTION', 'SET NULL'), false, false, false);
BEGIN
    IF l.parent IS NULL OR l.parent = l.child OR l.child = 'main' AND s.layout = 'inherited' THEN
        RETURN;
    END IF;
    INSERT INTO stress.link VALUES (l.*);
    PERFORM stress.emit('UPDATE c.%s t SET extra_ref = (SELECT min(id) FROM c.%s WHERE ref = t.%s - (t.id %% %s = 0)::int) WHERE id %% 3 > 0',
                        l.child, l.parent, CASE l.child WHEN 'main' THEN 'id' ELSE 'ref' END, stress.pick('4', '10', '1000'));
    PERFORM stress.emit('SET CONSTRAINTS ALL IMMEDIATE');
    PERFORM stress.add_foreign_key(l);
END $$;

-- A related table is related a second time, to rows of "main" that are mostly not its first parents.
CREATE FUNCTION stress.add_second_link(s stress.spec) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    l stress.link := (SELECT first FROM stress.link first WHERE related AND NOT only_where AND parent_columns && '{id}'
                      ORDER BY hashtext(child || s.seed) LIMIT 1);
BEGIN
    IF l.child IS NULL OR s.action = 'archive' OR EXISTS (SELECT FROM stress.link WHERE child_columns = '{extra_ref}') THEN
        RETURN;
    END IF;
    INSERT INTO stress.link VALUES (l.child, 'main', '{extra_ref}', '{id}', NULL, true, stress.one_in(4, s, 'active'), l.moved);
    PERFORM stress.emit('UPDATE c.%s SET extra_ref = id * 7 %% 31 WHERE id %% 3 > 0', l.child);
END $$;

-- A row trigger for the policy's action.  Children by inheritance need their own.
CREATE FUNCTION stress.add_trigger(s stress.spec, name text, relation text, timing text, body text) RETURNS void
LANGUAGE sql AS $$
    SELECT stress.emit('CREATE FUNCTION c.%s() RETURNS trigger LANGUAGE plpgsql AS $f$BEGIN %s RETURN coalesce(NEW, OLD); END$f$', name, body);
    SELECT stress.emit('CREATE TRIGGER %s %s %s ON c.%s FOR EACH ROW EXECUTE FUNCTION c.%1$s()',
                       name, timing, CASE s.action WHEN 'archive' THEN 'UPDATE' ELSE 'DELETE' END, heap)
    FROM unnest(CASE WHEN relation = 'main' AND s.layout = 'inherited' THEN '{main,main_1,main_2}' ELSE ARRAY[relation] END) heap;
$$;

-- The policy's table, or one whose rows a pass may delete with it.
CREATE FUNCTION stress.some_reached_table(s stress.spec) RETURNS text LANGUAGE sql AS $$
    SELECT stress.pick(VARIADIC ARRAY(SELECT child FROM stress.link WHERE s.action <> 'archive' AND (related OR on_delete = 'CASCADE')
                                      UNION SELECT 'main' ORDER BY 1))
$$;

CREATE FUNCTION stress.add_refusal(s stress.spec, kind text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    divisor integer := stress.pick(1, 3, 7, 7, 13, 13, 29);
    r stress.refusal := (stress.some_reached_table(s), kind, format('id %% %s = %s', divisor, stress.roll(0, divisor - 1)));
BEGIN
    INSERT INTO stress.refusal VALUES (r.*);
    IF kind = 'raise' THEN
        -- A trigger that runs after an update misses a row that moves to another partition.
        PERFORM stress.add_trigger(s, 'raise', r.relation, stress.pick('BEFORE', CASE s.action WHEN 'archive' THEN 'BEFORE' ELSE 'AFTER' END),
                                   format('IF OLD.%s THEN RAISE ''the trigger objects''; END IF;', r.condition));
        RETURN;
    END IF;
    PERFORM stress.emit('CREATE TABLE c.log (id int)');
    PERFORM stress.add_trigger(s, 'veto', r.relation, 'BEFORE', format(
        'INSERT INTO c.log VALUES (OLD.id); IF OLD.%s THEN %sRETURN NULL; END IF;', r.condition,
        stress.maybe(0.5 * (s.action <> 'archive')::integer, format('UPDATE c.%s SET zone = -1 WHERE id = OLD.id; ', r.relation))));
END $$;

CREATE FUNCTION stress.add_clean_up(s stress.spec) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    l stress.link := ('side', stress.some_reached_table(s), '{ref}', '{id}', stress.pick('TRIGGER DELETE', 'TRIGGER SET NULL'),
                      false, false, false);
BEGIN
    INSERT INTO stress.link VALUES (l.*);
    INSERT INTO stress.draft (relation, id, ds, run, disputed, ref)
    SELECT 'side', 90000 + row_number() OVER (), ds, run, stress.some_flag(0.15), id
    FROM (SELECT * FROM stress.draft WHERE relation = l.parent ORDER BY id OFFSET 0) parents
    WHERE stress.chance(0.5);
    PERFORM stress.emit('CREATE TABLE c.side (id int, ds text, run int, disputed bool, ref int)');
    PERFORM stress.insert_rows('side', 'side', '{id,ds,run,disputed,ref}');
    -- Each row has one part, which a key takes where the pass does not see it coming.
    PERFORM stress.emit('ALTER TABLE c.side ADD PRIMARY KEY (id)');
    PERFORM stress.emit('CREATE TABLE c.side_part (id int REFERENCES c.side ON DELETE CASCADE)');
    PERFORM stress.emit('INSERT INTO c.side_part SELECT id FROM c.side');
    PERFORM stress.add_trigger(s, 'clean_up', l.parent, stress.pick('BEFORE', 'AFTER'),
                               CASE l.on_delete WHEN 'TRIGGER DELETE' THEN 'DELETE FROM c.side' ELSE 'UPDATE c.side SET ref = NULL' END
                               || ' WHERE ref = OLD.id;');
END $$;

CREATE FUNCTION stress.add_triggers(s stress.spec) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM stress.add_refusal(s, 'veto') WHERE stress.chance(0.5);
    PERFORM stress.add_refusal(s, 'raise') WHERE stress.chance(0.4);
    PERFORM stress.add_clean_up(s) WHERE s.action <> 'archive' AND stress.chance(0.5);
END $$;

CREATE FUNCTION stress.some_dataset(s stress.spec) RETURNS jsonb LANGUAGE sql AS $$
    SELECT stress.key_of(jsonb_build_object('ds', stress.pick('a', 'b', 'c', 'unknown', NULL), 'zone', stress.pick(1, 1, 2, NULL)), s.dataset_by)
$$;

CREATE FUNCTION stress.create_plans(s stress.spec) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    type text := stress.pick('interval', 'text');
    o stress.override;
BEGIN
    PERFORM stress.emit('CREATE TABLE c.plans (ds text, zone int, expire_after %s)', type);
    FOR i IN 1..stress.roll(0, 4) LOOP
        o := (stress.some_dataset(s), false, NULL, stress.maybe(0.9, stress.some_period()), false, type = 'text' AND stress.chance(0.15));
        -- Whether NULL beside a period makes two periods is left open.
        CONTINUE WHEN EXISTS (SELECT FROM stress.override other
                              WHERE other.dataset_key = o.dataset_key AND (other.expire_after IS NULL OR o.expire_after IS NULL));
        INSERT INTO stress.override VALUES (o.*);
        PERFORM stress.emit('INSERT INTO c.plans VALUES (%L, %L, %L)', o.dataset_key ->> 'ds', o.dataset_key ->> 'zone',
                            CASE WHEN o.unreadable THEN stress.pick('90', 'soon', '-1 day') ELSE o.expire_after::text END);
    END LOOP;
END $$;

CREATE FUNCTION stress.on_purge(s stress.spec) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE WHEN s.on_purge THEN 'INSERT INTO c.seen SELECT id FROM purged' END;

CREATE FUNCTION stress.add_policy(s stress.spec) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF s.overrides_from THEN
        PERFORM stress.create_plans(s);
    END IF;
    IF s.action = 'move' THEN
        PERFORM stress.emit('CREATE TABLE c.main_moved (LIKE c.main)');
    END IF;
    PERFORM stress.emit('CREATE TABLE c.seen (id int)') WHERE s.on_purge;
    PERFORM stress.emit('SELECT retention_add_policy(''c.main''%s)', stress.named(
        'name', 'p',
        'dataset_by', stress.list(s.dataset_by),
        'partition_by', stress.list(s.partition_by),
        'only_where', CASE WHEN s.only_where THEN stress.pick('active', 'main.active OR id < 0') END,
        'time_column', CASE WHEN s.clock IS NULL THEN NULL
                            WHEN s.layout NOT LIKE 'by time%' AND stress.chance(0.1) THEN 'coalesce(at, at)'
                            ELSE 'at' END,
        'time_format', (SELECT format FROM stress.clock WHERE name = s.clock),
        'time_zone', s.time_zone,
        'expire_after', s.expire_after::text,
        'keep_last', s.keep_last::text,
        'keep_if', CASE WHEN s.keep_if THEN stress.pick('pinned', 'pinned OR id < 0', '(SELECT main.pinned)') END,
        'expire_if', CASE WHEN s.expire_if THEN CASE WHEN s.seed % 2 = 0 THEN 'NOT pinned AND id % 7 > 0'
                                                     ELSE '(SELECT NOT main.pinned AND main.id % 7 > 0)' END END,
        'max_total_rows', s.max_total_rows::text,
        'shrink_to', s.shrink_to::text,
        'min_dataset_rows', s.min_dataset_rows::text,
        'overrides_from', CASE WHEN s.overrides_from THEN format('SELECT %s, expire_after FROM c.plans', stress.list(s.dataset_by)) END,
        'archive_set', s.archive_column || ' = ' || s.archive_value,
        'move_to', CASE WHEN s.action = 'move' THEN 'c.main_moved' END,
        'leaves', s.leaves,
        'on_purge', stress.on_purge(s),
        'undo_for', CASE WHEN s.undo THEN '1 day' END,
        'stop_above_percent', s.stop_above_percent::text,
        'batch_rows', s.batch_rows::text));
END $$;

CREATE FUNCTION stress.add_related(s stress.spec, l stress.link) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    by_default boolean := l.on_delete IS NOT NULL OR s.partition_by IS NOT NULL AND l.parent_columns = s.dataset_by || s.partition_by;
    -- Each expression matches the same rows as the plain columns.
    spelling text := CASE WHEN s.action = 'archive' THEN NULL
                          WHEN stress.one_in(6, s, l.child) THEN '%s::text = %s::text'
                          WHEN stress.one_in(6, s, l.child || 'child') THEN 'coalesce(%s, %1$s) = %s' END;
BEGIN
    IF l.moved THEN
        PERFORM stress.emit('CREATE TABLE IF NOT EXISTS c.%s_moved (LIKE c.%1$s)', l.child);
    END IF;
    PERFORM stress.emit('SELECT retention_add_related(''p'', ''c.%s''%s)', l.child, stress.named(
        'join_on', stress.maybe(CASE WHEN by_default AND spelling IS NULL THEN 0.3 ELSE 1 END,
                                (SELECT string_agg(format(coalesce(spelling, '%s = %s'), a, b), ', ')
                                 FROM unnest(l.child_columns, l.parent_columns) pair (a, b))),
        'on_purge', stress.on_purge(s),
        'via', 'c.' || nullif(l.parent, 'main'),
        'only_where', CASE WHEN l.only_where THEN 'active' END,
        'move_to', CASE WHEN l.moved THEN format('c.%s_moved', l.child) END,
        'discard', CASE WHEN s.action = 'move' AND NOT l.moved THEN 'true' END));
END $$;

-- Builds the case so far again in the schema "t", without rows, and moves the policy there.  The
-- schema "c" then gets a copy.
CREATE FUNCTION stress.make_template() RETURNS void LANGUAGE sql AS $$
    INSERT INTO stress.script (statement)
    SELECT regexp_replace(statement, '\mc([.]|$)', 't\1', 'g') FROM stress.script WHERE statement !~ '^INSERT' ORDER BY line;
    DELETE FROM stress.script WHERE statement ~ '^SELECT retention_add_.*''c[.]';
    SELECT stress.emit('SELECT retention_use_as_template(''p'', ''c''), retention_resume(''c.p''), retention_pause(''p'')');
$$;

CREATE FUNCTION stress.add_override(s stress.spec) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    o stress.override := (stress.some_dataset(s), true, NULL, NULL, stress.chance(0.2), false);
BEGIN
    IF NOT o.forever THEN
        o.expire_after := stress.maybe(0.6 * (s.clock IS NOT NULL)::integer, stress.some_period());
        IF num_nonnulls(s.clock, s.partition_by, s.primary_key) > 0 AND (o.expire_after IS NULL OR stress.chance(0.3)) THEN
            o.keep_last := stress.roll((coalesce(o.expire_after, s.expire_after) IS NULL)::integer, 3);
        END IF;
    END IF;
    DELETE FROM stress.override WHERE by_call AND dataset_key = o.dataset_key;
    INSERT INTO stress.override VALUES (o.*);
    PERFORM stress.emit('SELECT retention_set_override(%L, %L%s)', s.policy, o.dataset_key::text, stress.named(
        'keep_last', o.keep_last::text, 'expire_after', o.expire_after::text, 'forever', nullif(o.forever, false)::text));
END $$;

CREATE FUNCTION stress.add_hold(s stress.spec, number integer, relation text DEFAULT NULL) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    h stress.hold;
BEGIN
    h.relation := coalesce(relation, stress.pick(VARIADIC ARRAY(SELECT name FROM stress.relations ORDER BY 1)
                                                          || CASE WHEN s.layout <> 'plain' THEN '{main_1}'::text[] END));
    h.condition := stress.pick('disputed', 'disputed', 'disputed', 'id % 11 = 0', 'ds = ''b'' AND run > 2', NULL);
    h.lapsed := stress.chance(0.1);
    h.cascades := stress.chance(0.3);
    INSERT INTO stress.hold VALUES (h.*);
    PERFORM stress.emit(CASE WHEN h.lapsed THEN 'SELECT retention_release(%s)' ELSE 'SELECT %s' END,
                        format('retention_hold(''c.%s'', ''case %s''%s)', h.relation, number,
                               stress.named('condition', h.condition, 'until', stress.maybe(0.2, '2999-01-01Z'),
                                            'cascade', h.cascades::text,
                                            -- Such a hold forbids detaching its leaf, which no plan foresees.
                                            'enforce', (stress.chance(0.3) AND (h.relation, s.leaves) IS DISTINCT FROM ('main_1', 'detach'))::text)));
END $$;

-- The period ends far from any row's time, since it goes by the real clock.
CREATE FUNCTION stress.add_minimum_period(s stress.spec) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    cutoff timestamptz := s.as_of - make_interval(days => stress.roll(5, 60), mins => 17);
BEGIN
    INSERT INTO stress.hold VALUES ('main', format('moment IS NULL OR moment > %L', cutoff), false, false);
    PERFORM stress.emit('SELECT retention_keep_at_least(''c.main'', make_interval(secs => extract(epoch FROM now() - %L)), '
                        '''moment'', enforce => %L)', cutoff::text, stress.chance(0.5)::text);
END $$;

-- A hold on another table, whose condition reads one of the case's, holds all of that one.
CREATE FUNCTION stress.add_reading_hold() RETURNS void LANGUAGE sql AS $$
    SELECT stress.emit('CREATE TABLE c.evidence (id int)');
    WITH h AS (INSERT INTO stress.hold
               SELECT stress.pick(VARIADIC ARRAY(SELECT name FROM stress.relations ORDER BY 1)), NULL, false RETURNING relation)
    SELECT stress.emit('SELECT retention_hold(''c.evidence'', ''case'', ''id IN (SELECT id FROM c.%s)'')', relation) FROM h;
$$;

-- A cascade into a table that has a policy of its own acts like RESTRICT.
CREATE FUNCTION stress.add_child_policy(name text) RETURNS void LANGUAGE sql AS $$
    SELECT stress.emit('SELECT retention_add_policy(''c.%s'', partition_by => ''id'', keep_last => 1)', name);
    UPDATE stress.link SET on_delete = 'RESTRICT' WHERE child = name AND on_delete = 'CASCADE';
$$;

CREATE FUNCTION stress.add_other_forever() RETURNS void LANGUAGE sql AS $$
    SELECT stress.emit('SELECT retention_add_policy(''c.main'', name => ''other'', dataset_by => ''ds'', partition_by => ''id'', keep_last => 1)');
    WITH f AS (INSERT INTO stress.other_forever SELECT jsonb_build_object('ds', stress.pick('a', 'b', NULL)) RETURNING dataset_key)
    SELECT stress.emit('SELECT retention_set_override(''other'', %L, forever => true)', dataset_key::text) FROM f;
$$;

-- Leaves TimeZone at the policy's.
CREATE FUNCTION stress.generate(seed integer) RETURNS stress.spec LANGUAGE plpgsql AS $$
DECLARE
    s stress.spec;
    row_count integer;
BEGIN
    PERFORM stress.seed(seed);
    s.seed := seed;
    s.aim := CASE seed % 16 WHEN 0 THEN 'sweep' WHEN 8 THEN 'leaf' END;
    s.time_zone := stress.pick('UTC', 'Europe/Berlin', 'America/Los_Angeles', 'Asia/Kathmandu');
    PERFORM set_config('TimeZone', s.time_zone, false);
    -- Ten days after Berlin's clocks go forward and back, the end of a long month, and a midnight.
    s.as_of := stress.pick('2024-04-10 02:30', '2024-11-06 02:30', '2024-03-31 12:00', '2024-07-01 00:00');
    row_count := CASE WHEN stress.chance(0.03) THEN stress.pick(0, 1, 300) ELSE stress.roll(10, 60) END;
    s := stress.choose_policy(stress.choose_table(s), row_count);
    INSERT INTO stress.spec VALUES (s.*);

    PERFORM stress.emit('CREATE SCHEMA c');
    PERFORM stress.create_main(s);
    PERFORM stress.create_indexes(s);
    PERFORM stress.draft_main(s, row_count);
    PERFORM stress.link_main_to_itself(s) WHERE s.aim IS NULL AND s.unique_key IS NOT NULL AND stress.chance(0.35);
    PERFORM stress.fill_main(s);
    PERFORM stress.add_foreign_key(l) FROM (SELECT l FROM stress.link l ORDER BY child_columns) own;
    IF s.aim IS NULL AND stress.chance(CASE WHEN s.layout LIKE 'by time%' THEN 0.15 ELSE 0.55 END) THEN
        PERFORM stress.create_child(s, n) FROM generate_series(1, stress.roll(1, 4)) n;
        PERFORM stress.add_cross_link(s) WHERE stress.chance(0.6);
        PERFORM stress.add_second_link(s) WHERE NOT stress.one_in(3, s, 'second link');
    END IF;
    PERFORM stress.add_triggers(s) WHERE s.aim IS NULL AND stress.chance(0.3);
    PERFORM stress.emit('ANALYZE c.main') WHERE stress.chance(0.5);

    PERFORM stress.add_policy(s);
    PERFORM stress.add_related(s, l) FROM (SELECT l FROM stress.link l WHERE related ORDER BY child, child_columns DESC) declared;
    PERFORM stress.make_template() WHERE s.policy = 'c.p';
    IF s.aim = 'sweep' THEN
        RETURN s;
    END IF;
    IF s.dataset_by IS NOT NULL AND stress.chance(0.25) THEN
        PERFORM stress.add_override(s) FROM generate_series(1, stress.roll(1, 3));
    END IF;
    PERFORM stress.add_hold(s, n) FROM generate_series(1, stress.pick(0, 0, 0, 1, 1, 2)) n;
    PERFORM stress.add_hold(s, 3, child) FROM stress.link WHERE child = 'side' AND stress.chance(0.7);
    PERFORM stress.add_minimum_period(s) WHERE stress.chance(0.08);
    PERFORM stress.add_reading_hold() WHERE stress.chance(0.05);
    PERFORM stress.add_child_policy(child)
    FROM (SELECT child FROM stress.link WHERE s.action = 'purge' AND on_delete = 'CASCADE' AND NOT related AND child <> 'main'
          ORDER BY 1 OFFSET 0) cascaded
    WHERE stress.chance(0.3);
    IF s.action = 'purge' AND NOT s.overrides_from AND NOT EXISTS (SELECT FROM stress.link WHERE child = 'main')
       AND stress.chance(0.15) THEN
        PERFORM stress.add_other_forever();
    END IF;
    RETURN s;
END $$;
