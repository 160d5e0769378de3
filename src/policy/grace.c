/*
 * Changes that let much more go.  They are made with a warning, and the policy then waits for
 * retention.grace, so that '9 days' for '90 days' can be corrected before anything is lost.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/expression.h"
#include "base/period.h"
#include "base/settings.h"
#include "base/sqltext.h"
#include "metadata/private.h"
#include "metadata/standing.h"
#include "policy/grace.h"

static const Interval no_period = {0};

/* The options that keep rows for as long as they are set. */
static const OptionId protections[] = {OPT_KEEP_IF, OPT_OVERRIDES_FROM, OPT_ONLY_WHERE};

/* A condition that is replaced by another. */
typedef struct Replacement
{
	const Policy *before;
	const Policy *after;
	OptionId id;
	bool is_harmless;
} Replacement;

static bool
is_halved(double before, double after)
{
	return before > 0 && after * 2 <= before;
}

static double
period_in_days(const Interval *period, double month)
{
	return period->month * month + period->day + (double) period->time / USECS_PER_DAY;
}

/* '1 month' halves '60 days', and '182 days' halves '1 year'.  NULL is no known period. */
static List *
compare_periods(List *cuts, const char *name, const Interval *before, const Interval *after)
{
	double mean_month = DAYS_PER_YEAR / MONTHS_PER_YEAR;

	if (before == NULL || after == NULL ||
		!(is_halved(period_in_days(before, DAYS_PER_MONTH),
					period_in_days(after, DAYS_PER_MONTH)) ||
		  is_halved(period_in_days(before, mean_month), period_in_days(after, mean_month))))
		return cuts;
	if (after == &no_period)
		return lappend(cuts, psprintf("%s is dropped", name));
	return lappend(
		cuts, psprintf("%s falls from %s to %s", name, period_text(before), period_text(after)));
}

static List *
compare_counts(List *cuts, const char *name, int64 before, int64 after)
{
	if (!is_halved((double) before, (double) after))
		return cuts;
	return lappend(
		cuts, psprintf("%s falls from " INT64_FORMAT " to " INT64_FORMAT, name, before, after));
}

static int64
dataset_keep_last(const Policy *policy, const Override *override)
{
	return override != NULL && override->keep_last != INHERIT_KEEP_LAST
			   ? override->keep_last
			   : policy_int(policy, OPT_KEEP_LAST);
}

/* Where keep options are the whole rule, what they do not keep goes at any age. */
static const Interval *
dataset_period(const Policy *policy, const Override *override)
{
	if (override != NULL && override->expire_after != NULL)
		return override->expire_after;
	if (!policy_expires(policy) &&
		(policy_keeps(policy) || dataset_keep_last(policy, override) > 0))
		return &no_period;
	return policy_period(policy, OPT_EXPIRE_AFTER);
}

static List *
compare_sizes(List *cuts, const Policy *before, const Policy *after)
{
	if (!policy_has(after, OPT_MAX_TOTAL_ROWS))
		return cuts;
	if (!policy_has(before, OPT_MAX_TOTAL_ROWS))
		return lappend(cuts, pstrdup("max_total_rows is added"));
	cuts = compare_counts(cuts, "max_total_rows", policy_int(before, OPT_MAX_TOTAL_ROWS),
						  policy_int(after, OPT_MAX_TOTAL_ROWS));
	if (policy_has(after, OPT_SHRINK_TO))
		cuts = compare_counts(cuts, "shrink_to", policy_size_target(before),
							  policy_size_target(after));
	return compare_counts(cuts, "min_dataset_rows", policy_int(before, OPT_MIN_DATASET_ROWS),
						  policy_int(after, OPT_MIN_DATASET_ROWS));
}

/* How much more a new condition takes cannot be told from its text. */
static List *
compare_conditions(List *cuts, const Policy *before, const Policy *after)
{
	if (dataset_period(before, NULL) == &no_period ||
		option_equal(OPT_EXPIRE_IF, before->options[OPT_EXPIRE_IF], after->options[OPT_EXPIRE_IF]))
		return cuts;
	if (policy_has(after, OPT_EXPIRE_IF))
		return lappend(cuts, psprintf("expire_if is %s",
									  policy_has(before, OPT_EXPIRE_IF) ? "changed" : "added"));
	if (dataset_period(after, NULL) == &no_period)
		return lappend(cuts, pstrdup("expire_if is dropped"));
	return cuts;
}

/* As a list of clauses, for the planner's proofs. */
static List *
read_condition(const Policy *policy, OptionId id)
{
	Scope scope = {policy->relid, policy->table_name, options[id].name,
				   GetCurrentTransactionStartTimestamp()};
	const Expression *condition = expression_condition(&scope, policy_text(policy, id));

	if (condition->node != NULL)
		return list_make1(condition->node);
	return list_make1(makeVar(1, condition->column->number, BOOLOID, -1, InvalidOid, 0));
}

/* keep_if keeps unless it is false, and only_where keeps unless it is true. */
static void
prove_harmless(void *arg)
{
	Replacement *replacement = arg;
	RoleSwitch role;
	List *old;
	List *new;

	policy_enter(replacement->after, &role);
	old = read_condition(replacement->before, replacement->id);
	new = read_condition(replacement->after, replacement->id);
	replacement->is_harmless = replacement->id == OPT_KEEP_IF
								   ? predicate_implied_by(new, old, true)
								   : predicate_implied_by(old, new, false);
	role_leave(&role);
}

/* Replacing a protection drops the old one, unless the new provably keeps all that it kept. */
static List *
compare_protection(List *cuts, OptionId id, const Policy *before, const Policy *after)
{
	Replacement replacement = {before, after, id, false};

	if (!policy_has(before, id) || option_equal(id, before->options[id], after->options[id]))
		return cuts;
	if (!policy_has(after, id))
		return lappend(cuts, psprintf("%s is dropped", options[id].name));
	if (id != OPT_OVERRIDES_FROM && before->owner == after->owner)
		(void) attempt(prove_harmless, &replacement);
	return replacement.is_harmless ? cuts
								   : lappend(cuts, psprintf("%s is changed", options[id].name));
}

static List *
compare_rules(const Policy *before, const Policy *after)
{
	List *cuts;

	if (!policy_expires(after) && !policy_keeps(after) && !overrides_in_use(after->name).any)
		return NIL;
	cuts = compare_periods(NIL, "expire_after", dataset_period(before, NULL),
						   dataset_period(after, NULL));
	cuts = compare_counts(cuts, "keep_last", dataset_keep_last(before, NULL),
						  dataset_keep_last(after, NULL));
	for (int i = 0; i < (int) lengthof(protections); i++)
		cuts = compare_protection(cuts, protections[i], before, after);

	/* Its periods take the place of expire_after, and may be any fraction of it. */
	if (policy_has(after, OPT_OVERRIDES_FROM) && !policy_has(before, OPT_OVERRIDES_FROM) &&
		policy_has(before, OPT_EXPIRE_AFTER))
		cuts = lappend(cuts, pstrdup("overrides_from is added"));
	if (strcmp(policy_text(before, OPT_LEAVES), "detach") == 0 &&
		strcmp(policy_text(after, OPT_LEAVES), "detach") != 0)
		cuts = lappend(cuts, pstrdup("leaves => 'detach' is dropped"));
	if (policy_has(after, OPT_KEEP_LAST) && policy_has(before, OPT_DATASET_BY) &&
		!policy_has(after, OPT_DATASET_BY))
		cuts = lappend(cuts, pstrdup("keep_last no longer counts each dataset"));
	return compare_sizes(compare_conditions(cuts, before, after), before, after);
}

static List *
compare_ttls(const Policy *before, const Policy *after)
{
	List *cuts = compare_periods(NIL, "ttl", before->ttl, after->ttl);

	return before->keep_parent && !after->keep_parent
			   ? lappend(cuts, pstrdup("keep_parent is dropped"))
			   : cuts;
}

static void
start_wait(const Policy *policy, const List *cuts)
{
	const char *name = quote_literal_cstr(policy->name);

	if (cuts == NIL)
		return;
	ereport(WARNING,
			errmsg("policy \"%s\" now keeps much less: %s", policy->name, strings_join(cuts, ", ")),
			standing_start_wait(policy->name) != NO_TIME
				? errdetail("For %s, only a pass by name applies it.", setting_grace)
				: errdetail("retention.grace is off, so the next pass applies it."),
			errhint("See what would go with retention_apply(%s, dry_run => true).  "
					"retention_resume(%s) ends the wait.",
					name, name));
}

void
grace_after_change(const Policy *before, const Policy *after)
{
	start_wait(after,
			   policy_is_ttl(after) ? compare_ttls(before, after) : compare_rules(before, after));
}

void
grace_after_override(const Policy *policy, const Override *before, const Override *after)
{
	List *cuts;

	if (after != NULL && after->forever)
		return;
	if (before != NULL && before->forever)
		cuts = list_make1(pstrdup("a dataset's forever is dropped"));
	else
		cuts = compare_counts(compare_periods(NIL, "a dataset's expire_after",
											  dataset_period(policy, before),
											  dataset_period(policy, after)),
							  "a dataset's keep_last", dataset_keep_last(policy, before),
							  dataset_keep_last(policy, after));
	start_wait(policy, cuts);
}

/* A schema has no passes of its own, so the wait is for the TTLs that it gives meanwhile. */
void
grace_after_schema_ttl(const char *schema, const Interval *before, const Interval *after)
{
	List *cuts = compare_periods(NIL, "ttl", before, after);
	TimestampTz until = standing_grace_end();

	if (cuts == NIL)
		return;
	catalog_query("UPDATE _retention.schema_ttl SET waiting_until = $2 WHERE schema = $1", "tz",
				  schema, until);
	ereport(WARNING,
			errmsg("schema %s now keeps new tables much less long: %s", quote_identifier(schema),
				   (char *) linitial(cuts)),
			until != NO_TIME
				? errdetail("For %s, only a pass by name drops such a table.", setting_grace)
				: 0);
}

/* For a TTL that its table's schema has just given. */
void
grace_inherit_from_schema(const Policy *policy)
{
	Rows *rows =
		catalog_query("SELECT waiting_until FROM _retention.schema_ttl WHERE schema = $1 "
					  "AND waiting_until > clock_timestamp() AND set_at <= clock_timestamp()",
					  "t", get_namespace_name(get_rel_namespace(policy->relid)));

	if (rows->count > 0)
		standing_wait_until(policy->name, rows_int(rows, 0, 0));
}
