CREATE FUNCTION _retention.describe(policy text) RETURNS text
	LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'retention_describe';
CREATE FUNCTION _retention.definition(policy text) RETURNS text
	LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'retention_definition';

-- The policies that the caller may see in full.
CREATE VIEW _retention.own_policy AS
	SELECT p.name, p.relation, p.owner, p.action, p.paused, p.created_at, p.revision, p.search_path,
		p.table_name, p.ttl, p.keep_parent, p.partition_by, p.dataset_by, p.only_where, p.time_column,
		p.time_format, p.time_zone, p.by_arrival, p.expire_after, p.max_total_rows, p.shrink_to,
		p.min_dataset_rows, p.export_only, p.keep_last, p.keep_if, p.overrides_from, p.archive_set,
		p.move_to, p.leaves, p.stop_above_percent, p.mask_first, p.run_every, p.manual, p.after_write,
		p.batch_rows, p.rows_per_second, p.workers, p.artifact_type, c.relowner AS table_owner,
		p.on_purge, p.undo_for, p.expire_if, p.run_between
	FROM _retention.policy p
	JOIN pg_catalog.pg_class c ON c.oid = p.relation
	WHERE _retention.may_see(c.relowner);

CREATE VIEW retention_policies WITH (security_barrier) AS
	SELECT p.name AS policy, p.relation::regclass, pg_catalog.pg_get_userbyid(p.table_owner)::text COLLATE "default" AS owner,
		p.action, _retention.describe(p.name) AS description,
		p.paused OR p.owner <> p.table_owner OR g.restored_from IS NOT NULL AS paused, p.created_at,
		p.partition_by, p.dataset_by, p.only_where, p.time_column, p.time_format, p.time_zone,
		p.by_arrival IS TRUE AS by_arrival, p.expire_after, p.max_total_rows, p.shrink_to,
		p.min_dataset_rows, p.export_only IS TRUE AS export_only, p.keep_last, p.keep_if,
		p.overrides_from, p.archive_set, p.move_to::regclass, p.leaves, p.stop_above_percent,
		p.mask_first IS TRUE AS mask_first, coalesce(p.run_every, '1 hour') AS run_every,
		p.manual IS TRUE AS manual, p.after_write IS TRUE AS after_write, p.batch_rows,
		p.rows_per_second, p.workers, p.artifact_type, _retention.definition(p.name) AS definition,
		p.ttl, p.keep_parent, p.on_purge, p.undo_for, p.expire_if, p.run_between,
		(SELECT c.template FROM _retention.policy c WHERE c.name = p.name AND c.copied_version IS NOT NULL) AS template
	FROM _retention.own_policy p
	JOIN _retention.standing g ON g.policy = p.name;
COMMENT ON VIEW retention_policies IS 'the policies of the caller''s tables, with the SQL that recreates each';

-- History belongs to whoever owned the table at the time, and to whoever owns the policy's table now.
-- "read_only" adds a second item to FROM, which keeps the server from making the view updatable.
CREATE VIEW retention_audit WITH (security_barrier) AS
	SELECT CASE WHEN a.action NOT IN ('prune', 'hold', 'release', 'policy') THEN a.pass_id END AS pass_id,
		a.at, a.policy, a.relation, a.action, a.reason, a.dataset_key, a.partition_key, a.target,
		a.row_count, a.run_by, a.detail
	FROM _retention.audit a, (SELECT) read_only
	WHERE _retention.may_see(a.owner)
		OR EXISTS (SELECT FROM _retention.own_policy p WHERE p.name = a.policy AND p.created_at <= a.at);
COMMENT ON VIEW retention_audit IS 'what each pass took, and each hold and change of policy';

CREATE VIEW retention_passes WITH (security_barrier) AS
	SELECT s.id AS pass_id, s.policy, s.started_at, s.finished_at, s.as_of,
		CASE WHEN s.status <> 'running' THEN s.status
			WHEN _retention.pass_is_alive(s.id) THEN 'running'
			ELSE 'interrupted' END AS status,
		s.partition_count, s.row_count, s.related_count, s.skipped_count, s.batch_count,
		CASE WHEN s.detail IS NULL OR _retention.may_see(s.owner) OR _retention.may_read(s.policy, s.started_at)
			THEN s.detail ELSE coalesce(s.summary, 'the detail is for those who may read the table') END AS detail,
		s.method, s.cutoff
	FROM _retention.pass s, (SELECT) read_only
	WHERE _retention.may_monitor(s.owner)
		OR EXISTS (SELECT FROM _retention.own_policy p WHERE p.name = s.policy AND p.created_at <= s.started_at);
COMMENT ON VIEW retention_passes IS 'each pass, with its outcome and its counts';

CREATE FUNCTION _retention.join_text(columns text[], parent_columns text[], expressions text[], parent_expressions text[])
	RETURNS text
	LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'retention_join_text';

CREATE VIEW retention_related WITH (security_barrier) AS
	SELECT r.policy, r.relation::regclass,
		_retention.join_text(r.columns, r.parent_columns, coalesce(r.expressions, '{}'),
							 coalesce(r.parent_expressions, '{}')) AS join_on,
		r.only_where, r.via::regclass, r.move_to::regclass, r.discard, r.on_purge
	FROM _retention.related r
	JOIN _retention.own_policy p ON p.name = r.policy;
COMMENT ON VIEW retention_related IS 'the tables whose rows go with those of a policy';

CREATE VIEW retention_holds WITH (security_barrier) AS
	SELECT h.id AS hold_id, h.relation::regclass, h.reason, h.condition, h.until, h.placed_at, h.placed_by,
		h.until IS NULL OR h.until > pg_catalog.clock_timestamp()
			OR (h.until > (TABLE _retention.clock_doubt)) IS TRUE AS in_force,
		h.cascade, h.enforce, h.period::interval
	FROM _retention.hold h
	JOIN pg_catalog.pg_class c ON c.oid = h.relation
	WHERE h.released_at IS NULL AND _retention.may_see(c.relowner);
COMMENT ON VIEW retention_holds IS 'the holds on the caller''s tables that have not been released';

