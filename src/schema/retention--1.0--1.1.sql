\echo Use "ALTER EXTENSION retention UPDATE" to load this file. \quit

-- Users' views may depend on ours, and on retention_apply and retention_preview, so those are
-- replaced in place and never dropped.

CREATE FUNCTION _retention.may_see(owner oid) RETURNS boolean
	LANGUAGE sql STABLE PARALLEL SAFE
	RETURN pg_catalog.pg_has_role(owner, 'USAGE') OR pg_catalog.pg_has_role('pg_read_all_data', 'USAGE');

CREATE FUNCTION _retention.may_monitor(owner oid) RETURNS boolean
	LANGUAGE sql STABLE PARALLEL SAFE
	RETURN _retention.may_see(owner) OR pg_catalog.pg_has_role('pg_monitor', 'USAGE');

-- May the caller see values from the tables of the policy that had this name at that time?
CREATE FUNCTION _retention.may_read(policy text, at timestamptz DEFAULT 'infinity') RETURNS boolean
	LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'retention_may_read';
GRANT EXECUTE ON FUNCTION _retention.may_see, _retention.may_monitor, _retention.may_read TO PUBLIC;

ALTER TABLE _retention.hold ADD cascade boolean NOT NULL DEFAULT false,
	ADD enforce boolean NOT NULL DEFAULT false, ADD period retention_period;
ALTER TABLE _retention.pass ADD method text, ADD cutoff timestamptz;
ALTER TABLE _retention.policy_status ADD period_count bigint NOT NULL DEFAULT 0;

-- A table leaves the list of those that pg_dump reads only by leaving the extension.
DO $$
DECLARE
	member record;
BEGIN
	FOR member IN
		SELECT c.oid::regclass AS name, CASE c.relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END AS kind
		FROM pg_extension e JOIN pg_class c ON c.oid = ANY (e.extconfig) WHERE e.extname = 'retention'
	LOOP
		EXECUTE format('ALTER EXTENSION retention DROP %s %s', member.kind, member.name);
		EXECUTE format('ALTER EXTENSION retention ADD %s %s', member.kind, member.name);
	END LOOP;
END
$$;

CREATE TABLE _retention.dump (
	source text NOT NULL,			-- a private table or sequence
	names text[] NOT NULL,
	fields text[] NOT NULL,
	CONSTRAINT stays_empty CHECK (false)
);

CREATE FUNCTION _retention.dump_rows() RETURNS SETOF _retention.dump
	LANGUAGE c AS 'MODULE_PATHNAME', 'retention_dump_rows';
SELECT pg_catalog.pg_extension_config_dump('_retention.dump', 'UNION ALL SELECT * FROM _retention.dump_rows()');

CREATE FUNCTION _retention.restore_row() RETURNS trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'retention_restore_row';
CREATE TRIGGER restore_row BEFORE INSERT ON _retention.dump
	FOR EACH ROW EXECUTE FUNCTION _retention.restore_row();
ALTER TABLE _retention.dump ENABLE ALWAYS TRIGGER restore_row;
CREATE TRIGGER guard BEFORE UPDATE OR DELETE ON _retention.dump EXECUTE FUNCTION _retention.guard();

CREATE FUNCTION _retention.dump_on_alter() RETURNS event_trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'retention_dump_on_alter';
CREATE EVENT TRIGGER retention_dump_on_alter ON ddl_command_end WHEN TAG IN ('ALTER TABLE')
	EXECUTE FUNCTION _retention.dump_on_alter();
ALTER EVENT TRIGGER retention_dump_on_alter ENABLE ALWAYS;

GRANT SELECT ON _retention.dump TO PUBLIC;
GRANT INSERT ON _retention.dump TO pg_database_owner;
GRANT EXECUTE ON FUNCTION _retention.dump_rows, _retention.restore_row, _retention.dump_on_alter TO PUBLIC;

ALTER TABLE _retention.policy ADD on_purge text;
ALTER TABLE _retention.policy ADD undo_for interval;
ALTER TABLE _retention.policy ADD run_between text;
ALTER TABLE _retention.policy ADD expire_if text;
ALTER TABLE _retention.related ADD on_purge text, ADD link integer, ADD expressions text[], ADD parent_expressions text[],
	DROP CONSTRAINT related_pkey, ADD PRIMARY KEY (policy, position);

DROP FUNCTION retention_add_policy;
CREATE FUNCTION retention_add_policy(
	relation regclass,
	partition_by text DEFAULT NULL,
	dataset_by text DEFAULT NULL,
	only_where text DEFAULT NULL,
	time_column text DEFAULT NULL,
	time_format text DEFAULT NULL,
	time_zone text DEFAULT NULL,
	by_arrival boolean DEFAULT NULL,
	expire_after retention_period DEFAULT NULL,
	max_total_rows bigint DEFAULT NULL,
	shrink_to bigint DEFAULT NULL,
	min_dataset_rows bigint DEFAULT NULL,
	export_only boolean DEFAULT NULL,
	keep_last integer DEFAULT NULL,
	keep_if text DEFAULT NULL,
	overrides_from text DEFAULT NULL,
	archive_set text DEFAULT NULL,
	move_to regclass DEFAULT NULL,
	leaves text DEFAULT NULL,
	stop_above_percent double precision DEFAULT NULL,
	mask_first boolean DEFAULT NULL,
	run_every retention_period DEFAULT NULL,
	manual boolean DEFAULT NULL,
	after_write boolean DEFAULT NULL,
	batch_rows integer DEFAULT NULL,
	rows_per_second integer DEFAULT NULL,
	workers integer DEFAULT NULL,
	artifact_type text DEFAULT NULL,
	name text DEFAULT NULL,
	paused boolean DEFAULT false,
	replace boolean DEFAULT false,
	search_path text DEFAULT NULL,
	on_purge text DEFAULT NULL,
	undo_for retention_period DEFAULT NULL,
	expire_if text DEFAULT NULL,
	run_between text DEFAULT NULL
) RETURNS text LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_add_policy IS 'declare how long a table''s data lives; returns the policy''s name';

DROP FUNCTION retention_alter_policy;
CREATE FUNCTION retention_alter_policy(
	policy text,
	partition_by text DEFAULT NULL,
	dataset_by text DEFAULT NULL,
	only_where text DEFAULT NULL,
	time_column text DEFAULT NULL,
	time_format text DEFAULT NULL,
	time_zone text DEFAULT NULL,
	by_arrival boolean DEFAULT NULL,
	expire_after retention_period DEFAULT NULL,
	max_total_rows bigint DEFAULT NULL,
	shrink_to bigint DEFAULT NULL,
	min_dataset_rows bigint DEFAULT NULL,
	export_only boolean DEFAULT NULL,
	keep_last integer DEFAULT NULL,
	keep_if text DEFAULT NULL,
	overrides_from text DEFAULT NULL,
	archive_set text DEFAULT NULL,
	move_to regclass DEFAULT NULL,
	leaves text DEFAULT NULL,
	stop_above_percent double precision DEFAULT NULL,
	mask_first boolean DEFAULT NULL,
	run_every retention_period DEFAULT NULL,
	manual boolean DEFAULT NULL,
	after_write boolean DEFAULT NULL,
	batch_rows integer DEFAULT NULL,
	rows_per_second integer DEFAULT NULL,
	workers integer DEFAULT NULL,
	artifact_type text DEFAULT NULL,
	reset text DEFAULT NULL,
	on_purge text DEFAULT NULL,
	undo_for retention_period DEFAULT NULL,
	expire_if text DEFAULT NULL,
	run_between text DEFAULT NULL
) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_alter_policy IS 'change the given options of a policy, and clear those listed in reset';

DROP FUNCTION retention_add_related;
CREATE FUNCTION retention_add_related(policy text, relation regclass, join_on text DEFAULT NULL,
	only_where text DEFAULT NULL, via regclass DEFAULT NULL, move_to regclass DEFAULT NULL,
	discard boolean DEFAULT false, on_purge text DEFAULT NULL, replace boolean DEFAULT false)
	RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_add_related IS 'have the rows of another table go with their parent rows';

DROP FUNCTION retention_remove_related;
CREATE FUNCTION retention_remove_related(policy text, relation regclass, via regclass DEFAULT NULL,
	join_on text DEFAULT NULL, if_exists boolean DEFAULT false)
	RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_remove_related IS 'take a related table, or some of its links, out of a policy';
GRANT EXECUTE ON FUNCTION retention_remove_related TO PUBLIC;
GRANT EXECUTE ON FUNCTION retention_add_policy, retention_alter_policy, retention_add_related TO PUBLIC;

CREATE OR REPLACE VIEW _retention.own_policy AS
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

CREATE FUNCTION _retention.join_text(columns text[], parent_columns text[], expressions text[], parent_expressions text[])
	RETURNS text
	LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'retention_join_text';
GRANT EXECUTE ON FUNCTION _retention.join_text(text[], text[], text[], text[]) TO PUBLIC;

CREATE OR REPLACE VIEW retention_related WITH (security_barrier) AS
	SELECT r.policy, r.relation::regclass,
		_retention.join_text(r.columns, r.parent_columns, coalesce(r.expressions, '{}'),
							 coalesce(r.parent_expressions, '{}')) AS join_on,
		r.only_where, r.via::regclass, r.move_to::regclass, r.discard, r.on_purge
	FROM _retention.related r
	JOIN _retention.own_policy p ON p.name = r.policy;
DROP FUNCTION _retention.join_text(text[], text[]);

DROP EVENT TRIGGER retention_artifacts_on_ddl;
CREATE EVENT TRIGGER retention_artifacts_on_ddl ON ddl_command_end
	WHEN TAG IN ('CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO', 'CREATE FOREIGN TABLE',
				 'CREATE MATERIALIZED VIEW', 'IMPORT FOREIGN SCHEMA', 'CREATE SCHEMA',
				 'ALTER TABLE', 'ALTER FOREIGN TABLE', 'ALTER SCHEMA')
	EXECUTE FUNCTION _retention.artifacts_on_ddl();
ALTER EVENT TRIGGER retention_artifacts_on_ddl ENABLE ALWAYS;

ALTER TABLE _retention.pass ADD summary text;
CREATE INDEX hold_terms_idx ON _retention.hold
	(pg_catalog.hashtextextended(reason || coalesce(condition, ''), relation::oid::bigint)) WHERE released_at IS NULL;
CREATE INDEX hold_cascade_idx ON _retention.hold (id) WHERE released_at IS NULL AND cascade;
CREATE INDEX hold_bracket_idx ON _retention.hold (id) WHERE released_at IS NULL AND pg_catalog.strpos(condition, '(') > 0;
CREATE INDEX hold_binding_reads_idx ON _retention.hold_binding (hold_id) WHERE fingerprint ~ '(^| )[0-9]+( |$)|[(]';
CREATE INDEX audit_prune_idx ON _retention.audit (owner) WHERE action = 'prune';

CREATE OR REPLACE VIEW retention_audit WITH (security_barrier) AS
	SELECT CASE WHEN a.action NOT IN ('prune', 'hold', 'release', 'policy') THEN a.pass_id END AS pass_id,
		a.at, a.policy, a.relation, a.action, a.reason, a.dataset_key, a.partition_key, a.target,
		a.row_count, a.run_by, a.detail
	FROM _retention.audit a, (SELECT) read_only
	WHERE _retention.may_see(a.owner)
		OR EXISTS (SELECT FROM _retention.own_policy p WHERE p.name = a.policy AND p.created_at <= a.at);

CREATE OR REPLACE VIEW retention_passes WITH (security_barrier) AS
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

CREATE OR REPLACE VIEW retention_runs WITH (security_barrier) AS
	SELECT p.name AS policy, nullif(r.dataset_key, '{}') AS dataset_key, r.partition_key, r.at,
		CASE WHEN r.partly_purged THEN 'partly purged'
			 WHEN p.export_only AND r.exported THEN 'exported'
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

CREATE OR REPLACE VIEW retention_schema_ttls WITH (security_barrier) AS
	SELECT s.schema, s.ttl, s.set_at
	FROM _retention.schema_ttl s
	JOIN pg_catalog.pg_namespace n ON n.nspname = s.schema
	WHERE pg_catalog.has_schema_privilege(n.oid, 'USAGE, CREATE') OR _retention.may_see(n.nspowner);

CREATE OR REPLACE VIEW retention_artifacts WITH (security_barrier) AS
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

CREATE VIEW _retention.last_detail AS
	SELECT s.policy, CASE WHEN s.last_detail IS NULL OR _retention.may_read(s.policy) THEN s.last_detail
		ELSE coalesce((SELECT r.summary FROM _retention.pass r
					   WHERE r.policy = s.policy AND r.detail = s.last_detail ORDER BY r.id DESC LIMIT 1),
					  'the detail is for those who may read the table') END AS detail
	FROM _retention.policy_status s;

CREATE OR REPLACE VIEW _retention.pass_trouble AS
	SELECT p.name AS policy, nullif(pg_catalog.concat_ws('; ',
		CASE
			WHEN s.last_status IN ('failed', 'stopped') THEN x.detail
			WHEN d.unfinished AND NOT d.running THEN 'the last pass was interrupted'
			WHEN s.last_status = 'more' THEN
				pg_catalog.concat_ws(': ', 'the last pass left work for later', x.detail)
			WHEN s.skipped_count > 0 OR p.action = 'drop' OR s.last_detail LIKE '% is not detached, because %' THEN x.detail
		END,
		(SELECT pg_catalog.format('%s partly purged; see retention_runs',
				pg_catalog.concat(pg_catalog.count(*),
				CASE WHEN p.partition_by IS NULL THEN ' row' ELSE ' partition' END,
				CASE pg_catalog.count(*) WHEN 1 THEN ' is' ELSE 's are' END))
		 FROM _retention.run r
		 WHERE r.policy = p.name AND r.partly_purged AND (r.verdict_reason IS NULL OR NOT d.running)
		 HAVING pg_catalog.count(*) > 0)), '') AS problem
	FROM _retention.policy p
	JOIN _retention.schedule d ON d.policy = p.name
	LEFT JOIN _retention.last_detail x ON x.policy = p.name
	LEFT JOIN _retention.policy_status s ON s.policy = p.name;

CREATE OR REPLACE VIEW retention_progress WITH (security_barrier) AS
	SELECT r.pid, r.policy, r.phase, r.row_count AS rows_done, r.rows_estimated
	FROM _retention.pass r, (SELECT) read_only
	WHERE r.status = 'running' AND _retention.pass_is_alive(r.id)
		AND NOT pg_catalog.pg_is_in_recovery()
		AND _retention.may_monitor(r.owner);

CREATE OR REPLACE VIEW retention_routes WITH (security_barrier) AS
	SELECT o.relation::regclass AS overlap, first.member_column, r.member, s.relation::regclass AS source
	FROM _retention.route r
	JOIN _retention.overlap o ON o.id = r.overlap
	JOIN pg_catalog.pg_class c ON c.oid = o.relation
	JOIN _retention.overlap_source first ON first.overlap = o.id AND first.position = 1
	LEFT JOIN _retention.overlap_source s ON s.overlap = o.id AND s.position = r.source
	WHERE _retention.may_see(c.relowner);

CREATE OR REPLACE VIEW retention_masks WITH (security_barrier) AS
	SELECT m.*
	FROM (SELECT relation::regclass, member_column, member, state, policy, masked_at FROM _retention.mask
		  UNION ALL
		  SELECT relation::regclass, member_column, member, 'received', NULL, masked_at
		  FROM _retention.received_mask
		  WHERE (relation, member_column) NOT IN (SELECT relation, member_column FROM _retention.mask)
	) m
	JOIN pg_catalog.pg_class c ON c.oid = m.relation
	WHERE _retention.may_see(c.relowner);

CREATE OR REPLACE VIEW retention_query_nodes WITH (security_barrier) AS
	SELECT n.relation::regclass, n.member_column, n.server, n.source
	FROM _retention.query_node n
	JOIN pg_catalog.pg_class c ON c.oid = n.relation
	WHERE _retention.may_see(c.relowner);

CREATE EVENT TRIGGER retention_before_drop ON ddl_command_start WHEN TAG IN ('DROP TABLE', 'DROP FOREIGN TABLE')
	EXECUTE FUNCTION _retention.on_drop();
ALTER EVENT TRIGGER retention_before_drop ENABLE ALWAYS;

-- What purges with undo_for have removed.  docs/undo.md describes the format.
CREATE TABLE _retention.undo (
	id bigint PRIMARY KEY DEFAULT nextval('_retention.entry_id'),
	policy text NOT NULL,
	policy_relation _retention.table_ref NOT NULL,
	pass_id bigint NOT NULL,
	batch bigint NOT NULL,
	purged_at timestamptz NOT NULL,
	restorable_until timestamptz NOT NULL,
	relation _retention.table_ref NOT NULL,
	table_number integer NOT NULL,
	columns text[] NOT NULL,
	forms text[] NOT NULL,
	roles text NOT NULL,
	links text[] NOT NULL,
	leaves text[] NOT NULL,
	encoding text NOT NULL,
	row_count integer NOT NULL,
	format integer NOT NULL,
	data bytea NOT NULL
);
CREATE INDEX ON _retention.undo (pass_id, batch);
CREATE INDEX ON _retention.undo (policy);
CREATE INDEX ON _retention.undo (policy_relation);
CREATE INDEX ON _retention.undo (relation);
CREATE INDEX ON _retention.undo (restorable_until);

DO $$
BEGIN
	IF EXISTS (SELECT FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)) THEN
		ALTER TABLE _retention.undo ALTER data SET COMPRESSION lz4;
	END IF;
END
$$;

-- The names that tables with stored rows have had, by which the backup of a swap is known when it is
-- dropped.  Chunks with a lower id than "ended" were stored before the table lost the name.
CREATE TABLE _retention.former_name (
	relation oid,
	name text,
	owner oid NOT NULL,
	ended bigint NOT NULL,
	PRIMARY KEY (relation, name)
);

CREATE VIEW retention_undoable WITH (security_barrier) AS
	SELECT u.pass_id, u.policy, u.relation::regclass,
		coalesce(sum(u.row_count) FILTER (WHERE u.roles !~ 'o'), sum(u.row_count)) AS row_count,
		min(u.purged_at) AS purged_at, min(u.restorable_until) AS restorable_until,
		sum(pg_catalog.pg_column_size(u.data)) AS bytes
	FROM _retention.undo u
	JOIN pg_catalog.pg_class c ON c.oid = u.relation
	LEFT JOIN pg_catalog.pg_class p ON p.oid = u.policy_relation
	WHERE u.row_count > 0 AND (_retention.may_see(c.relowner) OR _retention.may_see(p.relowner))
	GROUP BY 1, 2, 3;
COMMENT ON VIEW retention_undoable IS 'what each pass has left in the undo store, table by table';

CREATE FUNCTION retention_purged(row_type anyelement, pass_id bigint DEFAULT NULL) RETURNS SETOF anyelement
	LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_purged IS 'the rows of a table that are in the undo store';

CREATE FUNCTION retention_restore(policy text, pass_id bigint DEFAULT NULL, since timestamptz DEFAULT NULL,
	only_where text DEFAULT NULL, dry_run boolean DEFAULT false, fire_triggers boolean DEFAULT true)
	RETURNS TABLE (relation text, restored bigint, conflicts bigint) LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_restore IS 'put purged rows back from the undo store, and pause their policy';

CREATE FUNCTION retention_forget(policy text, pass_id bigint DEFAULT NULL) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_forget IS 'empty a policy''s undo store now';

CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE ON _retention.undo EXECUTE FUNCTION _retention.guard();
CREATE TRIGGER skip_replicated BEFORE INSERT OR UPDATE OR DELETE ON _retention.undo
	FOR EACH ROW EXECUTE FUNCTION _retention.skip_replicated();
ALTER TABLE _retention.undo ENABLE REPLICA TRIGGER skip_replicated;
CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE ON _retention.former_name EXECUTE FUNCTION _retention.guard();
CREATE TRIGGER skip_replicated BEFORE INSERT OR UPDATE OR DELETE ON _retention.former_name
	FOR EACH ROW EXECUTE FUNCTION _retention.skip_replicated();
ALTER TABLE _retention.former_name ENABLE REPLICA TRIGGER skip_replicated;

DROP EVENT TRIGGER retention_on_alter;
CREATE EVENT TRIGGER retention_on_alter ON ddl_command_end
	WHEN TAG IN ('ALTER TABLE', 'ALTER FOREIGN TABLE', 'ALTER VIEW', 'ALTER MATERIALIZED VIEW', 'ALTER TYPE',
				 'ALTER SCHEMA')
	EXECUTE FUNCTION _retention.on_alter();
ALTER EVENT TRIGGER retention_on_alter ENABLE ALWAYS;

-- Undo whatever ALTER DEFAULT PRIVILEGES granted.
DO $$
DECLARE
	member record;
BEGIN
	FOR member IN
		SELECT DISTINCT c.oid::regclass AS relation, a.grantee FROM pg_class c, aclexplode(c.relacl) a
		WHERE c.oid IN ('_retention.undo'::regclass, '_retention.former_name'::regclass, 'retention_undoable'::regclass)
			AND a.grantee <> c.relowner
	LOOP
		EXECUTE format('REVOKE ALL ON %s FROM %s', member.relation,
					   CASE member.grantee WHEN 0 THEN 'PUBLIC' ELSE member.grantee::regrole::text END);
	END LOOP;
END
$$;
GRANT SELECT ON retention_undoable TO PUBLIC;
GRANT EXECUTE ON FUNCTION retention_purged, retention_restore, retention_forget TO PUBLIC;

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
GRANT EXECUTE ON FUNCTION retention_erase, retention_verify TO PUBLIC;

-- This server and database, as src/metadata/origin.c tells them from their copies.
CREATE FUNCTION _retention.origin() RETURNS text[]
	LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'retention_origin';
CREATE FUNCTION _retention.restored_from(origin text[]) RETURNS text
	LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'retention_restored_from';

ALTER TABLE _retention.policy
	ADD paused_with_all boolean NOT NULL DEFAULT false, ADD waiting_since timestamptz, ADD waiting_until timestamptz;
ALTER TABLE _retention.policy_binding
	ADD origin text[] NOT NULL DEFAULT _retention.origin(), ADD restored_from text,
	ADD confirmed_at timestamptz NOT NULL DEFAULT clock_timestamp(),
	ADD template_problem text, ADD template_summary text;
ALTER TABLE _retention.policy
	ADD template_schemas text, ADD template_version bigint NOT NULL DEFAULT 0, ADD template_skips text[],
	ADD template text, ADD copied_version bigint;
CREATE INDEX ON _retention.policy (template) WHERE template IS NOT NULL;
CREATE INDEX ON _retention.policy (template_schemas) WHERE template_schemas IS NOT NULL;
ALTER TABLE _retention.policy_status
	ADD limited boolean NOT NULL DEFAULT false, ADD wait_ended timestamptz,
	ADD recent_starts timestamptz[] NOT NULL DEFAULT '{}';
ALTER TABLE _retention.schema_ttl ADD waiting_until timestamptz;

-- The policies go on working, unless the new library has seen this server start from a backup.
UPDATE _retention.policy_binding SET origin = origin[:3] ||
	ARRAY(SELECT mark FROM unnest(origin[4:]) mark WHERE mark NOT LIKE 'started %');
UPDATE _retention.policy_status s SET recent_starts = ARRAY(
	SELECT r.started_at FROM _retention.pass r JOIN _retention.policy p ON p.name = r.policy
	WHERE r.policy = s.policy AND r.started_at >= p.created_at AND r.status NOT IN ('busy', 'paused')
	ORDER BY 1 DESC LIMIT 5)
WHERE policy IN (SELECT name FROM _retention.policy WHERE manual);

-- What holds each policy back.  It is restored if restored_from is set, waiting until waiting_until,
-- and stopped while the clock is past clock_limit.
CREATE VIEW _retention.standing AS
	SELECT p.name AS policy,
		CASE WHEN b.policy IS NULL THEN 'a dump'
			ELSE coalesce(b.restored_from, _retention.restored_from(b.origin)) END AS restored_from,
		CASE WHEN p.waiting_since IS DISTINCT FROM s.wait_ended THEN p.waiting_until END AS waiting_until,
		k.seen_at,
		_retention.after(k.seen_at, coalesce(p.run_every, '1 hour') * 3 +
			CASE WHEN p.manual THEN interval '400 days' ELSE '30 days' END) AS clock_limit,
		pg_catalog.format('the clock is far past the policy''s last pass, change or resume, at %s; '
			'correct the clock, or if it is right, call retention_resume(%L)',
			pg_catalog.date_trunc('second', k.seen_at), p.name) AS clock_problem
	FROM _retention.policy p
	LEFT JOIN _retention.policy_binding b ON b.policy = p.name
	LEFT JOIN _retention.policy_status s ON s.policy = p.name,
	LATERAL (SELECT greatest(b.confirmed_at, s.last_started_at) AS seen_at) k;

-- Has one row while the clock is in doubt, with the last time that can be trusted.  It goes by the
-- policies that should be running; failing those, by the paused ones; and then by the newest entry
-- of the audit.
CREATE VIEW _retention.clock_doubt AS
	SELECT w.seen_at
	FROM (SELECT g.seen_at, g.clock_limit, CASE WHEN p.paused OR p.owner <> c.relowner THEN 2 ELSE 1 END AS rank
		  FROM _retention.standing g
		  JOIN _retention.policy p ON p.name = g.policy
		  JOIN pg_catalog.pg_class c ON c.oid = p.relation
		  WHERE g.restored_from IS NULL
		  UNION ALL
		  (SELECT a.at, _retention.after(a.at, '400 days'), 3 FROM _retention.audit a ORDER BY a.pass_id DESC LIMIT 1)
		  ORDER BY rank, clock_limit LIMIT 1) w
	WHERE w.clock_limit < pg_catalog.clock_timestamp();

-- The view as a function, so that queries which seldom need it do not have to plan it.
CREATE FUNCTION _retention.clock_doubt_since() RETURNS timestamptz
	LANGUAGE sql STABLE RETURN (TABLE _retention.clock_doubt);

-- When a job that began passes at these times, newest first, is overdue: after three times its
-- longest gap, and at least a day.  NULL before its third pass.
CREATE FUNCTION _retention.job_overdue_at(starts timestamptz[]) RETURNS timestamptz
	LANGUAGE sql IMMUTABLE PARALLEL SAFE
	RETURN CASE WHEN starts[3] IS NOT NULL THEN _retention.after(starts[1], greatest('1 day', 3 * greatest(
		starts[1] - starts[2], starts[2] - starts[3], starts[3] - starts[4], starts[4] - starts[5]))) END;

CREATE FUNCTION retention_use_as_template(policy text, schemas text) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_use_as_template IS 'give each schema that matches a pattern its own copy of a policy';
GRANT EXECUTE ON FUNCTION retention_use_as_template TO PUBLIC;

CREATE OR REPLACE VIEW retention_policies WITH (security_barrier) AS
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

CREATE OR REPLACE VIEW retention_holds WITH (security_barrier) AS
	SELECT h.id AS hold_id, h.relation::regclass, h.reason, h.condition, h.until, h.placed_at, h.placed_by,
		h.until IS NULL OR h.until > pg_catalog.clock_timestamp()
			OR (h.until > (TABLE _retention.clock_doubt)) IS TRUE AS in_force,
		h.cascade, h.enforce, h.period::interval
	FROM _retention.hold h
	JOIN pg_catalog.pg_class c ON c.oid = h.relation
	WHERE h.released_at IS NULL AND _retention.may_see(c.relowner);

-- The first instant from "since" on that is inside the windows, which are in "zone" unless they name one.
CREATE FUNCTION _retention.window_opens(windows text, zone text, since timestamptz) RETURNS timestamptz
	LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'retention_window_opens';

-- When the third pass after one at "since" is due.  "windows" may be NULL.
CREATE FUNCTION _retention.third_run(since timestamptz, period interval, windows text, zone text)
	RETURNS timestamptz LANGUAGE sql STABLE PARALLEL SAFE
	RETURN coalesce(
		_retention.window_opens(windows, zone, _retention.after(
		_retention.window_opens(windows, zone, _retention.after(
		_retention.window_opens(windows, zone, _retention.after(since, period)), period)), period)),
		_retention.after(since, period * 3));
GRANT EXECUTE ON FUNCTION _retention.window_opens, _retention.third_run TO PUBLIC;

CREATE OR REPLACE VIEW _retention.schedule AS
	SELECT p.name AS policy, p.relation, c.relowner AS owner, f.period, f.running, f.unfinished,
		CASE
			WHEN f.windows IS NULL OR d.due_at IS NULL THEN d.due_at
			WHEN d.due_at <= d.now AND _retention.window_opens(f.windows, p.time_zone, d.now) = d.now THEN d.due_at
			ELSE _retention.window_opens(f.windows, p.time_zone, greatest(d.due_at, d.now))
		END AS next_run,
		-- A job that comes once a period must not miss the policy by a moment.
		CASE WHEN s.last_status = 'done' AND NOT f.unfinished
				AND (g.waiting_until > pg_catalog.clock_timestamp()) IS NOT TRUE
			THEN least(f.period / 20, '30 s') ELSE '0' END AS slack,
		d.due_at, f.windows, p.time_zone
	FROM _retention.policy p
	JOIN pg_catalog.pg_class c ON c.oid = p.relation
	JOIN _retention.standing g ON g.policy = p.name
	LEFT JOIN _retention.policy_binding b ON b.policy = p.name
	LEFT JOIN _retention.policy_status s ON s.policy = p.name
	LEFT JOIN _retention.policy_write w ON w.policy = p.name AND p.after_write,
	LATERAL (SELECT
		coalesce(p.run_every, '1 hour') AS period,
		CASE WHEN p.manual IS NOT TRUE THEN coalesce(p.run_between,
			nullif(pg_catalog.current_setting('retention.run_between', true), '')) END AS windows,
		coalesce(s.last_started_at > coalesce(s.last_finished_at, '-infinity'), false) AS unfinished,
		EXISTS (SELECT FROM _retention.pass r
				WHERE r.policy = p.name AND r.status = 'running' AND _retention.pass_is_alive(r.id))
			AS running) f,
	LATERAL (SELECT CASE
		WHEN greatest(s.last_started_at, s.last_finished_at) > pg_catalog.clock_timestamp() THEN
			least(pg_catalog.now(), b.confirmed_at)
		WHEN s.limited THEN _retention.after(s.last_started_at, f.period)
		WHEN f.unfinished OR s.last_status IN ('more', 'interrupted') THEN
			_retention.after(greatest(s.last_started_at, s.last_finished_at),
				least(f.period, interval '1 s' * (2 ^ least(s.consecutive_stalls, 12) - 1)))
		WHEN s.last_status = 'failed' THEN
			_retention.after(s.last_finished_at,
				least(least(f.period, '10 s') * 2 ^ least(s.consecutive_failures - 1, 12),
					  f.period * 32, '1 hour'))
		ELSE _retention.after(s.last_started_at, f.period)
	END AS again) n,
	LATERAL (SELECT CASE
		WHEN p.manual OR p.paused OR p.owner <> c.relowner OR g.restored_from IS NOT NULL
			OR g.clock_limit < pg_catalog.clock_timestamp() THEN NULL
		WHEN w.policy IS NULL THEN greatest(g.waiting_until, n.again,
			_retention.after(least(p.created_at, b.confirmed_at), f.period))
		WHEN s.consecutive_failures > 0 OR w.written_at < s.last_started_at THEN
			greatest(g.waiting_until, n.again)
		ELSE greatest(g.waiting_until, least(n.again, w.written_at))
	END AS due_at,
	pg_catalog.clock_timestamp() AS now OFFSET 0) d;

CREATE OR REPLACE VIEW retention_health WITH (security_barrier) AS
	SELECT p.name AS policy, p.relation::regclass, v.state,
		nullif(pg_catalog.concat_ws('; ', CASE v.state
			WHEN 'restored' THEN 'the policy was restored from ' || g.restored_from || ', and waits for retention_resume()'
			WHEN 'paused' THEN CASE WHEN p.owner <> d.owner
				THEN 'the table has a new owner, and the policy waits for retention_resume()'
				ELSE 'the policy is paused, and waits for retention_resume()' END
			WHEN 'broken' THEN f.fault
			WHEN 'waiting' THEN pg_catalog.format(
				'the policy is new or has changed, and waits until %s, or for a pass or retention_resume() by name',
				pg_catalog.date_trunc('second', g.waiting_until))
			ELSE nullif(pg_catalog.concat_ws('; ',
				CASE
					WHEN g.clock_limit < pg_catalog.clock_timestamp() THEN g.clock_problem
					WHEN v.state <> 'behind' THEN NULL
					WHEN p.manual AND p.run_every IS NULL THEN 'no pass has begun in three times the usual gap'
					ELSE 'no pass has completed in three periods' || coalesce(' of the windows ' || d.windows, '')
				END,
				CASE WHEN v.state = 'behind' AND p.manual THEN 'the policy is manual, so look at its job' END,
				t.problem,
				CASE
					WHEN d.running THEN CASE WHEN v.state = 'behind' THEN 'a pass is ' || m.phase END
					-- Without the worker, a due policy may just be waiting for its job.
					WHEN d.next_run < pg_catalog.clock_timestamp()
						AND (v.state = 'behind' OR w.seen_at IS NOT NULL) THEN w.problem
				END), '')
		END, (SELECT CASE WHEN _retention.may_see(d.owner) THEN b.template_problem ELSE b.template_summary END
			  FROM _retention.policy_binding b WHERE b.policy = p.name)), '') AS problem,
		s.last_success, d.next_run,
		coalesce(s.skipped_count, 0) AS skipped_count,
		CASE WHEN s.last_finished_at IS NOT NULL THEN
			greatest(EXTRACT(epoch FROM pg_catalog.clock_timestamp()) - EXTRACT(epoch FROM
				CASE WHEN pg_catalog.isfinite(s.overdue_since) THEN s.overdue_since END), 0)::bigint
		END AS overdue_seconds,
		coalesce(s.consecutive_failures, 0) AS consecutive_failures,
		(coalesce(s.rows_total, 0) + coalesce(m.row_count, 0))::bigint AS rows_total,
		w.seen_at AS worker_seen_at
	FROM _retention.policy p
	JOIN _retention.schedule d ON d.policy = p.name
	JOIN _retention.pass_trouble t ON t.policy = p.name
	JOIN _retention.standing g ON g.policy = p.name
	LEFT JOIN _retention.policy_status s ON s.policy = p.name,
	_retention.worker_status() w,
	LATERAL (SELECT pg_catalog.sum(r.row_count) AS row_count,
				pg_catalog.max(r.phase) FILTER (WHERE _retention.pass_is_alive(r.id)) AS phase
			 FROM _retention.pass r
			 WHERE r.policy = p.name AND r.status = 'running' AND r.started_at >= p.created_at) m,
	LATERAL (SELECT _retention.policy_fault(p.name) AS fault OFFSET 0) f,
	LATERAL (SELECT CASE
		WHEN g.restored_from IS NOT NULL THEN 'restored'
		WHEN p.paused OR p.owner <> d.owner THEN 'paused'
		WHEN f.fault IS NOT NULL THEN 'broken'
		WHEN g.clock_limit < pg_catalog.clock_timestamp() THEN 'stopped'
		WHEN g.waiting_until > pg_catalog.clock_timestamp() THEN 'waiting'
		WHEN s.consecutive_failures > 0 THEN 'failing'
		WHEN s.last_status = 'stopped' THEN 'stopped'
		WHEN pg_catalog.clock_timestamp() > CASE
			WHEN p.manual AND p.run_every IS NULL THEN _retention.job_overdue_at(s.recent_starts)
			ELSE _retention.third_run(greatest(coalesce(s.last_success, p.created_at), g.waiting_until),
				d.period, d.windows, d.time_zone)
		END THEN 'behind'
		WHEN s.last_finished_at IS NULL THEN 'never run'
		ELSE 'ok'
	END AS state) v
	WHERE _retention.may_monitor(d.owner);

GRANT EXECUTE ON FUNCTION _retention.origin, _retention.restored_from, _retention.job_overdue_at TO PUBLIC;
GRANT EXECUTE ON FUNCTION _retention.clock_doubt_since TO PUBLIC;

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

GRANT EXECUTE ON FUNCTION retention_suggest, _retention.reclaimable, _retention.shell_word TO PUBLIC;
DO $$
DECLARE
	grantee oid;
BEGIN
	FOR grantee IN SELECT DISTINCT a.grantee FROM pg_class c, aclexplode(c.relacl) a
		WHERE c.oid = 'retention_space'::regclass AND a.grantee <> c.relowner
	LOOP
		EXECUTE format('REVOKE ALL ON retention_space FROM %s',
					   CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END);
	END LOOP;
END
$$;
GRANT SELECT ON retention_space TO PUBLIC;

-- Undo whatever ALTER DEFAULT PRIVILEGES granted on the new private views.
DO $$
DECLARE
	member record;
BEGIN
	FOR member IN
		SELECT DISTINCT c.oid::regclass AS relation, a.grantee FROM pg_class c, aclexplode(c.relacl) a
		WHERE c.relnamespace = '_retention'::regnamespace AND c.relkind = 'v' AND a.grantee <> c.relowner
	LOOP
		EXECUTE format('REVOKE ALL ON %s FROM %s', member.relation,
					   CASE member.grantee WHEN 0 THEN 'PUBLIC' ELSE member.grantee::regrole::text END);
	END LOOP;
END
$$;

-- A mark of 1.0 does not say what was exported, so it is void, and so is a purge that it began.
ALTER TABLE _retention.run ADD export_digest bigint, ADD related_checksum bigint;
UPDATE _retention.run SET verdict_reason = NULL, verdict_checksum = NULL WHERE verdict_reason = 'export_only';

CREATE FUNCTION _retention.row_digest(record) RETURNS integer
	LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'retention_row_digest';

CREATE FUNCTION _retention.exported_runs(policy text) RETURNS TABLE (id bigint, row_count bigint)
	LANGUAGE c STRICT ROWS 10 AS 'MODULE_PATHNAME', 'retention_exported_runs';

GRANT EXECUTE ON FUNCTION _retention.row_digest, _retention.exported_runs TO PUBLIC;

CREATE OR REPLACE VIEW retention_runs WITH (security_barrier) AS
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

DROP FUNCTION retention_hold;
CREATE FUNCTION retention_hold(relation regclass, reason text, condition text DEFAULT NULL,
	until timestamptz DEFAULT NULL, cascade boolean DEFAULT false, enforce boolean DEFAULT false)
	RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_hold IS 'keep a table, or some of its rows, from every policy; returns the hold''s id';

CREATE FUNCTION retention_keep_at_least(relation regclass, period retention_period, time_column text,
	time_format text DEFAULT NULL, reason text DEFAULT NULL, enforce boolean DEFAULT true)
	RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_keep_at_least IS 'hold the rows of a table that are younger than a period; returns the hold''s id';

CREATE FUNCTION _retention.enforce() RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'retention_enforce';

-- Event triggers fire in the order of their names.  retention_enforce_on_ddl must see the holds
-- that other event triggers have moved.
CREATE FUNCTION _retention.enforce_on_ddl() RETURNS event_trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'retention_enforce_on_ddl';
CREATE EVENT TRIGGER retention_before_ddl ON ddl_command_start EXECUTE FUNCTION _retention.enforce_on_ddl();
ALTER EVENT TRIGGER retention_before_ddl ENABLE ALWAYS;
CREATE EVENT TRIGGER retention_enforce_on_ddl ON ddl_command_end EXECUTE FUNCTION _retention.enforce_on_ddl();
ALTER EVENT TRIGGER retention_enforce_on_ddl ENABLE ALWAYS;

CREATE FUNCTION _retention.test_in_zone(zone text, query text, VARIADIC parameters "any") RETURNS boolean
	LANGUAGE c STABLE COST 100 AS 'MODULE_PATHNAME', 'retention_test_in_zone';
GRANT EXECUTE ON FUNCTION _retention.test_in_zone TO PUBLIC;
GRANT EXECUTE ON FUNCTION retention_hold, retention_keep_at_least, _retention.enforce, _retention.enforce_on_ddl TO PUBLIC;
