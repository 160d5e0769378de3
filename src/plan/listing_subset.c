/*
 * Listing only the rows that keep_last and expire_after together need.
 *
 * A row that has not expired stays in any case, and matters only as one of its dataset's newest N.
 * So with an index on the dataset and the time, a pass with little to do reads little.
 */
#include "postgres.h"

#include "base/sqltext.h"
#include "metadata/private.h"
#include "plan/holds.h"
#include "plan/indexes.h"
#include "plan/listing_subset.h"
#include "plan/rule_sql.h"
#include "plan/skipscan.h"

static bool
reads_columns(const Expression *expression)
{
	return expression == NULL || !expression->whole_row;
}

static bool
suits(const Rule *rule)
{
	bool suits =
		rule->partition == NIL && rule->dataset != NIL && rule->cutoff != NO_TIME &&
		policy_has(rule->policy, OPT_KEEP_LAST) && !policy_has(rule->policy, OPT_MAX_TOTAL_ROWS) &&
		!rule->has_overrides && rule->expire_if == NULL && !rule->foreign &&
		rule->assignments == NIL && rule->time->column != NULL &&
		columns_position(rule->dataset, rule->time->column->name) < 0 &&
		rule_sql_time_is_ordered(rule) && !rule->reads_other_rows && rule->terms.readable == NULL &&
		reads_columns(rule->only_where) && reads_columns(rule->keep_if);
	ListCell *cell;

	foreach(cell, rule->graph->holds)
		suits &= reads_columns(((HoldTest *) lfirst(cell))->condition);
	return suits &&
		   heaps_are_indexed(rule->heaps, lappend(list_copy(rule->dataset), rule->time->column));
}

static bool
has_nulls(Store *keys)
{
	while (store_next(keys))
	{
		if (memchr(keys->row->tts_isnull, true, keys->desc->natts) != NULL)
			return true;
	}
	return false;
}

/* The rows of the dataset "d" that the policy counts, and that meet the condition. */
static char *
rows_sql(const Rule *rule, const char *condition)
{
	char *match = rule_sql_scope_and(rule, condition);
	ListCell *cell;

	foreach(cell, rule->dataset)
		match = sql_and(column_has_sql(lfirst(cell), column_sql("d", lfirst(cell))), match);
	return psprintf("SELECT t.tableoid, t.xmin, t.ctid, t.* FROM %s t WHERE %s", rule->table,
					match);
}

/*
 * A subquery to list instead of the policy's table, with just the rows that the verdict needs.  It
 * is bound to "statement".  NULL if the whole table must be listed.
 */
char *
listing_subset_sql(const Rule *rule, Statement *statement)
{
	Store *datasets = suits(rule) ? skip_scan(rule->heaps, rule->dataset) : NULL;
	char *expired;
	List *parts;

	if (datasets == NULL || has_nulls(datasets))
		return NULL;
	expired = rows_sql(rule, rule_sql_expired(rule, rule->cutoff));
	parts = list_make3(
		expired, rows_sql(rule, sql_or(rule_sql_undated(rule), rule_sql_far_future(rule))),
		psprintf("(SELECT * FROM (%s ORDER BY %s DESC LIMIT " INT64_FORMAT ") n WHERE EXISTS (%s))",
				 rows_sql(rule, sql_and(rule_sql_ranked(rule),
										psprintf("NOT %s", rule_sql_expired(rule, rule->cutoff)))),
				 rule->time->sql, policy_int(rule->policy, OPT_KEEP_LAST), expired));
	return psprintf("(SELECT t.* FROM (SELECT DISTINCT * FROM %s) d, LATERAL (%s OFFSET 0) t)",
					statement_source(statement, datasets), strings_join(parts, " UNION ALL "));
}
