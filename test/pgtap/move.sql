-- move_to inserts rows into another table, and deletes them.
\ir ../lib/agreement.sql
SELECT no_plan();

CREATE TABLE trips (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, junk int, at timestamptz, fare numeric(6, 2),
                    doubled numeric GENERATED ALWAYS AS (2 * fare) STORED);
ALTER TABLE trips DROP junk;
INSERT INTO trips (at, fare) SELECT ago(10 * n), n + 0.25 FROM generate_series(1, 6) n;
CREATE SCHEMA cold;
CREATE TABLE cold.trips (doubled numeric, note text DEFAULT 'moved', fare numeric, at timestamptz, id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY);
SELECT retention_add_policy('trips', time_column => 'at', expire_after => '45d', move_to => 'cold.trips', batch_rows => 1) \gset
SELECT is(verdict, 'move', 'the verdict is the action') FROM retention_preview('trips', t0()) WHERE reason = 'expire_after';
CALL takes('trips', 'rows=2', '1 2 3 4', 'expired rows leave');
SELECT is(remaining('cold.trips', $$concat_ws('/', id, fare, doubled, note)$$), '5/5.25/10.50/moved 6/6.25/12.50/moved', 'and arrive by column name');
SELECT ok(action = 'move' AND target::text ~ 'cold.trips', 'the audit names the target') FROM last_audit;

INSERT INTO cold.trips (id) OVERRIDING SYSTEM VALUE VALUES (4);
SELECT retention_alter_policy('trips', expire_after => '25d', batch_rows => 10) \gset
CALL takes('trips', 'rows=1 skipped=1', '1 2 4', 'a row that the target refuses stays', foreseen => false);
DELETE FROM cold.trips;

CREATE FUNCTION swallow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE TRIGGER swallow BEFORE INSERT ON cold.trips FOR EACH ROW EXECUTE FUNCTION swallow();
SELECT refuses($$SELECT applied('trips')$$, 'move_to', 'a target that swallows rows fails the pass');
DROP TRIGGER swallow ON cold.trips;

CREATE FUNCTION target(columns text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('DROP TABLE IF EXISTS other; CREATE TABLE other (%s)', columns);
    RETURN retention_add_policy('trips', name => 'other', time_column => 'at', expire_after => '1d', move_to => 'other');
END $$;
SELECT refuses(format('SELECT target(%L)', columns), cause, description)
FROM (VALUES ('id int, at timestamptz, doubled numeric', 'move_to.*fare', 'a target that lacks a column'),
             ('id uuid, at timestamptz, fare numeric, doubled numeric', '"id".*move_to', 'or cannot hold one'),
             ('id int, at date, fare numeric, doubled numeric', '"at".*move_to', 'or would cut a time to its day'),
             ('id int, at timestamptz(0), fare numeric, doubled numeric', '"at".*move_to', 'or to its second'),
             ('id int, at timestamptz, fare numeric(6, 1), doubled numeric', '"fare".*move_to', 'or round a number')) v (columns, cause, description);
SELECT refuses($$SELECT retention_alter_policy('trips', move_to => 'trips')$$, 'move_to', 'or is the table itself');
SELECT lives_ok($$SELECT target('id text, at timestamptz(6), fare numeric(9, 3), doubled numeric')$$, 'wider types are fine');
ALTER TABLE trips ADD tip int;
SELECT refuses($$SELECT applied('trips')$$, 'move_to.*tip', 'each pass checks the columns again');
ALTER TABLE trips DROP tip;
DROP TABLE other;
SELECT refuses($$SELECT applied('other')$$, 'move_to', 'a move whose target is dropped does not become a purge');

-- Related and cascading tables
CREATE TABLE stops (id int PRIMARY KEY, trip int REFERENCES trips);
CREATE TABLE pings (id int, stop int REFERENCES stops ON DELETE CASCADE);
CREATE TABLE cold.stops (id int, trip int REFERENCES cold.trips);
INSERT INTO stops SELECT 10 * id + n, id FROM trips, generate_series(1, 3) n;
INSERT INTO pings SELECT id, id FROM stops;
SELECT retention_alter_policy('trips', expire_after => '15d', batch_rows => 2), retention_add_related('trips', 'stops') \gset
SELECT refuses($$SELECT applied('trips')$$, 'stops|pings', 'a pass is refused while a table has nowhere to go');
SELECT retention_add_related('trips', 'stops', move_to => 'cold.stops') \gset
SELECT refuses($$SELECT predicted('trips')$$, 'pings.*discard', 'a cascading one too');
SELECT retention_add_related('trips', 'pings', via => 'stops', discard => true) \gset
CALL takes('trips', 'rows=2 related=12', '1', 'then all go together');
SELECT is(remaining('cold.stops'), '21 22 23 41 42 43', 'each to its own target, whose keys hold');
SELECT results_eq('SELECT relation, action, target IS NULL FROM last_audit ORDER BY 1',
                  $$VALUES ('public.pings', 'purge', true), ('public.stops', 'move', false), ('public.trips', 'move', false)$$, 'a discard is audited as a purge');

CREATE TABLE meter (id int, day date) PARTITION BY RANGE (day);
CREATE TABLE meter_1 PARTITION OF meter FOR VALUES FROM ('2025-01-01') TO ('2025-02-01');
CREATE TABLE meter_2 PARTITION OF meter FOR VALUES FROM ('2025-02-01') TO ('2027-01-01');
CREATE TABLE cold.meter (day date, id int) PARTITION BY RANGE (day);
CREATE TABLE cold.meter_1 PARTITION OF cold.meter FOR VALUES FROM ('2025-01-01') TO ('2025-02-01');
INSERT INTO meter VALUES (1, '2025-01-01'), (2, '2025-01-01'), (3, '2025-01-01'), (4, '2025-03-01'), (5, '2026-06-30');
SELECT retention_add_policy('meter', partition_by => 'day', expire_after => '30d', move_to => 'cold.meter', batch_rows => 2) \gset
CALL takes('meter', 'partitions=1 rows=3 skipped=1', '4 5', 'a partition moves in batches; one for which the target has no leaf stays', foreseen => false);
SELECT is(remaining('cold.meter') || ' ' || 'meter_1'::regclass, '1 2 3 meter_1', 'a move drops no leaf');

CREATE FUNCTION accepts(source text, target text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TABLE typed (v %s); CREATE TABLE retyped (v %s)', source, target);
    PERFORM retention_add_policy('typed', move_to => 'retyped');
    DROP TABLE typed, retyped;
    RETURN true;
EXCEPTION WHEN datatype_mismatch THEN
    RETURN false;
END $$;
SELECT is(accepts(source, target), exact, format('%s to %s', source, target))
FROM (VALUES ('bigint', 'float8', false), ('numeric', 'float8', false), ('float8', 'numeric', false), ('numeric[]', 'int[]', false),
             ('numeric', 'money', false), ('interval', 'interval day', false), ('inet', 'cidr', false), ('text', 'name', false),
             ('timetz', 'time', false), ('int', 'float8', true), ('bigint', 'int', true), ('int[]', 'numeric[]', true),
             ('cidr', 'inet', true), ('date', 'timestamptz', true), ('interval day', 'interval', true),
             ('jsonb', 'text', true)) v (source, target, exact);

-- Values that would be damaged
SET timezone = 'Europe/Paris';
SELECT is(accepts('timestamptz', 'timestamp') OR accepts('timestamptz[]', 'timestamp[]'), false, 'an offset is not thrown away');
SET timezone = 'Etc/UTC';
SELECT ok(accepts('timestamptz', 'timestamp'), 'in UTC there is none');
RESET timezone;

CREATE DOMAIN code AS char(3);
CREATE TABLE notes (id int, at timestamptz DEFAULT ago(9), body text, code text, tags text[]);
CREATE TABLE cold.notes (id int, at timestamptz, body varchar(3), code code, tags varchar(3)[]);
INSERT INTO notes (id, body, code, tags)
VALUES (1, 'ab ', 'a', '{abc}'), (2, 'abc  ', NULL, NULL), (3, 'abcd', NULL, NULL), (4, NULL, 'abc ', NULL), (5, NULL, NULL, '{"abc "}');
SELECT retention_add_policy('notes', time_column => 'at', expire_after => '1d', move_to => 'cold.notes') \gset
CALL takes('notes', 'rows=1 skipped=4', '2 3 4 5', 'a row stays if its text would be cut', foreseen => false);

CREATE EXTENSION lo;
CREATE TABLE images (id int, at timestamptz, body lo);
CREATE TABLE cold.images (LIKE images);
SELECT retention_add_policy('images', time_column => 'at', expire_after => '1d', move_to => 'cold.images') \gset
CREATE TRIGGER tidy BEFORE UPDATE OR DELETE ON images FOR EACH ROW EXECUTE FUNCTION lo_manage(body);
SELECT refuses($$SELECT applied('images')$$, 'tidy.*large objects', 'a move does not let a trigger unlink its large objects');

CREATE TABLE bodies (id int, at timestamptz DEFAULT ago(9), body json, parts json[], seen timestamp);
CREATE TABLE cold.bodies (id int, at timestamptz, body jsonb, parts jsonb[], seen timestamptz);
INSERT INTO bodies (id, body, parts, seen)
VALUES (1, '{"b": "x:\":\\", "a" : [{"a": 1}, {"a": "\u003a"}]}', ARRAY['{"a": ":"}', NULL]::json[], '2020-10-25 02:30'),
       (2, '{"a": 1, "a": 2}', NULL, NULL), (3, '[{"x": {"a": 1, "\u0061": 1}}]', NULL, NULL),
       (4, NULL, ARRAY['{"a": 1, "a": 2}'::json], NULL), (5, NULL, NULL, '2020-03-29 02:30');
SELECT retention_add_policy('bodies', time_column => 'at', time_zone => 'Europe/Paris', expire_after => '1d', move_to => 'cold.bodies') \gset
CALL takes('bodies', 'rows=1 skipped=4', '2 3 4 5', 'a row stays if it would lose a JSON key, or its time would shift', foreseen => false);

CREATE TABLE durable (id int, at timestamptz);
CREATE TABLE cold.durable (LIKE durable) PARTITION BY LIST (id);
CREATE UNLOGGED TABLE cold.fragile PARTITION OF cold.durable DEFAULT;
SELECT refuses($$SELECT retention_add_policy('durable', move_to => 'cold.durable')$$, 'cold.fragile is unlogged', 'a target that a crash would empty');
ALTER TABLE cold.fragile SET LOGGED;
SELECT retention_add_policy('durable', time_column => 'at', expire_after => '1d', move_to => 'cold.durable') \gset
ALTER TABLE cold.fragile SET UNLOGGED;
SELECT refuses($$SELECT applied('durable')$$, 'broken.*unlogged', 'also if it becomes so later');
ALTER TABLE durable SET UNLOGGED;
SELECT is(applied('durable'), 'nothing', 'unless the source is no safer');

SELECT * FROM finish();
