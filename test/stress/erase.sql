-- After a case's pass, one person is erased, checked and brought back by a rollback.

-- Every row that is left, wherever the pass has put it.
CREATE UNLOGGED TABLE stress.copy (
    id integer PRIMARY KEY,
    relation text,
    place text,                     -- live, moved or stored
    fields jsonb,
    theirs boolean DEFAULT false,   -- it belongs to the person alone
    shared boolean DEFAULT false,   -- it belongs to the person, and perhaps to others
    may_stay boolean DEFAULT false
);
CREATE UNLOGGED TABLE stress.copy_edge (child integer, parent integer, link stress.link, belongs boolean);

CREATE FUNCTION stress.all_copies() RETURNS TABLE (id integer, relation text, place text, fields jsonb) LANGUAGE plpgsql AS $$
BEGIN
    FOR relation IN SELECT name FROM stress.relations WHERE name <> 'side' LOOP
        RETURN QUERY SELECT r.id, relation, 'live', r.fields FROM stress.rows_of(relation) r;
        RETURN QUERY EXECUTE format('SELECT id, $1, ''stored'', to_jsonb(t) FROM retention_purged(NULL::c.%I) t', relation) USING relation;
        RETURN QUERY SELECT r.id, relation, 'moved', r.fields FROM stress.moved_tables, stress.rows_of(name || '_moved') r WHERE name = relation;
    END LOOP;
END $$;

-- A key that some row had before the pass, if possible one that the pass took.
CREATE FUNCTION stress.some_person(s stress.spec) RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_build_object(name, fields -> name)
    FROM stress.item, LATERAL (SELECT ('{id,id,run,ds,id}'::text[])[1 + s.seed % 5]) k (name)
    WHERE relation = 'main' AND fields -> name <> 'null'
    ORDER BY fate IS NULL AND s.seed % 7 > 1, hashint4(id + s.seed) LIMIT 1
$$;

CREATE FUNCTION stress.find_person(s stress.spec, person jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO stress.copy SELECT *, mine, mine FROM stress.all_copies(), LATERAL (SELECT relation = 'main' AND fields @> person) m (mine);
    WITH children AS MATERIALIZED (
        SELECT l, c.id, stress.join_key(c.fields, l.child_columns) AS key,
               l.child <> 'main' AND (l.on_delete = 'CASCADE' OR l.related AND (NOT l.only_where OR c.fields -> 'active' = 'true')) AS belongs
        FROM stress.link l JOIN stress.copy c ON c.relation = l.child
    ), parents AS MATERIALIZED (
        SELECT l, c.id, stress.join_key(c.fields, l.parent_columns) AS key FROM stress.link l JOIN stress.copy c ON c.relation = l.parent
    )
    INSERT INTO stress.copy_edge SELECT children.id, parents.id, l, belongs IS TRUE FROM children JOIN parents USING (l, key);

    -- A row is theirs if all its parents by any one link are.
    FOR depth IN 1..4 LOOP
        UPDATE stress.copy SET theirs = above.theirs, shared = above.shared
        FROM (SELECT child, bool_or(theirs), bool_or(shared)
              FROM (SELECT e.child, bool_and(p.theirs) AS theirs, bool_or(p.shared) AS shared
                    FROM stress.copy_edge e JOIN stress.copy p ON p.id = e.parent WHERE e.belongs GROUP BY e.child, e.link) by_link
              GROUP BY child) above (id, theirs, shared)
        WHERE copy.id = above.id;
    END LOOP;

    -- Which holds cover a copy, or a row that an archive has changed, is left open.  One that cascades
    -- then covers the copy's children too.
    WITH RECURSIVE held AS (
        SELECT c.id FROM stress.copy c JOIN stress.item i USING (id)
        WHERE i.held OR (c.place <> 'live' OR s.action = 'archive') AND EXISTS (SELECT FROM stress.hold WHERE NOT lapsed)
        UNION
        SELECT e.child FROM stress.copy_edge e JOIN held ON held.id = e.parent JOIN stress.copy p USING (id)
        WHERE p.place <> 'live' AND EXISTS (SELECT FROM stress.hold WHERE cascades AND NOT lapsed)
    ), kept AS (
        TABLE held
        UNION
        SELECT e.parent FROM stress.copy_edge e JOIN stress.copy c ON c.id = e.child
        WHERE NOT c.theirs AND c.place = 'live' AND (e.link).on_delete <> 'SET NULL'
        UNION
        SELECT e.parent FROM stress.copy_edge e JOIN kept ON kept.id = e.child
    )
    UPDATE stress.copy SET may_stay = true WHERE id IN (TABLE kept);
END $$;

-- The undo store names the children of "main" by inheritance.
CREATE FUNCTION stress.counted(receipt jsonb, action text, relation text) RETURNS bigint LANGUAGE sql AS $$
    SELECT coalesce(sum(value::integer), 0) FROM jsonb_each_text(receipt) WHERE key ~ format('^%s c\.%s(_\d)?$', action, relation)
$$;

CREATE FUNCTION stress.check_erased(person jsonb, request text, receipt jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    unsettled text[] := '{ref,ref_bucket,extra_ref}';
    after jsonb := (SELECT coalesce(jsonb_object_agg(id, fields), '{}') FROM stress.all_copies());
BEGIN
    PERFORM stress.expect('erasure: ' || fault, array_agg(c.id::text), '{}')
    FROM stress.copy c JOIN stress.item i USING (id), LATERAL (SELECT after -> c.id::text) a (fields), LATERAL (VALUES
        ('rows of others that have gone or changed', NOT c.shared AND a.fields - unsettled IS DISTINCT FROM c.fields - unsettled),
        ('held rows that have gone or changed', i.held AND a.fields IS DISTINCT FROM c.fields),
        ('rows that stay for no cause', c.theirs AND NOT c.may_stay AND a.fields IS NOT NULL),
        ('shared rows that have gone', a.fields IS NULL AND c.relation <> 'main' AND NOT EXISTS (
            SELECT FROM stress.copy_edge e JOIN stress.copy p ON p.id = e.parent WHERE e.child = c.id AND e.belongs
            GROUP BY e.link HAVING bool_and(p.shared OR p.place <> c.place)))) f (fault, applies)
    WHERE applies GROUP BY fault;

    PERFORM stress.complain(format('erasure: the receipt %s is wrong for %s', receipt, name))
    FROM (SELECT relation || CASE place WHEN 'moved' THEN '_moved' ELSE '' END, count(*) FILTER (WHERE NOT stays),
                 count(*) FILTER (WHERE stays AND theirs), count(*) FILTER (WHERE stays AND shared)
          FROM stress.copy, LATERAL (SELECT after ? id::text) a (stays) GROUP BY 1) t (name, gone, least_kept, most_kept)
    WHERE gone <> stress.counted(receipt, 'erase', name) OR stress.counted(receipt, 'keep', name) NOT BETWEEN least_kept AND most_kept;

    PERFORM stress.expect('erasure: the audit''s counts',
        ARRAY(SELECT concat_ws(' ', action, relation, row_count) FROM retention_audit WHERE reason = request AND row_count > 0),
        ARRAY(SELECT key || ' ' || value FROM jsonb_each_text(receipt) WHERE key LIKE 'erase %'));
    PERFORM stress.expect('erasure: the person in the audit', ARRAY(
        SELECT a::text FROM retention_audit a
        WHERE relation LIKE 'c.%' AND at >= (SELECT created_at FROM retention_policies JOIN stress.spec USING (policy))
          AND (coalesce(dataset_key, '{}') || coalesce(partition_key, '{}') @> person OR strpos(detail, btrim(person::text, '{}')) > 0)), '{}');
    PERFORM stress.expect('erasure: the person in an override', ARRAY(
        SELECT dataset_key::text FROM _retention.override JOIN retention_policies USING (policy)
        WHERE relation = 'c.main'::regclass AND dataset_key @> person), '{}')
    WHERE NOT EXISTS (SELECT FROM stress.rows_of('main') WHERE fields @> person);
END $$;

CREATE FUNCTION stress.receipt_of(person jsonb, request text, dry_run boolean) RETURNS jsonb LANGUAGE sql AS $$
    SELECT coalesce(jsonb_object_agg(action || ' ' || relation, row_count), '{}')
    FROM retention_erase((SELECT policy FROM stress.spec), person, request, dry_run => dry_run)
$$;

-- Returns what kinds of rows the person had, and what became of them, as in 'stored erase'.
CREATE FUNCTION stress.check_erasure(s stress.spec) RETURNS text[] LANGUAGE plpgsql SET client_min_messages = error AS $$
DECLARE
    person jsonb := stress.some_person(s);
    request text := 'request of seed ' || s.seed;
    foreseen jsonb;
    receipt jsonb;
    with_erasure text[];
    seen text[];
BEGIN
    IF person IS NULL THEN
        RETURN NULL;
    END IF;
    BEGIN
        PERFORM stress.find_person(s, person);
        PERFORM stress.set_caller(true);
        foreseen := stress.receipt_of(person, request, true);
        receipt := stress.receipt_of(person, request, false);
        SET CONSTRAINTS ALL IMMEDIATE;
        PERFORM stress.set_caller(false);
        PERFORM stress.expect('erasure: the dry run', ARRAY[foreseen::text], ARRAY[receipt::text]);
        PERFORM stress.check_erased(person, request, receipt);
        seen := ARRAY(SELECT DISTINCT c.place || CASE WHEN a.id IS NULL THEN ' erase' ELSE ' keep' END
                      FROM stress.copy c LEFT JOIN stress.all_copies() a USING (id) WHERE c.theirs);
        with_erasure := (SELECT problems FROM stress.current_outcome);
        RAISE SQLSTATE 'ZZ001';
    EXCEPTION
        WHEN SQLSTATE 'ZZ001' THEN
            UPDATE stress.current_outcome SET problems = with_erasure || format('the erased key was %s', person) WHERE problems <> with_erasure;
        WHEN OTHERS THEN
            IF NOT stress.has_triggers() OR SQLERRM !~ 'the trigger objects|keeps rows of|hold \d' THEN
                PERFORM stress.complain(format('erasing %s failed: %s', person, SQLERRM));
            END IF;
    END;
    RETURN seen;
END $$;
