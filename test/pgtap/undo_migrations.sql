-- The undo store follows swaps, and changes to columns, fields and partitions.
SELECT no_plan();
SET client_min_messages = error;

CREATE FUNCTION add(name text) RETURNS text LANGUAGE sql
RETURN retention_add_policy(name::regclass, time_column => 'at', expire_after => '1 year', undo_for => '1 day');
CREATE FUNCTION restored(name text, condition text DEFAULT NULL) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(format('%s %s/%s', substr(relation, 8), restored, conflicts), ', ' ORDER BY relation)
    FROM retention_restore(name, only_where => condition) $$;
CREATE PROCEDURE swap(name text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TABLE fresh (LIKE %1$s INCLUDING ALL); ALTER TABLE %1$s RENAME TO %1$s_old; ALTER TABLE fresh RENAME TO %1$s', name);
END $$;

-- Swaps.
CREATE TABLE orders (id int PRIMARY KEY, at timestamptz);
CREATE TABLE lines (id int);
INSERT INTO orders SELECT g, '2020-01-01' FROM generate_series(1, 4) g;
INSERT INTO lines SELECT id FROM orders;
SELECT add('orders'), retention_add_related('orders', 'lines', 'id'), purged('orders') \gset
CALL swap('orders');
CALL swap('lines');
SELECT add('orders') \gset
SELECT is(restored('orders', 'id = 1'), 'lines 1/0, orders 1/0', 'the store moves with its policy');
DROP TABLE orders_old, lines_old;
CALL swap('lines');
SELECT retention_remove_related('orders', 'lines_old') \gset
SELECT retention_add_related('orders', 'lines', 'id') \gset
SELECT is(restored('orders', 'id = 2'), 'lines 1/0, orders 1/0', 'and to a related table that is named instead');
DROP TABLE lines_old;
CALL swap('orders');
CALL swap('lines');
DROP TABLE orders_old, lines_old;
SELECT is(restored('orders'), 'lines 2/0, orders 2/0', 'and when the old tables are dropped first');

-- Columns and fields.
CREATE TYPE pair AS (a text, b text, "c""(" text);
CREATE TYPE nest AS (n int, p pair);
CREATE TYPE span AS RANGE (subtype = pair);
CREATE TYPE other AS (x text, y text, z text);
CREATE TABLE shapes (id int, at timestamptz, note text, one pair, many nest[], retyped pair, span span);
INSERT INTO shapes VALUES (1, '2020-01-01', 'secret', ('A', 'B "\,)', 'C'), ARRAY[(1, ('A', '', 'C')), NULL, (2, NULL)]::nest[], NULL, NULL),
    (2, '2020-01-01', NULL, NULL, '{}', ('A', 'B', 'C'), NULL), (3, '2020-01-01', NULL, NULL, NULL, NULL, span(('A', 'B', 'C')::pair, NULL));
SELECT add('shapes'), purged('shapes') \gset
ALTER TABLE shapes DROP note, ADD note text DEFAULT 'new', ALTER retyped TYPE other USING NULL;
ALTER TYPE pair RENAME ATTRIBUTE b TO bb;
ALTER TYPE pair DROP ATTRIBUTE a, DROP ATTRIBUTE "c""(", ADD ATTRIBUTE z text, ADD ATTRIBUTE "c""(" text;
SELECT is(restored('shapes'), 'shapes 1/2', 'fields without a sure place conflict');
SELECT is(note, 'new', 'a new column does not get the values of a dropped one') FROM shapes;
SELECT is(one, ('B "\,)', NULL, NULL)::pair, 'fields follow renames, drops and additions') FROM shapes;
SELECT is(many, ARRAY[(1, ('', NULL, NULL)), NULL, (2, NULL)]::nest[], 'also within arrays and other fields') FROM shapes;
ALTER TABLE shapes ALTER retyped TYPE text, ALTER span TYPE text;
SELECT is(restored('shapes'), 'shapes 2/0', 'text takes the others');

-- Dropped leaves.
CREATE TABLE tree (lower text, kind text, site int, at timestamptz) PARTITION BY LIST (site);
CREATE TABLE site PARTITION OF tree DEFAULT PARTITION BY RANGE (at);
CREATE TABLE y18 PARTITION OF site FOR VALUES FROM ('2018-01-01') TO ('2019-01-01') PARTITION BY LIST (kind);
CREATE TABLE y18_all PARTITION OF y18 DEFAULT;
CREATE TABLE y19 PARTITION OF site FOR VALUES FROM ('2019-01-01') TO ('2020-01-01') PARTITION BY RANGE (lower, lower(lower || 'lower'));
CREATE TABLE y19_all PARTITION OF y19 DEFAULT;
CREATE TABLE later PARTITION OF site FOR VALUES FROM ('2020-01-01') TO (MAXVALUE);
INSERT INTO tree VALUES ('A', 'k', 1, '2018-02-02'), ('B', 'k', 1, '2019-02-02');
SELECT add('tree') \gset
CALL retention_apply_batched('tree');
SELECT is(to_regclass('y19'), NULL, 'the leaves are dropped');
ALTER TABLE tree RENAME lower TO "Up""per";
ALTER TABLE tree RENAME "Up""per" TO label;
ALTER TABLE tree DROP kind;
ALTER TABLE site RENAME TO place;
SELECT is(restored('tree'), 'tree 2/0', 'they come back under a renamed parent');
SELECT is(pg_get_partkeydef(to_regclass('y19')), $$RANGE (label, lower((label || 'lower'::text)))$$, 'with a renamed key');
SELECT is(string_agg(tableoid::regclass::text, ' ' ORDER BY at), 'y18 y19_all', 'or undivided, if the key was dropped') FROM tree;

SELECT * FROM finish();
