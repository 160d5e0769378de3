-- Who sees which rows of the views.  src/metadata/visibility.c has the same rules for functions.

CREATE FUNCTION _retention.may_see(owner oid) RETURNS boolean
	LANGUAGE sql STABLE PARALLEL SAFE
	RETURN pg_catalog.pg_has_role(owner, 'USAGE') OR pg_catalog.pg_has_role('pg_read_all_data', 'USAGE');

CREATE FUNCTION _retention.may_monitor(owner oid) RETURNS boolean
	LANGUAGE sql STABLE PARALLEL SAFE
	RETURN _retention.may_see(owner) OR pg_catalog.pg_has_role('pg_monitor', 'USAGE');

-- May the caller see values from the tables of the policy that had this name at that time?
CREATE FUNCTION _retention.may_read(policy text, at timestamptz DEFAULT 'infinity') RETURNS boolean
	LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'retention_may_read';

