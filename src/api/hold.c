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
#include "metadata/audit.h"
#include "metadata/locks.h"
#include "metadata/private.h"
#include "plan/holds.h"

PG_FUNCTION_INFO_V1(retention_hold);
PG_FUNCTION_INFO_V1(retention_release);

static void
audit_hold(const Hold *hold, const char *action)
{
	audit_event(NULL, sql_relation(hold->relid), relation_owner(hold->relid), action, hold->reason,
				psprintf("hold " INT64_FORMAT " on %s", hold->id,
						 hold->condition != NULL ? psprintf("rows where %s", hold->condition)
												 : "the whole table"));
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

Datum
retention_hold(PG_FUNCTION_ARGS)
{
	Hold hold = {.relid = PG_GETARG_OID(0), .until = NO_TIME, .fingerprint = ""};

	PreventCommandIfReadOnly("retention_hold()");
	argument_require(fcinfo, 0, "relation");
	relation_require_table(hold.relid, "relation");
	relation_require_owner(hold.relid);
	hold.reason = string_trim(argument_required_text(fcinfo, 1, "reason"));
	if (hold.reason[0] == '\0')
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("reason is empty"),
				errhint("Say why the rows are held; the audit shows it."));
	hold.condition = PG_ARGISNULL(2) ? NULL : string_trim(argument_text(fcinfo, 2));
	if (!PG_ARGISNULL(3))
		hold.until = PG_GETARG_TIMESTAMPTZ(3);
	if (!PG_ARGISNULL(3) && hold.until == DT_NOBEGIN)
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("until must not be -infinity"));

	/* Before the table's lock, which a batch that drops a leaf would wait for. */
	lock_for_placing_hold(hold.relid);
	relation_lock(hold.relid, AccessShareLock);
	hold.owner = relation_owner(hold.relid);
	hold.search_path = search_path_extend(NULL);
	hold.time_zone = pstrdup(pg_get_timezone_name(session_timezone));
	hold.table_name = get_rel_name(hold.relid);
	if (hold.condition != NULL)
		check_condition(&hold);
	if (hold.until != NO_TIME && hold.until <= GetCurrentTimestamp())
		ereport(WARNING, errmsg("until has passed, so this hold keeps nothing"));

	hold.id = hold_find_same(&hold);
	if (hold.id != 0)
		PG_RETURN_INT64(hold.id);
	hold.id = hold_insert(&hold);
	hold_approve(&hold);
	audit_hold(&hold, "hold");
	PG_RETURN_INT64(hold.id);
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
	audit_hold(hold, "release");
	PG_RETURN_VOID();
}
