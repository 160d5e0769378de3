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

