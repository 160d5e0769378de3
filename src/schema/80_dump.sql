-- The one table that pg_dump reads and a restore writes.  It is always empty, so anyone may read it:
-- its dump condition adds the caller's rows of the private tables, and its trigger puts restored
-- rows where they belong.  src/metadata/dumped_tables.c lists those tables.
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

