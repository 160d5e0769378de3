/*
 * Where a policy finds its time.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "nodes/parsenodes.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "base/period.h"
#include "base/sqltext.h"
#include "metadata/private.h"
#include "plan/indexes.h"
#include "plan/rule_sql.h"
#include "plan/rule_time.h"

#define HORIZON_YEARS 10

/* The table's native range key, if that is one column. */
Column *
rule_range_key(Oid relid)
{
	Relation table;
	PartitionKey key;
	Column *column = NULL;

	if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
		return NULL;
	table = table_open(relid, AccessShareLock);
	key = RelationGetPartitionKey(table);
	if (key->strategy == PARTITION_STRATEGY_RANGE && key->partnatts == 1 && key->partattrs[0] > 0)
		column = column_by_number(relid, key->partattrs[0]);
	table_close(table, NoLock);
	return column;
}

/*
 * The time column of a policy that names none: its one partition_by column, or else the table's
 * range key.  NULL if neither is a time.
 */
static Column *
implied_column(const Rule *rule)
{
	Column *column = list_length(rule->partition) == 1 ? linitial(rule->partition) : NULL;

	if (column != NULL &&
		(time_type_is_native(column->type) || policy_has(rule->policy, OPT_TIME_FORMAT)))
		return column;
	column = rule_range_key(rule->relid);
	return column != NULL && time_type_is_native(column->type) ? column : NULL;
}

static void
refuse_timeless(const Rule *rule, const char *option)
{
	const char *instead =
		(rule->only_where != NULL || rule->keep_if != NULL) && rule->expire_if == NULL
			? "  To remove rows by a condition at any age, use expire_if instead."
			: "";
	List *likely = NIL;
	ListCell *cell;

	foreach(cell, columns_of(rule->relid))
	{
		if (time_type_is_native(((Column *) lfirst(cell))->type))
			likely = lappend(likely, lfirst(cell));
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("%s needs time_column", option),
			likely != NIL
				? errdetail("Likely columns of %s: %s.", rule->table, columns_spelling(likely))
				: errdetail("Table %s has no date or timestamp column; its columns are: %s.",
							rule->table, columns_spelling(columns_of(rule->relid))),
			likely != NIL
				? errhint("Use time_column => %s.%s",
						  quote_literal_cstr(column_spelling(((Column *) linitial(likely))->name)),
						  instead)
				: errhint("Give time_column with time_format, such as 'epoch' or 'YYYYMMDD'.%s",
						  instead));
}

/*
 * The key that orders rows by time.  Values that sort as their times do are used as they are, so
 * that an index can serve.
 */
static OrderKey *
time_order(const Rule *rule)
{
	OrderKey *order = palloc(sizeof(OrderKey));
	bool raw = rule_sql_time_is_ordered(rule);

	order->column = palloc0(sizeof(Column));
	order->column->type = raw ? rule->time->type : TIMESTAMPTZOID;
	order->sql = raw ? rule->time->sql : rule_sql_time(rule);
	return order;
}

/*
 * Must the time be evaluated only where only_where is true, because it may fail elsewhere?  Not if
 * the table may have an index on the expression, which a guard would keep the planner from using.
 */
static bool
needs_guard(const Rule *rule)
{
	return rule->only_where != NULL && !rule->foreign && expression_may_fail(rule->time) &&
		   (!rule->time->immutable || !heaps_have_expression_index(rule->heaps));
}

void
rule_bind_time(Rule *rule)
{
	const Policy *policy = rule->policy;
	Scope scope = {rule->relid, policy->table_name, "time_column", rule->terms.as_of};
	const char *typed = policy_text(policy, OPT_TIME_COLUMN);
	Column *implied = NULL;

	if (typed == NULL && !policy_has(policy, OPT_BY_ARRIVAL) && rule->terms.supersede == NULL)
		implied = implied_column(rule);
	if (typed != NULL)
		rule->time = expression_value(&scope, typed);
	else if (implied != NULL)
		rule->time = expression_of_column(implied, rule->relid);
	rule->has_time = rule->time != NULL || policy_has(policy, OPT_BY_ARRIVAL);

	if (rule->time != NULL)
	{
		rule->time_format = time_format_make(
			policy_has(policy, OPT_TIME_FORMAT) ? policy_text(policy, OPT_TIME_FORMAT) : NULL,
			rule->time->type, psprintf("\"%s\"", implied != NULL ? implied->name : typed));
		rule_note(rule, "time_column", rule->time);
		rule->time_needs_guard = needs_guard(rule);
		if (rule->partition == NIL && rule_ranks(rule))
			rule->order = list_make1(time_order(rule));
	}
	else if (!rule->has_time && rule->terms.supersede == NULL)
	{
		if (policy_has(policy, OPT_EXPIRE_AFTER) || rule->overrides.age)
			refuse_timeless(rule, "expire_after");
		if (policy_has(policy, OPT_OVERRIDES_FROM))
			refuse_timeless(rule, "overrides_from");
		if (policy_has(policy, OPT_TIME_FORMAT))
			refuse_timeless(rule, "time_format");
	}

	rule->horizon = period_after(Max(rule->terms.as_of, GetCurrentTimestamp()),
								 &(Interval){.month = HORIZON_YEARS * MONTHS_PER_YEAR});
	rule->cutoff = NO_TIME;
	if (policy_has(policy, OPT_EXPIRE_AFTER))
		rule->cutoff = period_before(rule->terms.as_of, policy_period(policy, OPT_EXPIRE_AFTER));
}

/* The time column's name, or its expression as it was given; NULL if there is none. */
const char *
rule_time_name(const Rule *rule)
{
	if (rule->time != NULL && rule->time->column != NULL)
		return rule->time->column->name;
	return policy_text(rule->policy, OPT_TIME_COLUMN);
}
