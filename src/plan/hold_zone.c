/*
 * Reading a hold's condition in the time zone in which it was placed.
 *
 * A statement runs in one zone, its policy's, and "at::date" is another day there.  So the parts of
 * a condition that may read the zone become a query of their own, which runs in the hold's zone for
 * each row.  The other parts stay where an index can serve them.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "base/relation.h"
#include "base/role.h"
#include "base/sqltext.h"
#include "plan/hold_zone.h"

/* The zone and the query come before the query's parameters. */
#define FIXED_ARGUMENTS 2

/* Lasts as long as the calling expression. */
typedef struct ZonedQuery
{
	char *sql;
	SPIPlanPtr plan;
	MemoryContextCallback cleanup;
} ZonedQuery;

PG_FUNCTION_INFO_V1(retention_test_in_zone);

/* Replace now() and its like by NULL: they are not immutable, but are the same in every zone. */
static Node *
without_now(Node *node, void *arg)
{
	if (node == NULL)
		return NULL;
	if ((IsA(node, FuncExpr) && ((FuncExpr *) node)->funcid == F_NOW) ||
		(IsA(node, SQLValueFunction) && exprType(node) == TIMESTAMPTZOID))
		return (Node *) makeNullConst(TIMESTAMPTZOID, -1, InvalidOid);
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, without_now, arg, 0);
	return expression_tree_mutator(node, without_now, arg);
}

static bool
reads_view(Node *node, void *arg)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
		return ((RangeTblEntry *) node)->relkind == RELKIND_VIEW;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, reads_view, arg, QTW_EXAMINE_RTES_BEFORE);
	return expression_tree_walker(node, reads_view, arg);
}

static bool
may_read_zone(Node *node)
{
	return reads_view(node, NULL) || contain_mutable_functions(without_now(node, NULL));
}

/*
 * Might the condition's value depend on the time zone in which it is evaluated?  Its constants do
 * not, since they were read when it was bound.
 */
bool
condition_may_read_zone(const Expression *condition)
{
	return may_read_zone(condition->node);
}

/* Is this the zone in force, or are both UTC under different names? */
static bool
is_present_zone(const char *name)
{
	pg_tz *zone = pg_tzset(name);
	long offset;
	long present;

	return zone == session_timezone ||
		   (zone != NULL && pg_get_timezone_offset(zone, &offset) &&
			pg_get_timezone_offset(session_timezone, &present) && offset == 0 && present == 0);
}

static char *
call_sql(const Hold *hold, const char *query, const List *values)
{
	return psprintf("_retention.test_in_zone(%s, %s, %s)", quote_literal_cstr(hold->time_zone),
					quote_literal_cstr(query), values != NIL ? strings_join(values, ", ") : "0");
}

/*
 * A COLLATE clause, or "".  A parameter would otherwise have its type's collation, not the
 * column's.
 */
static char *
collate_sql(Oid collation)
{
	if (!OidIsValid(collation))
		return "";
	return psprintf(" COLLATE %s", DatumGetCString(DirectFunctionCall1(
									   regcollationout, ObjectIdGetDatum(collation))));
}

/* Evaluate "test" in the hold's zone, passing the row's columns as parameters. */
static char *
by_columns_sql(const Hold *hold, const char *test, const List *columns)
{
	List *parameters = NIL;
	List *values = NIL;
	ListCell *cell;

	foreach(cell, columns)
	{
		const Column *column = lfirst(cell);

		values = lappend(values, column_sql("t", column));
		parameters = lappend(parameters, psprintf("$%d%s AS %s", list_length(values),
												  collate_sql(column->collation), column->quoted));
	}
	return call_sql(hold,
					psprintf("SELECT %s FROM (SELECT %s) t", test, strings_join(parameters, ", ")),
					values);
}

/*
 * Evaluate "test" in the hold's zone, looking the row up by its ctid.  A version of the row that
 * the statement's snapshot does not see counts as held.
 */
static char *
by_address_sql(const Hold *hold, const char *test)
{
	return call_sql(hold,
					psprintf("SELECT coalesce((SELECT %s IS TRUE FROM %s t "
							 "WHERE t.tableoid = $1 AND t.ctid = $2), true)",
							 test, sql_relation(hold->relid)),
					list_make2("t.tableoid", "t.ctid"));
}

/*
 * A part of the condition as SQL.  It descends through AND and OR, so that only the operands that
 * may read the zone are evaluated in the hold's.
 */
static char *
part_sql(const Hold *hold, Node *node, const List *columns)
{
	List *parts = NIL;
	ListCell *cell;

	if (!may_read_zone(node))
		return expression_deparse(node, hold->relid, true);
	if (!is_andclause(node) && !is_orclause(node))
		return by_columns_sql(hold, expression_deparse(node, hold->relid, true), columns);
	foreach(cell, ((BoolExpr *) node)->args)
		parts = lappend(parts, part_sql(hold, lfirst(cell), columns));
	return psprintf("(%s)", strings_join(parts, is_andclause(node) ? " AND " : " OR "));
}

/* The hold's bound condition, for statements that run in the zone that is now in force. */
char *
hold_sql_in_zone(const Hold *hold, const Expression *condition)
{
	RoleSwitch role;
	char *sql;

	if (is_present_zone(hold->time_zone) || !condition_may_read_zone(condition))
		return condition->sql;
	role_enter(&role, GetUserId(), NULL, hold->time_zone);
	sql = condition->whole_row || list_length(condition->columns) > FUNC_MAX_ARGS - FIXED_ARGUMENTS
			  ? by_address_sql(hold, condition->sql)
			  : part_sql(hold, condition->node, condition->columns);
	role_leave(&role);
	return psprintf("(%s)", sql);
}

static void
free_plan(void *plan)
{
	SPI_freeplan(plan);
}

static SPIPlanPtr
plan_of(FunctionCallInfo fcinfo, const char *sql)
{
	FmgrInfo *call = fcinfo->flinfo;
	ZonedQuery *query = call->fn_extra;
	Oid types[FUNC_MAX_ARGS];

	if (query != NULL && strcmp(query->sql, sql) == 0)
		return query->plan;
	for (int i = FIXED_ARGUMENTS; i < PG_NARGS(); i++)
		types[i - FIXED_ARGUMENTS] = get_fn_expr_argtype(call, i);
	query = MemoryContextAlloc(call->fn_mcxt, sizeof(ZonedQuery));
	query->sql = MemoryContextStrdup(call->fn_mcxt, sql);
	query->plan =
		SPI_prepare_cursor(sql, PG_NARGS() - FIXED_ARGUMENTS, types, CURSOR_OPT_GENERIC_PLAN);
	if (query->plan == NULL || SPI_keepplan(query->plan) != 0)
		elog(ERROR, "cannot prepare %s", sql);
	query->cleanup = (MemoryContextCallback){.func = free_plan, .arg = query->plan};
	MemoryContextRegisterResetCallback(call->fn_mcxt, &query->cleanup);
	call->fn_extra = query;
	return query->plan;
}

/* The boolean that a query returns in a zone, with the caller's rights and snapshot. */
Datum
retention_test_in_zone(PG_FUNCTION_ARGS)
{
	Datum values[FUNC_MAX_ARGS];
	char nulls[FUNC_MAX_ARGS];
	Datum result;
	int level;

	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		PG_RETURN_NULL();
	for (int i = FIXED_ARGUMENTS; i < PG_NARGS(); i++)
	{
		values[i - FIXED_ARGUMENTS] = PG_GETARG_DATUM(i);
		nulls[i - FIXED_ARGUMENTS] = PG_ARGISNULL(i) ? 'n' : ' ';
	}
	SPI_connect();
	level = settings_push();
	settings_set("TimeZone", text_to_cstring(PG_GETARG_TEXT_PP(0)));
	if (SPI_execute_plan(plan_of(fcinfo, text_to_cstring(PG_GETARG_TEXT_PP(1))), values, nulls,
						 true, 2) != SPI_OK_SELECT ||
		SPI_processed != 1 || SPI_tuptable->tupdesc->natts != 1 ||
		getBaseType(SPI_gettypeid(SPI_tuptable->tupdesc, 1)) != BOOLOID)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("the query must return one boolean"));
	result = SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &fcinfo->isnull);
	settings_pop(level);
	SPI_finish();
	return result;
}
