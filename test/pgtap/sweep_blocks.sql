-- A sweep by blocks guesses how many hold a batch.  A wrong guess must not make a batch too large.
SELECT plan(5);

-- A third of the first rows are expired, and then all: a guess made there takes three batches' worth.
CREATE TABLE t AS
	SELECT g AS id, CASE WHEN g % 3 = 0 OR g BETWEEN 60000 AND 90000 THEN now() - interval '9 days' ELSE now() END AS at
	FROM generate_series(1, 120000) g;
ANALYZE t;
CREATE TABLE expected AS SELECT id FROM t WHERE at > now() - interval '1 day';
CREATE EXTENSION pageinspect;

DO $$ BEGIN PERFORM retention_add_policy('t', time_column => 'at', expire_after => '1 day', batch_rows => 1000); END $$;
ALTER TABLE t SET (autovacuum_enabled = off);
CALL retention_apply_batched('t');

-- Read before any scan can prune the dead rows.  Each batch has a transaction id of its own.
CREATE TABLE batches AS
	SELECT count(*) AS size
	FROM generate_series(0, pg_relation_size('t') / 8192 - 1) block, heap_page_items(get_raw_page('t', block::integer))
	WHERE t_xmax::text <> '0' AND pg_xact_status(t_xmax::text::xid8) = 'committed'
	GROUP BY t_xmax::text;

SELECT cmp_ok((SELECT max(size) FROM batches), '<=', 1000::bigint, 'no batch takes more than batch_rows');
SELECT cmp_ok((SELECT count(*) FROM batches), '>=', 50::bigint, 'which holds for all that can be seen');
SELECT set_eq('SELECT id FROM t', 'TABLE expected', 'the expired rows go, and only they');
SELECT is((SELECT sum(row_count) FROM retention_audit), (SELECT 120000 - count(*) FROM expected)::numeric,
	'a batch that was undone is not in the audit');

-- For a tenth of these rows, the planner would choose a bitmap.
CREATE TABLE scattered AS SELECT now() - g::bigint * 7919 % 50000 * interval '1 min' AS at FROM generate_series(1, 50000) g;
CREATE INDEX ON scattered (at);
ANALYZE scattered;
SELECT retention_add_policy('scattered', time_column => 'at', expire_after => '45000 min', batch_rows => 1000) \gset
CALL retention_apply_batched('scattered');
SELECT is((SELECT method FROM retention_passes WHERE policy = 'scattered'), 'sweep', 'rows in every block are swept');
SELECT * FROM finish();
