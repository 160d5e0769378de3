-- What setting a TTL says, and what a pass says of a table that stays.
SET TimeZone = 'Europe/Berlin';
SET retention.allow_future_as_of = on;

CREATE TABLE readings (day date) PARTITION BY RANGE (day);
CREATE TABLE readings_2100 PARTITION OF readings FOR VALUES FROM ('2100-01-01') TO ('2101-01-01');
CREATE TABLE readings_2101 PARTITION OF readings FOR VALUES FROM ('2101-01-01') TO ('2102-01-01');
CREATE VIEW last_year AS TABLE readings_2100;
INSERT INTO readings VALUES ('2100-05-01'), ('2101-05-01');

SELECT retention_drop_table_after('readings', '1 week', keep_parent => true);
SELECT retention_drop_table_after('readings');
SELECT definition FROM retention_policies WHERE policy = 'readings_ttl';
SELECT partition_key, row_count, verdict, reason FROM retention_preview('readings_ttl', '2200-01-01');
SELECT status, partition_count, row_count, skipped_count, detail FROM retention_apply('readings_ttl', as_of => '2200-01-01');
DROP VIEW last_year;
SELECT status, partition_count, row_count FROM retention_apply('readings_ttl', as_of => '2200-01-01');
SELECT relation, row_count FROM retention_audit WHERE policy = 'readings_ttl' AND action = 'drop' ORDER BY at;

CREATE SCHEMA sandbox;
SELECT retention_drop_new_tables_after('sandbox', '2w');
\set VERBOSITY terse
CREATE TABLE sandbox.draft ();
\set VERBOSITY default
SELECT retention_drop_new_tables_after('sandbox', NULL);
DROP SCHEMA sandbox CASCADE;
