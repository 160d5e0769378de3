-- Functions that generated SQL calls.  None reads a table of its own accord.

CREATE FUNCTION _retention.time_of(value anyelement, format text) RETURNS timestamptz
	LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'retention_time_of';

CREATE FUNCTION _retention.test_in_zone(zone text, query text, VARIADIC parameters "any") RETURNS boolean
	LANGUAGE c STABLE COST 100 AS 'MODULE_PATHNAME', 'retention_test_in_zone';

CREATE FUNCTION retention_as_of() RETURNS timestamptz
	LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'retention_as_of';
COMMENT ON FUNCTION retention_as_of IS 'the instant at which the running pass judges; otherwise now()';

CREATE FUNCTION _retention.pass_is_alive(pass_id bigint) RETURNS boolean
	LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'retention_pass_is_alive';

CREATE FUNCTION _retention.row_weight(xmin xid) RETURNS integer
	LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'retention_row_weight';

CREATE FUNCTION _retention.picked(picks bytea, tableoid oid, ctid tid, xmin xid) RETURNS integer
	LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'retention_picked';

