-- Each refusal names what is at fault, and its hint what to type.
\set SHOW_CONTEXT never
SET client_min_messages = warning;
SET TimeZone = 'UTC';
CREATE TABLE orders (id int PRIMARY KEY, shop int, created_at timestamptz, paid_on date, stamp bigint, day text, open boolean);
CREATE TABLE items (sold_in int REFERENCES orders, returned_in int REFERENCES orders);
CREATE TABLE cold_orders (id int);
CREATE VIEW open_orders AS SELECT id FROM orders WHERE open;
INSERT INTO orders (id, stamp) VALUES (1, 1500000000000);

-- Periods
SELECT '90'::text::retention_period;
SELECT '6m'::text::retention_period;
SELECT 'P1D1Y'::text::retention_period;
SELECT '-1 day'::text::retention_period;

-- Tables, columns and time
SELECT retention_add_policy('open_orders', keep_last => 1);
SELECT retention_add_policy('orders', expire_after => '90 days');
SELECT retention_add_policy('orders', time_column => 'createdat', expire_after => '90 days');
SELECT retention_add_policy('orders', dataset_by => 'shops', keep_last => 1);
SELECT retention_add_policy('orders', time_column => 'open', expire_after => '90 days');
SELECT retention_add_policy('orders', time_column => 'stamp', expire_after => '90 days');
SELECT retention_add_policy('orders', time_column => 'stamp', time_format => 'epoch', expire_after => '90 days');
SELECT retention_add_policy('orders', time_column => 'day', time_format => 'yyyy-MM-dd HH:mm', expire_after => '90 days');

-- Rules and actions
SELECT retention_add_policy('orders', keep_if => 'open');
SELECT retention_add_policy('orders', keep_last => 0);
SELECT retention_add_policy('items', keep_last => 1);
SELECT retention_add_policy('orders', keep_last => 1, only_where => 'open; DELETE FROM items');
SELECT retention_add_policy('orders', keep_last => 1, shrink_to => 10);
SELECT retention_add_policy('orders', keep_last => 1, archive_set => 'day = md5(day)');
SELECT retention_add_policy('orders', keep_last => 1, move_to => 'cold_orders');

-- Slips that would widen a purge
SELECT retention_add_policy('orders', dataset_by => 'shop', time_column => 'created_at', expire_after => '90 days', keep_last => 3,
                            only_where => 'NOT open', manual => true);
SELECT retention_add_policy('orders', time_column => 'created_at', expire_after => '9 days', manual => true);
SELECT retention_alter_policy('orders', reset => 'only_where');
SELECT retention_alter_policy('orders', reset => 'expire_after');
SELECT retention_alter_policy('orders', archive_set => 'day = NULL');

-- Overrides, related tables and passes
SELECT retention_set_override('orders', '{"store": 1}', forever => true);
SELECT retention_add_related('orders', 'items');
SELECT retention_add_related('orders', 'cold_orders');
SELECT * FROM retention_apply('order');
SELECT * FROM retention_apply('orders', as_of => now() + interval '1 day');
BEGIN;
CALL retention_apply_batched('orders');
ROLLBACK;
ALTER TABLE orders ALTER created_at TYPE date;
SELECT * FROM retention_apply('orders');

DROP VIEW open_orders;
DROP TABLE orders, items, cold_orders;
