-- undo_for keeps what a purge removes, and retention_restore() puts it back.
SELECT no_plan();
SET client_min_messages = warning;

CREATE FUNCTION add(name text, batch integer DEFAULT NULL) RETURNS text LANGUAGE sql
RETURN retention_add_policy(name::regclass, time_column => 'at', expire_after => '1 year', undo_for => '1 day', batch_rows => batch);
CREATE FUNCTION restored(name text, condition text DEFAULT NULL, triggers boolean DEFAULT true) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(format('%s %s/%s', substr(relation, 8), restored, conflicts), ', ' ORDER BY relation)
    FROM retention_restore(name, only_where => condition, fire_triggers => triggers) $$;
CREATE FUNCTION contents(VARIADIC names text[]) RETURNS text LANGUAGE plpgsql
SET DateStyle = ISO SET IntervalStyle = postgres SET extra_float_digits = 3 SET TimeZone = UTC SET bytea_output = hex AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format('SELECT string_agg(r, E''\n'' ORDER BY r) FROM (%s) s (r)',
                   (SELECT string_agg(format('SELECT t.tableoid::regclass || t::text FROM %s t', name), ' UNION ALL ') FROM unnest(names) name))
    INTO result;
    RETURN result;
END $$;
CREATE FUNCTION old() RETURNS timestamptz LANGUAGE sql RETURN timestamptz '2020-01-01';

-- Values, under settings that differ.
\i test/lib/undo_values.sql
CREATE TABLE scalars AS -- These are encoded while the DELETE runs.
SELECT at, plain, padded, flag, tiny, big, single, double, exact, day, local, clock, cash, key, raw, doc, parsed, count, place FROM kinds;
SELECT contents('kinds', 'scalars') AS before \gset
SELECT add('kinds'), add('scalars') \gset
SET DateStyle = 'SQL, DMY'; SET IntervalStyle = sql_standard; SET extra_float_digits = -12; SET bytea_output = escape;
SET TimeZone = 'Asia/Kathmandu';
SELECT is(purged('kinds') + purged('scalars'), 8, 'rows of many types are purged');
SET DateStyle = 'German, MDY'; SET IntervalStyle = iso_8601; SET array_nulls = off; SET TimeZone = 'America/St_Johns'; SET xmloption = document;
SELECT is(count(*), 4::bigint, 'they can be read') FROM retention_purged(NULL::kinds);
SELECT is(restored(name), name || ' 4/0', 'and restored') FROM unnest('{kinds,scalars}'::text[]) name;
RESET DateStyle; RESET IntervalStyle; RESET extra_float_digits; RESET bytea_output; RESET TimeZone; RESET array_nulls; RESET xmloption;
SELECT ok(contents('kinds', 'scalars') = :'before', 'exactly as they were');
SELECT results_eq($$SELECT relation, row_count FROM retention_audit WHERE action = 'restore' AND policy = 'kinds'$$, $$VALUES ('public.kinds', 4::bigint)$$, 'which is audited');
SELECT refuses($$SELECT restored('kinds')$$, 'nothing to restore', 'and not done twice');

CREATE FUNCTION careless(id int) RETURNS boolean LANGUAGE sql IMMUTABLE RETURN set_config('extra_float_digits', '-12', true) = id::text;
CREATE TABLE by_policy AS SELECT 1 AS id, old() AS at, point(pi(), 1) AS place;
CREATE TABLE by_hold AS TABLE by_policy;
SELECT contents('by_policy', 'by_hold') AS before, retention_alter_policy(add('by_policy'), keep_if => 'careless(id)'),
       add('by_hold'), retention_hold('by_hold', 'none', 'careless(id)') \gset
SELECT is(purged(name) || ' ' || restored(name), format('1 %s 1/0', name), 'a condition changes a setting during the DELETE')
FROM unnest('{by_policy,by_hold}'::text[]) name;
SELECT is(contents('by_policy', 'by_hold'), :'before', 'which does not round the stored values');

CREATE TABLE plain AS SELECT n AS id, old() + n * interval '1s' AS at, md5(n::text) FROM generate_series(1, 30000) n;
SELECT add('plain'), pg_relation_size('plain') AS size \gset
SELECT purged('plain') \gset
SELECT cmp_ok(pg_total_relation_size('_retention.undo'), '<', :size::bigint, 'the store is smaller than the rows were');
SELECT is(restored('plain', 'id % 1000 = 0'), 'plain 30/0', 'a few rows of many chunks come back');
SELECT is(restored('plain'), 'plain 29970/0', 'and then the rest');
SELECT is(count(DISTINCT id), 30000::bigint, 'each once') FROM plain;

-- Units, with keys as sets and with keys left to the server.
CREATE TABLE customers (id int PRIMARY KEY);
CREATE TABLE orders (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, at timestamptz, code text UNIQUE DEFERRABLE INITIALLY DEFERRED,
                     customer int REFERENCES customers DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE lines (id int PRIMARY KEY, order_id int REFERENCES orders);
CREATE TABLE labels (line bigint REFERENCES lines ON DELETE CASCADE);
CREATE TABLE calls (id int PRIMARY KEY, order_id int DEFAULT 9 REFERENCES orders ON DELETE SET DEFAULT);
CREATE TABLE notes (body json, order_id int REFERENCES orders ON DELETE SET NULL);
INSERT INTO customers SELECT generate_series(1, 9);
INSERT INTO orders (at, code, customer) SELECT CASE WHEN n < 9 THEN old() ELSE t0() END, 'c' || n, n FROM generate_series(1, 9) n;
INSERT INTO lines SELECT id * 10 + n, id FROM orders, generate_series(1, 2) n;
INSERT INTO labels SELECT id FROM lines;
INSERT INTO calls SELECT id, id FROM orders;
INSERT INTO notes SELECT '{}', nullif(n / 2, 0) FROM generate_series(1, 7) n;
\set all '''orders'', ''lines'', ''labels'', ''calls'', ''notes'''
SELECT contents(:all) AS before, add('orders'), retention_add_related('orders', 'lines') \gset
SELECT purged('orders') \gset
SELECT matches(method, 'sweep; keys as sets', 'a sweep feeds the store') FROM retention_passes WHERE policy = 'orders';
SELECT is(restored('orders'), 'calls 8/0, labels 16/0, lines 16/0, notes 6/0, orders 8/0', 'related and cascaded rows and references come back');
SELECT is(contents(:all), :'before', 'as they were');
SET retention.fast_paths = off;
SELECT retention_resume('orders'), purged('orders') \gset
RESET retention.fast_paths;
SELECT is(count(*), 5::bigint, 'a dry run counts') FROM retention_restore('orders', dry_run => true) WHERE restored > 0;
SELECT is(remaining('orders') || paused, '9false', 'and neither restores nor pauses') FROM retention_policies WHERE policy = 'orders';
INSERT INTO orders (at, code) VALUES (t0(), 'c2');
DELETE FROM customers WHERE id = 5;
INSERT INTO lines VALUES (71, 9);
SELECT is(restored('orders'), 'calls 5/3, labels 10/6, lines 10/6, notes 4/2, orders 5/3', 'a used key, a lost parent and a child''s used key conflict');
SELECT is(remaining('retention_purged(NULL::labels)', 'line'), '21 22 51 52 71 72', 'their units stay whole');
DELETE FROM orders WHERE id = 10;
DELETE FROM lines WHERE id = 71;
INSERT INTO customers VALUES (5);
SELECT restored('orders') \gset
SELECT is(contents(:all), :'before', 'until the causes are gone');

SELECT retention_resume('orders'), purged('orders') \gset
UPDATE calls SET order_id = NULL WHERE id = 1;
ALTER TABLE lines RENAME order_id TO parent;
SELECT retention_remove_policy('orders') \gset
SELECT is(restored('orders', 'id = 1'), 'calls 0/0, labels 2/0, lines 2/0, notes 2/0, orders 1/0', 'the store outlives its policy, and a changed reference is left');
DROP TABLE orders CASCADE;
SELECT is(count(*), 0::bigint, 'it goes with its table') FROM _retention.undo;

-- Picking passes.
CREATE TABLE picks (id int, at timestamptz, owner int REFERENCES customers);
INSERT INTO picks VALUES (1, old());
SELECT retention_add_policy('picks', time_column => 'at', expire_after => '1 year'), purged('picks') \gset
SELECT refuses($$SELECT restored('picks')$$, 'nothing to restore.*no undo_for', 'by default a purge keeps nothing');
SELECT retention_alter_policy('picks', undo_for => '3 days') \gset
SELECT format($$INSERT INTO picks VALUES (%s, old(), %1$s); DO 'BEGIN PERFORM purged(''picks''); END'$$, n) FROM generate_series(2, 6) n \gexec
CREATE VIEW passes AS SELECT p.id, u.* FROM retention_undoable u, retention_purged(NULL::picks, u.pass_id) p;
SELECT results_eq($$SELECT id, policy::text, relation, row_count, restorable_until - purged_at, bytes > 0 FROM passes ORDER BY pass_id$$,
                  $$SELECT n, 'picks', 'picks'::regclass, 1::bigint, interval '3 days', true FROM generate_series(2, 6) n$$,
                  'each pass is listed, and has its own rows');
SELECT retention_add_policy('picks', name => 'picks too', time_column => 'at', expire_after => '2 years') \gset
SELECT count(*) FROM retention_restore('picks', pass_id => (SELECT pass_id FROM passes WHERE id = 3)) \gset
SELECT is(remaining('picks') || ' ' || paused, '3 true', 'one pass is restored, which pauses the policy') FROM retention_policies WHERE policy = 'picks';
SELECT ok(paused, 'and any other that could take the rows') FROM retention_policies WHERE policy = 'picks too';
SELECT count(*) FROM retention_restore('picks', since => (SELECT purged_at FROM passes WHERE id = 6)) \gset
SELECT is(remaining('picks'), '3 6', 'or all since a time');
SELECT retention_forget('picks', (SELECT pass_id FROM passes WHERE id = 2)) \gset
SELECT is(remaining('passes'), '4 5', 'one pass is forgotten');
ALTER TABLE picks ADD CHECK (id <> 4);
DELETE FROM customers WHERE id = 5;
SELECT is(restored('picks', triggers => false), 'picks 0/2', 'constraints and keys hold even where triggers are skipped');
DROP TABLE picks CASCADE;

-- Rows that need each other.
CREATE TABLE ring (id int PRIMARY KEY, at timestamptz, next int REFERENCES ring);
INSERT INTO ring SELECT n, old(), CASE n WHEN 4 THEN 1 WHEN 9 THEN NULL WHEN 5 THEN NULL ELSE n + 1 END FROM generate_series(1, 9) n;
SELECT add('ring'), purged('ring') \gset
INSERT INTO ring VALUES (5, t0());
SELECT is(restored('ring'), 'ring 8/1', 'a cycle and a chain come back beside a conflict');

CREATE TABLE staff (id int PRIMARY KEY, at timestamptz, boss int REFERENCES staff ON DELETE SET NULL);
INSERT INTO staff VALUES (1, old(), NULL), (2, t0(), 1);
SELECT add('staff'), purged('staff') \gset
UPDATE staff SET at = old();
SELECT purged('staff'), restored('staff', 'id = 1') \gset
SELECT restored('staff') \gset
SELECT is(boss, 1, 'a replaced reference waits for its row, which was purged later') FROM staff WHERE id = 2;

CREATE TABLE runs (id int PRIMARY KEY, run int, at timestamptz);
INSERT INTO runs SELECT n, n % 3, old() FROM generate_series(1, 30) n;
SELECT retention_add_policy('runs', partition_by => 'run', time_column => 'at', expire_after => '1 year', undo_for => '1 day', batch_rows => 4) \gset
CALL retention_apply_batched('runs');
INSERT INTO runs VALUES (3, 7, t0());
SELECT is(restored('runs'), 'runs 20/10', 'a partition that left in slices is one unit');

CREATE TABLE base (id int, at timestamptz);
CREATE TABLE heir () INHERITS (base);
INSERT INTO base VALUES (1, old());
INSERT INTO heir VALUES (2, old());
SELECT contents('base') AS before, add('base') \gset
SELECT purged('base'), restored('base') \gset
SELECT is(contents('base'), :'before', 'a row goes back to the inheriting table that had it');
ALTER TABLE heir ADD extra int;
SELECT refuses($$SELECT retention_alter_policy('base', batch_rows => 5)$$, 'undo_for cannot keep the columns', 'whose own columns are not lost');
DROP TABLE base CASCADE;

-- Leaves.
CREATE TABLE logs (id int, at timestamptz, UNIQUE (id, at) DEFERRABLE INITIALLY DEFERRED) PARTITION BY RANGE (at);
CREATE TABLE logs_empty PARTITION OF logs FOR VALUES FROM ('2019-01-01') TO ('2020-01-01');
CREATE TABLE logs_2020 PARTITION OF logs FOR VALUES FROM ('2020-01-01') TO ('2021-01-01') PARTITION BY HASH (id);
CREATE TABLE logs_2020_a PARTITION OF logs_2020 FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE logs_2020_b PARTITION OF logs_2020 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TABLE logs_2021 PARTITION OF logs FOR VALUES FROM ('2021-01-01') TO ('2022-01-01');
CREATE TABLE logs_rest PARTITION OF logs FOR VALUES FROM ('2022-01-01') TO (MAXVALUE);
INSERT INTO logs SELECT n, old() + n * interval '1 month' FROM generate_series(1, 30) n;
CREATE VIEW leaves AS SELECT count(*)::int FROM pg_partition_tree('logs') WHERE isleaf;
SELECT contents('logs') AS before, add('logs') \gset
SELECT retention_alter_policy('logs', keep_if => 'id = 13'), purged('logs') \gset
SELECT is(remaining('retention_purged(NULL::logs_2021)', 'id / 12'), '1', 'a leaf shows its own purged rows');
SELECT retention_alter_policy('logs', reset => 'keep_if'), purged('logs') \gset
SELECT is((TABLE leaves), 1, 'leaves are dropped');
SELECT is(count(*), 30::bigint, 'and their rows kept') FROM retention_purged(NULL::logs);
SELECT is(restored('logs', 'id = 3') || ' ' || (TABLE leaves), 'logs 1/0 3', 'a row brings back its leaf');
SELECT is(restored('logs', 'id = 14'), 'logs 1/0', 'also one that a later pass dropped');
SELECT restored('logs') \gset
SELECT is(contents('logs') || (TABLE leaves), :'before' || 5, 'all are made again, and have their rows');
SELECT refuses($$SELECT retention_alter_policy('logs', leaves => 'detach')$$, 'undo_for.*detach', 'a detach keeps nothing in the store');

-- Triggers.
CREATE TABLE stamped (id int, at timestamptz, note text) PARTITION BY LIST (id);
CREATE TABLE stamped_all PARTITION OF stamped DEFAULT;
INSERT INTO stamped SELECT generate_series(1, 5), old();
SELECT add('stamped'), purged('stamped') \gset
CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_WHEN = 'AFTER' THEN
        UPDATE stamped SET note = CASE id WHEN 4 THEN 'late' END WHERE id = NEW.id AND id > 3;
    ELSIF NEW.id = 3 THEN
        RAISE 'no';
    END IF;
    NEW.note := CASE NEW.id WHEN 1 THEN 'new' END;
    RETURN CASE WHEN NEW.id <> 2 THEN NEW END;
END $$;
CREATE TRIGGER early BEFORE INSERT ON stamped FOR EACH ROW EXECUTE FUNCTION meddle();
CREATE TRIGGER late AFTER INSERT ON stamped FOR EACH ROW EXECUTE FUNCTION meddle();
SELECT is(restored('stamped'), 'stamped 1/4', 'a row that a trigger alters, skips or refuses conflicts');
SELECT is(restored('stamped', triggers => false), 'stamped 4/0', 'unless triggers are skipped');
SELECT is(string_agg(DISTINCT tgenabled::text, ''), 'O', 'which then fire again') FROM pg_trigger WHERE tgname IN ('early', 'late');

CREATE TABLE posts (id int PRIMARY KEY, at timestamptz);
CREATE TABLE likes (post int, own boolean);
CREATE TABLE views (post int REFERENCES posts ON DELETE CASCADE);
CREATE FUNCTION unlike() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN DELETE FROM likes WHERE post = OLD.id; RETURN OLD; END$$;
CREATE TRIGGER unlike BEFORE DELETE ON posts FOR EACH ROW EXECUTE FUNCTION unlike();
INSERT INTO posts SELECT generate_series(1, 3), old();
INSERT INTO views SELECT id FROM posts;
INSERT INTO likes VALUES (2, true), (3, false);
SELECT contents('posts', 'likes', 'views') AS before, add('posts') \gset
SELECT matches(detail, 'deletes rows of public.likes that undo_for would not keep', 'a trigger may not delete what the store would miss')
FROM retention_apply('posts');
SELECT is(remaining('posts') || '/' || remaining('likes', 'post'), '2 3/2 3', 'such units stay, and the others go');
SELECT refuses($$SELECT purged('posts')$$, 'would not keep.*retention_add_related', 'a pass that can take nothing fails, with the way out');
SELECT retention_add_related('posts', 'likes', 'post = id', only_where => 'own'), purged('posts') \gset
SELECT is(remaining('posts'), '3', 'rows of a related table are kept only if they are declared');
SELECT retention_add_related('posts', 'likes', 'post = id', replace => true), purged('posts') \gset
SELECT is(restored('posts'), 'likes 2/0, posts 3/0, views 3/0', 'once all are, all go');
SELECT is(contents('posts', 'likes', 'views'), :'before', 'and come back');

SELECT current_setting('server_version_num')::int >= 150000 AS has_merge \gset
\if :has_merge
CREATE TABLE tally AS SELECT 0 AS n;
CREATE OR REPLACE FUNCTION unlike() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    MERGE INTO tally USING (SELECT) one ON true WHEN MATCHED THEN UPDATE SET n = n + 1;
    RETURN OLD;
END $$;
SELECT is(purged('posts'), 3, 'a MERGE that cannot delete keeps no unit') FROM retention_resume('posts');
\endif

-- Migrations.
CREATE TABLE moving (id int, at timestamptz, size text, gone mood, small int);
INSERT INTO moving VALUES (1, old(), '10', 'sad', 1), (2, old(), 'big', 'sad', 2);
SELECT add('moving'), purged('moving') \gset
ALTER TABLE moving ALTER size TYPE int USING size::int, DROP gone, ALTER small TYPE numeric, ADD added text NOT NULL DEFAULT 'new';
ALTER TABLE moving RENAME small TO gone;
SET client_min_messages = error;
SELECT results_eq('SELECT id, size, gone, added FROM retention_purged(NULL::moving)', $$VALUES (1, 10, 1.0, 'new'), (2, NULL, 2.0, 'new')$$,
                  'stored rows are read with today''s columns');
SELECT is(restored('moving', $$added = 'new'$$), 'moving 1/1', 'a value that the new type cannot read conflicts');
ALTER TABLE moving ALTER size TYPE text;
SELECT is(restored('moving') || ' ' || remaining('moving', 'size'), 'moving 1/0 10 big', 'and is kept as it was');

-- Emptying.
CREATE TABLE brief AS SELECT 1 AS id, old() AS at;
SELECT retention_add_policy('brief', time_column => 'at', expire_after => '1 year', undo_for => '1 microsecond'), purged('brief') \gset
CREATE VIEW kept AS SELECT count(*)::int FROM retention_undoable WHERE policy = 'brief';
SELECT retention_alter_policy('brief', undo_for => '1 year'), retention_pause() \gset
CALL retention_apply_batched();
SELECT is((TABLE kept), 1, 'a paused policy''s store is not emptied');
SELECT retention_resume('brief'), retention_hold('brief', 'inquiry', 'id = 7') AS hold \gset
CALL retention_apply_batched();
SELECT is((TABLE kept), 1, 'nor a held table''s');
SELECT retention_release(:hold) \gset
SELECT count(*) FROM retention_apply(dry_run => true) \gset
SELECT is((TABLE kept), 1, 'nor by a dry run');
SELECT count(*) FROM retention_apply() \gset
SELECT is((TABLE kept), 0, 'but otherwise at the time that was fixed by the purge');
SELECT refuses($$SELECT restored('brief')$$, 'nothing to restore.*expired', 'and a restore then says so');

-- Bad input.
SELECT refuses($$SELECT restored('nowhere')$$, 'does not exist', 'an unknown policy');
SELECT refuses($$SELECT retention_restore(NULL)$$, 'policy must not be null', 'none');
SELECT refuses($$SELECT retention_restore('ring', pass_id => 99999)$$, 'nothing to restore.*pass_id', 'an unknown pass');
SELECT refuses($$SELECT retention_restore('ring', since => now() + '1 hour')$$, 'nothing to restore', 'a time after the purge');
SELECT refuses($$SELECT retention_forget('ring', 99999)$$, 'nothing of pass', 'an unknown pass to forget');
SELECT refuses($$SELECT restored('ring', 'missing = 1')$$, 'only_where.*missing', 'an unknown column');
SELECT refuses($$SELECT restored('ring', 'true; DROP TABLE ring')$$, 'only_where', 'a second statement');
SELECT refuses($$SELECT * FROM retention_purged(1)$$, 'row_type', 'a type that is no table''s');
SELECT refuses($$SELECT retention_alter_policy('ring', undo_for => '0 days')$$, 'undo_for must be more', 'no time');
SELECT refuses($$SELECT retention_add_policy('kinds', name => 'a', time_column => 'at', expire_after => '1 day', archive_set => 'plain = NULL', undo_for => '1 day')$$,
               'undo_for.*archive_set', 'an archive');
CREATE TABLE cold (LIKE brief);
SELECT refuses($$SELECT retention_add_policy('brief', name => 'm', time_column => 'at', expire_after => '1 day', move_to => 'cold', undo_for => '1 day')$$,
               'undo_for.*move_to', 'a move');
SELECT refuses($$SELECT retention_alter_policy(retention_drop_table_after('cold'), undo_for => '1 day')$$, 'undo_for.*TTL', 'a TTL');
CREATE EXTENSION postgres_fdw;
CREATE SERVER far FOREIGN DATA WRAPPER postgres_fdw;
CREATE FOREIGN TABLE far (id int, at timestamptz) SERVER far;
SELECT refuses($$SELECT add('far')$$, 'undo_for.*foreign', 'a foreign table');

-- Row 2 loses its reference when row 1 goes, and is then purged itself.
CREATE TABLE linked (id int PRIMARY KEY, run int, at timestamptz, prior int REFERENCES linked ON DELETE SET NULL);
INSERT INTO linked VALUES (1, 1, '2020-01-01', NULL), (2, 2, '2020-01-02', 1), (3, 3, '2020-01-03', NULL);
CREATE FUNCTION pass_through() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE TRIGGER pass_through BEFORE INSERT ON linked FOR EACH ROW EXECUTE FUNCTION pass_through();
SELECT retention_add_policy('linked', partition_by => 'run', time_column => 'at', expire_after => '1 day', undo_for => '1 day', batch_rows => 1),
       purged('linked') \gset
BEGIN;
SELECT count(*) FROM retention_restore('linked') \gset
SELECT prior AS restored_prior FROM linked WHERE id = 2 \gset
ROLLBACK;
SELECT is(:'restored_prior'::text, '1', 'a row comes back with the reference that it had lost, beside a trigger');
INSERT INTO linked VALUES (3, 9, now(), NULL);
SELECT count(*) FROM retention_restore('linked') \gset
SELECT is(prior, 1, 'also when a conflict makes the units come back one by one') FROM linked WHERE id = 2;

CREATE ROLE undo_outsider;
GRANT ALL ON ring TO undo_outsider;
SET ROLE undo_outsider;
SELECT is(count(*), 0::bigint, 'another role sees no store') FROM retention_undoable;
SELECT refuses(statement, 'owner', 'and may not call ' || statement)
FROM unnest(ARRAY['SELECT retention_purged(NULL::ring)', $$SELECT retention_restore('ring')$$, $$SELECT retention_forget('ring')$$]) statement;
RESET ROLE;
DROP OWNED BY undo_outsider;
DROP ROLE undo_outsider;
SELECT is(remaining('retention_purged(NULL::ring)'), '5', 'none of which has changed the store');
SELECT retention_forget('ring') \gset
SELECT is(remaining('retention_purged(NULL::ring)'), '', 'which can be forgotten');

SELECT * FROM finish();
