/*
 * Placing and releasing holds.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgtime.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "base/srf.h"
#include "base/statement.h"
#include "enforce/enforce.h"
#include "metadata/audit.h"
#include "metadata/hold_cascade.h"
#include "metadata/locks.h"
#include "metadata/private.h"
#include "plan/hold_zone.h"
#include "plan/holds.h"
#include "policy/minimum_period.h"

PG_FUNCTION_INFO_V1(retention_hold);
PG_FUNCTION_INFO_V1(retention_keep_at_least);
PG_FUNCTION_INFO_V1(retention_release);

static void
audit_hold(const Hold *hold, const char *action)
{
	audit_event(NULL, sql_relation(hold->relid), relation_owner(hold->relid), action, hold->reason,
				psprintf("hold " INT64_FORMAT " on %s%s%s", hold->id,
						 hold->condition != NULL ? psprintf("rows where %s", hold->condition)
												 : "the whole table",
						 hold->cascade ? ", with cascade" : "", hold->enforce ? ", enforced" : ""));
}

static void
check_condition(Hold *hold)
{
	Expression *condition = hold_bind_condition(hold, GetCurrentTimestamp());
	RoleSwitch role;

	expression_check_date_order(condition->ambiguous_date);
	role_enter(&role, hold->owner, hold->search_path, hold->time_zone);
	statement_check(psprintf("SELECT %s FROM %s t", condition->sql, sql_relation(hold->relid)),
					true);
	role_leave(&role);
	hold->fingerprint = condition->fingerprint;
}

static void
take_table(Hold *hold, FunctionCallInfo fcinfo)
{
	argument_require(fcinfo, 0, "relation");
	hold->relid = PG_GETARG_OID(0);
	relation_require_table(hold->relid, "relation");
	relation_require_owner(hold->relid);
}

static char *
take_reason(FunctionCallInfo fcinfo, int number)
{
	char *reason = string_trim(argument_required_text(fcinfo, number, "reason"));

	if (reason[0] == '\0')
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("reason is empty"),
				errhint("Say why the rows are held; the audit shows it."));
	return reason;
}

/* Lock all that the hold will bind, and take its settings from the session. */
static void
prepare(Hold *hold)
{
	List *bound = lcons(hold, holds_cascaded(list_make1(hold)));
	ListCell *cell;

	/*
	 * Wait for batches before locking the tables, since a batch that drops a leaf would wait for
	 * those locks.
	 */
	foreach(cell, bound)
	{
		relation_require_owner(((Hold *) lfirst(cell))->relid);
		lock_for_placing_hold(((Hold *) lfirst(cell))->relid);
	}
	foreach(cell, hold->enforce ? bound : NIL)
		enforce_lock_tables(lfirst(cell));

	/* The stronger lock makes sessions that set a minimum period take turns. */
	relation_lock(hold->relid, hold->period != NULL ? ShareUpdateExclusiveLock : AccessShareLock);
	hold->owner = relation_owner(hold->relid);
	hold->search_path = search_path_extend(NULL);
	hold->time_zone = pstrdup(pg_get_timezone_name(session_timezone));
	hold->table_name = get_rel_name(hold->relid);
}

/*
 * The id of an unreleased hold with the same terms, or 0.  One that was placed from another time
 * zone counts only if its condition means the same in both zones.
 */
static int64
find_same(const Hold *hold)
{
	TimestampTz now = GetCurrentTimestamp();
	int64 id = hold_find_same(hold);
	Hold elsewhere = *hold;
	Expression *condition;

	if (id != 0 || hold->condition == NULL)
		return id;
	elsewhere.time_zone = NULL;
	id = hold_find_same(&elsewhere);
	if (id == 0)
		return 0;
	elsewhere.time_zone = hold_find(id)->time_zone;
	condition = hold_bind_condition(hold, now);
	return !condition_may_read_zone(condition) &&
				   equal(condition->node, hold_bind_condition(&elsewhere, now)->node)
			   ? id
			   : 0;
}

/* Approve, enforce and audit a hold that has just been stored.  Returns its id. */
static int64
put_in_force(Hold *hold)
{
	hold_approve(hold);
	if (hold->enforce)
		enforce_hold(hold);
	audit_hold(hold, "hold");
	return hold->id;
}

Datum
retention_hold(PG_FUNCTION_ARGS)
{
	Hold hold = {.until = NO_TIME, .fingerprint = ""};

	PreventCommandIfReadOnly("retention_hold()");
	if (!extension_fits_library())
		extension_report_misfit(ERROR);
	take_table(&hold, fcinfo);
	hold.reason = take_reason(fcinfo, 1);
	hold.condition = argument_trimmed_text(fcinfo, 2);
	if (!PG_ARGISNULL(3))
		hold.until = PG_GETARG_TIMESTAMPTZ(3);
	if (!PG_ARGISNULL(3) && hold.until == DT_NOBEGIN)
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("until must not be -infinity"));
	hold.cascade = argument_flag(fcinfo, 4, "cascade");
	hold.enforce = argument_flag(fcinfo, 5, "enforce");

	prepare(&hold);
	if (hold.condition != NULL)
		check_condition(&hold);
	if (hold.until != NO_TIME && hold.until <= GetCurrentTimestamp())
		ereport(WARNING, errmsg("until has passed, so this hold keeps nothing"));

	hold.id = find_same(&hold);
	if (hold.id != 0)
		PG_RETURN_INT64(hold.id);
	hold.id = hold_insert(&hold);
	PG_RETURN_INT64(put_in_force(&hold));
}

Datum
retention_keep_at_least(PG_FUNCTION_ARGS)
{
	Hold hold = {.until = NO_TIME, .fingerprint = ""};
	char *time_column = string_trim(argument_required_text(fcinfo, 2, "time_column"));
	Hold *earlier;

	PreventCommandIfReadOnly("retention_keep_at_least()");
	take_table(&hold, fcinfo);
	argument_require(fcinfo, 1, "period");
	hold.period = PG_GETARG_INTERVAL_P(1);
	hold.reason = PG_ARGISNULL(4) ? "minimum period" : take_reason(fcinfo, 4);
	hold.enforce = argument_flag(fcinfo, 5, "enforce");

	prepare(&hold);
	earlier = minimum_period_define(&hold, time_column, argument_text(fcinfo, 3));
	check_condition(&hold);
	if (earlier == NULL)
	{
		hold.id = hold_insert(&hold);
		PG_RETURN_INT64(put_in_force(&hold));
	}
	hold.id = earlier->id;
	if (PG_ARGISNULL(4))
		hold.reason = earlier->reason;
	if (strcmp(hold.condition, earlier->condition) == 0 && hold.enforce == earlier->enforce &&
		strcmp(hold.reason, earlier->reason) == 0 && hold.owner == earlier->owner &&
		strcmp(hold.fingerprint, sql_or_else(earlier->fingerprint, hold.fingerprint)) == 0)
		PG_RETURN_INT64(hold.id);
	hold_update(&hold);
	PG_RETURN_INT64(put_in_force(&hold));
}

Datum
retention_release(PG_FUNCTION_ARGS)
{
	Hold *hold;

	argument_require(fcinfo, 0, "hold_id");
	hold = hold_find(PG_GETARG_INT64(0));
	if (hold == NULL || !OidIsValid(relation_owner(hold->relid)))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("hold " INT64_FORMAT " does not exist", PG_GETARG_INT64(0)),
				errhint("SELECT hold_id, relation, reason FROM retention_holds;"));
	relation_require_owner(hold->relid);
	if (hold->released)
	{
		ereport(NOTICE, errmsg("hold " INT64_FORMAT " was released already, skipping", hold->id));
		PG_RETURN_VOID();
	}
	hold_release(hold->id);
	if (hold->enforce)
		enforce_remove_triggers();
	audit_hold(hold, "release");
	PG_RETURN_VOID();
}
