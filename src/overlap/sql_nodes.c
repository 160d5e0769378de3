/*
 * Registering a table's query nodes.
 */
#include "postgres.h"

#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/varlena.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "base/srf.h"
#include "overlap/mask.h"
#include "overlap/sql_call.h"

#define JOIN_RETRIES 3
#define CHECK_WAIT_MS 3000

PG_FUNCTION_INFO_V1(retention_add_query_node);
PG_FUNCTION_INFO_V1(retention_remove_query_node);

static char *
argument_server(FunctionCallInfo fcinfo, int position)
{
	char *name = string_trim(argument_required_text(fcinfo, position, "server"));

	if (GetForeignServerByName(name, true) == NULL && string_as_identifier(name) != NULL)
		name = string_as_identifier(name);
	if (strcmp(name, LOCAL_NODE) == 0)
		ereport(ERROR, errcode(ERRCODE_RESERVED_NAME),
				errmsg("the node \"%s\" cannot be added or removed", LOCAL_NODE),
				errdetail("It stands for the overlap views of this database."),
				errhint("Create or drop those views, or give the foreign server another name."));
	return name;
}

static char *
argument_source(FunctionCallInfo fcinfo, int position)
{
	char *source = string_trim(argument_required_text(fcinfo, position, "source"));
	List *names;

	if (!SplitIdentifierString(pstrdup(source), '.', &names) || names == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
				errmsg("source \"%s\" is not a table's name", source),
				errhint("Give the query node's name for this table, as in 'public.events_hot'."));
	return source;
}

/*
 * Send a new node the table's current masks, and fail if it does not take them.  If there are none,
 * only check that the node is ready, and warn if it is not.
 */
static void
greet(Sender *sender, QueryNode *node, const List *masked, int64 wait)
{
	char *failure;

	sender->retries = masked != NIL ? JOIN_RETRIES : 0;
	sender->deadline = deadline_in(masked != NIL ? wait : Min(wait, CHECK_WAIT_MS));
	failure = answers_failures(
		deliver(sender, list_make1(node),
				request_create(masked != NIL ? REQUEST_MASK : REQUEST_CHECK, masked)));
	if (failure != NULL && masked != NIL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("could not give the current masks to %s", failure),
				errhint("The node was not added.  Remove the cause and try again."));
	if (failure != NULL)
		ereport(WARNING, errmsg("a mask would fail now at %s", failure),
				errhint("The node was added.  Masks fail until it accepts them or is removed."));
}

/* retention_add_query_node(relation, member_column, server, source, wait) */
Datum
retention_add_query_node(PG_FUNCTION_ARGS)
{
	Routing *routing = argument_routing(fcinfo, "retention_add_query_node()");
	QueryNode node = {argument_server(fcinfo, 2), routing->column->name,
					  argument_source(fcinfo, 3)};
	int64 wait = argument_wait(fcinfo, 4);
	Sender sender = {.relid = routing->relid, .role = GetUserId()};
	RoleSwitch sw;
	List *masked;

	require_read_committed("retention_add_query_node()");
	(void) node_login(node.name, sender.role, sender.relid);
	relation_lock(routing->relid, AccessShareLock);
	masks_admit_node(routing);
	routing_enter(&sw, relation_owner(routing->relid));
	masked = masks_members(routing, masks_in_force(masks_of(routing)));
	role_leave(&sw);
	greet(&sender, &node, masked, wait);
	node_register(routing->relid, &node);
	PG_RETURN_VOID();
}

/* retention_remove_query_node(relation, server).  The node is not contacted: it may be gone. */
Datum
retention_remove_query_node(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	char *server = argument_server(fcinfo, 1);

	argument_require(fcinfo, 0, "relation");
	PreventCommandIfReadOnly("retention_remove_query_node()");
	relation_require_table(relid, "relation");
	relation_require_owner(relid);
	masks_lock_until_commit(relid);
	if (!node_unregister(relid, server) && !node_unregister(relid, argument_text(fcinfo, 1)))
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("server \"%s\" is not a query node of table %s", server, sql_relation(relid)),
			errhint("The view retention_query_nodes lists them."));
	if (masks_exist(relid))
		ereport(WARNING, errmsg("query node \"%s\" keeps the masks that it has received", server),
				errhint("To take them off, add it again and call retention_unmask()."));
	PG_RETURN_VOID();
}
