-- A hold keeps what it meant: after its table is renamed, and under a policy in another time zone.
SELECT no_plan();
SET client_min_messages = error;
SET timezone = 'UTC';

-- Row 1 is of January 2 in Tokyo, row 2 in UTC and Tokyo, row 3 in UTC, and row 4 in neither.
CREATE PROCEDURE make(VARIADIC names text[]) LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1..cardinality(names) LOOP
        EXECUTE format($q$CREATE TABLE %s (id int PRIMARY KEY, at timestamptz, note text COLLATE "C");
                          INSERT INTO %1$s VALUES (1, '2020-01-01 23:00+00'), (2, '2020-01-02 03:00+00'),
                                                  (3, '2020-01-02 23:00+00'), (4, '2020-01-05 00:00+00')$q$, names[i]);
    END LOOP;
END $$;
CREATE PROCEDURE swap(schema text, name text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TABLE %1$s.%2$s_new AS TABLE %1$s.%2$s; ALTER TABLE %1$s.%2$s RENAME TO %2$s_old;
                    ALTER TABLE %1$s.%2$s_new RENAME TO %2$s', schema, name);
END $$;
CREATE FUNCTION yearly(relation regclass) RETURNS text LANGUAGE sql SET timezone = 'UTC' AS
$$ SELECT retention_add_policy(relation, time_column => 'at', expire_after => '1 year') $$;
CREATE FUNCTION kept(relation regclass) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM purged(yearly(relation));
    RETURN remaining(relation::text);
END $$;

-- Names
CREATE SCHEMA first;
CREATE SCHEMA second;
CALL make('purchases', 'moved', 'first.inside', 'guarded');
SELECT retention_hold('purchases', 'case', 'purchases.id = 1') AS held, retention_hold('moved', 'case', 'id = 2'),
       retention_hold('first.inside', 'case', 'id = 3'), retention_hold('guarded', 'case', 'id = 4', enforce => true) \gset
ALTER TABLE purchases RENAME TO sales;
ALTER TABLE sales RENAME TO orders;
ALTER TABLE moved SET SCHEMA second;
ALTER SCHEMA first RENAME TO third;
ALTER TABLE guarded RENAME TO enforced;
CALL swap('public', 'orders');
CALL swap('second', 'moved');
CALL swap('third', 'inside');
CALL swap('public', 'enforced');
SELECT is(kept('orders') || kept('orders_old'), '11', 'a renamed table is swapped');
SELECT is(kept('second.moved'), '2', 'one that has moved to another schema');
SELECT is(kept('third.inside'), '3', 'one whose schema was renamed');
SELECT throws_ok('DELETE FROM enforced WHERE id = 4', '23001', NULL, 'an enforced hold follows too');
DROP TABLE orders_old;
CALL make('orders_old');
SELECT is((SELECT relation::text FROM retention_holds WHERE hold_id = :held), 'orders', 'the name of the backup is free again');
ALTER SCHEMA third RENAME TO fourth;
CREATE SCHEMA third;
CALL make('third.inside');
ALTER SCHEMA third RENAME TO fifth;
ALTER SCHEMA fourth RENAME TO sixth;
CREATE SCHEMA fourth;
CALL make('fourth.inside');
SELECT is(kept('fourth.inside'), '3', 'a renamed schema is swapped');

-- Zones
CREATE FUNCTION day_of(at timestamptz) RETURNS date LANGUAGE plpgsql STABLE AS 'BEGIN RETURN at; END';
CREATE FUNCTION kept_under(condition text) RETURNS text LANGUAGE plpgsql SET timezone = 'Asia/Tokyo' AS $$
DECLARE
    name text := 't' || md5(condition);
BEGIN
    CALL make(name);
    PERFORM retention_hold(name::regclass, 'case', replace(condition, 'TABLE', name));
    RETURN kept(name::regclass);
END $$;
CALL make('listed');
CREATE VIEW of_the_day AS SELECT id FROM listed WHERE at::date = '2020-01-02';
SELECT is(kept_under(condition), wanted, condition) FROM (VALUES
    ($$at::date = '2020-01-02'$$, '1 2'),
    ($$at < '2020-01-03'$$, '1 2'),
    ($$at < date '2020-01-03'$$, '1 2'),
    ($$extract(hour FROM at) = 8$$, '1 3'),
    ($$id = 4 OR id < 2 AND to_char(at, 'DD') = '02'$$, '1 4'),
    ($$NOT (at::date > '2020-01-02' OR note IS NOT NULL)$$, '1 2'),
    ($$concat(at, note) LIKE '2020-01-02%'$$, '1 2'),
    ($$day_of(at) = '2020-01-02'$$, '1 2'),
    ($$to_jsonb(TABLE) ->> 'at' LIKE '2020-01-02%'$$, '1 2'),
    ($$id IN (SELECT id FROM listed WHERE at::date = '2020-01-02')$$, '1 2'),
    ($$id IN (SELECT id FROM of_the_day)$$, '1 2')) cases (condition, wanted);

CALL make('twice', 'parents', 'erased');
CREATE TABLE children AS SELECT id, at FROM parents;
ALTER TABLE children ADD FOREIGN KEY (id) REFERENCES parents;
CREATE TABLE parted (id int, at timestamptz) PARTITION BY RANGE (at);
CREATE TABLE parted_1 PARTITION OF parted FOR VALUES FROM ('2020-01-01') TO ('2020-01-02');
INSERT INTO parted VALUES (1, '2020-01-01 23:00+00'), (2, '2020-01-01 01:00+00');
SELECT yearly('erased'), retention_hold('twice', 'case', $$at::date = '2020-01-02'$$) AS in_utc,
       retention_hold('twice', 'plain', 'id = 0') AS plain \gset
SET timezone = 'Asia/Tokyo';
SELECT retention_hold('twice', 'case', $$at::date = '2020-01-02'$$) AS in_tokyo,
       retention_hold('parents', 'case', $$at::date = '2020-01-02'$$, cascade => true),
       retention_hold('erased', 'case', $$at::date = '2020-01-02'$$),
       retention_hold('parted', 'case', $$at::date = '2020-01-02'$$) \gset
SELECT isnt(:in_tokyo, :in_utc, 'the same words in another zone are another hold');
SELECT is(retention_hold('twice', 'case', $$at::date = '2020-01-02'$$), :in_tokyo::bigint, 'which is placed once');
SELECT is(retention_hold('twice', 'plain', 'id = 0'), :plain::bigint, 'unless they mean the same');
SET timezone = 'America/New_York';
SELECT is(kept('twice'), '1 2 3', 'each hold has its own zone');
SELECT is(kept('children'), '1 2', 'a cascade');
SELECT is(kept('parted'), '1', 'a leaf');
SELECT count(*) FROM retention_erase('erased', '{"id": 1}', 'request') \gset
SELECT count(*) FROM retention_erase('erased', '{"id": 3}', 'request') \gset
SELECT is(remaining('erased'), '1 2 4', 'an erasure');
SELECT is(current_setting('TimeZone'), 'America/New_York', 'the session keeps its zone');

CALL make('tenants');
SELECT yearly('tenants') \gset
CREATE FUNCTION tenant() RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$BEGIN RETURN current_setting('app.tenant', true); END$$;
CREATE FUNCTION wrapped() RETURNS int LANGUAGE sql AS 'SELECT tenant()';
CREATE FUNCTION me() RETURNS text RETURN current_user;
CREATE VIEW mine AS SELECT current_setting('app.tenant', true)::int AS id;
SELECT throws_like(format('SELECT retention_hold(%L, %L, %L)', 'tenants', 'case', condition), '%of its session',
                   'refused: ' || condition)
FROM unnest(ARRAY[$$id = current_setting('app.tenant', true)::int$$, 'note = current_user',
                  'note IN (SELECT session_user)', 'id = tenant()', 'id = wrapped()', 'note = me()', 'id IN (TABLE mine)']) condition;
SELECT retention_hold('tenants', 'as 1.0 stored it', 'id = 1') AS stored \gset
UPDATE _retention.hold SET condition = $$id = current_setting('app.tenant', true)::int$$ WHERE id = :stored;
DELETE FROM _retention.hold_binding WHERE hold_id = :stored;
SELECT is(kept('tenants'), '1 2 3 4', 'a stored condition that reads its session holds the whole table');

SELECT * FROM finish();
