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
ALTER TABLE _retention.related ADD on_purge text;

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
	on_purge text DEFAULT NULL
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
	on_purge text DEFAULT NULL
) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_alter_policy IS 'change the given options of a policy, and clear those listed in reset';

DROP FUNCTION retention_add_related;
CREATE FUNCTION retention_add_related(policy text, relation regclass, join_on text DEFAULT NULL,
	only_where text DEFAULT NULL, via regclass DEFAULT NULL, move_to regclass DEFAULT NULL,
	discard boolean DEFAULT false, on_purge text DEFAULT NULL)
	RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION retention_add_related IS 'have the rows of another table go with their parent rows';
GRANT EXECUTE ON FUNCTION retention_add_policy, retention_alter_policy, retention_add_related TO PUBLIC;

CREATE OR REPLACE VIEW _retention.own_policy AS
	SELECT p.name, p.relation, p.owner, p.action, p.paused, p.created_at, p.revision, p.search_path,
		p.table_name, p.ttl, p.keep_parent, p.partition_by, p.dataset_by, p.only_where, p.time_column,
		p.time_format, p.time_zone, p.by_arrival, p.expire_after, p.max_total_rows, p.shrink_to,
		p.min_dataset_rows, p.export_only, p.keep_last, p.keep_if, p.overrides_from, p.archive_set,
		p.move_to, p.leaves, p.stop_above_percent, p.mask_first, p.run_every, p.manual, p.after_write,
		p.batch_rows, p.rows_per_second, p.workers, p.artifact_type, c.relowner AS table_owner,
		p.on_purge
	FROM _retention.policy p
	JOIN pg_catalog.pg_class c ON c.oid = p.relation
	WHERE pg_catalog.pg_has_role(c.relowner, 'USAGE');

CREATE OR REPLACE VIEW retention_policies WITH (security_barrier) AS
	SELECT p.name AS policy, p.relation::regclass, pg_catalog.pg_get_userbyid(p.table_owner)::text COLLATE "default" AS owner,
		p.action, _retention.describe(p.name) AS description,
		p.paused OR p.owner <> p.table_owner OR b.policy IS NULL AS paused, p.created_at,
		p.partition_by, p.dataset_by, p.only_where, p.time_column, p.time_format, p.time_zone,
		p.by_arrival IS TRUE AS by_arrival, p.expire_after, p.max_total_rows, p.shrink_to,
		p.min_dataset_rows, p.export_only IS TRUE AS export_only, p.keep_last, p.keep_if,
		p.overrides_from, p.archive_set, p.move_to::regclass, p.leaves, p.stop_above_percent,
		p.mask_first IS TRUE AS mask_first, coalesce(p.run_every, '1 hour') AS run_every,
		p.manual IS TRUE AS manual, p.after_write IS TRUE AS after_write, p.batch_rows,
		p.rows_per_second, p.workers, p.artifact_type, _retention.definition(p.name) AS definition,
		p.ttl, p.keep_parent, p.on_purge
	FROM _retention.own_policy p
	LEFT JOIN _retention.policy_binding b ON b.policy = p.name;

CREATE OR REPLACE VIEW retention_related WITH (security_barrier) AS
	SELECT r.policy, r.relation::regclass, _retention.join_text(r.columns, r.parent_columns) AS join_on,
		r.only_where, r.via::regclass, r.move_to::regclass, r.discard, r.on_purge
	FROM _retention.related r
	JOIN _retention.own_policy p ON p.name = r.policy;

DROP EVENT TRIGGER retention_artifacts_on_ddl;
CREATE EVENT TRIGGER retention_artifacts_on_ddl ON ddl_command_end
	WHEN TAG IN ('CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO', 'CREATE FOREIGN TABLE',
				 'CREATE MATERIALIZED VIEW', 'IMPORT FOREIGN SCHEMA', 'CREATE SCHEMA',
				 'ALTER TABLE', 'ALTER FOREIGN TABLE', 'ALTER SCHEMA')
	EXECUTE FUNCTION _retention.artifacts_on_ddl();
ALTER EVENT TRIGGER retention_artifacts_on_ddl ENABLE ALWAYS;
