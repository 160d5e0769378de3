CREATE FUNCTION retention_apply(policy text DEFAULT '*', dry_run boolean DEFAULT false,
	as_of timestamptz DEFAULT NULL, row_limit bigint DEFAULT NULL)
	RETURNS TABLE (policy text, relation text, action text, status text, partition_count bigint,
		row_count bigint, related_count bigint, skipped_count bigint, detail text)
	LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_apply IS 'apply policies now, in the caller''s transaction';

CREATE PROCEDURE retention_apply_batched(policy text DEFAULT '*', as_of timestamptz DEFAULT NULL,
	row_limit bigint DEFAULT NULL, time_limit interval DEFAULT NULL, due_only boolean DEFAULT false)
	LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON PROCEDURE retention_apply_batched IS 'apply policies now, committing batch by batch';

CREATE FUNCTION retention_preview(policy text, as_of timestamptz DEFAULT NULL)
	RETURNS TABLE (dataset_key jsonb, partition_key jsonb, unit_time timestamptz, row_count bigint,
		verdict text, reason text)
	LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_preview IS 'what a pass would do with each unit, and why';

