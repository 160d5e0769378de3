
CREATE FUNCTION retention_drop_table_after(
	relation regclass, ttl retention_period DEFAULT 'P30D', keep_parent boolean DEFAULT false)
	RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'retention_drop_table_after';
COMMENT ON FUNCTION retention_drop_table_after IS
	'drop a table, or each of its leaves, when it reaches this age; returns the policy''s name';

CREATE FUNCTION retention_drop_new_tables_after(schema text, ttl retention_period DEFAULT 'P30D')
	RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'retention_drop_new_tables_after';
COMMENT ON FUNCTION retention_drop_new_tables_after IS
	'give a TTL to each table that is created in this schema from now on; NULL ends that';

CREATE FUNCTION _retention.expiry(policy text)
	RETURNS TABLE (relation regclass, started_at timestamptz, expires_at timestamptz)
	LANGUAGE c STABLE STRICT ROWS 3 AS 'MODULE_PATHNAME', 'retention_expiry';

CREATE VIEW retention_expiry WITH (security_barrier) AS
	SELECT p.name AS policy, e.relation, e.started_at, e.expires_at
	FROM _retention.policy p, _retention.expiry(p.name) e
	WHERE p.action = 'drop';
COMMENT ON VIEW retention_expiry IS
	'when table TTLs drop each table and leaf; expires_at is NULL for one that never expires';

CREATE VIEW retention_schema_ttls WITH (security_barrier) AS
	SELECT s.schema, s.ttl, s.set_at
	FROM _retention.schema_ttl s
	JOIN pg_catalog.pg_namespace n ON n.nspname = s.schema
	WHERE pg_catalog.has_schema_privilege(n.oid, 'USAGE, CREATE') OR _retention.may_see(n.nspowner);
COMMENT ON VIEW retention_schema_ttls IS 'the schemas whose new tables get a TTL';

CREATE FUNCTION _retention.artifacts_on_ddl() RETURNS event_trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'retention_artifacts_on_ddl';
CREATE EVENT TRIGGER retention_artifacts_on_ddl ON ddl_command_end
	WHEN TAG IN ('CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO', 'CREATE FOREIGN TABLE',
				 'CREATE MATERIALIZED VIEW', 'IMPORT FOREIGN SCHEMA', 'CREATE SCHEMA',
				 'ALTER TABLE', 'ALTER FOREIGN TABLE', 'ALTER SCHEMA')
	EXECUTE FUNCTION _retention.artifacts_on_ddl();
ALTER EVENT TRIGGER retention_artifacts_on_ddl ENABLE ALWAYS;

CREATE FUNCTION _retention.artifacts_on_drop() RETURNS event_trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'retention_artifacts_on_drop';
CREATE EVENT TRIGGER retention_artifacts_on_drop ON sql_drop
	EXECUTE FUNCTION _retention.artifacts_on_drop();
ALTER EVENT TRIGGER retention_artifacts_on_drop ENABLE ALWAYS;
