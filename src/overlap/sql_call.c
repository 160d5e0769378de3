/*
 * What the entry points for overlaps and masks share.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/relation.h"
#include "base/srf.h"
#include "overlap/sql_call.h"

#define MS_PER_DAY (SECS_PER_DAY * 1000.0)

/* The first two arguments: a table of the caller's, and its routing column. */
Routing *
argument_routing(FunctionCallInfo fcinfo, const char *function)
{
	Oid relid = PG_GETARG_OID(0);

	argument_require(fcinfo, 0, "relation");
	PreventCommandIfReadOnly(function);
	relation_require_table(relid, "relation");
	relation_require_owner(relid);
	return routing_of(
		relid,
		column_require(relid, argument_required_text(fcinfo, 1, "member_column"), "member_column"));
}

/* A text[], as a list of strings and NULLs. */
List *
argument_members(FunctionCallInfo fcinfo, int position)
{
	List *texts = NIL;
	Datum *items;
	bool *nulls;
	int count = argument_array(fcinfo, position, "members", &items, &nulls);

	if (count > MAX_MEMBERS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("members has %d entries, but the limit is %d", count, MAX_MEMBERS));
	for (int i = 0; i < count; i++)
		texts = lappend(texts, nulls[i] ? NULL : TextDatumGetCString(items[i]));
	return texts;
}

/* The interval argument "wait", in milliseconds. */
int64
argument_wait(FunctionCallInfo fcinfo, int position)
{
	Interval *wait;
	double milliseconds;

	argument_require(fcinfo, position, "wait");
	wait = PG_GETARG_INTERVAL_P(position);
	milliseconds = (double) wait->time / 1000 +
				   ((double) wait->month * DAYS_PER_MONTH + wait->day) * MS_PER_DAY;
	if (milliseconds < 1 || milliseconds > 7 * MS_PER_DAY)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("wait must be between 1 millisecond and 7 days"),
				errhint("Use wait => '30 seconds'."));
	return (int64) milliseconds;
}

/*
 * Refuse a transaction-wide snapshot, which would miss the masks that were placed since it was
 * taken.
 */
void
require_read_committed(const char *function)
{
	if (IsolationUsesXactSnapshot())
		ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_STATE),
				errmsg("%s needs READ COMMITTED", function),
				errhint("Call it after BEGIN ISOLATION LEVEL READ COMMITTED."));
}

/*
 * Let the procedure commit, until its SPI_finish().  The current memory context stays the caller's,
 * which survives commits.
 */
void
procedure_begin(FunctionCallInfo fcinfo, const char *procedure)
{
	MemoryContext caller = CurrentMemoryContext;

	if (!call_may_commit(fcinfo))
		ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("%s cannot run inside a transaction block or a function", procedure),
				errdetail("It commits each step, so that readers can see it."),
				errhint("Send the CALL as a statement of its own."));
	SPI_connect_ext(SPI_OPT_NONATOMIC);
	MemoryContextSwitchTo(caller);
}
