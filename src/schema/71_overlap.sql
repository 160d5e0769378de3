
CREATE FUNCTION retention_create_overlap(name text, member_column text, sources regclass[])
	RETURNS regclass LANGUAGE c AS 'MODULE_PATHNAME', 'retention_create_overlap';
COMMENT ON FUNCTION retention_create_overlap IS
	'create a view that serves each member from the best source that has it and has not masked it';

CREATE PROCEDURE retention_refresh_overlap(overlap regclass, wait interval DEFAULT '30 s')
	LANGUAGE c AS 'MODULE_PATHNAME', 'retention_refresh_overlap';
COMMENT ON PROCEDURE retention_refresh_overlap IS
	'look again at which source of an overlap view has which member';

CREATE FUNCTION retention_add_query_node(
	relation regclass, member_column text, server text, source text, wait interval DEFAULT '30 s')
	RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'retention_add_query_node';
COMMENT ON FUNCTION retention_add_query_node IS
	'register a server whose overlap views read this table, and give it the current masks';

CREATE FUNCTION retention_remove_query_node(relation regclass, server text)
	RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'retention_remove_query_node';
COMMENT ON FUNCTION retention_remove_query_node IS 'stop sending this table''s masks to a server';

CREATE PROCEDURE retention_mask(
	relation regclass, member_column text, members text[], retries integer DEFAULT 3,
	wait interval DEFAULT '30 s', require_copy boolean DEFAULT false,
	INOUT success boolean DEFAULT NULL, INOUT succeeded text[] DEFAULT NULL,
	INOUT failed jsonb DEFAULT NULL)
	LANGUAGE c AS 'MODULE_PATHNAME', 'retention_mask';
COMMENT ON PROCEDURE retention_mask IS
	'make every query node stop reading these members from this table';

CREATE PROCEDURE retention_unmask(
	relation regclass, member_column text, members text[], retries integer DEFAULT 3,
	wait interval DEFAULT '30 s',
	INOUT success boolean DEFAULT NULL, INOUT succeeded text[] DEFAULT NULL,
	INOUT failed jsonb DEFAULT NULL, force boolean DEFAULT false)
	LANGUAGE c AS 'MODULE_PATHNAME', 'retention_unmask';
COMMENT ON PROCEDURE retention_unmask IS 'let query nodes read these members from this table again';

-- What a data node calls on a query node.
CREATE PROCEDURE _retention.receive_request(
	source text, member_column text, kind text, members text[], generation bigint, wait_ms integer)
	LANGUAGE c AS 'MODULE_PATHNAME', 'retention_receive_request';

-- What overlap views call.  Users' dumps name these.
CREATE FUNCTION _retention.listed_members(overlap uuid, source integer, type anyelement)
	RETURNS anyarray
	LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'retention_listed_members';
CREATE FUNCTION _retention.lists_null(overlap uuid, source integer) RETURNS boolean
	LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'retention_lists_null';

CREATE VIEW retention_routes WITH (security_barrier) AS
	SELECT o.relation::regclass AS overlap, first.member_column, r.member, s.relation::regclass AS source
	FROM _retention.route r
	JOIN _retention.overlap o ON o.id = r.overlap
	JOIN pg_catalog.pg_class c ON c.oid = o.relation
	JOIN _retention.overlap_source first ON first.overlap = o.id AND first.position = 1
	LEFT JOIN _retention.overlap_source s ON s.overlap = o.id AND s.position = r.source
	WHERE _retention.may_see(c.relowner);
COMMENT ON VIEW retention_routes IS
	'the members that an overlap view does not take from its first source; source is NULL if hidden';

CREATE VIEW retention_masks WITH (security_barrier) AS
	SELECT m.*
	FROM (SELECT relation::regclass, member_column, member, state, policy, masked_at FROM _retention.mask
		  UNION ALL
		  SELECT relation::regclass, member_column, member, 'received', NULL, masked_at
		  FROM _retention.received_mask
		  WHERE (relation, member_column) NOT IN (SELECT relation, member_column FROM _retention.mask)
	) m
	JOIN pg_catalog.pg_class c ON c.oid = m.relation
	WHERE _retention.may_see(c.relowner);
COMMENT ON VIEW retention_masks IS
	'the masked members of this database''s tables, and the masks that data nodes have sent to it';

CREATE VIEW retention_query_nodes WITH (security_barrier) AS
	SELECT n.relation::regclass, n.member_column, n.server, n.source
	FROM _retention.query_node n
	JOIN pg_catalog.pg_class c ON c.oid = n.relation
	WHERE _retention.may_see(c.relowner);
COMMENT ON VIEW retention_query_nodes IS 'the servers to which a table''s masks are sent';

CREATE FUNCTION _retention.overlap_on_drop() RETURNS event_trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'retention_overlap_on_drop';
CREATE EVENT TRIGGER retention_overlap_on_drop ON sql_drop
	EXECUTE FUNCTION _retention.overlap_on_drop();
ALTER EVENT TRIGGER retention_overlap_on_drop ENABLE ALWAYS;

CREATE FUNCTION _retention.overlap_on_alter() RETURNS event_trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'retention_overlap_on_alter';
CREATE EVENT TRIGGER retention_overlap_on_alter ON ddl_command_end
	WHEN TAG IN ('ALTER TABLE', 'ALTER FOREIGN TABLE', 'ALTER VIEW', 'ALTER MATERIALIZED VIEW')
	EXECUTE FUNCTION _retention.overlap_on_alter();
ALTER EVENT TRIGGER retention_overlap_on_alter ENABLE ALWAYS;
