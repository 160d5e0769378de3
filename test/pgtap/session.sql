-- A pass under session_replication_role = replica, its first batches, and the pace of dropped leaves.
\ir ../lib/agreement.sql
SELECT no_plan();

CREATE TABLE orders (id integer PRIMARY KEY, at timestamptz);
CREATE TABLE lines (id integer REFERENCES orders ON DELETE CASCADE);
CREATE TABLE invoices (id integer REFERENCES orders);
CREATE TABLE seen (id integer);
CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO seen VALUES (OLD.id); RETURN NULL; END';
CREATE TRIGGER see AFTER DELETE ON orders FOR EACH ROW EXECUTE FUNCTION see();
INSERT INTO orders SELECT n, ago(9) FROM generate_series(1, 3) n;
INSERT INTO lines VALUES (1), (2), (3);
INSERT INTO invoices VALUES (3);
SELECT retention_add_policy('orders', time_column => 'at', expire_after => '1d') \gset
CREATE VIEW state AS SELECT concat_ws('|', (SELECT count(*) FROM orders), (SELECT count(*) FROM lines),
    (SELECT count(*) FROM seen), current_setting('session_replication_role')) AS state;

SET session_replication_role = replica;
BEGIN;
SELECT status FROM retention_apply('orders', false, t0(), 1) \gset
SELECT is(state, '2|2|1|replica', 'the function fires triggers and keys, and gives the setting back') FROM state;
COMMIT;
CALL retention_apply_batched('orders', t0());
SELECT is(state, '1|1|2|replica', 'so does the procedure') FROM state;
RESET session_replication_role;

CREATE TABLE carts AS SELECT 1 AS id, ago(9) AS at;
ALTER TABLE carts ADD PRIMARY KEY (id);
CREATE TABLE items (cart integer CONSTRAINT valid REFERENCES carts INITIALLY DEFERRED);
CREATE TABLE prices (amount integer CONSTRAINT valid CHECK (amount > 0));
SELECT retention_add_policy('carts', time_column => 'at', expire_after => '1d') \gset
SELECT is(purged('carts'), 1, 'a deferred key may share its name with a constraint that cannot be deferred');

-- Were the leaves' rows charged, the pass would sleep until its time_limit, and leave the last row.
CREATE TABLE events (at timestamptz) PARTITION BY RANGE (at);
CREATE TABLE events_1 PARTITION OF events FOR VALUES FROM (ago(30)) TO (ago(20));
CREATE TABLE events_2 PARTITION OF events FOR VALUES FROM (ago(20)) TO (ago(10));
CREATE TABLE events_3 PARTITION OF events FOR VALUES FROM (ago(10)) TO (MAXVALUE);
INSERT INTO events SELECT ago(d) FROM unnest('{25, 15}'::integer[]) d, generate_series(1, 10000);
INSERT INTO events VALUES (ago(5));
SELECT retention_add_policy('events', time_column => 'at', expire_after => '1d', rows_per_second => 20) \gset
CALL retention_apply_batched('events', t0(), time_limit => '1 min');
SELECT is(concat_ws('|', status, row_count, to_regclass('events_2')), 'done|20001', 'dropped leaves cost no rows_per_second')
FROM retention_passes WHERE policy = 'events';

-- Under a time_limit of zero, a pass does just its first batch.
CREATE TABLE loads AS SELECT n AS id, ago(9) + n * interval '1 s' AS at FROM generate_series(1, 3000) n;
CREATE INDEX ON loads (at);
SELECT retention_add_policy('loads', time_column => 'at', expire_after => '1d') \gset
CALL retention_apply_batched('loads', t0(), time_limit => '0');
SELECT ok(method = 'sweep' AND row_count BETWEEN 1 AND 300, 'a sweep starts small') FROM last_pass;
CALL retention_apply_batched('loads', t0(), 3000, time_limit => '0');
SELECT ok(method ~ '^batch' AND row_count BETWEEN 1 AND 300, 'so do planned batches') FROM last_pass;
CREATE TRIGGER see AFTER DELETE ON loads FOR EACH ROW EXECUTE FUNCTION see();
CALL retention_apply_batched('loads', t0(), time_limit => '0');
SELECT ok(row_count BETWEEN 1 AND 10, 'and smaller still where a trigger may be slow') FROM last_pass;

SELECT * FROM finish();
