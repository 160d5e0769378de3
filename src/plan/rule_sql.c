/*
 * The parts of a rule as SQL, over a row "t" of the policy's table.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "base/sqltext.h"
#include "plan/rule_sql.h"

/* A condition for the rows that the policy counts; NULL if it counts all. */
char *
rule_sql_scope(const Rule *rule)
{
	return sql_and(
		sql_and(rule->only_where != NULL ? rule->only_where->sql : NULL, rule->terms.supersede),
		sql_and(rule->terms.readable, rule->terms.slice.condition));
}

/*
 * With "needs_guard", wrap the condition in a CASE, so that it is evaluated only where only_where
 * is true.  That is not done if only_where reads tables: inside a CASE its subquery could no longer
 * be a join, and might run once for each row.
 */
static char *
guarded(const Rule *rule, bool needs_guard, const char *condition)
{
	if (condition == NULL)
		return NULL;
	if (!needs_guard || rule->only_where->relations != NIL)
		return pstrdup(condition);
	return psprintf("CASE WHEN %s THEN %s ELSE false END", rule->only_where->sql, condition);
}

/*
 * A condition that the row is in scope and meets "condition", which is about its time.  The planner
 * tests conditions in any order, so a time that may fail outside the scope is guarded.
 */
char *
rule_sql_scope_and(const Rule *rule, const char *condition)
{
	return sql_and(guarded(rule, rule->time_needs_guard, condition), rule_sql_scope(rule));
}

char *
rule_sql_kept(const Rule *rule)
{
	return rule->keep_if != NULL ? psprintf("(%s IS NOT FALSE)", rule->keep_if->sql) : NULL;
}

char *
rule_sql_unmet(const Rule *rule)
{
	return rule->expire_if != NULL ? psprintf("(%s IS NOT TRUE)", rule->expire_if->sql) : NULL;
}

/* A condition that the row is in scope and meets expire_if.  The rule must have that option. */
char *
rule_sql_scope_met(const Rule *rule)
{
	bool needs_guard = rule->only_where != NULL && expression_may_fail(rule->expire_if);

	return sql_and(guarded(rule, needs_guard, rule->expire_if->sql), rule_sql_scope(rule));
}

/*
 * A condition for the held rows of the policy's table, which never evaluates to NULL.  Holds on
 * other tables are found by related_rows.c.
 */
char *
rule_sql_held(const Rule *rule)
{
	return graph_root(rule->graph)->held;
}

/*
 * A FROM item "t" for the rows that meet the condition.  What a query does with them is not sent to
 * foreign servers, whose collations and settings may differ from this one's.
 */
char *
rule_sql_fetched_rows(const Rule *rule, const char *condition)
{
	return psprintf("(SELECT t.tableoid, t.* FROM %s t%s OFFSET 0) t", rule->table,
					sql_where(condition));
}

/* The negation of "stays", which may be NULL, guarded if keep_if may fail outside the scope. */
static char *
does_not_stay(const Rule *rule, const char *stays)
{
	return guarded(rule, rule->only_where != NULL && expression_may_fail(rule->keep_if),
				   stays != NULL ? psprintf("NOT %s", stays) : NULL);
}

/* For a row policy whose only expiring option is its own expire_after: true if the row goes. */
char *
rule_sql_goes_by(const Rule *rule, TimestampTz cutoff)
{
	char *stays = sql_or(rule_sql_kept(rule), rule_sql_held(rule));

	return sql_and(rule_sql_scope_and(rule, rule_sql_expired(rule, cutoff)),
				   does_not_stay(rule, stays));
}

/* The same, by the policy's own cutoff. */
char *
rule_sql_goes(const Rule *rule)
{
	return rule_sql_goes_by(rule, rule->cutoff);
}

/* Like rule_sql_goes_by(), but true if the row would go were it not held.  The table has a hold. */
char *
rule_sql_due_but_held(const Rule *rule, TimestampTz cutoff)
{
	return sql_and(
		sql_and(rule_sql_held(rule), rule_sql_scope_and(rule, rule_sql_expired(rule, cutoff))),
		does_not_stay(rule, rule_sql_kept(rule)));
}

/*
 * Add "flag" to "flags" where "condition" is true.  Both are SQL, and either may be NULL for none.
 */
char *
rule_sql_flag(const char *flags, const char *condition, int flag)
{
	char *bit =
		condition != NULL ? psprintf("CASE WHEN %s THEN %d ELSE 0 END", condition, flag) : NULL;

	if (flags != NULL && bit != NULL)
		return psprintf("(%s | %s)", flags, bit);
	return flags != NULL ? pstrdup(flags) : bit;
}

/* Add FLAG_HELD, with the hold's id. */
char *
rule_sql_held_flag(const Rule *rule, const char *flags)
{
	const Table *root = graph_root(rule->graph);

	if (root->held == NULL)
		return rule_sql_flag(flags, NULL, 0);
	return psprintf("(%s | CASE WHEN %s THEN %d | (%s << %d) ELSE 0 END)", sql_or_else(flags, "0"),
					root->held, FLAG_HELD, root->held_by, FLAG_BITS);
}

/* FLAG_KEPT, FLAG_HELD and FLAG_OVERRIDDEN, or NULL. */
char *
rule_sql_keep_flags(const Rule *rule)
{
	return rule_sql_held_flag(rule,
							  rule_sql_flag(rule_sql_flag(NULL, rule_sql_kept(rule), FLAG_KEPT),
											rule->overridden, FLAG_OVERRIDDEN));
}

/* An aggregate of the flags of several rows, with the id of one of their holds. */
char *
rule_sql_merge_flags(const char *flags)
{
	return psprintf("((bit_or(%s) & %d) | max(%s))", flags, (1 << FLAG_BITS) - 1, flags);
}

/* A key as the audit shows it: a jsonb object by column name, or NULL without columns. */
char *
rule_sql_key_object(const List *columns, const List *values)
{
	List *pairs = NIL;
	ListCell *column;
	ListCell *value;

	if (columns == NIL)
		return pstrdup("NULL::jsonb");
	forboth(column, columns, value, values)
		pairs =
			lappend(pairs, psprintf("%s, %s", quote_literal_cstr(((Column *) lfirst(column))->name),
									(char *) lfirst(value)));
	return psprintf("jsonb_build_object(%s)", strings_join(pairs, ", "));
}
