/*
 * retention_verify: does the table itself show that its policy is kept?
 *
 * A row is overdue if a plan made now, and one made as of three periods ago, both find it due.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/period.h"
#include "base/sqltext.h"
#include "base/srf.h"
#include "exec/row_engine.h"
#include "metadata/hold.h"
#include "metadata/pattern.h"
#include "metadata/visibility.h"
#include "pass/pass.h"
#include "plan/label.h"
#include "plan/rule_sql.h"
#include "plan/ttl.h"

#define GRACE_PERIODS 3

typedef struct Census
{
	bool past; /* it is as of three periods ago */
	Tally tally[REASON_COUNT];
} Census;

typedef struct Verification
{
	Policy *policy;
	TimestampTz checked_at;
	Tally all;
	int64 overdue;
	int64 held;
	int64 undated; /* or in the far future: no age expires either */
} Verification;

PG_FUNCTION_INFO_V1(retention_verify);

static void
count_tables(Work *work, void *arg)
{
	Census *census = arg;
	List *holds = holds_in_force();
	ListCell *cell;

	memset(census->tally, 0, sizeof(census->tally));
	foreach(cell, ttl_tables(work->rule->policy))
	{
		TtlTable *table = lfirst(cell);

		ttl_foresee(work->rule, holds, table);
		tally_merge(&census->tally[table->reason],
					&(Tally){1, table->rows, true, table->started_at, table->started_at});
	}
}

/* Can the units that came after a time be left out, without making any other look older? */
static bool
can_leave_out_newer(const Rule *rule)
{
	return rule->time != NULL && !rule->time_needs_guard && !rule->foreign &&
		   (rule->partition == NIL || expression_reads_only(rule->time, rule->keys));
}

/*
 * Was the policy already behind at "time"?  Then rows that are due for a reason other than age
 * count as having been due then.
 */
static bool
was_behind(const Policy *policy, TimestampTz time)
{
	return catalog_query("SELECT FROM _retention.policy p LEFT JOIN _retention.policy_status s ON "
						 "s.policy = p.name WHERE p.name = $1 AND least(coalesce(s.last_success, "
						 "p.created_at), s.overdue_since) < $2",
						 "tz", policy->name, time)
			   ->count > 0;
}

/*
 * Tally a row policy's units by reason.  A row that a newer row, a mark or a condition has made due
 * may have become so only just now.  A census of the past therefore leaves those out, unless it can
 * be planned without the newer rows or the policy was already behind.
 */
static void
count_rows(Work *work, void *arg)
{
	Census *census = arg;
	Rule rule = *work->rule;
	bool rewound = census->past && rule_ranks(&rule) && can_leave_out_newer(&rule);

	if (!policy_expires(rule.policy) && !policy_keeps(rule.policy) && !rule.has_overrides &&
		!rule.policy->action->updates)
		return;
	if (rewound)
		rule.terms.readable =
			psprintf("(%s > %s) IS NOT TRUE", rule_sql_time(&rule), sql_time(rule.terms.as_of));
	memcpy(census->tally, row_engine_plan(&rule, PLAN_TO_PREVIEW, false)->tally,
		   sizeof(census->tally));
	if (!census->past || was_behind(rule.policy, rule.terms.as_of))
		return;
	census->tally[REASON_EXPORT_ONLY] = census->tally[REASON_EXPIRE_IF] = (Tally){0};
	if (!rewound)
		census->tally[REASON_MAX_TOTAL_ROWS] = census->tally[REASON_NOT_KEPT] = (Tally){0};
}

/*
 * Returns the rows that are due and still there, for any cause but a hold.  Those with an
 * unreadable override count too: no pass takes them, and nothing shows that they may stay.
 */
static int64
take_census(const Policy *policy, TimestampTz as_of, Census *census)
{
	PassRequest request = PASS_REQUEST_DEFAULTS;
	int64 rows = 0;

	request.as_of = as_of;
	(void) pass_read(policy, &request, policy_is_ttl(policy) ? count_tables : count_rows, census);
	for (Reason reason = REASON_NONE; reason < REASON_COUNT; reason++)
	{
		if (reason_is_due(reason) || reason == REASON_REFERENCED || reason == REASON_LEAF_WAITS ||
			reason == REASON_REFUSED || reason == REASON_LOCKED || reason == REASON_UNREADABLE)
			rows += census->tally[reason].rows;
	}
	return rows;
}

static void
verify(void *arg)
{
	Verification *result = arg;
	const Interval *period = policy_period(result->policy, OPT_RUN_EVERY);
	TimestampTz then = result->checked_at;
	Census now = {0};
	int64 due = take_census(result->policy, result->checked_at, &now);

	for (int i = 0; i < GRACE_PERIODS; i++)
		then = period_before(then, period);
	if (due > 0)
		result->overdue = take_census(result->policy, then, &(Census){.past = true});
	result->overdue = Min(result->overdue, due);
	result->held = now.tally[REASON_HOLD].rows;
	result->undated = now.tally[REASON_UNDATED].rows + now.tally[REASON_FUTURE].rows;
	for (Reason reason = REASON_NONE; reason < REASON_COUNT; reason++)
		tally_merge(&result->all, &now.tally[reason]);
}

/*
 * Return one policy's row.  Unless it was named, one that cannot be checked gets a row too, which
 * says that it is not compliant.
 */
static void
put_policy(FunctionCallInfo fcinfo, Policy *policy, bool named)
{
	Verification result = {.policy = policy, .checked_at = GetCurrentTimestamp()};
	ErrorData *error = label_check(policy) ? NULL : attempt(verify, &result);
	bool failed = error != NULL;

	if (failed && named)
		ReThrowError(error);
	if (failed)
		ereport(
			WARNING, errcode(error->sqlerrcode),
			errmsg("retention policy \"%s\" cannot be verified: %s", policy->name, error->message));
	srf_put(fcinfo,
			(Datum[]){CStringGetTextDatum(policy->name),
					  CStringGetTextDatum(sql_relation_or_none(policy->relid)),
					  TimestampTzGetDatum(result.checked_at),
					  TimestampTzGetDatum(result.all.oldest), Int64GetDatum(result.overdue),
					  Int64GetDatum(result.held), Int64GetDatum(result.undated),
					  BoolGetDatum(!failed && result.overdue == 0)},
			(bool[]){false, false, false, !result.all.dated, failed, failed, failed, false});
}

static List *
names_to_verify(const char *name)
{
	const Policy *policy;

	if (pattern_is_meant(name))
		return pattern_visible_policies(name);
	policy = caller_reads_all() ? policy_find_typed(name) : NULL;
	return list_make1((policy != NULL ? policy : policy_require(name))->name);
}

Datum
retention_verify(PG_FUNCTION_ARGS)
{
	char *name = argument_required_text(fcinfo, 0, "policy");
	List *names = names_to_verify(name);
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "retention verify", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller;
	ListCell *cell;

	srf_begin(fcinfo);
	caller = MemoryContextSwitchTo(context);
	foreach(cell, names)
	{
		Policy *policy = policy_find_visible(lfirst(cell));

		if (policy != NULL)
			put_policy(fcinfo, policy, !pattern_is_meant(name));
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return (Datum) 0;
}
