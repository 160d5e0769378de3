/*
 * The query nodes that a data node knows, and the right to connect to them.
 */
#include "postgres.h"

#include "catalog/pg_foreign_server.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "metadata/private.h"
#include "overlap/node.h"

/* The table's nodes for this column, or for any if it is NULL, in order of name. */
List *
nodes_of(Oid relid, const char *column)
{
	Rows *rows = catalog_query(
		"SELECT * FROM (SELECT server, member_column, source FROM _retention.query_node"
		"  WHERE relation = $1"
		" UNION SELECT '" LOCAL_NODE "', member_column, NULL FROM _retention.overlap_source"
		"  WHERE relation = $1) n"
		" WHERE $2 IS NULL OR member_column = $2 ORDER BY 1, 2, 3",
		"ot", relid, column);
	List *nodes = NIL;

	for (int i = 0; i < rows->count; i++)
	{
		QueryNode *node = palloc(sizeof(QueryNode));

		*node = (QueryNode){rows_text(rows, i, 0), rows_text(rows, i, 1), rows_text(rows, i, 2)};
		nodes = lappend(nodes, node);
	}
	return nodes;
}

/* The names of the columns by which any node routes the table. */
List *
nodes_columns(Oid relid)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, nodes_of(relid, NULL))
	{
		QueryNode *node = lfirst(cell);

		if (!strings_contain(columns, node->column))
			columns = lappend(columns, node->column);
	}
	return columns;
}

/* One of these tables that has a node; or InvalidOid. */
Oid
nodes_find_table(const List *relids)
{
	return rows_oid(
		catalog_query("SELECT min(relation::oid) FROM (SELECT relation FROM _retention.query_node"
					  " UNION ALL SELECT relation FROM _retention.overlap_source) n"
					  " WHERE relation::oid = ANY ($1)",
					  "O", relids),
		0, 0);
}

void
node_register(Oid relid, const QueryNode *node)
{
	catalog_query("INSERT INTO _retention.query_node VALUES ($1, $2, $3, $4)"
				  " ON CONFLICT DO NOTHING",
				  "ottt", relid, node->column, node->name, node->source);
}

/* False if it was not registered. */
bool
node_unregister(Oid relid, const char *server)
{
	return catalog_query("DELETE FROM _retention.query_node"
						 " WHERE relation = $1 AND server = $2",
						 "ot", relid, server)
			   ->processed > 0;
}

/*
 * Look up a query node's server.  It must use postgres_fdw, because only that wrapper's validator
 * stops ordinary roles from setting password_required to false.
 */
static ForeignServer *
require_server(const char *name)
{
	ForeignServer *server = GetForeignServerByName(name, true);

	if (server == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("server \"%s\" does not exist", name),
				errhint("Name a foreign server of postgres_fdw that leads to the query node."));
	if (!server_uses_postgres_fdw(server->serverid))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("server \"%s\" does not use postgres_fdw", name),
				errhint("Name a foreign server of postgres_fdw that leads to the query node."));
	return server;
}

static bool
has_mapping(const ForeignServer *server, Oid role)
{
	return SearchSysCacheExists2(USERMAPPINGUSERSERVER, ObjectIdGetDatum(role),
								 ObjectIdGetDatum(server->serverid)) ||
		   SearchSysCacheExists2(USERMAPPINGUSERSERVER, ObjectIdGetDatum(InvalidOid),
								 ObjectIdGetDatum(server->serverid));
}

static UserMapping *
require_mapping(const ForeignServer *server, Oid role)
{
	const char *user = GetUserNameFromId(role, false);

	if (server_aclcheck(server->serverid, role, ACL_USAGE) != ACLCHECK_OK)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for foreign server %s", server->servername),
				errhint("GRANT USAGE ON FOREIGN SERVER %s TO %s;",
						quote_identifier(server->servername), quote_identifier(user)));
	if (!has_mapping(server, role))
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("user mapping not found for role \"%s\" and server \"%s\"", user,
				   server->servername),
			errhint("CREATE USER MAPPING FOR %s SERVER %s OPTIONS (user '...', password '...');",
					quote_identifier(user), quote_identifier(server->servername)));
	return GetUserMapping(role, server->serverid);
}

/*
 * The login with which "role" reaches the server: its own user mapping, or, if it has none, that of
 * the table's owner, which a pass would use.  "role" must have the owner's rights.
 */
Login *
node_login(const char *name, Oid role, Oid relid)
{
	ForeignServer *server = require_server(name);
	Oid user = has_mapping(server, role) ? role : relation_owner(relid);

	return login_create(require_mapping(server, user));
}
