-- A database with something in each of the extension's tables, for the tests of dumps and upgrades.
-- The role "alice" must exist, and the extension must be on the search path.
SET client_min_messages = warning;
CREATE SCHEMA "Shop" AUTHORIZATION alice;
SET ROLE alice;
SELECT FROM set_config('search_path', '"Shop", ' || current_setting('search_path'), false);
SET TimeZone = 'Asia/Tokyo';

CREATE TYPE state AS ENUM ('open', 'closed');
CREATE FUNCTION is_round(integer) RETURNS boolean LANGUAGE sql IMMUTABLE RETURN $1 % 10 = 0;
CREATE TABLE tenants (tenant text PRIMARY KEY, period interval);
INSERT INTO tenants VALUES ('t1', '100 years');

-- The dropped column gives the others new numbers in a restore.
CREATE TABLE orders (gone integer, id integer PRIMARY KEY, tenant text, state state, "placedAt" timestamp);
ALTER TABLE orders DROP gone;
CREATE TABLE items (order_id integer REFERENCES orders, price numeric);
INSERT INTO orders SELECT n, 't' || n % 4, 'closed', timestamp '2020-01-01' + n * interval '1 day'
FROM generate_series(1, 100) n;
INSERT INTO items SELECT id, id FROM orders;
SELECT FROM retention_add_policy('orders', name => 'orders', time_column => 'placedAt', expire_after => '30 days',
    time_zone => 'Asia/Tokyo', dataset_by => 'tenant', only_where => $$state = 'closed' AND extract(year FROM orders."placedAt") > 2000$$,
    keep_if => 'is_round(id)', overrides_from => 'SELECT tenant, period AS expire_after FROM tenants');
SELECT FROM retention_add_related('orders', 'items');
SELECT FROM retention_set_override('orders', '{"tenant": "t2"}', forever => true);
SELECT FROM retention_hold('orders', 'lawsuit', $$id BETWEEN 90 AND 95 AND lower(tenant) IN (SELECT 't3')$$);
SELECT FROM retention_hold('items', 'tax', 'price > 98', until => '2200-01-01');
SELECT FROM retention_release(retention_hold('orders', 'settled'));

CREATE TABLE results (job text, run integer, value integer);
CREATE TABLE old_results (LIKE results);
INSERT INTO results SELECT j, r, v FROM unnest('{a,b}'::text[]) j, generate_series(1, 5) r, generate_series(1, 3) v;
SELECT FROM retention_add_policy('results', name => 'results', dataset_by => 'job', partition_by => 'run',
    keep_last => 2, move_to => 'old_results');
SELECT FROM retention_record_run('results', '{"job": "a", "run": 5}');

CREATE TABLE logs (at date, line text) PARTITION BY RANGE (at);
CREATE TABLE logs_1 PARTITION OF logs FOR VALUES FROM ('2020-01-01') TO ('2020-02-01');
CREATE TABLE logs_2 PARTITION OF logs FOR VALUES FROM ('2020-02-01') TO ('2020-03-01');
CREATE TABLE logs_3 PARTITION OF logs FOR VALUES FROM ('2020-03-01') TO ('2020-04-01');
INSERT INTO logs SELECT date '2020-01-01' + n FROM generate_series(0, 89) n;
SELECT FROM retention_add_policy('logs', name => 'logs', expire_after => 'P1Y', after_write => true);
SELECT FROM retention_hold('logs_2', 'inquiry');

CREATE TABLE visits (day text, address text);
INSERT INTO visits SELECT '202001' || n, 'a' || n FROM generate_series(10, 19) n;
SELECT FROM retention_add_policy('visits', name => 'blank', time_column => 'day', time_format => 'YYYYMMDD',
    expire_after => '1 week', archive_set => 'address = NULL');
SELECT FROM retention_add_policy('visits', name => 'resting', time_column => 'day', time_format => 'YYYYMMDD',
    expire_after => '1 week', paused => true);

CREATE TABLE scratch (value integer);
SELECT FROM retention_drop_table_after('scratch', '100 years');

-- The audit outlives a table.
CREATE TABLE dropped AS SELECT date '2020-01-01' AS at;
SELECT FROM retention_add_policy('dropped', name => 'dropped', time_column => 'at', expire_after => '1 day');
SELECT FROM retention_apply('dropped');
SELECT FROM retention_hold('dropped', 'forgotten');
DROP TABLE dropped;

SELECT FROM retention_apply('orders', as_of => '2020-02-15');
SELECT FROM retention_apply('results', row_limit => 1);
RESET ALL;
RESET ROLE;
