/*
 * The functions by which an overlap view reads its routes.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/sqltext.h"
#include "base/srf.h"
#include "metadata/private.h"
#include "overlap/member.h"
#include "overlap/readers.h"

PG_FUNCTION_INFO_V1(retention_listed_members);
PG_FUNCTION_INFO_V1(retention_lists_null);

/* $3 says whether to list the member NULL or the others. */
static const char *const listing_sql =
	"SELECT o.relation::oid, ARRAY(SELECT coalesce(r.member, '') FROM _retention.route r"
	"  WHERE r.overlap = $1 AND ($2 = 1 OR r.source = $2) AND (r.member IS NULL) = $3)"
	" FROM _retention.overlap o WHERE o.id = $1";

/*
 * Routes reveal the members' values, so the caller must be able to read the overlap view, either
 * directly or through some other view that is built on it.
 */
static void
require_reader(Oid view)
{
	Oid reader = GetUserId();

	if (pg_class_aclcheck(view, reader, ACL_SELECT) == ACLCHECK_OK)
		return;
	if (!rows_bool(
			catalog_query(
				"WITH RECURSIVE above (relid) AS (SELECT $1 UNION"
				"  SELECT w.ev_class FROM above a"
				"  JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass"
				"   AND d.refobjid = a.relid AND d.classid = 'pg_rewrite'::regclass"
				"  JOIN pg_rewrite w ON w.oid = d.objid JOIN pg_class c ON c.oid = w.ev_class"
				"  WHERE has_any_column_privilege(c.relowner, a.relid, 'SELECT'))"
				" SELECT bool_or(has_any_column_privilege($2, relid, 'SELECT')) FROM above",
				"oo", view, reader),
			0, 0))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for view %s", sql_relation(view)));
}

/*
 * The texts of the members listed for a branch.  Unlike catalog_query(), this reads under the
 * statement's snapshot: with a fresh one, two branches could both serve a member, or neither.
 */
static List *
listed_texts(FunctionCallInfo fcinfo, bool null_member)
{
	static SPIPlanPtr plan = NULL;
	MemoryContext caller = CurrentMemoryContext;
	Datum values[] = {PG_GETARG_DATUM(0), PG_GETARG_DATUM(1), BoolGetDatum(null_member)};
	RoleSwitch sw;
	List *texts;
	Rows rows;
	Oid view;

	argument_require(fcinfo, 0, "overlap");
	argument_require(fcinfo, 1, "source");
	role_enter(&sw, extension_owner(), NULL, NULL);
	SPI_connect();
	if (plan == NULL)
	{
		SPIPlanPtr prepared = SPI_prepare(listing_sql, 3, (Oid[]){UUIDOID, INT4OID, BOOLOID});

		SPI_keepplan(prepared);
		plan = prepared;
	}
	if (SPI_execute_plan(plan, values, NULL, true, 0) != SPI_OK_SELECT || SPI_processed != 1)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the routes of an overlap view are missing"),
				errdetail("The view is newer than this transaction's snapshot, or was restored "
						  "without the extension's data."),
				errhint("Try again.  If that fails, drop the view and call "
						"retention_create_overlap() again."));
	rows = (Rows){.desc = SPI_tuptable->tupdesc, .tuples = SPI_tuptable->vals, .count = 1};
	MemoryContextSwitchTo(caller);
	view = rows_oid(&rows, 0, 0);
	texts = rows_text_list(&rows, 0, 1);
	SPI_finish();
	role_leave(&sw);

	require_reader(view);
	readers_enlist(view);
	return texts;
}

/* _retention.listed_members(overlap, source, NULL::type): an array of that type. */
Datum
retention_listed_members(PG_FUNCTION_ARGS)
{
	Routing routing = {.type = get_fn_expr_argtype(fcinfo->flinfo, 2)};
	List *texts = listed_texts(fcinfo, false);
	ArrayBuildState *array = initArrayResult(routing.type, CurrentMemoryContext, false);
	RoleSwitch sw;
	ListCell *cell;

	routing_enter(&sw, GetUserId());
	foreach(cell, texts)
		accumArrayResult(array, member_of_text(&routing, lfirst(cell))->value, false, routing.type,
						 CurrentMemoryContext);
	role_leave(&sw);
	PG_RETURN_DATUM(makeArrayResult(array, CurrentMemoryContext));
}

/* _retention.lists_null(overlap, source) */
Datum
retention_lists_null(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(listed_texts(fcinfo, true) != NIL);
}
