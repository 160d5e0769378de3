/*
 * retention_check(): what will hurt, each with one statement that fixes it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "action/move.h"
#include "api/health.h"
#include "base/attempt.h"
#include "base/relation.h"
#include "base/settings.h"
#include "base/sqltext.h"
#include "base/srf.h"
#include "check/check.h"
#include "metadata/pattern.h"
#include "metadata/private.h"
#include "metadata/standing.h"
#include "metadata/visibility.h"
#include "plan/leaves.h"
#include "plan/swap.h"
#include "policy/definition.h"
#include "policy/manage.h"
#include "policy/validate.h"

typedef struct Finding
{
	const char *severity;
	const char *problem;
	const char *fix;
} Finding;

PG_FUNCTION_INFO_V1(retention_check);

/*
 * Where one DDL command fixes several problems, only the first is reported.  A call such as
 * retention_pause() may be the fix for unrelated problems, and each of those is.
 */
void
check_report(Check *check, const char *severity, const char *problem, const char *fix)
{
	Finding *finding = palloc(sizeof(Finding));
	ListCell *cell;

	foreach(cell, check->findings)
	{
		const Finding *earlier = lfirst(cell);

		if (strcmp(earlier->fix, fix) == 0 && (strncmp(fix, "SELECT", strlen("SELECT")) != 0 ||
											   strcmp(earlier->problem, problem) == 0))
			return;
	}
	*finding = (Finding){severity, problem, fix};
	check->findings = lappend(check->findings, finding);
}

/* For a problem whose remedy only the owner can know.  Pausing the policy ends it. */
void
check_report_pause(Check *check, const char *severity, const char *problem)
{
	if (!check->policy->paused)
		check_report(check, severity, psprintf("%s, or pause the policy", problem),
					 definition_call("pause", check->policy->name, ""));
}

static char *
check_again_sql(const Policy *policy)
{
	return psprintf("SELECT * FROM %s.retention_check(%s);", extension_schema(),
					quote_literal_cstr(policy->name));
}

/* For a fix that only the owner of "relid" may run.  Another caller is told whom to ask. */
void
check_report_for_owner(Check *check, const char *severity, Oid relid, const char *problem,
					   const char *fix)
{
	if (check_caller_owns(check, relid))
		check_report(check, severity, problem, fix);
	else
		check_report(check, severity,
					 psprintf("%s; ask role \"%s\" to run: %s", problem,
							  GetUserNameFromId(relation_owner(relid), false), fix),
					 check_again_sql(check->policy));
}

bool
check_caller_owns(const Check *check, Oid relid)
{
	return has_privs_of_role(check->caller, relation_owner(relid));
}

/* Does a pass delete or change rows of it? */
bool
check_table_is_written(const Table *table)
{
	return table->cascaded_to ||
		   (!table->terminal && (table->number == 0 || (table->related != NULL && table->matters)));
}

/* Whether those rows may be lost is not for a printed fix to decide. */
static void
check_move_targets(Check *check, const Rule *rule)
{
	ListCell *cell;

	foreach(cell, move_unsettled_tables(rule))
		check_report_pause(
			check, SEVERITY_ERROR,
			psprintf("passes are refused, since moving rows would delete rows of %s; give it "
					 "move_to or discard with retention_add_related()",
					 sql_relation(lfirst_oid(cell))));
}

static void
check_rule(const Rule *rule, void *arg)
{
	Check *check = arg;
	Leaves *leaves = leaves_survey(rule, true);
	const char *obstacle = leaves->obstacle;

	if (obstacle == NULL && leaves->apply && OidIsValid(leaves->timeless))
		obstacle =
			psprintf("the upper bound of %s is not a valid time", sql_relation(leaves->timeless));

	check_publications(check, rule);
	check_move_targets(check, rule);
	check_other_policies(check, rule);
	check_large_objects(check, rule);
	check_indexes(check, rule, leaves->apply && obstacle == NULL);
	if (obstacle != NULL && leaves->detaches)
		check_report_pause(
			check, SEVERITY_WARNING,
			psprintf(
				"expired rows of %s stay, since leaves cannot be detached while %s; remove that "
				"cause, have the rows deleted with leaves => 'delete_rows'",
				rule->table, obstacle));
	else if (obstacle != NULL)
		check_report(
			check, SEVERITY_INFO,
			psprintf("rows of %s are deleted where whole leaves could be dropped, because "
					 "%s; remove that cause, or accept it",
					 rule->table, obstacle),
			definition_call("alter_policy", check->policy->name, ", leaves => 'delete_rows'"));
}

static void
validate_as_it_is(const Rule *rule, void *arg)
{
	manage_check_rights(rule, InvalidOid);
	validate_rule(rule);
}

/* Confirming the policy would have it purge the backup, so that is never the printed fix. */
static void
report_swap(Check *check, const char *problem)
{
	Policy moved = *check->policy;

	moved.relid = policy_is_ttl(&moved) ? InvalidOid : swap_successor(check->policy, moved.relid);
	if (OidIsValid(moved.relid) && check_caller_owns(check, moved.relid))
		check_report(check, SEVERITY_ERROR, problem, definition_of_policy(&moved));
	else
		check_report_pause(check, SEVERITY_ERROR, problem);
}

/* If it would be accepted as it is, the fix confirms it.  Otherwise the fix removes it. */
static void
report_broken(Check *check, const ErrorData *error)
{
	Policy *policy = check->policy;
	bool binds = inspect_rule(policy, false, setting_lock_timeout, validate_as_it_is, NULL) == NULL;

	check_report(check, SEVERITY_ERROR,
				 psprintf("%s  If that cannot be corrected, %s the policy", error_text(error),
						  binds ? "confirm" : "remove"),
				 definition_call(binds ? "alter_policy" : "remove_policy", policy->name, ""));
}

static void
check_policy(Check *check)
{
	Policy *policy = check->policy;
	bool unapproved = policy->restored || policy->owner != relation_owner(policy->relid);
	const char *stopped = standing_why_stopped(policy, GetCurrentTimestamp());
	const char *swapped = swap_problem(policy);
	ErrorData *error = NULL;

	check->caller = GetUserId();
	if (unapproved)
		check_report(check, SEVERITY_WARNING, policy_why_inactive(policy),
					 definition_call("resume", policy->name, ""));
	else if (stopped != NULL && !policy->paused)
		check_report(check, SEVERITY_WARNING, stopped, definition_call("resume", policy->name, ""));
	if (swapped != NULL)
		report_swap(check, swapped);
	else if (!policy_is_ttl(policy))
		error = inspect_rule(policy, !unapproved, setting_lock_timeout, check_rule, check);
	if (error != NULL && error_is_lock_conflict(error))
		check_report(check, SEVERITY_INFO, "a table is locked, so the policy was not fully checked",
					 check_again_sql(policy));
	else if (error != NULL)
		report_broken(check, error);
	check_runner(check);
	check_write_triggers(check);
}

static void
put_findings(FunctionCallInfo fcinfo, const Check *check)
{
	ListCell *cell;

	foreach(cell, check->findings)
	{
		const Finding *finding = lfirst(cell);

		srf_put(fcinfo,
				(Datum[]){CStringGetTextDatum(check->policy->name),
						  CStringGetTextDatum(finding->severity),
						  CStringGetTextDatum(finding->problem), CStringGetTextDatum(finding->fix)},
				(bool[]){false, false, false, false});
	}
}

/* To a monitor, no rows for a policy would read as all clear. */
static void
put_unchecked(FunctionCallInfo fcinfo, const char *pattern)
{
	Rows *rows = catalog_query(
		"SELECT p.name, 'warning', format('the policy was not checked, since only members of role %I may check it', "
		"pg_get_userbyid(c.relowner)), format('SELECT state, problem FROM %s.retention_health WHERE policy = %L;', $2, p.name) "
		"FROM _retention.policy p JOIN pg_class c ON c.oid = p.relation WHERE NOT pg_has_role($1, c.relowner, 'USAGE') AND p.name LIKE $3 ORDER BY 1",
		"ott", GetUserId(), extension_schema(), pattern_as_like(pattern));

	for (int i = 0; i < rows->count; i++)
	{
		Datum values[4];
		bool nulls[4];

		heap_deform_tuple(rows->tuples[i], rows->desc, values, nulls);
		srf_put(fcinfo, values, nulls);
	}
}

Datum
retention_check(PG_FUNCTION_ARGS)
{
	char *name = argument_required_text(fcinfo, 0, "policy");
	bool all = pattern_is_meant(name);
	List *names = all ? pattern_policies(name, false) : list_make1(name);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "retention check", ALLOCSET_SMALL_SIZES);
	ListCell *cell;

	srf_begin(fcinfo);
	foreach(cell, names)
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		Check check = {.policy = all ? policy_find(lfirst(cell)) : policy_require(name)};

		if (check.policy != NULL)
			check_policy(&check);
		put_findings(fcinfo, &check);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	if (all && caller_monitors())
		put_unchecked(fcinfo, name);
	return (Datum) 0;
}
