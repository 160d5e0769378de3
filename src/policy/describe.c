/*
 * A policy in plain words.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/period.h"
#include "base/relation.h"
#include "base/settings.h"
#include "base/sqltext.h"
#include "base/srf.h"
#include "metadata/visibility.h"
#include "plan/leaves.h"
#include "plan/rule_time.h"
#include "policy/describe.h"
#include "policy/time_check.h"

PG_FUNCTION_INFO_V1(retention_describe);

/* What expires a unit, each as a clause that follows "rows" or "partitions". */
static List *
expiring_clauses(const Policy *policy, const char *time)
{
	List *clauses = NIL;
	const char *basis = policy_has(policy, OPT_BY_ARRIVAL) ? " by arrival"
						: time != NULL					   ? psprintf(" by %s", time)
														   : "";
	const char *own = policy_has(policy, OPT_OVERRIDES_FROM) ? "their dataset's own period" : NULL;
	const char *floor = policy_int(policy, OPT_MIN_DATASET_ROWS) > 0
							? psprintf(" while a dataset has more than " INT64_FORMAT,
									   policy_int(policy, OPT_MIN_DATASET_ROWS))
							: "";

	if (policy_has(policy, OPT_EXPIRE_AFTER))
		own = psprintf("%s%s%s", sql_or_else(own, ""), own != NULL ? " or else " : "",
					   period_text(policy_period(policy, OPT_EXPIRE_AFTER)));
	if (own != NULL)
		clauses = lappend(clauses, psprintf("once they are older than %s%s", own, basis));
	if (policy_has(policy, OPT_EXPIRE_IF))
		clauses = lappend(
			clauses, psprintf("once %s is true%s", policy_text(policy, OPT_EXPIRE_IF),
							  policy_has(policy, OPT_PARTITION_BY) ? " for all their rows" : ""));
	if (policy_has(policy, OPT_EXPORT_ONLY))
		clauses = lappend(clauses, "once they are marked exported");
	if (policy_has(policy, OPT_MAX_TOTAL_ROWS))
		clauses =
			lappend(clauses,
					psprintf("oldest first when there are more than %s, down to " INT64_FORMAT "%s",
							 count_text(policy_int(policy, OPT_MAX_TOTAL_ROWS), "row", "rows"),
							 policy_size_target(policy), floor));
	return clauses;
}

static List *
keeping_clauses(const Policy *policy)
{
	const char *each = policy_has(policy, OPT_DATASET_BY)
						   ? psprintf(" of each %s", policy_text(policy, OPT_DATASET_BY))
						   : "";
	List *clauses = NIL;

	if (policy_has(policy, OPT_KEEP_LAST))
		clauses = lappend(clauses, psprintf("the newest " INT64_FORMAT "%s",
											policy_int(policy, OPT_KEEP_LAST), each));
	if (policy_has(policy, OPT_KEEP_IF))
		clauses = lappend(
			clauses, psprintf("those for which %s is not false", policy_text(policy, OPT_KEEP_IF)));
	return clauses;
}

static char *
describe_ttl(const Policy *policy)
{
	const char *table = sql_relation(policy->relid);
	const char *ttl = period_text(policy->ttl);

	if (get_rel_relkind(policy->relid) != RELKIND_PARTITIONED_TABLE)
		return psprintf("drops table %s after %s", table, ttl);
	return psprintf("drops each leaf of %s after %s, and %s", table, ttl,
					policy->keep_parent ? "keeps the table" : "the table once no leaf is left");
}

/* A sentence without its subject.  "time" names the time, where that is known. */
char *
describe_policy(const Policy *policy, const char *time)
{
	List *expiring = expiring_clauses(policy, time);
	List *keeping = keeping_clauses(policy);
	StringInfoData words;

	if (policy_is_ttl(policy))
		return describe_ttl(policy);
	if (expiring == NIL && keeping == NIL && !policy->action->updates)
		return psprintf(overrides_in_use(policy->name).any
							? "removes from %s only what its overrides say"
							: "removes nothing from %s, since it has no rule",
						sql_relation(policy->relid));
	initStringInfo(&words);
	appendStringInfo(&words, "%s %s", policy->action->verb, expiring == NIL ? "all " : "");
	if (policy_has(policy, OPT_PARTITION_BY))
		appendStringInfo(&words, "partitions (%s) of %s", policy_text(policy, OPT_PARTITION_BY),
						 sql_relation(policy->relid));
	else
		appendStringInfo(&words, "rows of %s", sql_relation(policy->relid));
	if (policy_has(policy, OPT_ONLY_WHERE))
		appendStringInfo(&words, " where %s", policy_text(policy, OPT_ONLY_WHERE));
	if (policy->action->describe != NULL)
		appendStringInfo(&words, " %s", policy->action->describe(policy));
	if (expiring != NIL)
		appendStringInfo(&words, " %s", strings_join(expiring, ", and "));
	if (keeping != NIL)
		appendStringInfo(&words, ", but keeps %s", strings_join(keeping, " and "));
	if (policy_has(policy, OPT_STOP_ABOVE_PERCENT))
		appendStringInfo(
			&words, ", and stops if that is more than %s%% of the rows",
			option_sql(OPT_STOP_ABOVE_PERCENT, policy->options[OPT_STOP_ABOVE_PERCENT].value));
	if (time_lacks_zone(policy))
		appendStringInfo(&words, " (time zone %s)", policy_text(policy, OPT_TIME_ZONE));
	return words.data;
}

static const char *
first_run_text(const Policy *policy)
{
	char *every = period_text(policy_period(policy, OPT_RUN_EVERY));
	const char *windows = sql_or_else(policy_text(policy, OPT_RUN_BETWEEN), setting_run_between);

	if (policy_why_inactive(policy) != NULL)
		return "it is paused, and first runs after retention_resume()";
	if (policy_has(policy, OPT_MANUAL))
		return "it is manual, and first runs when it is applied by name";
	if (!setting_preloaded)
		return psprintf(
			"it is first due %s after it was added, but the worker is not loaded, so it runs only when it is applied",
			every);
	return psprintf("the worker first runs it %s after it was added, and then every %s%s%s", every,
					every, policy_has(policy, OPT_AFTER_WRITE) ? " and soon after each write" : "",
					windows[0] != '\0' ? psprintf(", but only during %s", windows) : "");
}

static List *
leaf_remarks(const Rule *rule)
{
	Leaves *leaves = leaves_survey(rule, true);

	if (!leaves->apply)
		return NIL;
	if (leaves->detaches && leaves->obstacle != NULL)
		return list_make1(psprintf("Expired rows stay, since their leaf cannot be detached: %s.",
								   leaves->obstacle));
	if (leaves->detaches)
		return list_make1(
			"A leaf is detached when all of it is due, so rows live up to one leaf's range longer. No row is deleted.");
	if (leaves->obstacle != NULL)
		return list_make1(
			psprintf("Expired rows are deleted without waiting for their leaf, because %s.",
					 leaves->obstacle));
	if (OidIsValid(leaves->timeless))
		return list_make1(psprintf(
			"A leaf such as %s, whose upper bound is not a valid time, stays and has its expired rows deleted.",
			sql_relation(leaves->timeless)));
	if (rule->has_overrides || rule->expire_if != NULL ||
		policy_has(rule->policy, OPT_MAX_TOTAL_ROWS))
		return NIL;
	return list_make1(
		"A leaf is dropped when all of it has expired, so rows live up to one leaf's range longer.");
}

static List *
sample_remarks(const Rule *rule)
{
	RoleSwitch role;
	char *remark;

	policy_enter(rule->policy, &role);
	remark = time_check_sample(rule);
	role_leave(&role);
	return remark != NULL ? list_make1(remark) : NIL;
}

/* Tell the DBA what the policy will do, and what may come as a surprise. */
void
describe_in_notice(const Rule *rule)
{
	const Policy *policy = rule->policy;
	const char *time = rule_time_name(rule);
	List *remarks = list_concat(sample_remarks(rule), leaf_remarks(rule));
	List *cascading = NIL;
	bool finishes = !rule->repeats || rule->only_where == NULL;
	ListCell *cell;

	if (rule->only_where != NULL && !policy_expires(policy) && !policy_keeps(policy) &&
		!rule->has_overrides && !policy->action->updates)
		remarks = lappend(
			remarks,
			"To remove the rows that meet a condition, give it as expire_if, not only_where.");
	foreach(cell, rule->graph->cascading)
		cascading = lappend(cascading, sql_relation(lfirst_oid(cell)));
	if (cascading != NIL)
		remarks = lappend(
			remarks,
			psprintf(
				policy->action->copies
					? "Passes are refused until retention_add_related() gives move_to or discard for %s."
					: "Foreign keys cascade to %s; those rows are audited as \"cascade\".",
				strings_join(cascading, ", ")));
	ereport(NOTICE,
			errmsg("policy \"%s\" %s; %s", policy->name, describe_policy(policy, time),
				   first_run_text(policy)),
			remarks != NIL ? errdetail("%s", strings_join(remarks, " ")) : 0);

	foreach(cell, rule->relations)
	{
		if (get_rel_persistence(lfirst_oid(cell)) == RELPERSISTENCE_TEMP)
			ereport(
				WARNING,
				errmsg("policy \"%s\" reads the temporary table \"%s\"", policy->name,
					   get_rel_name(lfirst_oid(cell))),
				errdetail("Its passes will fail in every other session, the worker's included."));
	}
	foreach(cell, rule->assignments)
		finishes |= expression_reads(rule->only_where, ((Assignment *) lfirst(cell))->column);
	if (!finishes)
		ereport(WARNING, errmsg("only_where reads no column that archive_set assigns"),
				errhint("Unless it excludes finished rows, every pass will update them again."));
}

Datum
retention_describe(PG_FUNCTION_ARGS)
{
	Policy *policy = policy_find_visible(argument_text(fcinfo, 0));

	if (policy == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(
		cstring_to_text(describe_policy(policy, policy_text(policy, OPT_TIME_COLUMN))));
}
