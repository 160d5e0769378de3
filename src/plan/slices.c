/*
 * Planning a table part by part, when its whole plan finds no temporary space.
 *
 * A slice has whole units, and its plan takes none that the whole plan would keep:
 *
 * - A unit that has keep_last newer ones in the slice has them in the table.
 * - A unit outside the slice is not due, so it keeps what it references.
 * - The size rule acts only in a span of time of a single dataset.  It counts no earlier row, so it
 *   stops sooner than in the whole plan, if anything.
 *
 * The queries here are plain aggregates, which need no temporary space.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "base/role.h"
#include "base/sqltext.h"
#include "base/statement.h"
#include "metadata/private.h"
#include "plan/rule_sql.h"
#include "plan/slices.h"

Slice
slice_whole(void)
{
	return (Slice){{PG_INT64_MIN, PG_INT64_MIN, PG_INT64_MIN},
				   {PG_INT64_MAX, PG_INT64_MAX, PG_INT64_MAX}};
}

static bool
is_cut(const Slice *slice, SliceAxis axis)
{
	return slice->low[axis] != PG_INT64_MIN || slice->high[axis] != PG_INT64_MAX;
}

/*
 * A hash of these columns of "t"; NULL if none can be hashed.  Columns with a nondeterministic
 * collation are left out.  Equal keys get equal hashes, also when they are read from a stored run.
 */
static char *
hash_sql(const List *columns)
{
	List *values = NIL;
	ListCell *cell;

	foreach(cell, columns)
	{
		const Column *column = lfirst(cell);

		if (OidIsValid(lookup_type_cache(column->type, TYPECACHE_HASH_PROC)->hash_proc) &&
			(!OidIsValid(column->collation) || get_collation_isdeterministic(column->collation)))
			values = lappend(values, column_sql("t", column));
	}
	return values != NIL ? psprintf("hash_record(ROW(%s))", strings_join(values, ", ")) : NULL;
}

/* The value of a row "t" on this axis; NULL if the rule's units cannot be divided along it. */
static const char *
axis_sql(const Rule *rule, SliceAxis axis)
{
	if (axis == AXIS_DATASET)
		return rule_ranks(rule) ? hash_sql(rule->dataset) : NULL;
	if (axis == AXIS_UNIT)
		return rule->partition != NIL ? hash_sql(rule->partition) : "hashtid(t.ctid)";
	return rule->partition == NIL && rule->time != NULL && !rule->time_needs_guard
			   ? rule_sql_time(rule)
			   : NULL;
}

static char *
range_sql(const Rule *rule, const Slice *slice, SliceAxis axis)
{
	const char *value = axis_sql(rule, axis);
	int64 low = slice->low[axis];
	int64 high = slice->high[axis];
	char *above = NULL;
	char *below = NULL;

	if (!is_cut(slice, axis) || value == NULL)
		return NULL;
	if (low != PG_INT64_MIN)
		above = psprintf("%s > %s", value,
						 axis == AXIS_TIME ? sql_time(low) : psprintf(INT64_FORMAT, low));
	if (high != PG_INT64_MAX)
		below = psprintf("%s <= %s", value,
						 axis == AXIS_TIME ? sql_time(high) : psprintf(INT64_FORMAT, high));
	return above != NULL ? sql_and(above, below) : sql_or(below, psprintf("%s IS NULL", value));
}

static char *
slice_sql(const Rule *rule, const Slice *slice)
{
	char *condition = NULL;

	for (SliceAxis axis = 0; axis < AXIS_COUNT; axis++)
		condition = sql_and(condition, range_sql(rule, slice, axis));
	return condition;
}

/*
 * Would stop_above_percent allow the pass even if every expired row were due?  No slice's plan
 * knows the share of the whole table, so this bound stands in for it.
 */
static bool
share_is_small(const Rule *rule)
{
	Datum limit = rule->policy->options[OPT_STOP_ABOVE_PERCENT].value;

	if (rule->time == NULL || rule->cutoff == NO_TIME || rule->has_overrides ||
		policy_has(rule->policy, OPT_MAX_TOTAL_ROWS) || policy_has(rule->policy, OPT_EXPORT_ONLY))
		return false;
	return statement_int(
			   NULL,
			   psprintf("SELECT (count(*) FILTER (WHERE %s) * 100.0 <= %s * count(*))::integer "
						"FROM %s t%s",
						rule_sql_expired(rule, rule->cutoff),
						DatumGetCString(DirectFunctionCall1(numeric_out, limit)), rule->table,
						sql_where(rule_sql_scope(rule)))) != 0;
}

/*
 * May this rule be planned in slices?  "share_checked" says that a whole plan of this pass has
 * already passed stop_above_percent.
 */
bool
slices_are_possible(const Rule *rule, bool share_checked)
{
	if (rule->foreign || rule->terms.narrow != NULL)
		return false;
	return share_checked || !policy_has(rule->policy, OPT_STOP_ABOVE_PERCENT) ||
		   share_is_small(rule);
}

static bool
split_along(const Rule *rule, Slice *slice, Slice *rest, SliceAxis axis)
{
	const char *value = axis_sql(rule, axis);
	char *rows = sql_and(rule_sql_scope(rule), slice_sql(rule, slice));
	Rows *ends;
	int64 least;
	int64 greatest;

	if (value == NULL)
		return false;
	if (axis == AXIS_TIME)
		rows = sql_and(rows, psprintf("isfinite(%s)", value));
	ends = statement_rows(NULL, psprintf("SELECT min(%s), max(%s) FROM %s t%s", value, value,
										 rule->table, sql_where(rows)));
	least = rows_int(ends, 0, 0);
	greatest = rows_int(ends, 0, 1);
	if (least == greatest)
		return false;
	*rest = *slice;
	slice->high[axis] = rest->low[axis] =
		least + (int64) (((uint64) greatest - (uint64) least) / 2);
	return true;
}

/*
 * Halve the slice: it keeps the first half, and "rest" gets the second.  False if it cannot be
 * split.
 */
bool
slice_split(const Rule *rule, Slice *slice, Slice *rest)
{
	for (SliceAxis axis = 0; axis < AXIS_COUNT; axis++)
	{
		if (split_along(rule, slice, rest, axis))
			return true;
	}
	return false;
}

/* Does the slice's plan take every unit of the slice that the whole plan would? */
bool
slice_is_exact(const Rule *rule, const Slice *slice)
{
	if (rule->graph->interdependent || policy_has(rule->policy, OPT_MAX_TOTAL_ROWS))
		return false;
	return !rule_ranks(rule) || !(is_cut(slice, AXIS_TIME) || is_cut(slice, AXIS_UNIT));
}

/* The fewest rows that any dataset of the slice has after this time, and up to now. */
static int64
count_after(const Rule *rule, const Slice *slice, TimestampTz time)
{
	char *value = rule_sql_time(rule);
	List *keys = columns_sql("t", rule->dataset);
	int level = settings_push();
	int64 count;

	(void) set_config_option("enable_sort", "off", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
							 true, 0, false);
	count = statement_int(
		NULL,
		psprintf("SELECT coalesce(min(n), 0) FROM (SELECT count(*) FILTER (WHERE %s > %s AND "
				 "%s <= %s) AS n FROM %s t%s GROUP BY (%s)) d",
				 value, sql_time(time), value, sql_time(GetCurrentTimestamp()), rule->table,
				 sql_where(sql_and(rule_sql_scope(rule), range_sql(rule, slice, AXIS_DATASET))),
				 strings_join(keys, ", ")));
	settings_pop(level);
	return count;
}

/* The rule to plan the slice with.  Batches go by the rule itself, which sees the whole table. */
const Rule *
slice_rule(const Rule *rule, const Slice *slice)
{
	Rule *copy = palloc(sizeof(Rule));
	SliceTerms *terms = &copy->terms.slice;
	TimestampTz end = slice->high[AXIS_TIME];
	bool timed = is_cut(slice, AXIS_TIME) && axis_sql(rule, AXIS_TIME) != NULL;

	*copy = *rule;
	terms->condition = slice_sql(rule, slice);
	terms->unsized =
		terms->condition != NULL &&
		(!timed || rule->dataset != NIL || is_cut(slice, AXIS_UNIT) || rule->assignments != NIL);

	/* Expired rows do not count: they will go, so the size rule must not make room for them. */
	if (policy_has(rule->policy, OPT_MAX_TOTAL_ROWS) && rule->cutoff != NO_TIME)
		end = Max(end, rule->cutoff);
	if (timed && end != PG_INT64_MAX && rule_ranks(rule))
		terms->newer_rows = count_after(rule, slice, end);
	return copy;
}
