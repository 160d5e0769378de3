/*
 * Facts about a bound rule.
 */
#include "postgres.h"

#include "base/sqltext.h"
#include "metadata/private.h"
#include "plan/rule.h"

/* Take account of an expression, which may be NULL, that the rule depends on. */
void
rule_note(Rule *rule, const char *label, const Expression *expression)
{
	if (expression == NULL)
		return;
	rule->fingerprint =
		lappend(rule->fingerprint, psprintf("%s=%s", label, expression->fingerprint));
	rule->nodes = lappend(rule->nodes, expression->node);
	rule->relations = list_concat_unique_oid(rule->relations, expression->relations);
	rule->functions = list_concat_unique_oid(rule->functions, expression->functions);
	rule->reads_other_rows |= expression->reads_other_rows;
	rule->ambiguous_date = sql_or_else(expression->ambiguous_date, rule->ambiguous_date);
	rule->users_code |= expression->users_code || expression->reads_other_rows;
}

/* Does a unit's fate depend on its place among the others? */
bool
rule_ranks(const Rule *rule)
{
	return policy_has(rule->policy, OPT_KEEP_LAST) ||
		   policy_has(rule->policy, OPT_MAX_TOTAL_ROWS) || rule->overrides.keep_last;
}

/* The dataset's columns, unless every row is judged alike whatever its dataset. */
List *
rule_judged_dataset(const Rule *rule)
{
	return rule->partition != NIL || rule_ranks(rule) || rule->has_overrides ? rule->dataset : NIL;
}

/* The columns by which a batch finds its units, the time aside. */
List *
rule_unit_keys(const Rule *rule)
{
	return rule->partition != NIL ? rule->keys : rule_judged_dataset(rule);
}

/* Does nothing but a row's own age expire it? */
bool
rule_goes_by_own_age(const Rule *rule)
{
	return rule->partition == NIL && rule->cutoff != NO_TIME && !rule_ranks(rule) &&
		   rule->expire_if == NULL && !rule->has_overrides && rule->terms.narrow == NULL &&
		   !policy_has(rule->policy, OPT_STOP_ABOVE_PERCENT);
}

/* Does nothing but expire_if expire a unit, so that its time does not matter? */
bool
rule_goes_by_condition(const Rule *rule)
{
	return rule->expire_if != NULL && rule->cutoff == NO_TIME && !rule_ranks(rule) &&
		   !rule->has_overrides;
}
