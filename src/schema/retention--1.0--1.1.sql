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
