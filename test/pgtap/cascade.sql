-- Related rows that a foreign key cascades to are counted exactly, whichever way they go.
SELECT plan(12);

CREATE TABLE parent (id integer PRIMARY KEY, at timestamptz);
CREATE TABLE child (parent_id integer REFERENCES parent ON DELETE CASCADE);
CREATE INDEX ON child (parent_id);
CREATE PROCEDURE refill(heavy integer) LANGUAGE sql AS $$
    TRUNCATE parent, child;
    INSERT INTO parent SELECT n, CASE WHEN n <= 60 THEN timestamptz '2020-01-01' ELSE now() END FROM generate_series(1, 70) n;
    INSERT INTO child SELECT id FROM parent, generate_series(1, CASE id WHEN 30 THEN heavy ELSE id % 3 END);
$$;
CREATE VIEW outcome AS
    SELECT row_count, related_count, (SELECT count(*) FROM child) AS children_left,
           (SELECT sum(row_count)::bigint FROM retention_audit a WHERE a.pass_id = p.pass_id AND relation = 'public.child')
    FROM retention_passes p ORDER BY pass_id DESC LIMIT 1;
SELECT retention_add_policy('parent', time_column => 'at', expire_after => '1 year', batch_rows => 20) \gset
SELECT retention_add_related('parent', 'child') \gset

CALL refill(0);
CALL retention_apply_batched('parent');
SELECT results_eq('TABLE outcome', 'VALUES (60::bigint, 60::bigint, 10::bigint, 60::bigint)', 'children are counted');
SELECT cmp_ok(min(batch_count), '>=', 6::bigint, 'and count towards batch_rows') FROM retention_passes;

CALL refill(200);
CALL retention_apply_batched('parent');
SELECT results_eq('TABLE outcome', 'VALUES (60::bigint, 260::bigint, 10::bigint, 260::bigint)', 'one parent has more than a batch');
SELECT cmp_ok(max(batch_count), '<', 16::bigint, 'and its children go with it, in one') FROM retention_passes;

CALL refill(0);
SET track_counts = off;
CALL retention_apply_batched('parent');
RESET track_counts;
SELECT results_eq('TABLE outcome', 'VALUES (60::bigint, 60::bigint, 10::bigint, 60::bigint)', 'the server need not count');

CALL refill(0);
ALTER TABLE parent DISABLE TRIGGER ALL;
CALL retention_apply_batched('parent');
SELECT results_eq('TABLE outcome', 'VALUES (60::bigint, 60::bigint, 10::bigint, 60::bigint)', 'a disabled cascade leaves no orphan');

-- Large batches guess how many parents fit, instead of counting.
ALTER TABLE parent ENABLE TRIGGER ALL;
SELECT retention_alter_policy('parent', batch_rows => 1000) \gset
CREATE PROCEDURE refill_many(heavy integer) LANGUAGE sql AS $$
    TRUNCATE parent, child;
    INSERT INTO parent SELECT n, CASE WHEN n <= 3000 THEN timestamptz '2020-01-01' ELSE now() END FROM generate_series(1, 3010) n;
    INSERT INTO child SELECT id FROM parent, generate_series(1, CASE WHEN id BETWEEN 2001 AND 2100 THEN heavy ELSE 1 END);
$$;

CALL refill_many(1);
CALL retention_apply_batched('parent');
SELECT results_eq('TABLE outcome', 'VALUES (3000::bigint, 3000::bigint, 10::bigint, 3000::bigint)', 'a guess is audited exactly');

CALL refill_many(101);
CALL retention_apply_batched('parent');
SELECT results_eq('TABLE outcome', 'VALUES (3000::bigint, 13000::bigint, 10::bigint, 13000::bigint)', 'a wrong guess is undone');
SELECT cmp_ok(max(batch_count), '>=', 16::bigint, 'so no batch is too large') FROM retention_passes
WHERE pass_id = (SELECT max(pass_id) FROM retention_passes);

-- The first batches find no children, so they cannot tell that the cascade is off.
CALL refill_many(1);
DELETE FROM child WHERE parent_id <= 2000;
SET session_replication_role = replica;
CALL retention_apply_batched('parent');
RESET session_replication_role;
SELECT results_eq('TABLE outcome', 'VALUES (3000::bigint, 1000::bigint, 10::bigint, 1000::bigint)', 'a replica''s role leaves no orphan');

CALL refill_many(1);
DELETE FROM child WHERE parent_id <= 2000;
ALTER TABLE parent DISABLE TRIGGER ALL;
CALL retention_apply_batched('parent');
SELECT results_eq('TABLE outcome', 'VALUES (3000::bigint, 1000::bigint, 10::bigint, 1000::bigint)', 'nor does a disabled cascade');
SELECT is(count(*), 10::bigint, 'and the fresh parents stay') FROM parent;

SELECT * FROM finish();
