
CREATE FUNCTION _retention.total_bytes(relation regclass) RETURNS bigint
	LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'retention_total_bytes';

CREATE VIEW retention_artifacts WITH (security_barrier) AS
	WITH rule AS NOT MATERIALIZED (
		SELECT t.relation, p.name, CASE WHEN NOT t.is_related THEN p.artifact_type END AS artifact_type,
			p.action, o.forever,
			CASE WHEN o.dataset_key IS NOT NULL AND _retention.may_read(p.name) THEN o.dataset_key END AS dataset_key,
			CASE WHEN o.dataset_key IS NOT NULL AND NOT _retention.may_read(p.name)
				 THEN ' (for one dataset)' ELSE '' END AS scope,
			p.export_only, p.max_total_rows,
			CASE WHEN p.keep_if IS NULL OR _retention.may_read(p.name) THEN p.keep_if
				 ELSE 'a condition holds' END AS keep_if,
			CASE WHEN p.expire_if IS NULL OR _retention.may_read(p.name) THEN p.expire_if
				 ELSE 'a condition holds' END AS expire_if,
			p.overrides_from IS NOT NULL AS by_query,
			coalesce(o.keep_last, p.keep_last) AS keep_last,
			coalesce(o.expire_after, p.expire_after, p.ttl) AS period
		FROM _retention.policy p
		JOIN (SELECT name, NULL::jsonb, NULL::integer, NULL::interval, false FROM _retention.policy
			  UNION ALL
			  SELECT policy, dataset_key, keep_last, expire_after, forever FROM _retention.override
		) o (policy, dataset_key, keep_last, expire_after, forever) ON o.policy = p.name
		JOIN (SELECT name, relation::oid, false FROM _retention.policy
			  UNION
			  SELECT policy, relation::oid, true FROM _retention.related
		) t (policy, relation, is_related) ON t.policy = p.name
	)
	SELECT c.oid::regclass AS relation,
		c.relname::text COLLATE "default" AS name,
		coalesce(r.artifact_type,
				 CASE c.relkind WHEN 'p' THEN 'partitioned table' WHEN 'm' THEN 'materialized view'
								WHEN 'f' THEN 'foreign table' WHEN 'v' THEN 'view' ELSE 'table' END) AS type,
		pg_catalog.pg_get_userbyid(c.relowner)::text COLLATE "default" AS owner,
		born.created_at,
		r.name AS policy,
		r.dataset_key,
		CASE WHEN r.forever THEN NULL
			 WHEN r.export_only THEN 0
			 ELSE r.keep_last::bigint END AS min_keep_count,
		CASE WHEN r.forever THEN NULL
			 WHEN r.export_only THEN 1
			 ELSE pg_catalog.trim_scale(extract(epoch FROM r.period) / 86400) END AS expire_time_days,
		CASE WHEN r.forever THEN 'never'
			 WHEN r.export_only THEN 'export only'
			 ELSE coalesce(
				nullif(pg_catalog.concat_ws(', ',
					r.action || ' after ' || coalesce(_retention.period(r.period)::text,
						CASE WHEN r.by_query THEN 'each dataset''s period' END),
					r.action || ' if ' || r.expire_if,
					r.action || ' above ' || r.max_total_rows::text || ' rows',
					'keep last ' || nullif(r.keep_last, 0)::text), ''),
				'keep if ' || r.keep_if,
				CASE r.action WHEN 'archive' THEN 'archive' ELSE 'never' END) END
			|| coalesce(r.scope, '') AS retention,
		_retention.total_bytes(c.oid) AS total_bytes
	FROM pg_catalog.pg_class c
	JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
	LEFT JOIN rule r ON r.relation = c.oid
	LEFT JOIN (SELECT relation, min(created_at) AS created_at FROM _retention.creation GROUP BY 1)
		born ON born.relation = c.oid
	WHERE (c.relkind IN ('r', 'p', 'm', 'f') OR r.name IS NOT NULL) AND c.relpersistence <> 't'
		AND n.nspname NOT IN ('pg_catalog', 'information_schema')
		AND (r.name IS NOT NULL OR NOT c.relispartition AND c.oid NOT IN (
			SELECT d.objid FROM pg_catalog.pg_depend d
			WHERE d.classid = 'pg_catalog.pg_class'::regclass
				AND d.refclassid = 'pg_catalog.pg_extension'::regclass AND d.deptype = 'e'))
		AND _retention.may_monitor(c.relowner);
COMMENT ON VIEW retention_artifacts IS
	'every table with its retention, or the lack of one: a row per policy and per override';
