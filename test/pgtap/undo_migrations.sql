-- The undo store follows swaps, and changes to columns, fields, labels and partitions.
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
SELECT throws_ok($$SELECT restored('orders')$$, '55000', 'public.orders has taken the name of the table that the rows were purged from',
                 'a restore does not fill the backup of a swap');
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

INSERT INTO orders VALUES (5, '2020-01-01');
CREATE TABLE tags (id int REFERENCES orders ON DELETE CASCADE);
INSERT INTO tags SELECT id FROM orders;
SELECT add('orders'), retention_resume('orders'), purged('orders') \gset
CALL swap('tags');
SELECT throws_like($$SELECT restored('orders')$$, 'public.tags has taken the name %', 'nor that of a table which a cascade reached');
DROP TABLE tags_old;
SELECT is(restored('orders', 'id = 3'), 'orders 1/0, tags 1/0', 'a table that only a cascade reached is followed too');
SELECT retention_remove_policy('orders') \gset
CREATE SCHEMA backup;
ALTER TABLE orders SET SCHEMA backup;
ALTER TABLE public.tags SET SCHEMA backup;
CREATE TABLE orders (LIKE backup.orders);
CREATE TABLE tags (LIKE backup.tags);
DROP SCHEMA backup CASCADE;
SELECT is(restored('orders', 'id = 4'), 'orders 1/0, tags 1/0', 'so is a swap by schema, after the policy was removed');
CREATE ROLE undo_successor;
CALL swap('tags');
ALTER TABLE tags OWNER TO undo_successor;
DROP TABLE tags_old;
SELECT is_empty('SELECT FROM retention_purged(NULL::tags)', 'but another owner''s table gets no rows');
DROP OWNED BY undo_successor;
DROP ROLE undo_successor;

CREATE TABLE diary AS SELECT id, timestamptz '2020-01-01' AS at FROM generate_series(1, 2) id;
SELECT add('diary'), purged('diary') \gset
CALL swap('diary');
ALTER TABLE diary RENAME TO fresh;
ALTER TABLE diary_old RENAME TO diary;
ALTER TABLE fresh RENAME TO diary_old;
SELECT is(restored('diary', 'id = 1'), 'diary 1/0', 'a swap that was undone is no obstacle');
DROP TABLE diary_old;
CALL swap('diary');
SELECT retention_alter_policy('diary', expire_after => '2 years') \gset
SELECT is(restored('diary'), 'diary_old 1/0', 'nor is one after which the policy has confirmed the old table');

CREATE SCHEMA blue CREATE TABLE base (id int, at timestamptz) CREATE TABLE heir () INHERITS (base);
INSERT INTO blue.heir VALUES (1, '2020-01-01');
SELECT add('blue.base'), purged('blue.base'), retention_remove_policy('blue.base') \gset
ALTER SCHEMA blue RENAME TO green;
CREATE SCHEMA blue CREATE TABLE base (id int, at timestamptz) CREATE TABLE heir () INHERITS (base);
DROP SCHEMA green CASCADE;
SELECT count(*) FROM retention_restore('blue.base') \gset
SELECT is(remaining('blue.heir'), '1', 'an inheriting table is followed, and a whole schema');
SELECT add('blue.base'), purged('blue.base') \gset
SELECT count(*) FROM retention_restore('blue.base') \gset
ALTER TABLE blue.heir RENAME TO heir_old;
CREATE TABLE blue.heir (LIKE blue.base);
SELECT retention_resume('blue.base'), purged('blue.base') \gset
DROP TABLE blue.heir_old;
SELECT is_empty('SELECT FROM retention_purged(NULL::blue.heir)', 'rows that were purged under the new name go with their table');

CREATE TABLE carts (id int PRIMARY KEY, at timestamptz);
CREATE TABLE items (id int REFERENCES carts ON DELETE CASCADE);
CREATE TABLE items_new (id int REFERENCES carts ON DELETE CASCADE);
INSERT INTO carts VALUES (1, '2020-01-01');
INSERT INTO items VALUES (1);
INSERT INTO items_new TABLE items;
SELECT add('carts'), purged('carts') \gset
ALTER TABLE items RENAME TO items_old;
ALTER TABLE items_new RENAME TO items;
DROP TABLE items_old;
SELECT is(restored('carts'), 'carts 1/0, items 1/0', 'a row that was purged from both the table and its copy comes back once');

-- Labels.
CREATE TYPE state AS ENUM ('open', 'shut', 'it''s "="');
CREATE TYPE change AS (was state, note text);
CREATE TYPE states AS RANGE (subtype = state);
CREATE TABLE doors (id int, at timestamptz, one state, many state[], changes change[], note text, span states);
INSERT INTO doors VALUES (1, '2020-01-01', 'open', ARRAY['shut', NULL, 'it''s "="']::state[], ARRAY[('open', 'open')::change], 'open', NULL),
    (2, '2020-01-01', NULL, NULL, NULL, NULL, '[open,open]');
CREATE TABLE doors_copy AS TABLE doors;
SELECT add('doors'), purged('doors') \gset
ALTER TYPE state RENAME VALUE 'open' TO 'spare';
INSERT INTO doors (id, at, one) VALUES (3, '2020-01-01', 'shut');
INSERT INTO doors_copy TABLE doors;
SELECT purged('doors') \gset
ALTER TYPE state RENAME VALUE 'shut' TO 'open';
ALTER TYPE state RENAME VALUE 'spare' TO 'shut';
ALTER TYPE state RENAME VALUE 'it''s "="' TO '(,)';
ALTER TYPE change RENAME ATTRIBUTE was TO before;
SELECT is(restored('doors'), 'doors 2/1', 'a range of renamed labels conflicts');
SELECT bag_eq('TABLE doors', 'SELECT * FROM doors_copy WHERE id <> 2', 'other values follow renames and exchanges, as live rows do');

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
ALTER TABLE site SET SCHEMA blue;
ALTER TABLE blue.site RENAME TO place;
SELECT is(restored('tree'), 'tree 2/0', 'they come back under a parent that was moved and renamed');
SELECT is(pg_get_partkeydef(to_regclass('y19')), $$RANGE (label, lower((label || 'lower'::text)))$$, 'with a renamed key');
SELECT is(string_agg(tableoid::regclass::text, ' ' ORDER BY at), 'y18 y19_all', 'or undivided, if the key was dropped') FROM tree;

CREATE TABLE gates (state state, at timestamptz) PARTITION BY RANGE (at);
CREATE TABLE g18 PARTITION OF gates FOR VALUES FROM ('2018-01-01') TO ('2019-01-01') PARTITION BY LIST (state);
CREATE TABLE g18_open PARTITION OF g18 FOR VALUES IN ('open');
CREATE TABLE g_later PARTITION OF gates FOR VALUES FROM ('2019-01-01') TO (MAXVALUE);
INSERT INTO gates VALUES ('open', '2018-02-02');
SELECT add('gates'), purged('gates') \gset
ALTER TYPE state RENAME VALUE 'open' TO 'ajar';
CREATE TABLE g18 ();
SELECT restored('gates') \gset
SELECT is(remaining('gates', $$tableoid::regclass || ' ' || state$$), 'g18_open ajar', 'a bound follows its label, under a leaf whose name is taken');

SELECT * FROM finish();
