CREATE FUNCTION retention_erase(policy text, key jsonb, request text, when_kept text DEFAULT NULL,
	dry_run boolean DEFAULT false)
	RETURNS TABLE (relation text, action text, row_count bigint, reason text)
	LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_erase IS 'remove one person''s rows now, and return a receipt';

CREATE FUNCTION retention_verify(policy text DEFAULT '*')
	RETURNS TABLE (policy text, relation text, checked_at timestamptz, oldest timestamptz,
		overdue_rows bigint, held_rows bigint, undated_rows bigint, compliant boolean)
	LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_verify IS 'read the tables, and say whether any rows are overdue';
