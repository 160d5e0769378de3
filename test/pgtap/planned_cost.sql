-- Judging again between batches goes by the index, and does not read the table for each batch.
SELECT plan(2);

CREATE TABLE reading AS
SELECT n AS id, n % 2000 AS device, timestamptz '2020-01-01' + n * interval '1 minute' AS at FROM generate_series(1, 20000) n;
ALTER TABLE reading ADD PRIMARY KEY (id);
CREATE INDEX ON reading (device, at);
ANALYZE reading;

-- A trigger might change anything, so no second look can be skipped.
CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE TRIGGER nothing AFTER DELETE ON reading EXECUTE FUNCTION nothing();
SELECT retention_add_policy('reading', dataset_by => 'device', time_column => 'at', keep_last => 5, batch_rows => 200) \gset

BEGIN;
SELECT seq_tup_read + idx_tup_fetch AS before FROM pg_stat_xact_user_tables WHERE relname = 'reading' \gset
SELECT is(purged('reading'), 10000, 'each device keeps its newest five');
SELECT cmp_ok(seq_tup_read + idx_tup_fetch - :before, '<', 100000::bigint, 'fifty batches read the table a few times in all')
FROM pg_stat_xact_user_tables WHERE relname = 'reading';
COMMIT;

SELECT * FROM finish();
