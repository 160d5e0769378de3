/*
 * keep_last as a cutoff, so that a capped log can be swept.
 *
 * Where the whole table is one dataset, the rows that go are those before the oldest of the newest
 * N, and the time's index finds that one.  It is found again whenever rows may have been deleted or
 * updated by others, and the cutoff never moves forward.
 *
 * On a busy server, a margin of older rows is counted too.  A batch that starts before the margin
 * leaves N newer rows, as long as others cannot have removed more than the rest of the margin.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "base/sqltext.h"
#include "base/statement.h"
#include "exec/sweep_floor.h"
#include "metadata/private.h"
#include "plan/indexes.h"
#include "plan/rule_sql.h"

/* Counting this many rows again takes longer than watching the WAL. */
#define COSTLY_ROWS 50000

/* The margin is a batch, and one row for this many that are kept. */
#define KEPT_PER_MARGIN_ROW 16

/*
 * Can this rule's keep_last be turned into a cutoff?  The time must be an indexed timestamptz: the
 * cutoff is one microsecond before the oldest kept row, which is exact only for an instant.
 */
bool
sweep_floor_suits(const Rule *rule)
{
	return policy_has(rule->policy, OPT_KEEP_LAST) && rule->dataset == NIL &&
		   rule->terms.narrow == NULL && rule->time != NULL && rule->time->column != NULL &&
		   rule->time_format->type == TIMESTAMPTZOID &&
		   get_rel_relkind(rule->relid) == RELKIND_RELATION && list_length(rule->heaps) == 1 &&
		   heaps_are_indexed(rule->heaps, list_make1(rule->time->column));
}

/* The times of the rows that meet the condition, newest first, from this place on. */
static Rows *
newest_times(const Rule *rule, const char *condition, int64 skipped, int count)
{
	Statement *statement = statement_create();

	statement->access = ACCESS_INDEX;
	return statement_rows(
		statement,
		psprintf("SELECT %s::timestamptz FROM %s t WHERE %s ORDER BY %s DESC OFFSET " INT64_FORMAT
				 " LIMIT %d",
				 rule->time->sql, rule->table, rule_sql_scope_and(rule, condition), rule->time->sql,
				 skipped, count));
}

/*
 * The times of the last row that is kept, and of the next one.  Placeholders are older than all
 * but the rarest rows, so the first try does without testing each row for them.
 */
static Rows *
last_kept_times(const Rule *rule)
{
	int64 skipped = policy_int(rule->policy, OPT_KEEP_LAST) - 1;
	Rows *last = newest_times(rule, psprintf("%s <= %s", rule->time->sql, sql_time(rule->horizon)),
							  skipped, 2);

	if (last->count < 2 || rows_int(last, 1, 0) > AFTER_PLACEHOLDERS)
		return last;
	return newest_times(rule, rule_sql_ranked(rule), skipped, 2);
}

static void
find_floor(const Rule *rule, SweepFloor *floor)
{
	Rows *last;
	TimestampTz oldest_kept;

	if (!floor->found)
		floor->cutoff = rule->cutoff != NO_TIME ? rule->cutoff : DT_NOEND;
	floor->found = true;
	floor->margin_sought = false;
	/* With nothing expired, there is no need to count. */
	last = rule->cutoff == NO_TIME ||
				   newest_times(rule, rule_sql_expired(rule, floor->cutoff), 0, 1)->count > 0
			   ? last_kept_times(rule)
			   : NULL;
	if (last == NULL || last->count < 2)
	{
		floor->cutoff = NO_TIME;
		return;
	}
	oldest_kept = floor->oldest_kept = rows_int(last, 0, 0);
	floor->splits_tie |=
		rule->order_is_total && oldest_kept <= floor->cutoff && rows_int(last, 1, 0) == oldest_kept;
	floor->cutoff = oldest_kept == DT_NOBEGIN ? NO_TIME : Min(floor->cutoff, oldest_kept - 1);
}

static void
recheck_floor(Work *work, SweepFloor *floor)
{
	if (!recheck_begin(work, &floor->recheck, false))
		return;
	find_floor(work->rule, floor);
	recheck_end(&floor->recheck);
}

/* Stopping at "from" keeps the search away from all the rows that the sweep has deleted. */
static TimestampTz
find_margin(const Rule *rule, const SweepFloor *floor, const char *from, int64 rows)
{
	const char *time = rule->time->sql;
	Rows *last = newest_times(rule,
							  psprintf("%s AND %s >= %s AND %s < %s", rule_sql_ranked(rule), time,
									   from, time, sql_time(floor->oldest_kept)),
							  rows - 1, 1);

	return last->count > 0 ? rows_int(last, 0, 0) : NO_TIME;
}

static bool
margin_covers_batch(Work *work, SweepFloor *floor, const char *from)
{
	const Policy *policy = work->rule->policy;
	int64 rows = policy_int(policy, OPT_KEEP_LAST) / KEPT_PER_MARGIN_ROW +
				 policy_int(policy, OPT_BATCH_ROWS);

	if (from[0] == '\0' || !floor->recheck.watched || work_is_quiet(work, floor->recheck.stamp))
		return false;
	if (!floor->margin_sought)
		floor->margin_start = find_margin(work->rule, floor, from, rows);
	floor->margin_sought = true;
	return floor->margin_start != NO_TIME &&
		   statement_int(NULL, psprintf("SELECT (%s <= %s)::integer", from,
										sql_time(floor->margin_start))) != 0 &&
		   recheck_removed_at_most(work, &floor->recheck, rows - work->budget);
}

/*
 * The cutoff for the next batch, or NO_TIME if no row may go.  Call it once in a step that deletes
 * nothing, and then before each batch.  "from" is the time, as a constant, at which that batch will
 * go on through the index; it is empty if the batch may take other rows than the oldest.
 */
TimestampTz
sweep_floor_cutoff(Work *work, SweepFloor *floor, const char *from)
{
	Assert(sweep_floor_suits(work->rule));
	if (!floor->found && policy_int(work->rule->policy, OPT_KEEP_LAST) > COSTLY_ROWS)
	{
		floor->recheck.costly = true;
		recheck_start_watch(work);
		PushActiveSnapshot(GetTransactionSnapshot());
		recheck_floor(work, floor);
		PopActiveSnapshot();
	}
	else if (!floor->found || (floor->cutoff != NO_TIME && !margin_covers_batch(work, floor, from)))
		recheck_floor(work, floor);
	return floor->cutoff;
}
