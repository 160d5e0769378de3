/*
 * A query node's entry points: making and refreshing views, and taking data nodes' requests.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "base/srf.h"
#include "exec/shard/remote_query.h"
#include "overlap/mask.h"
#include "overlap/reroute.h"
#include "overlap/sql_call.h"

PG_FUNCTION_INFO_V1(retention_create_overlap);
PG_FUNCTION_INFO_V1(retention_refresh_overlap);
PG_FUNCTION_INFO_V1(retention_receive_request);

static List *
argument_sources(FunctionCallInfo fcinfo, int position)
{
	List *relids = NIL;
	Datum *items;
	bool *nulls;
	int count = argument_array(fcinfo, position, "sources", &items, &nulls);

	for (int i = 0; i < count && !nulls[i]; i++)
		relids = lappend_oid(relids, DatumGetObjectId(items[i]));
	if (count == 0 || list_length(relids) < count)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("sources must not be empty or hold a null"),
				errhint("List tables, best first, as in sources => '{hot, cold}'."));
	return relids;
}

static RangeVar *
argument_name(FunctionCallInfo fcinfo, int position, const char *name)
{
	argument_require(fcinfo, position, name);
	return makeRangeVarFromNameList(textToQualifiedNameList(PG_GETARG_TEXT_PP(position)));
}

/* Creating a view again is allowed, so that a migration can be run twice. */
static void
require_same_overlap(Oid relid, const List *relids, const Routing *first)
{
	Overlap *overlap = overlap_find(relid);

	if (overlap == NULL || !equal(overlap_source_oids(overlap), relids) ||
		((Routing *) linitial(overlap->sources))->column->number != first->column->number)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_TABLE),
				errmsg("relation %s already exists%s", sql_relation(relid),
					   overlap != NULL ? ", with other sources or another member_column" : ""),
				overlap != NULL ? errhint("Run DROP VIEW %s first.", sql_relation(relid))
								: errhint("Choose another name."));
	relation_require_owner(relid);
}

/*
 * A new view may make the node "local" a query node of this table for the first time.  Give it the
 * table's current masks, as retention_add_query_node() does for a remote node.
 */
static void
adopt_local_masks(const Routing *source)
{
	Request request = {.kind = REQUEST_MASK};
	RoleSwitch sw;

	routing_enter(&sw, relation_owner(source->relid));
	request.texts = members_texts(masks_members(source, masks_in_force(masks_of(source))));
	received_masks_store(source, &request);
	role_leave(&sw);
}

static void
require_readable(Oid relid)
{
	if (pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for source %s", sql_relation(relid)),
				errhint("GRANT SELECT ON %s TO %s;", sql_relation(relid),
						quote_identifier(GetUserNameFromId(GetUserId(), false))));
}

/* retention_create_overlap(name, member_column, sources) */
Datum
retention_create_overlap(PG_FUNCTION_ARGS)
{
	RangeVar *name = argument_name(fcinfo, 0, "name");
	char *column = argument_required_text(fcinfo, 1, "member_column");
	List *relids = argument_sources(fcinfo, 2);
	Oid schema = RangeVarGetCreationNamespace(name);
	Oid existing = get_relname_relid(name->relname, schema);
	List *sources;
	Overlap *overlap;
	RouteChange *routes;
	ListCell *cell;

	PreventCommandIfReadOnly("retention_create_overlap()");
	if (isAnyTempNamespace(schema))
		ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("an overlap view cannot be temporary"), errhint("Name another schema."));
	foreach(cell, relids)
		require_readable(lfirst_oid(cell));
	sources = overlap_check_sources(relids, column);
	if (OidIsValid(existing))
	{
		require_same_overlap(existing, relids, linitial(sources));
		PG_RETURN_OID(existing);
	}

	require_read_committed("retention_create_overlap()");
	foreach(cell, sources)
	{
		masks_admit_node(lfirst(cell));
		adopt_local_masks(lfirst(cell));
	}
	overlap = overlap_create(schema, name->relname, sources);
	routes = routes_plan_all(overlap);
	if (routes != NULL)
		routes_store(routes);
	PG_RETURN_OID(overlap->view);
}

/* CALL retention_refresh_overlap(overlap, wait) */
Datum
retention_refresh_overlap(PG_FUNCTION_ARGS)
{
	Oid view = PG_GETARG_OID(0);
	Deadline deadline = deadline_in(argument_wait(fcinfo, 1));

	argument_require(fcinfo, 0, "overlap");
	PreventCommandIfReadOnly("retention_refresh_overlap()");
	(void) overlap_require(view);
	relation_require_owner(view);

	procedure_begin(fcinfo, "retention_refresh_overlap()");
	stage_commit();
	stage_require(reroute_refresh(view, &deadline));
	SPI_finish();
	PG_RETURN_VOID();
}

static RequestKind
argument_kind(FunctionCallInfo fcinfo, int position)
{
	char *name = argument_required_text(fcinfo, position, "kind");

	for (int kind = 0; request_names[kind] != NULL; kind++)
	{
		if (strcmp(request_names[kind], name) == 0)
			return kind;
	}
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("unknown request \"%s\"", name),
			errhint("Install the same version of the extension on both nodes."));
}

/* The source's column that stands for the data node's column of this name; or NULL. */
static char *
local_column(Oid source, const char *remote_name)
{
	ListCell *cell;

	foreach(cell, columns_of(source))
	{
		char *name = ((Column *) lfirst(cell))->name;

		if (strcmp(remote_column_name(source, name), remote_name) == 0)
			return name;
	}
	return NULL;
}

/* A data node's login must own the source, or all the views whose routes its masks change. */
static void
require_may_reroute(Oid source, const List *views)
{
	bool owns_views = views != NIL;
	ListCell *cell;

	foreach(cell, views)
		owns_views = owns_views && relation_is_callers(lfirst_oid(cell));
	if (!owns_views && !relation_is_callers(source))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be owner of source %s, or of its overlap views", sql_relation(source)),
				errhint("The data node's user mapping logs in as \"%s\"; the owner is \"%s\".",
						GetUserNameFromId(GetUserId(), false),
						GetUserNameFromId(relation_owner(source), false)));
}

static void
report_not_routed(Oid source, const char *source_name, const char *column)
{
	List *columns = overlap_columns_of(source);

	if (columns == NIL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("source \"%s\" is in no overlap", source_name),
				errhint("Call retention_create_overlap() on the query node, or register its name "
						"for the table with retention_add_query_node()."));
	ereport(ERROR, errcode(ERRCODE_INVALID_COLUMN_REFERENCE),
			errmsg("\"%s\" is not the routing column of an overlap of source \"%s\"", column,
				   source_name),
			errhint("The source is routed by: %s.", strings_join(columns, ", ")));
}

/*
 * CALL _retention.receive_request(source, member_column, kind, members, generation, wait_ms)
 *
 * Received masks stay when their views are dropped, so that a view which is created again obeys
 * them.  A request to remove masks is therefore accepted even if no view reads the source.
 */
Datum
retention_receive_request(PG_FUNCTION_ARGS)
{
	Oid source = RangeVarGetRelid(argument_name(fcinfo, 0, "source"), NoLock, true);
	char *remote_column = argument_required_text(fcinfo, 1, "member_column");
	char *column = local_column(source, remote_column);
	List *views = overlaps_reading(source, column);
	Request request = {argument_kind(fcinfo, 2), argument_members(fcinfo, 3), PG_GETARG_INT64(4)};
	Deadline deadline = deadline_in(PG_GETARG_INT32(5));
	bool takes_off = request.kind == REQUEST_UNMASK || request.kind == REQUEST_LIFT ||
					 request.kind == REQUEST_CLEAR;

	argument_require(fcinfo, 4, "generation");
	argument_require(fcinfo, 5, "wait_ms");
	PreventCommandIfReadOnly("a change of routes");
	if (views == NIL && !takes_off)
		report_not_routed(source, argument_text(fcinfo, 0), remote_column);
	if (column == NULL)
		PG_RETURN_VOID();
	require_may_reroute(source, views);
	if (request.kind == REQUEST_CHECK)
		PG_RETURN_VOID();

	procedure_begin(fcinfo, "a change of routes");
	stage_commit();
	stage_require(reroute_request(source, column, &request, &deadline));
	SPI_finish();
	PG_RETURN_VOID();
}
