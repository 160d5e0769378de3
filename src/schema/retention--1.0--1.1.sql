\echo Use "ALTER EXTENSION retention UPDATE" to load this file. \quit

-- Users' views may depend on ours, and on retention_apply and retention_preview, so those are
-- replaced in place and never dropped.

ALTER TABLE _retention.pass ADD method text, ADD cutoff timestamptz;

CREATE OR REPLACE VIEW retention_passes WITH (security_barrier) AS
	SELECT s.id AS pass_id, s.policy, s.started_at, s.finished_at, s.as_of,
		CASE WHEN s.status <> 'running' THEN s.status
			WHEN _retention.pass_is_alive(s.id) THEN 'running'
			ELSE 'interrupted' END AS status,
		s.partition_count, s.row_count, s.related_count, s.skipped_count, s.batch_count, s.detail,
	s.method, s.cutoff
	FROM _retention.pass s
	WHERE pg_catalog.pg_has_role(s.owner, 'USAGE') OR pg_catalog.pg_has_role('pg_monitor', 'USAGE')
		OR EXISTS (SELECT FROM _retention.own_policy p WHERE p.name = s.policy AND p.created_at <= s.started_at);
