/*
 * Listing a policy's units with the facts that a verdict needs.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/timestamp.h"

#include "base/sqltext.h"
#include "metadata/private.h"
#include "metadata/run.h"
#include "plan/exports.h"
#include "plan/key_record.h"
#include "plan/listing.h"
#include "plan/rule_archive.h"
#include "plan/rule_sql.h"
#include "plan/skipscan.h"
#include "plan/time_census.h"

/* The raw value of the row's time.  A foreign row has no identity, so a batch names it by that. */
static char *
time_value_sql(const Rule *rule)
{
	if (rule->time == NULL)
		return pstrdup("NULL::boolean");
	return psprintf("%s::%s", rule->time->sql, sql_type(rule->time_format->type, -1));
}

/*
 * The key columns of a listing, as a list of Column.  For partitions, those are their keys.  For
 * rows: the dataset's columns, those that order rows within it, and for a foreign table the raw
 * time.
 */
List *
listing_keys(const Rule *rule)
{
	List *keys;
	ListCell *cell;

	if (rule->partition != NIL)
		return rule->keys;
	keys = list_copy(rule_judged_dataset(rule));
	foreach(cell, rule->order)
		keys = lappend(keys, ((OrderKey *) lfirst(cell))->column);
	if (rule->foreign)
	{
		Column *value = palloc0(sizeof(Column));

		value->type = rule->time != NULL ? rule->time_format->type : BOOLOID;
		value->collation = rule->time != NULL ? rule->time->collation : InvalidOid;
		keys = lappend(keys, value);
	}
	return keys;
}

/*
 * The ORDER BY of a listing of rows, or "".  "1" is the time, the listing's first column.
 *
 * Where the order decides which unit stays, it is made total: a preview lists more rows than a pass
 * does, and both must break ties alike.
 */
static const char *
rows_order_sql(const Rule *rule, const List *keys, bool oldest_first)
{
	bool total = graph_order_decides(rule->graph);
	List *order = list_copy(keys);

	if ((oldest_first || total) && rule->time != NULL && rule->order == NIL)
		order = lappend(order, "1");
	if (total)
		order = lappend(order, "t.tableoid, t.ctid");
	return order != NIL ? psprintf(" ORDER BY %s", strings_join(order, ", ")) : "";
}

static bool
lists_all_rows(const Rule *rule, TimestampTz cutoff)
{
	return cutoff == NO_TIME || (rule->time_needs_guard && rule->only_where->relations != NIL);
}

/* Does listing_rows_sql() leave the undated and far-future rows to census_of_table()? */
bool
listing_omits_undated(const Rule *rule, TimestampTz cutoff)
{
	return !lists_all_rows(rule, cutoff) && census_is_partial(rule);
}

static char *
listed_times_sql(const Rule *rule, TimestampTz cutoff)
{
	if (lists_all_rows(rule, cutoff))
		return NULL;
	if (listing_omits_undated(rule, cutoff))
		return rule_sql_expired(rule, cutoff);
	return sql_or(sql_or(rule_sql_expired(rule, cutoff), rule_sql_undated(rule)),
				  rule_sql_after(rule, rule->horizon));
}

/*
 * A condition that the row has the archive's values already.  archive_set is evaluated only for
 * rows that may be due, since it may fail on others.
 */
static char *
due_at_target_sql(const Rule *rule)
{
	const char *old = "true";

	if (rule_goes_by_condition(rule))
		old = "false";
	else if (rule->cutoff != NO_TIME && !rule->has_overrides &&
			 !policy_has(rule->policy, OPT_MAX_TOTAL_ROWS))
		old = rule_sql_expired(rule, rule->cutoff);
	return psprintf(
		"CASE WHEN %s THEN false WHEN %s THEN %s WHEN %s THEN false WHEN %s THEN %s END",
		sql_or_else(rule_sql_kept(rule), "false"),
		rule->expire_if != NULL ? rule->expire_if->sql : "false", rule_at_target_sql(rule),
		sql_or_else(rule_sql_undated(rule), "false"), old, rule_at_target_sql(rule));
}

/*
 * The query that lists the rows of a row policy.
 *
 * It may leave out the rows between "cutoff" and the far future, unless "cutoff" is NO_TIME.  With
 * "only_met", it leaves out the rows that do not meet expire_if, whose subquery can then be a join.
 * "subset" is NULL, or comes from listing_subset_sql().
 */
char *
listing_rows_sql(const Rule *rule, const char *subset, TimestampTz cutoff, bool only_met,
				 bool oldest_first)
{
	const char *time = rule->time != NULL ? rule_sql_time(rule) : "NULL::timestamptz";
	char *flags = rule_sql_flag(rule_sql_keep_flags(rule), only_met ? NULL : rule_sql_unmet(rule),
								FLAG_UNMET);
	List *keys = columns_sql("t", rule_judged_dataset(rule));
	const char *order;
	char *condition = only_met ? rule_sql_scope_met(rule)
							   : rule_sql_scope_and(rule, listed_times_sql(rule, cutoff));
	ListCell *cell;

	if (rule->assignments != NIL)
		flags = rule_sql_flag(flags, due_at_target_sql(rule), FLAG_AT_TARGET);

	foreach(cell, rule->order)
		keys = lappend(keys, ((OrderKey *) lfirst(cell))->sql);
	order = rows_order_sql(rule, keys, oldest_first);

	if (rule->foreign)
	{
		keys = lappend(keys, time_value_sql(rule));
		return psprintf("SELECT %s, %s, t.tableoid, '0'::xid, '(0,0)'::tid%s%s FROM %s%s", time,
						sql_or_else(flags, "0"), keys != NIL ? ", " : "", strings_join(keys, ", "),
						rule_sql_fetched_rows(rule, condition), order);
	}
	return psprintf("SELECT %s, %s, t.tableoid, t.xmin, t.ctid%s%s FROM %s t%s%s", time,
					sql_or_else(flags, "0"), keys != NIL ? ", " : "", strings_join(keys, ", "),
					sql_or_else(subset, rule->table), sql_where(condition), order);
}

static char *
key_list(const Rule *rule)
{
	return strings_join(columns_sql("t", rule->keys), ", ");
}

/* A subquery with a row for each partition: its keys, and the facts that need all its rows read. */
static char *
group_sql(const Rule *rule, bool weigh)
{
	const char *time = "NULL::timestamptz";
	char *flags = rule_sql_held_flag(rule, NULL);
	const char *weight = rule->foreign ? "-1::bigint" : "sum(_retention.row_weight(t.xmin))";
	char *rows = rule->foreign && list_length(rule->heaps) > 1
					 ? rule_sql_fetched_rows(rule, rule_sql_scope(rule))
					 : psprintf("%s t%s", rule->table, sql_where(rule_sql_scope(rule)));

	if (!expression_reads_only(rule->time, rule->keys))
		time = psprintf("CASE WHEN NOT bool_or(%s) THEN max(%s) END",
						sql_or_else(rule_sql_undated(rule), "false"), rule_sql_known_time(rule));
	if (!expression_reads_only(rule->expire_if, rule->keys))
		flags = rule_sql_flag(flags, rule_sql_unmet(rule), FLAG_UNMET);
	if (!expression_reads_only(rule->keep_if, rule->keys))
		flags = rule_sql_flag(flags, rule_sql_kept(rule), FLAG_KEPT);
	return psprintf(
		"(SELECT %s, %s AS \"retention: time\", %s AS \"retention: flags\", count(*) AS \"retention: count\", "
		"%s AS \"retention: weight\" FROM %s GROUP BY %s)",
		key_list(rule), time,
		flags == NULL				  ? "0"
		: rule_sql_held(rule) != NULL ? rule_sql_merge_flags(flags)
									  : psprintf("bit_or(%s)", flags),
		weigh ? weight : "NULL::bigint", rows, key_list(rule));
}

/*
 * Can the partitions be listed from an index, without reading their rows?
 *
 * Holds, and a keep_if on other columns, are then left to the batches.  That is not allowed where
 * the graph has links: a unit that is wrongly taken to go would mislead the search for referencing
 * rows.
 */
static bool
keys_suffice(const Rule *rule)
{
	return rule->terms.slice.condition == NULL && !rule->foreign &&
		   graph_root(rule->graph)->forever == NULL &&
		   expression_reads_only(rule->time, rule->keys) &&
		   expression_reads_only(rule->expire_if, rule->keys) &&
		   expression_reads_only(rule->only_where, rule->keys) &&
		   ((rule_sql_held(rule) == NULL && expression_reads_only(rule->keep_if, rule->keys)) ||
			(rule->graph->links == NIL && rule->assignments == NIL));
}

/* List the partitions that the table has, as (time, flags, rows, weight, k1, k2, ...). */
static Store *
list_stored(const Rule *rule, PassPlan *plan, bool count, bool weigh)
{
	Store *keys =
		!count && !weigh && keys_suffice(rule) ? skip_scan(rule->heaps, rule->keys) : NULL;
	Statement *statement = statement_create();
	const char *time = "t.\"retention: time\"";
	char *flags = "t.\"retention: flags\"";
	const char *source;
	Store *listed;

	plan->counted = keys == NULL;
	if (keys == NULL)
		source = group_sql(rule, weigh);
	else
		source = psprintf(
			"(SELECT %s *, NULL::timestamptz AS \"retention: time\", 0 AS \"retention: flags\", "
			"NULL::bigint AS \"retention: count\", NULL::bigint AS \"retention: weight\" FROM %s t%s)",
			list_length(rule->heaps) > 1 ? "DISTINCT" : "", statement_source(statement, keys),
			sql_where(rule_sql_scope(rule)));
	if (rule->time != NULL && expression_reads_only(rule->time, rule->keys))
		time = rule_sql_time(rule);
	if (expression_reads_only(rule->expire_if, rule->keys))
		flags = rule_sql_flag(flags, rule_sql_unmet(rule), FLAG_UNMET);
	if (expression_reads_only(rule->keep_if, rule->keys))
		flags = rule_sql_flag(flags, rule_sql_kept(rule), FLAG_KEPT);
	listed = statement_store(
		statement,
		psprintf(
			"SELECT * FROM (SELECT %s, %s, t.\"retention: count\", t.\"retention: weight\", %s FROM %s t) "
			"p (time, flags, rows, weight, %s)",
			time, flags, key_list(rule), source, units_key_names(rule->keys)));
	store_close(keys);
	return listed;
}

/*
 * Join the table's partitions with the policy's stored runs, giving one row for each key.  The
 * column "stored" is false for a run that has no rows in the table.
 */
static Store *
merge_runs(const Rule *rule, Store *stored, Store *exported)
{
	Statement *statement = statement_create();
	Store *runs = runs_store(rule->policy->name);
	char *keys = units_key_names(rule->keys);
	List *values;
	char *record = key_record_sql("r.key", rule->keys, &values);
	const char *scope = expression_reads_only(rule->only_where, rule->keys)
							? rule_sql_scope(rule)
							: sql_and(rule->terms.supersede, rule->terms.slice.condition);
	Store *merged = key_query(
		rule, "a stored run", statement,
		psprintf(
			"SELECT bool_or(stored) AS stored, max(time) AS time, bit_or(flags) AS flags, "
			"max(rows) AS rows, max(weight) AS weight, min(run) AS run, max(at) AS at, "
			"bool_or(recorded) AS recorded, max(verdict) AS verdict, max(checksum) AS checksum, %s "
			"FROM (SELECT true, time, flags, rows, weight, NULL::bigint, NULL::timestamptz, false, "
			"NULL::text, NULL::bigint, %s FROM %s UNION ALL "
			"SELECT false, NULL, (r.id IN (SELECT id FROM %s))::int * %d, NULL, NULL, r.id, r.at, r.recorded, "
			"r.verdict_reason, r.verdict_checksum, %s FROM %s r, %s%s) "
			"a (stored, time, flags, rows, weight, run, at, recorded, verdict, checksum, %s) GROUP BY %s",
			keys, keys, statement_source(statement, stored), statement_source(statement, exported),
			FLAG_EXPORTED, strings_join(values, ", "), statement_source(statement, runs), record,
			scope == NULL ? "" : psprintf(" WHERE (SELECT %s FROM (SELECT k.*) t)", scope), keys,
			keys));

	store_close(runs);
	return merged;
}

/* Make the stored runs match the table.  Returns true if there are new ones. */
static bool
update_runs(const Rule *rule, Store *merged)
{
	Statement *statement = statement_create();
	char *source = statement_source(statement, merged);
	Store *found = statement_store(
		statement, psprintf("SELECT run AS id FROM %s WHERE NOT stored AND NOT recorded", source));
	bool arrivals = false;

	if (found->count > 0)
		runs_forget(found);
	store_close(found);
	if (policy_notes_arrivals(rule->policy))
	{
		found = statement_store(statement, psprintf("SELECT %s FROM %s u WHERE run IS NULL",
													units_keys_sql(rule), source));
		arrivals = found->count > 0;
		if (arrivals)
			runs_note_arrivals(rule->policy->name, found);
		store_close(found);
	}
	return arrivals;
}

/*
 * Turn the result of merge_runs() into a listing.  A run without rows gets FLAG_UNMET, since
 * expire_if cannot be true of it.
 */
static char *
with_runs_sql(const Rule *rule, const char *source)
{
	const char *time = "NULL::timestamptz";

	if (policy_has(rule->policy, OPT_BY_ARRIVAL))
		time = psprintf("coalesce(at, %s)", sql_time(GetCurrentTimestamp()));
	else if (rule->has_time)
		time = "CASE WHEN stored THEN time ELSE at END";
	return psprintf(
		"SELECT %s AS time, flags | (weight <> checksum IS TRUE)::int * %d | (NOT stored)::int * %d, "
		"CASE WHEN stored THEN rows ELSE 0 END, run, verdict, %s FROM %s WHERE stored OR recorded",
		time, FLAG_REWRITTEN, FLAG_UNMET, units_key_names(rule->keys), source);
}

/*
 * List the partitions of a partition policy.  Their rows are counted if "count" is set, and may be
 * if it is not; plan->counted says which.
 */
Store *
listing_partitions(const Rule *rule, PassPlan *plan, bool count)
{
	RunUse runs = runs_in_use(rule->policy->name);
	Store *source = list_stored(rule, plan, count, runs.started);
	Statement *statement = statement_create();
	int split = list_length(rule->dataset);
	List *order = NIL;
	char *sql;
	Store *listed;

	if (runs.any || policy_notes_arrivals(rule->policy))
	{
		Store *stored = source;
		Store *exported = exports_standing(rule);

		source = merge_runs(rule, stored, exported);
		if (plan->purpose == PLAN_TO_APPLY && update_runs(rule, source))
		{
			store_close(source);
			source = merge_runs(rule, stored, exported);
		}
		store_close(stored);
		store_close(exported);
		sql = with_runs_sql(rule, statement_source(statement, source));
	}
	else
		sql = psprintf("SELECT time, flags, rows, NULL::bigint, NULL::text, %s FROM %s",
					   units_key_names(rule->keys), statement_source(statement, source));

	for (int i = 0; i < list_length(rule->keys); i++)
		order = lappend(order, psprintf("%sk%d%s", i == split ? "1, " : "", i + 1,
										i >= split ? " NULLS FIRST" : ""));
	listed = statement_store(statement, psprintf("%s ORDER BY %s", sql, strings_join(order, ", ")));
	store_close(source);
	return listed;
}
