-- What a pass should do, by the manual, in the plainest way.  It calls nothing of the extension.

-- Every row of the case before the pass.  An id is unique across tables.
CREATE UNLOGGED TABLE stress.item (
    id integer PRIMARY KEY,
    relation text,
    leaf text,
    fields jsonb,
    held boolean DEFAULT false,
    vetoed boolean DEFAULT false,
    raises boolean DEFAULT false,
    shared boolean DEFAULT false,   -- its parents by one link are not all of one unit
    unit integer,                   -- for the policy's rows
    fate text                       -- NULL, or taken, related, cascaded, cleaned up
);

-- A child row that matches a parent row.
CREATE UNLOGGED TABLE stress.edge (child integer, parent integer, child_columns text[], on_delete text, related boolean);
CREATE INDEX ON stress.edge (parent);
CREATE INDEX ON stress.edge (child);

CREATE UNLOGGED TABLE stress.unit (
    id integer PRIMARY KEY,
    dataset_key jsonb,
    partition_key jsonb,
    moment timestamptz,
    row_count integer,
    pinned boolean,
    met boolean,                    -- expire_if is true for all its rows
    age integer,                    -- 1 for the newest of the table; ties are equal
    place integer,                  -- the same within its dataset
    expired text,                   -- what expires it
    kept text,                      -- what keeps it
    goes boolean DEFAULT false,     -- by the plan
    blocked boolean DEFAULT false   -- a trigger keeps it all the same
);

-- The rows that a unit's removal would delete, or change.  The walk ends at another unit's rows.
CREATE UNLOGGED TABLE stress.reach (unit integer, item integer, deleted boolean, related boolean);
CREATE INDEX ON stress.reach (unit);

-- A unit can go only if the other one does.  That is NULL for a row which belongs to no unit.
CREATE UNLOGGED TABLE stress.need (unit integer, other integer, cascades boolean);

-- The case's tables, less the targets of moves.
CREATE VIEW stress.relations AS SELECT 'main' AS name UNION SELECT child FROM stress.link;

CREATE FUNCTION stress.rows_of(relation text) RETURNS TABLE (id integer, leaf text, fields jsonb)
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE format('SELECT t.id, (SELECT relname::text FROM pg_class WHERE oid = t.tableoid), to_jsonb(t)
                                 FROM c.%I t', relation);
END $$;

-- The values that a join compares; NULL, which matches nothing, if one of them is.
CREATE FUNCTION stress.join_key(fields jsonb, columns text[]) RETURNS jsonb
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN bool_and(fields -> name <> 'null') THEN jsonb_agg(fields -> name) END FROM unnest(columns) name
$$;

CREATE FUNCTION stress.read_rows() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    hold stress.hold;
    refusal stress.refusal;
BEGIN
    INSERT INTO stress.item (id, relation, leaf, fields)
    SELECT r.id, name, r.leaf, r.fields FROM stress.relations, stress.rows_of(name) r;

    FOR hold IN SELECT * FROM stress.hold WHERE NOT lapsed LOOP
        EXECUTE format('UPDATE stress.item SET held = true WHERE id IN (SELECT id FROM c.%I WHERE %s)',
                       hold.relation, coalesce(hold.condition, 'true'));
    END LOOP;

    FOR refusal IN TABLE stress.refusal LOOP
        EXECUTE format('UPDATE stress.item SET %s = true WHERE relation = %L AND %s',
                       CASE refusal.kind WHEN 'veto' THEN 'vetoed' ELSE 'raises' END, refusal.relation, refusal.condition);
    END LOOP;

    WITH children AS MATERIALIZED (
        SELECT l, i.id, stress.join_key(i.fields, l.child_columns) AS key, l.on_delete,
               l.related AND (NOT l.only_where OR i.fields -> 'active' = 'true') AS related
        FROM stress.link l JOIN stress.item i ON i.relation = l.child
    ), parents AS MATERIALIZED (
        SELECT l, i.id, stress.join_key(i.fields, l.parent_columns) AS key
        FROM stress.link l JOIN stress.item i ON i.relation = l.parent
    )
    INSERT INTO stress.edge
    SELECT children.id, parents.id, (l).child_columns, on_delete, related FROM children JOIN parents USING (l, key);

    -- The undo store could not give back what a trigger deletes.
    UPDATE stress.item SET raises = true FROM stress.spec s
    WHERE s.undo AND id IN (SELECT parent FROM stress.edge WHERE on_delete = 'TRIGGER DELETE');

    FOR hold IN SELECT * FROM stress.hold WHERE cascades AND NOT lapsed LOOP
        EXECUTE format('WITH RECURSIVE reached AS (SELECT id FROM c.%I WHERE %s UNION '
                       'SELECT child FROM stress.edge JOIN reached ON id = parent WHERE related OR on_delete !~ ''TRIGGER'') '
                       'UPDATE stress.item SET held = true WHERE id IN (TABLE reached)',
                       hold.relation, coalesce(hold.condition, 'true'));
    END LOOP;
END $$;

CREATE FUNCTION stress.is_far(moment timestamptz) RETURNS boolean LANGUAGE sql STABLE
RETURN moment > now() + interval '10 years';

CREATE FUNCTION stress.list_units(s stress.spec) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE stress.item SET unit = grouped.unit
    FROM (SELECT id, CASE WHEN s.partition_by IS NULL THEN id
                          ELSE min(id) OVER (PARTITION BY stress.key_of(fields, s.dataset_by || s.partition_by)) END AS unit
          FROM stress.item
          WHERE relation = 'main' AND (NOT s.only_where OR fields -> 'active' = 'true')) grouped
    WHERE item.id = grouped.id;

    INSERT INTO stress.unit (id, dataset_key, partition_key, moment, row_count, pinned, met)
    SELECT i.unit, stress.key_of(head.fields, s.dataset_by), stress.key_of(head.fields, s.partition_by),
           CASE WHEN bool_and(i.fields ->> 'moment' IS NOT NULL) THEN max((i.fields ->> 'moment')::timestamptz) END,
           count(*), s.keep_if AND bool_or(i.fields -> 'pinned' <> 'false'),
           s.expire_if AND bool_and(i.fields -> 'pinned' = 'false' AND (i.fields -> 'id')::integer % 7 > 0)
    FROM stress.item i JOIN stress.item head ON head.id = i.unit
    GROUP BY i.unit, head.id;

    -- No key has more than three columns, and jsonb orders numbers and strings as SQL does.
    WITH aged AS (
        SELECT u.id, u.dataset_key,
               rank() OVER (ORDER BY u.moment DESC,
                            nullif(i.fields -> key[1], 'null') DESC NULLS LAST,
                            nullif(i.fields -> key[2], 'null') DESC NULLS LAST,
                            nullif(i.fields -> key[3], 'null') DESC NULLS LAST) AS age
        FROM stress.unit u JOIN stress.item i USING (id), coalesce(s.partition_by, s.primary_key) key
        WHERE s.clock IS NULL OR NOT stress.is_far(u.moment)
    )
    UPDATE stress.unit SET age = placed.age, place = placed.place
    FROM (SELECT id, age, rank() OVER (PARTITION BY dataset_key ORDER BY age) AS place FROM aged) placed
    WHERE unit.id = placed.id;
END $$;

-- An archive changes the columns that join a related row to its parent, and deletes nothing.
CREATE FUNCTION stress.follows_archive(s stress.spec, relation text) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM stress.link WHERE child = relation AND related AND s.archive_column = ANY (parent_columns))
$$;

CREATE FUNCTION stress.find_reach(s stress.spec) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE stress.item SET shared = true
    WHERE id IN (SELECT e.child FROM stress.edge e JOIN stress.item p ON p.id = e.parent
                 WHERE e.related GROUP BY e.child, e.child_columns HAVING count(DISTINCT coalesce(p.unit, -p.id)) > 1);
    IF s.action = 'archive' THEN
        INSERT INTO stress.reach
        SELECT unit, id, false, false FROM stress.item WHERE unit IS NOT NULL
        UNION
        SELECT p.unit, c.id, false, true
        FROM stress.edge e JOIN stress.item p ON p.id = e.parent JOIN stress.item c ON c.id = e.child
        WHERE p.unit IS NOT NULL AND e.related AND stress.follows_archive(s, c.relation)
          AND stress.archived_value(s, p.fields -> s.archive_column) <> p.fields -> s.archive_column;
        RETURN;
    END IF;
    INSERT INTO stress.reach
    WITH RECURSIVE walk (unit, item, deleted, related) AS (
        SELECT unit, id, true, false FROM stress.item WHERE unit IS NOT NULL
        UNION
        SELECT walk.unit, e.child, e.related OR e.on_delete = 'CASCADE', e.related
        FROM walk JOIN stress.item p ON p.id = walk.item JOIN stress.edge e ON e.parent = p.id
        WHERE walk.deleted AND (p.relation <> 'main' OR p.unit = walk.unit) AND (e.related OR e.on_delete IN ('CASCADE', 'SET NULL'))
    )
    TABLE walk;
END $$;

CREATE FUNCTION stress.is_kept_by_other(unit_id integer) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM stress.item, stress.other_forever WHERE unit = unit_id AND fields @> dataset_key)
$$;

CREATE FUNCTION stress.is_held(u stress.unit) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM stress.reach r JOIN stress.item i ON i.id = r.item
                   WHERE r.unit = u.id AND i.held AND NOT (i.shared AND r.related));
END $$;

-- A unit needs those whose rows or related rows reference what it deletes, and those that it cascades to.
CREATE FUNCTION stress.find_needs() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO stress.need
    SELECT r.unit, coalesce(c.unit, (SELECT min(unit) FROM stress.reach WHERE item = c.id AND related)), false
    FROM stress.reach r JOIN stress.item p ON p.id = r.item
         JOIN stress.edge e ON e.parent = p.id JOIN stress.item c ON c.id = e.child
    WHERE r.deleted AND (p.relation <> 'main' OR p.unit = r.unit) AND e.on_delete IN ('RESTRICT', 'NO ACTION') AND NOT e.related
    UNION
    SELECT r.unit, i.unit, true
    FROM stress.reach r JOIN stress.item i ON i.id = r.item
    WHERE r.deleted AND i.relation = 'main' AND i.unit IS DISTINCT FROM r.unit;
    DELETE FROM stress.need WHERE other = unit;
END $$;

-- Whether a trigger may keep a unit.
CREATE FUNCTION stress.has_triggers() RETURNS boolean
LANGUAGE sql STABLE AS $$ SELECT EXISTS (TABLE stress.refusal) OR EXISTS (SELECT FROM stress.link WHERE child = 'side') $$;

-- Whether the policy removes whole leaves.
CREATE FUNCTION stress.drops_leaves(s stress.spec) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT s.action = 'purge' AND s.expire_after IS NOT NULL AND s.leaves IS DISTINCT FROM 'delete_rows' AND NOT s.triggered
       AND EXISTS (TABLE stress.time_range) AND NOT EXISTS (TABLE stress.link) AND NOT stress.has_triggers()
$$;

CREATE FUNCTION stress.leaves_wait(s stress.spec) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT stress.drops_leaves(s) AND s.max_total_rows IS NULL AND NOT s.expire_if AND NOT s.overrides_from
       AND NOT EXISTS (TABLE stress.override)
$$;

CREATE FUNCTION stress.waits(s stress.spec, u stress.unit) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF s.layout NOT LIKE 'by time%' THEN
        RETURN false;
    END IF;
    RETURN stress.leaves_wait(s) AND EXISTS (
        SELECT FROM stress.item i JOIN stress.time_range r ON starts_with(i.leaf, r.name)
        WHERE i.unit = u.id AND r.upper > s.as_of - s.expire_after AND r.upper <= r.lower + s.expire_after);
END $$;

-- What archive_set makes of a value of its column.
CREATE FUNCTION stress.archived_value(s stress.spec, value jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT to_jsonb((%s)::%s) FROM (SELECT $1::%2$s) t (%I)', s.archive_value,
                   CASE s.archive_column WHEN 'run' THEN 'integer' ELSE 'text' END, s.archive_column)
    INTO value USING value #>> '{}';
    RETURN coalesce(value, 'null');
END $$;

CREATE FUNCTION stress.archive_obstacle(s stress.spec, u stress.unit) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    value jsonb := (SELECT fields -> s.archive_column FROM stress.item WHERE id = u.id);
    target jsonb := stress.archived_value(s, value);
BEGIN
    RETURN CASE
        WHEN target = value THEN 'archived'
        WHEN s.partition_by IS NULL THEN NULL
        WHEN target = 'null' OR stress.archived_value(s, target) <> target THEN 'refused'
    END;
END $$;

-- The values in force for a dataset.  "forever" stands for all that keeps the whole of it.
CREATE FUNCTION stress.terms(s stress.spec, dataset jsonb, OUT keep_last integer, OUT expire_after interval,
                             OUT forever boolean)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    called stress.override;
    queried record;
BEGIN
    SELECT * INTO called FROM stress.override o WHERE by_call AND dataset_key = dataset;
    SELECT min(o.expire_after) AS period, bool_or(unreadable OR o.expire_after = '0') OR count(DISTINCT s.as_of - o.expire_after) > 1 AS doubtful
    INTO queried FROM stress.override o WHERE NOT by_call AND dataset_key = dataset;

    keep_last := coalesce(called.keep_last, s.keep_last);
    expire_after := coalesce(called.expire_after, queried.period, s.expire_after);
    forever := called.forever IS TRUE OR (called.expire_after IS NULL AND queried.doubtful IS TRUE);
END $$;

CREATE FUNCTION stress.judge(s stress.spec, u stress.unit) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    terms record := stress.terms(s, u.dataset_key);
    expiring boolean := terms.expire_after IS NOT NULL OR s.max_total_rows IS NOT NULL OR s.overrides_from OR s.expire_if;
    timeless boolean := s.expire_if AND num_nonnulls(s.expire_after, s.keep_last, s.max_total_rows) = 0 AND NOT s.overrides_from
                        AND NOT EXISTS (SELECT FROM stress.override WHERE by_call);
BEGIN
    u.expired := CASE
        WHEN u.moment <= s.as_of - terms.expire_after THEN 'expire_after'
        WHEN u.met THEN 'expire_if'
        WHEN NOT expiring AND (terms.keep_last > 0 OR s.keep_if OR s.action = 'archive') THEN 'not kept'
    END;
    u.kept := CASE
        WHEN s.clock IS NOT NULL AND u.moment IS NULL AND (NOT u.met OR terms.keep_last > 0) AND NOT timeless THEN
            CASE WHEN s.action = 'archive' AND s.partition_by IS NOT NULL AND stress.archive_obstacle(s, u) = 'archived'
                 THEN 'archived' ELSE 'undated' END
        WHEN stress.is_far(u.moment) AND NOT timeless AND (NOT u.met OR terms.keep_last > 0)
                                     AND (isfinite(u.moment) OR u.expired IS NOT NULL OR s.keep_last > 0 OR s.max_total_rows > 0
                                          OR EXISTS (SELECT FROM stress.override WHERE keep_last > 0)) THEN 'far future'
        WHEN terms.forever OR stress.is_kept_by_other(u.id) THEN 'override'
        WHEN u.place <= terms.keep_last THEN 'keep_last'
        WHEN u.pinned THEN 'keep_if'
        WHEN stress.is_held(u) THEN 'hold'
        WHEN stress.waits(s, u) THEN 'leaf waits'
        WHEN s.action = 'archive' THEN stress.archive_obstacle(s, u)
    END;
    IF s.clock IS NOT NULL AND u.moment IS NULL AND u.kept = 'archived' AND NOT timeless THEN
        u.expired := 'not kept';
    END IF;
    UPDATE stress.unit SET expired = u.expired, kept = u.kept, goes = u.expired IS NOT NULL AND u.kept IS NULL
    WHERE id = u.id;
END $$;

CREATE FUNCTION stress.cascades_to_itself() RETURNS boolean
LANGUAGE sql STABLE AS $$ SELECT EXISTS (SELECT FROM stress.link WHERE child = 'main' AND on_delete = 'CASCADE') $$;

-- A unit stays if one that it needs stays.  This comes before the size rule, so no unit can rely on
-- one that only the size rule would take.
CREATE FUNCTION stress.keep_referenced(with_cascades boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    LOOP
        UPDATE stress.unit SET goes = false, kept = 'referenced'
        WHERE kept IS NULL AND id IN (SELECT n.unit FROM stress.need n LEFT JOIN stress.unit other ON other.id = n.other
                                      WHERE other.goes IS NOT TRUE AND (with_cascades OR NOT n.cascades));
        EXIT WHEN NOT FOUND;
    END LOOP;
END $$;

-- A move must not set the reference of a row to NULL that it is about to move.
CREATE VIEW stress.moved_first (unit, other) AS
SELECT r.unit, u.id
FROM stress.spec s, stress.reach r JOIN stress.edge e ON e.parent = r.item JOIN stress.item c ON c.id = e.child
     JOIN stress.unit u ON u.id = coalesce(c.unit, (SELECT min(unit) FROM stress.reach WHERE item = c.id AND related))
WHERE s.action = 'move' AND r.deleted AND e.on_delete = 'SET NULL' AND NOT e.related AND u.goes;

-- For each unit that goes, the rows that must go at the same time: its own, and those of its cycles.
CREATE VIEW stress.cycles (unit, row_count, is_cycle) AS
WITH RECURSIVE path (unit, other) AS (
    SELECT id, id FROM stress.unit WHERE goes
    UNION
    SELECT path.unit, n.other
    FROM path JOIN (SELECT unit, other FROM stress.need UNION TABLE stress.moved_first) n ON n.unit = path.other
)
SELECT mutual.unit, sum(u.row_count), count(*) > 1
FROM (TABLE path INTERSECT SELECT other, unit FROM path) mutual JOIN stress.unit u ON u.id = mutual.other
GROUP BY mutual.unit;

-- To the size rule, a unit that is due and archived already is as good as taken.
CREATE FUNCTION stress.remains(u stress.unit) RETURNS boolean LANGUAGE sql
RETURN u.expired IS NULL OR coalesce(u.kept, 'archived') <> 'archived';

-- One round of the size rule: each dataset's oldest unit that nothing keeps, and the kept ones that
-- the rule passes over to get there.  Among units that tie, it passes over the kept ones first.
CREATE FUNCTION stress.offers(s stress.spec) RETURNS SETOF stress.unit LANGUAGE sql AS $$
    SELECT (u).*
    FROM (SELECT u, count(*) FILTER (WHERE coalesce(kept, 'archived') = 'archived')
                         OVER (PARTITION BY dataset_key ORDER BY age DESC, coalesce(kept, 'archived') = 'archived', id
                               ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW) AS free_before,
                 sum(row_count) OVER (PARTITION BY dataset_key) AS dataset_rows
          FROM (SELECT u, (u).* FROM stress.unit u WHERE stress.remains(u)) remaining
         ) placed
    WHERE free_before = 0 AND dataset_rows > coalesce(s.min_dataset_rows, 0) AND (u).place > 1 AND (u).expired IS NULL
      AND (u).kept IS DISTINCT FROM 'override'
$$;

-- False if the manual leaves the outcome open: the rule stopped among units that are equally old.
CREATE FUNCTION stress.shrink(s stress.spec) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    total integer := (SELECT sum(row_count) FROM stress.unit u WHERE stress.remains(u));
    goal integer := coalesce(s.shrink_to, s.max_total_rows);
    offer record;
    last_taken stress.unit.id%TYPE;
    decided boolean := true;
BEGIN
    IF (total > s.max_total_rows) IS NOT TRUE THEN
        RETURN true;
    END IF;
    WHILE total > goal LOOP
        FOR offer IN SELECT *, count(*) OVER (PARTITION BY age) > 1 AS tied FROM stress.offers(s) ORDER BY age DESC, kept LOOP
            UPDATE stress.unit SET goes = kept IS NULL, expired = 'max_total_rows' WHERE id = offer.id;
            CONTINUE WHEN offer.kept <> 'archived';
            total := total - offer.row_count;
            last_taken := offer.id;
            decided := total > goal OR NOT offer.tied;
            EXIT WHEN total <= goal;
        END LOOP;
        EXIT WHEN NOT FOUND;
    END LOOP;

    -- Rows that tie and have no key share the fate of the one that stays.
    UPDATE stress.unit u SET goes = false, expired = NULL
    WHERE expired = 'max_total_rows' AND EXISTS (
        SELECT FROM stress.unit twin
        WHERE twin.expired IS NULL AND twin.age = u.age AND twin.dataset_key IS NOT DISTINCT FROM u.dataset_key);

    -- Where the goal or a dataset's floor falls at the end of a tie, the rule may or may not have met its kept rows.
    RETURN decided AND NOT EXISTS (
        SELECT FROM stress.unit u JOIN stress.unit twin ON twin.age = u.age AND twin.dataset_key IS NOT DISTINCT FROM u.dataset_key
        WHERE u.goes AND u.expired = 'max_total_rows' AND twin.kept IS NOT NULL
          AND (total <= goal AND u.id = last_taken
               OR s.min_dataset_rows >= (SELECT sum(row_count) FROM stress.unit rest
                                         WHERE rest.dataset_key IS NOT DISTINCT FROM u.dataset_key AND stress.remains(rest))));
END $$;

-- A held row goes only with its last parent, and the manual does not say which one that is.
CREATE FUNCTION stress.holds_a_last_parent(s stress.spec) RETURNS boolean LANGUAGE sql AS $$
    SELECT EXISTS (
        SELECT FROM stress.item c JOIN stress.edge e ON e.child = c.id JOIN stress.item p ON p.id = e.parent
                    LEFT JOIN stress.unit u ON u.id = p.unit
        WHERE c.held AND c.shared AND e.related AND (s.action <> 'archive' OR stress.follows_archive(s, c.relation))
        GROUP BY c.id
        HAVING bool_and(u.id IS NOT NULL AND (u.expired IS NOT NULL OR s.max_total_rows IS NOT NULL)
                        AND coalesce(u.kept, 'referenced') IN ('referenced', 'hold')))
$$;

-- Under "detach", a unit goes only if all its rows are in leaves that go whole.
CREATE FUNCTION stress.wait_for_detach(s stress.spec) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    LOOP
        UPDATE stress.unit u SET goes = false, kept = 'leaf waits'
        WHERE goes AND s.leaves = 'detach' AND EXISTS (
            SELECT FROM stress.item i WHERE i.unit = u.id AND NOT EXISTS (
                SELECT FROM stress.time_range r
                WHERE starts_with(i.leaf, r.name) AND stress.drops_leaves(s) AND r.upper <= s.as_of - s.expire_after
                  AND r.upper < (SELECT max(upper) FROM stress.time_range)
                  AND NOT EXISTS (SELECT FROM stress.item other LEFT JOIN stress.unit its ON its.id = other.unit
                                  WHERE starts_with(other.leaf, r.name) AND its.goes IS NOT TRUE)));
        EXIT WHEN NOT FOUND;
    END LOOP;
END $$;

-- Fills stress.unit with the verdicts.  False if the manual leaves them open.
CREATE FUNCTION stress.run_model(s stress.spec) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    decided boolean;
BEGIN
    PERFORM stress.read_rows();
    PERFORM stress.list_units(s);
    PERFORM stress.find_reach(s);
    PERFORM stress.find_needs();
    PERFORM stress.judge(s, u) FROM stress.unit u;
    IF s.max_total_rows IS NOT NULL AND stress.cascades_to_itself() THEN
        -- What the size rule takes and what a cascade allows depend on each other.
        PERFORM stress.keep_referenced(false);
        RETURN false;
    END IF;
    PERFORM stress.keep_referenced(true);
    decided := stress.shrink(s) AND NOT stress.holds_a_last_parent(s);
    PERFORM stress.wait_for_detach(s);
    RETURN decided;
END $$;

CREATE VIEW stress.verdicts AS
SELECT u.*, CASE WHEN goes THEN s.action ELSE 'keep' END AS verdict,
       CASE WHEN goes THEN expired
            WHEN kept IN ('undated', 'far future', 'override') OR expired IS NOT NULL THEN kept
            ELSE 'not expired' END AS reason
FROM stress.unit u, stress.spec s;

-- Sets each row's fate, given the rows that the pass takes from the policy's table.  A row goes when
-- all its parents by any one link have gone.
CREATE FUNCTION stress.follow(s stress.spec, taken integer[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE stress.item SET fate = NULL WHERE fate IS NOT NULL;
    UPDATE stress.item SET fate = 'taken' WHERE id = ANY (taken);
    LOOP
        UPDATE stress.item SET fate = orphan.fate
        FROM (SELECT e.child, CASE WHEN bool_and(e.related) THEN 'related'
                                   WHEN bool_and(e.on_delete = 'CASCADE') THEN 'cascaded' ELSE 'cleaned up' END AS fate
              FROM stress.edge e JOIN stress.item p ON p.id = e.parent
              WHERE e.related OR e.on_delete IN ('CASCADE', 'TRIGGER DELETE')
              GROUP BY e.child, e.child_columns HAVING bool_and(p.fate IS NOT NULL)) orphan
        WHERE id = orphan.child AND item.fate IS NULL
          AND (s.action <> 'archive' OR orphan.fate = 'related' AND stress.follows_archive(s, relation));
        EXIT WHEN NOT FOUND;
    END LOOP;
END $$;

-- What a row should hold after the pass; NULL if it should be gone.
CREATE FUNCTION stress.fields_after(s stress.spec, i stress.item) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    IF s.action = 'archive' THEN
        RETURN CASE WHEN i.fate IS NULL THEN i.fields
                    ELSE jsonb_set(i.fields, ARRAY[s.archive_column], stress.archived_value(s, i.fields -> s.archive_column)) END;
    ELSIF i.fate IS NOT NULL THEN
        RETURN NULL;
    END IF;
    RETURN i.fields || coalesce((SELECT jsonb_object_agg(name, NULL::integer)
                                 FROM stress.edge e JOIN stress.item p ON p.id = e.parent, unnest(e.child_columns) name
                                 WHERE e.child = i.id AND e.on_delete LIKE '%SET NULL' AND p.fate IS NOT NULL), '{}');
END $$;

CREATE FUNCTION stress.due_rows() RETURNS integer[] LANGUAGE sql AS $$
    SELECT ARRAY(SELECT i.id FROM stress.item i JOIN stress.unit u ON u.id = i.unit WHERE u.goes AND NOT u.blocked)
$$;

-- Of the rows that have a fate, those that a trigger refuses, or for which it would change a held row.
CREATE VIEW stress.obstacles AS
SELECT r.unit, i.shared, i.raises, i.raises AND NOT i.vetoed AND NOT touches_held AS only_raises
FROM stress.item i JOIN stress.reach r ON r.item = i.id AND (i.relation <> 'main' AND (r.deleted OR r.related) OR i.unit = r.unit),
     LATERAL (SELECT EXISTS (SELECT FROM stress.edge e JOIN stress.item c ON c.id = e.child
                             WHERE e.parent = i.id AND e.on_delete LIKE 'TRIGGER%' AND c.held)) t (touches_held)
WHERE i.fate IS NOT NULL AND r.unit IN (SELECT id FROM stress.unit WHERE goes) AND (i.vetoed OR i.raises OR touches_held);

-- Marks the units that are due, but that triggers keep; no plan foresees these.
--   decided   false if it is open which rows stay: a refused related row keeps only the last of its
--             parents, and a partition that goes in slices may have lost some.
--   fails     whether the pass fails with a trigger's exception; NULL if it may.
CREATE FUNCTION stress.run_triggers(s stress.spec, OUT decided boolean, OUT fails boolean) LANGUAGE plpgsql AS $$
BEGIN
    decided := true;
    fails := false;
    IF NOT stress.has_triggers() THEN
        RETURN;
    END IF;
    PERFORM stress.follow(s, stress.due_rows());
    UPDATE stress.unit SET blocked = true WHERE id IN (SELECT unit FROM stress.obstacles);
    WHILE FOUND LOOP
        UPDATE stress.unit SET blocked = true
        WHERE goes AND NOT blocked AND id IN (SELECT n.unit FROM stress.need n JOIN stress.unit other ON other.id = n.other WHERE other.blocked);
    END LOOP;
    decided := NOT EXISTS (SELECT FROM stress.obstacles WHERE shared)
           AND NOT EXISTS (SELECT FROM stress.unit WHERE blocked AND row_count > s.batch_rows);

    -- A unit that has another obstacle too may never get as far as the exception.
    IF stress.due_rows() = '{}' AND EXISTS (SELECT FROM stress.obstacles WHERE raises) THEN
        fails := nullif(EXISTS (SELECT FROM stress.obstacles WHERE unit NOT IN (SELECT unit FROM stress.need)
                                GROUP BY unit HAVING bool_and(only_raises)), false);
    END IF;
END $$;
