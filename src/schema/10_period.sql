CREATE TYPE retention_period;

CREATE FUNCTION _retention.period_in(cstring) RETURNS retention_period
	LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'retention_period_in';
CREATE FUNCTION _retention.period_out(retention_period) RETURNS cstring
	LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'retention_period_out';
CREATE FUNCTION _retention.period_recv(internal) RETURNS retention_period
	LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'retention_period_recv';
CREATE FUNCTION _retention.period_send(retention_period) RETURNS bytea
	LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'interval_send';

CREATE TYPE retention_period (
	INPUT = _retention.period_in, OUTPUT = _retention.period_out,
	RECEIVE = _retention.period_recv, SEND = _retention.period_send,
	LIKE = pg_catalog.interval
);
COMMENT ON TYPE retention_period IS 'a length of time with explicit units, from 0 to 1,000 years';

CREATE FUNCTION _retention.period(interval) RETURNS retention_period
	LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'retention_period_from_interval';
CREATE FUNCTION _retention.period_of_text(text) RETURNS retention_period
	LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'retention_period_from_text';
CREATE FUNCTION _retention.period_of_integer(integer) RETURNS retention_period
	LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'retention_period_from_integer';

CREATE CAST (interval AS retention_period) WITH FUNCTION _retention.period(interval) AS IMPLICIT;
CREATE CAST (text AS retention_period) WITH FUNCTION _retention.period_of_text(text) AS IMPLICIT;
CREATE CAST (varchar AS retention_period) WITH FUNCTION _retention.period_of_text(text) AS IMPLICIT;
CREATE CAST (integer AS retention_period) WITH FUNCTION _retention.period_of_integer(integer) AS IMPLICIT;
CREATE CAST (retention_period AS interval) WITHOUT FUNCTION AS IMPLICIT;

