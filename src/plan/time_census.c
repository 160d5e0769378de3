/*
 * Counting the rows whose time a rule cannot go by: those that are undated, or far in the future.
 *
 * The caller has entered the policy's role, and the rule has a time column.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "plan/indexes.h"
#include "plan/rule_sql.h"
#include "plan/time_census.h"

#define SAMPLE_ROWS 1000
#define UUIDS_AT_EACH_END 100
#define SMALL_TABLE_BLOCKS 32

/* A RowCallback for (value, rows). */
static void
count_value(TupleTableSlot *row, void *arg)
{
	TimeCensus *census = arg;
	int64 rows = DatumGetInt64(row->tts_values[1]);
	TimeSpan span;
	TimeClass class = row->tts_isnull[0]
						  ? TIME_PLACEHOLDER
						  : time_format_classify(census->format, row->tts_values[0], &span);

	census->rows += rows;
	census->undated += class != TIME_DATED ? rows : 0;
	census->unreadable += class == TIME_UNREADABLE ? rows : 0;
	if (class == TIME_DATED && span.end > census->horizon &&
		(span.end != DT_NOEND || census->ranks))
		tally_merge(&census->future, &(Tally){rows, rows, true, span.end, span.end});
}

static TimeCensus
count_values(const Rule *rule, Statement *statement, const char *sql)
{
	TimeCensus census = {
		.format = rule->time_format, .horizon = rule->horizon, .ranks = rule_ranks(rule)};
	Store *values = statement_store(statement, sql);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "retention census", ALLOCSET_SMALL_SIZES);

	while (store_next(values))
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		count_value(values->row, &census);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	store_close(values);
	return census;
}

static bool
is_indexed(const Rule *rule)
{
	return !rule->foreign && rule->time->column != NULL && rule_sql_time_is_indexable(rule) &&
		   heaps_are_indexed(rule->heaps, list_make1(rule->time->column));
}

static bool
is_small(const Rule *rule)
{
	int64 blocks = 0;
	ListCell *cell;

	foreach(cell, rule->heaps)
		blocks += relation_blocks(lfirst_oid(cell));
	return blocks <= SMALL_TABLE_BLOCKS;
}

/*
 * Does census_of_table() look only at the ends of the index?  It does for a large table with an
 * index on UUIDs: no index finds those of other versions, and the table is not read just to count
 * them.
 */
bool
census_is_partial(const Rule *rule)
{
	return rule->time_format->kind == TIME_UUIDV7 && rule->terms.readable == NULL &&
		   is_indexed(rule) && !is_small(rule);
}

static char *
uuid_end_sql(const Rule *rule, TimestampTz time, bool after)
{
	return psprintf("(SELECT %s, 1::bigint FROM %s t WHERE %s ORDER BY 1 %s LIMIT %d)",
					rule->time->sql, rule->table,
					rule_sql_scope_and(rule, rule_sql_uuid_side(rule, time, after)),
					after ? "DESC" : "ASC", UUIDS_AT_EACH_END);
}

/*
 * Count among the first and last entries of the index.  Nearly all UUIDs of other versions sort
 * before the cutoff or after today.
 */
static TimeCensus
count_ends_of_index(const Rule *rule, TimestampTz cutoff)
{
	Statement *statement = statement_create();
	TimeCensus census;

	statement->access = ACCESS_INDEX;
	census = count_values(
		rule, statement,
		psprintf("%s UNION ALL %s UNION ALL SELECT NULL, count(*) FROM %s t WHERE %s",
				 uuid_end_sql(rule, cutoff, false),
				 uuid_end_sql(rule, Max(rule->terms.as_of, GetCurrentTimestamp()), true),
				 rule->table, rule_sql_scope_and(rule, psprintf("%s IS NULL", rule->time->sql))));
	census.partial = true;
	return census;
}

/* Count the table's undated and far-future rows, for a pass that reads only up to this cutoff. */
TimeCensus
census_of_table(const Rule *rule, TimestampTz cutoff)
{
	char *condition;

	if (census_is_partial(rule))
		return count_ends_of_index(rule, cutoff);
	condition = sql_or(rule_sql_undated(rule), rule_sql_far_future(rule));
	return count_values(rule, NULL,
						psprintf("SELECT %s, count(*) FROM %s t WHERE %s GROUP BY 1",
								 rule->time->sql, rule->table,
								 rule_sql_scope_and(rule, condition)));
}

/*
 * Classify a plan's undated units.  Only "unreadable" and "partial" of the result can be relied on.
 */
TimeCensus
census_of_plan(const Rule *rule, const PassPlan *plan)
{
	Statement *statement = statement_create();

	if (rule->time_format->kind == TIME_NATIVE)
		return (TimeCensus){0};
	if (rule->partition == NIL || !expression_reads_only(rule->time, rule->keys))
	{
		TimeCensus census = census_of_table(rule, rule->cutoff);

		census.partial &= plan->omits_undated;
		return census;
	}
	return count_values(rule, statement,
						psprintf("SELECT %s, 1::bigint FROM %s WHERE u.reason = %d",
								 rule->time->sql,
								 units_as_rows_sql(rule, statement_source(statement, plan->units)),
								 REASON_UNDATED));
}

/* Classify the times of the first SAMPLE_ROWS rows that the table gives. */
TimeCensus
census_of_sample(const Rule *rule)
{
	return count_values(rule, NULL,
						psprintf("SELECT %s, 1::bigint FROM %s t%s LIMIT %d", rule->time->sql,
								 rule->table, sql_where(rule_sql_scope(rule)), SAMPLE_ROWS));
}

/* Has any row a time?  An index is read from its new end, where no purge has left dead entries. */
bool
census_finds_dated_row(const Rule *rule)
{
	Statement *statement = statement_create();
	bool indexed = rule->terms.readable == NULL && is_indexed(rule);
	char *dated = rule_sql_dated(rule);

	if (rule->time_format->kind == TIME_UUIDV7)
		dated = sql_and(rule_sql_uuid_side(rule, GetCurrentTimestamp(), false), dated);
	statement->access = indexed ? ACCESS_INDEX : ACCESS_ANY;
	return statement_run(
			   statement,
			   psprintf("SELECT FROM %s t WHERE %s%s LIMIT 1", rule->table,
						rule_sql_scope_and(
							rule, sql_and(psprintf("%s IS NOT NULL", rule->time->sql), dated)),
						indexed ? psprintf(" ORDER BY %s DESC", rule->time->sql) : ""),
			   NULL, NULL) > 0;
}
