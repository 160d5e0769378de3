
CREATE FUNCTION retention_suggest(expire_after retention_period DEFAULT '1 year')
	RETURNS TABLE (relation regclass, total_bytes bigint, row_estimate bigint, time_column text, time_format text,
				   oldest timestamptz, indexed boolean, due_rows bigint, due_bytes bigint, call text)
	LANGUAGE c AS 'MODULE_PATHNAME', 'retention_suggest';
COMMENT ON FUNCTION retention_suggest IS
	'each table without a policy, largest first, with its likeliest time and SQL that adds a paused policy';

CREATE FUNCTION _retention.reclaimable(relation regclass, OUT bytes bigint, OUT deleted_by xid)
	LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'retention_reclaimable';

-- What keeps vacuum from removing rows in this database that were deleted by "oldest" or later.
CREATE VIEW _retention.vacuum_horizon (oldest, holder) AS
	SELECT x.xmin, CASE WHEN a.datid IS NULL THEN 'the standby that is served by process '
						ELSE 'the transaction of process ' END || a.pid::text
	FROM pg_catalog.pg_stat_activity a, LATERAL (VALUES (a.backend_xmin), (a.backend_xid)) x (xmin)
	WHERE (a.datid IS NULL OR a.datname = pg_catalog.current_database()) AND a.pid <> pg_catalog.pg_backend_pid()
		AND a.pid NOT IN (SELECT pid FROM pg_catalog.pg_stat_progress_vacuum)
	UNION ALL
	SELECT transaction, 'prepared transaction ' || pg_catalog.quote_literal(gid)
	FROM pg_catalog.pg_prepared_xacts WHERE database = pg_catalog.current_database()
	UNION ALL
	SELECT xmin, 'replication slot ' || slot_name::text FROM pg_catalog.pg_replication_slots;

CREATE FUNCTION _retention.shell_word(word text) RETURNS text
	LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
	RETURN CASE WHEN word ~ '^[A-Za-z0-9_.]+$' THEN word
				ELSE '''' || pg_catalog.replace(word, '''', $$'"'"'$$) || '''' END;

-- The tables whose rows a policy takes.  "as_part": only by inheritance or a cascade.
CREATE VIEW _retention.reached AS
	WITH RECURSIVE step (parent, child, is_key) AS (
		SELECT inhparent, inhrelid, false FROM pg_catalog.pg_inherits
		UNION ALL
		SELECT confrelid, conrelid, true FROM pg_catalog.pg_constraint WHERE contype = 'f' AND confdeltype = 'c'
	), reached (id, deletes, as_part) AS (
		SELECT relation::oid, action <> 'archive', false FROM _retention.policy
		UNION
		SELECT r.relation::oid, p.action <> 'archive', false
		FROM _retention.related r JOIN _retention.policy p ON p.name = r.policy
		UNION
		SELECT child, deletes, true FROM reached JOIN step ON parent = id AND (deletes OR NOT is_key)
	)
	SELECT id, pg_catalog.bool_and(as_part) AS as_part FROM reached GROUP BY id;

CREATE VIEW retention_space WITH (security_barrier) AS
	WITH reached AS MATERIALIZED (TABLE _retention.reached), listed AS MATERIALIZED (
		SELECT c.oid, c.relkind, pg_catalog.format('%I.%I', n.nspname, c.relname) COLLATE "default" AS name,
			_retention.total_bytes(c.oid) AS total_bytes
		FROM pg_catalog.pg_class c
		JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
		JOIN reached r ON r.id = c.oid
		WHERE c.relkind IN ('r', 'p') AND c.relpersistence <> 't' AND _retention.may_monitor(c.relowner)
			AND NOT (r.as_part AND EXISTS (SELECT FROM pg_catalog.pg_inherits
				WHERE c.relispartition AND inhrelid = c.oid AND inhparent IN (SELECT id FROM reached)))
	)
	SELECT t.oid::regclass AS relation, t.total_bytes, e.bytes AS reclaimable_bytes,
		CASE WHEN e.bytes IS NULL THEN 'an exclusive lock on the table'
			 WHEN e.deleted_by IS NOT NULL THEN (
				SELECT h.holder COLLATE "default" FROM _retention.vacuum_horizon h
				WHERE pg_catalog.age(h.oldest) >= pg_catalog.age(e.deleted_by)
				ORDER BY pg_catalog.age(h.oldest) DESC, 1 LIMIT 1) END AS blocked_by,
		CASE WHEN e.bytes IS NULL OR e.bytes < greatest(t.total_bytes / 10, 65536) THEN NULL
			 WHEN EXISTS (SELECT FROM pg_catalog.pg_extension WHERE extname = 'pg_repack')
				AND EXISTS (SELECT FROM pg_catalog.pg_index WHERE indrelid = t.oid AND indisprimary)
			 THEN pg_catalog.format('pg_repack --no-kill-backend --dbname=%s --%s=%s',
				_retention.shell_word(pg_catalog.current_database()::text COLLATE "default"),
				CASE t.relkind WHEN 'p' THEN 'parent-table' ELSE 'table' END, _retention.shell_word(t.name))
			 ELSE 'VACUUM (FULL, ANALYZE) ' || t.name || ';' END AS fix
	FROM listed t, _retention.reclaimable(t.oid) e;
COMMENT ON VIEW retention_space IS
	'what a rewrite would give back of each table that a policy reaches, and the command for it';
