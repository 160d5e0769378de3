-- The trigger function of the option after_write.  Users' dumps name it.
CREATE FUNCTION _retention.after_write() RETURNS trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'retention_after_write';

CREATE FUNCTION _retention.after_write_on_ddl() RETURNS event_trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'retention_after_write_on_ddl';
CREATE EVENT TRIGGER retention_after_write_on_ddl ON ddl_command_end
	WHEN TAG IN ('CREATE TABLE', 'CREATE FOREIGN TABLE', 'CREATE SCHEMA', 'ALTER TABLE',
				 'ALTER FOREIGN TABLE')
	EXECUTE FUNCTION _retention.after_write_on_ddl();
ALTER EVENT TRIGGER retention_after_write_on_ddl ENABLE ALWAYS;

