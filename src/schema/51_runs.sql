
CREATE FUNCTION retention_record_run(policy text, key jsonb, at timestamptz DEFAULT now())
	RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'retention_record_run';
COMMENT ON FUNCTION retention_record_run IS 'make a run count as a partition, even if it has no rows';

CREATE FUNCTION retention_mark_exported(policy text, key jsonb)
	RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'retention_mark_exported';
COMMENT ON FUNCTION retention_mark_exported IS
	'let the next pass of an export_only policy remove this partition';

CREATE FUNCTION retention_ingest(
	policy text, source text, mode text DEFAULT 'append', incremental_column text DEFAULT NULL,
	dataset jsonb DEFAULT NULL)
	RETURNS TABLE (run_id bigint, row_count bigint)
	LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'retention_ingest';
COMMENT ON FUNCTION retention_ingest IS
	'store the rows of a query as a dataset''s next run: append, replace or incremental';

CREATE FUNCTION _retention.unseen_runs(policy text)
	RETURNS TABLE (dataset_key jsonb, partition_key jsonb)
	LANGUAGE c STRICT ROWS 10 AS 'MODULE_PATHNAME', 'retention_unseen_runs';

CREATE FUNCTION _retention.row_digest(record) RETURNS integer
	LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'retention_row_digest';

CREATE FUNCTION _retention.exported_runs(policy text) RETURNS TABLE (id bigint, row_count bigint)
	LANGUAGE c STRICT ROWS 10 AS 'MODULE_PATHNAME', 'retention_exported_runs';

CREATE VIEW retention_runs WITH (security_barrier) AS
	SELECT p.name AS policy, nullif(r.dataset_key, '{}') AS dataset_key, r.partition_key, r.at,
		CASE WHEN r.partly_purged THEN 'partly purged'
			 WHEN p.export_only AND r.exported AND r.id IN
				(SELECT e.id FROM _retention.policy x, _retention.exported_runs(x.name) e WHERE x.export_only)
				THEN 'exported'
			 WHEN p.export_only THEN 'marked for deletion'
			 ELSE 'recorded' END AS state
	FROM _retention.policy p
	JOIN pg_catalog.pg_class c ON c.oid = p.relation
	JOIN _retention.run r ON r.policy = p.name
	WHERE _retention.may_see(c.relowner)
	UNION ALL
	SELECT p.name, u.dataset_key, u.partition_key, NULL, 'marked for deletion'
	FROM _retention.policy p, _retention.unseen_runs(p.name) u
	WHERE p.export_only;
COMMENT ON VIEW retention_runs IS 'what policies know of partitions beyond their rows';
