-- A table that pg_partman maintains.
-- requires: pg_partman
\ir ../lib/agreement.sql
SET TimeZone = 'UTC';
SELECT no_plan();

CREATE SCHEMA partman;
CREATE EXTENSION pg_partman SCHEMA partman;
CREATE TABLE metrics (id int, at timestamptz NOT NULL) PARTITION BY RANGE (at);
SELECT date_trunc('day', now()) AS today, extversion >= '5' AS modern FROM pg_extension WHERE extname = 'pg_partman' \gset
SELECT partman.create_parent(p_parent_table => 'public.metrics', p_control => 'at', p_premake => 2,
                             p_type => CASE WHEN :'modern' THEN 'range' ELSE 'native' END,
                             p_interval => CASE WHEN :'modern' THEN '1 day' ELSE 'daily' END,
                             p_start_partition => (:'today'::timestamptz - interval '10 days')::text) \gset
UPDATE partman.part_config SET infinite_time_partitions = true;
INSERT INTO metrics SELECT n, :'today'::timestamptz - n * interval '1 day' FROM generate_series(0, 10) n;
CREATE VIEW leaves AS SELECT count(*) AS count FROM pg_partition_tree('metrics') WHERE isleaf;
SELECT count AS before FROM leaves \gset

SELECT retention_add_policy('metrics', expire_after => '3 days') \gset
CALL takes('metrics', 'rows=7', '0 1 2 3', 'its old leaves go', as_of => :'today');
SELECT is(count, :before - 7::bigint, 'by being dropped') FROM leaves;
UPDATE partman.part_config SET premake = 5;
SELECT partman.run_maintenance('public.metrics') \gset
SELECT cmp_ok(count, '>', :before - 7::bigint, 'pg_partman goes on making new ones') FROM leaves;

SET retention.allow_future_as_of = on;
SELECT now() + interval '1 year' AS later \gset
CALL takes('metrics', 'rows=4', '', 'if it falls behind', as_of => :'later');
SELECT is(count, 2::bigint, 'the newest leaf and the DEFAULT one stay') FROM leaves;
UPDATE partman.part_config SET premake = 9;
SELECT partman.run_maintenance('public.metrics') \gset
SELECT cmp_ok(count, '>', 2::bigint, 'so that it can catch up') FROM leaves;

SELECT * FROM finish();
