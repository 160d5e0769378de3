-- How the private tables name tables and roles.  These are regclass and regrole, except that a name
-- which does not exist is no error: in a restore, that would lose every other hold or policy too.

CREATE TYPE _retention.table_ref;
CREATE FUNCTION _retention.table_ref_in(cstring) RETURNS _retention.table_ref
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'retention_table_ref_in';
CREATE FUNCTION _retention.table_ref_out(_retention.table_ref) RETURNS cstring
LANGUAGE internal STABLE STRICT PARALLEL SAFE AS 'regclassout';
CREATE FUNCTION _retention.table_ref_recv(internal) RETURNS _retention.table_ref
LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'oidrecv';
CREATE FUNCTION _retention.table_ref_send(_retention.table_ref) RETURNS bytea
LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'oidsend';
CREATE TYPE _retention.table_ref (
	INPUT = _retention.table_ref_in, OUTPUT = _retention.table_ref_out,
	RECEIVE = _retention.table_ref_recv, SEND = _retention.table_ref_send, LIKE = pg_catalog.oid);

CREATE CAST (_retention.table_ref AS oid) WITHOUT FUNCTION AS IMPLICIT;
CREATE CAST (_retention.table_ref AS regclass) WITHOUT FUNCTION AS ASSIGNMENT;
CREATE CAST (oid AS _retention.table_ref) WITHOUT FUNCTION AS ASSIGNMENT;
CREATE CAST (regclass AS _retention.table_ref) WITHOUT FUNCTION AS ASSIGNMENT;

CREATE TYPE _retention.role_ref;
CREATE FUNCTION _retention.role_ref_in(cstring) RETURNS _retention.role_ref
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'retention_role_ref_in';
CREATE FUNCTION _retention.role_ref_out(_retention.role_ref) RETURNS cstring
LANGUAGE internal STABLE STRICT PARALLEL SAFE AS 'regroleout';
CREATE FUNCTION _retention.role_ref_recv(internal) RETURNS _retention.role_ref
LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'oidrecv';
CREATE FUNCTION _retention.role_ref_send(_retention.role_ref) RETURNS bytea
LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'oidsend';
CREATE TYPE _retention.role_ref (
	INPUT = _retention.role_ref_in, OUTPUT = _retention.role_ref_out,
	RECEIVE = _retention.role_ref_recv, SEND = _retention.role_ref_send, LIKE = pg_catalog.oid);

CREATE CAST (_retention.role_ref AS oid) WITHOUT FUNCTION AS IMPLICIT;
CREATE CAST (oid AS _retention.role_ref) WITHOUT FUNCTION AS ASSIGNMENT;
