/*
 * What is checked again, on fresh data, before a unit's first batch.
 *
 * A partition's own rows are judged by the queue, and a row that is still the version that was
 * planned needs no second look.  That leaves what depends on other rows.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "base/sqltext.h"
#include "exec/rejudge.h"
#include "exec/row_set.h"
#include "metadata/run.h"
#include "plan/causes.h"
#include "plan/exports.h"
#include "plan/indexes.h"
#include "plan/rule_sql.h"

/* A condition that "t" does not sort before the keeper "u", by the order's keys from "place" on. */
static char *
not_before_sql(const Rule *rule, int place)
{
	const OrderKey *key = list_nth(rule->order, place);
	Oid type = key->column->type;
	Oid less = column_less_than(key->column);
	char *keeper = psprintf("u.k%d", list_length(rule->dataset) + place + 1);
	char *not_before = sql_operator(key->sql, type, get_negator(less), keeper, type);

	if (place + 1 == list_length(rule->order))
		return not_before;
	return sql_and(not_before,
				   sql_or(sql_operator(key->sql, type, get_commutator(less), keeper, type),
						  not_before_sql(rule, place + 1)));
}

/*
 * A condition that spares the planner the leaves that are older than all these keepers, or NULL.
 * The margin covers any change of the zone's offset.
 */
static char *
recent_rows_sql(const Rule *rule, const char *keepers, Statement *statement)
{
	Rows *oldest;

	if (get_rel_relkind(rule->relid) != RELKIND_PARTITIONED_TABLE || rule->time == NULL ||
		!rule_sql_time_is_ordered(rule))
		return NULL;
	oldest = statement_rows(
		statement,
		psprintf("SELECT min(time) FROM %s u HAVING bool_and(isfinite(time) IS TRUE AND time > %s)",
				 keepers, sql_time(AFTER_PLACEHOLDERS)));
	return oldest->count > 0 ? rule_sql_after(rule, rows_int(oldest, 0, 0) - 2 * USECS_PER_DAY)
							 : NULL;
}

static char *
short_datasets_sql(const Rule *rule, const char *keepers, const char *recent, int pattern)
{
	char *these = psprintf("(SELECT * FROM %s u WHERE u.nulls = %d)", keepers, pattern);
	char *counted;

	if (rule->partition != NIL)
		return psprintf(
			"SELECT u.dataset FROM %s u WHERE NOT EXISTS (SELECT FROM %s t WHERE %s)", these,
			rule->table,
			sql_and(units_match_sql(rule->keys, pattern), rule_sql_scope_and(rule, recent)));
	counted = sql_and(
		units_match_sql(rule->dataset, pattern),
		rule_sql_scope_and(
			rule, sql_and(sql_and(not_before_sql(rule, 0), rule_sql_ranked(rule)), recent)));
	return psprintf("(SELECT u.dataset FROM %s u EXCEPT SELECT u.dataset FROM %s u JOIN %s t ON %s "
					"GROUP BY u.dataset, u.rows HAVING count(*) >= u.rows)",
					these, these, rule->table, counted);
}

/*
 * The numbers of the datasets, in order, that have lost a unit which keep_last counted.
 * "datasets" is a condition on "dataset", bound to "statement".
 */
Rows *
rejudge_short_datasets(const Rule *rule, const PassPlan *plan, const char *datasets,
					   Statement *statement)
{
	char *keepers = psprintf("(SELECT * FROM %s WHERE %s)",
							 statement_source(statement, plan->keepers), datasets);
	char *recent = recent_rows_sql(rule, keepers, statement);
	List *branches = NIL;
	ListCell *cell;

	foreach(cell, plan->patterns)
		branches = lappend(branches, short_datasets_sql(rule, keepers, recent, lfirst_int(cell)));
	return statement_rows(statement, psprintf("SELECT DISTINCT * FROM (%s) s ORDER BY 1",
											  strings_join(branches, " UNION ALL ")));
}

/* Has no pass removed any part of the unit yet? */
static bool
is_whole(const Pending *pending)
{
	return !pending->unit.started && !pending->under_way;
}

/* Keep the units whose dataset has lost a unit that keep_last counted.  False if there is none. */
bool
rejudge_keepers(const Rule *rule, const PassPlan *plan, const List *units)
{
	Statement *statement = statement_create();
	ArrayBuildState *datasets = initArrayResult(INT8OID, CurrentMemoryContext, false);
	const List *keys = rule->partition != NIL ? rule->keys : rule->dataset;
	int64 previous = 0;
	Rows *failing;
	ListCell *cell;

	foreach(cell, units)
	{
		const Pending *pending = lfirst(cell);

		if (!is_whole(pending) || pending->unit.dataset == previous)
			continue;
		previous = pending->unit.dataset;
		accumArrayResult(datasets, Int64GetDatum(previous), false, INT8OID, CurrentMemoryContext);
	}
	if (datasets->nelems == 0)
		return false;

	/*
	 * The planner cannot tell how few keepers these are, and would read the table for each batch.
	 */
	if (keys != NIL && !rule->reads_other_rows && !rule->foreign &&
		heaps_are_indexed(rule->heaps, keys))
		statement->access = ACCESS_INDEX;
	failing = rejudge_short_datasets(
		rule, plan,
		psprintf("dataset = ANY (%s)",
				 statement_bind(statement, INT8ARRAYOID,
								makeArrayResult(datasets, CurrentMemoryContext))),
		statement);
	foreach(cell, failing->count > 0 ? units : NIL)
	{
		Pending *pending = lfirst(cell);

		if (is_whole(pending) && rows_search(failing, pending->unit.dataset) >= 0)
			pending->unit.reason = REASON_KEEP_LAST;
	}
	return failing->count > 0;
}

/* Why a unit with these flags stays, or REASON_NONE.  Names its hold in the ledger. */
Reason
rejudge_flags(const Work *work, int64 flags)
{
	if ((flags & (FLAG_REWRITTEN | FLAG_UNMET)) != 0)
		return REASON_NOT_EXPIRED;
	if ((flags & FLAG_KEPT) != 0)
		return REASON_KEEP_IF;
	if ((flags & FLAG_HELD) == 0)
		return (flags & FLAG_OVERRIDDEN) != 0 ? REASON_CHANGED : REASON_NONE;
	ledger_name_cause(work->ledger, REASON_HOLD, cause_of_flags(flags));
	return REASON_HOLD;
}

static bool
is_as_old(const Unit *unit, Datum time, bool isnull)
{
	return !unit->dated || (!isnull && DatumGetTimestampTz(time) <= unit->time);
}

/* A RowCallback for rejudge_items().  Columns: tag, in scope, time, flags. */
static void
judge_row(TupleTableSlot *row, void *arg)
{
	const Batch *batch = arg;
	BatchItem *item = &batch->items[DatumGetInt32(row->tts_values[0])];
	int flags = DatumGetInt32(row->tts_values[3]);

	if (item->pending->due != REASON_EXPIRE_IF)
		flags &= ~FLAG_UNMET;

	if (!DatumGetBool(row->tts_values[1]) ||
		!is_as_old(&item->pending->unit, row->tts_values[2], row->tts_isnull[2]))
		item->verdict = REASON_NOT_EXPIRED;
	else if (flags != 0)
		item->verdict = rejudge_flags(batch->work, flags);
}

/* Give a verdict to each item of the batch that has a row which the rule's expressions now keep. */
void
rejudge_items(Batch *batch)
{
	const Rule *rule = batch->work->rule;
	Statement *statement = row_set_statement(rule);
	RowSet set = batch_row_set(batch, batch->count);
	RowsSql sql = row_set_sql(statement, &set, rule, graph_root(rule->graph));
	char *flags = rule_sql_flag(rule_sql_keep_flags(rule), rule_sql_unmet(rule), FLAG_UNMET);

	statement_run(statement,
				  psprintf("SELECT %s, %s IS TRUE, %s, %s FROM %s t WHERE %s", sql.tag,
						   sql_or_else(rule_sql_scope(rule), "true"),
						   rule->time != NULL ? rule_sql_time(rule) : "'-infinity'::timestamptz",
						   sql_or_else(flags, "0"), sql.table, sql.condition),
				  judge_row, batch);
}

static void
check_rows(const Work *work, const List *units)
{
	Batch batch = {.work = unconstify(Work *, work), .count = list_length(units)};

	batch.items = palloc(sizeof(BatchItem) * batch.count);
	for (int i = 0; i < batch.count; i++)
	{
		Pending *pending = list_nth(units, i);

		batch.items[i] = (BatchItem){.pending = pending, .rows = &pending->unit.row, .count = 1};
	}
	rejudge_items(&batch);
	for (const BatchItem *item = batch.items; item < batch.items + batch.count; item++)
	{
		if (item->verdict != REASON_NONE)
			item->pending->unit.reason = item->verdict;
	}
}

static bool
is_timed_by_run(const Rule *rule, const Unit *unit)
{
	return unit->run != 0 && (unit->rows == 0 || policy_has(rule->policy, OPT_BY_ARRIVAL));
}

/* As exports_sum_related(), for a list of Pending. */
static Rows *
sum_related(const Rule *rule, const PassPlan *plan, const List *units, bool by_version)
{
	Store *planned = store_open(plan->units->desc);
	Rows *sums;
	ListCell *cell;

	foreach(cell, units)
		store_put_row(planned, ExecStoreMinimalTuple(((Pending *) lfirst(cell))->planned,
													 planned->row, false));
	sums = exports_sum_related(rule, plan->patterns, planned, by_version);
	store_close(planned);
	return sums;
}

static int64
sum_of(const Rows *sums, const Pending *pending)
{
	int row = sums != NULL ? rows_search(sums, pending->unit.number) : -1;

	return row >= 0 ? rows_int(sums, row, 1) : 0;
}

static int64
related_checksum(const Rule *rule, const PassPlan *plan, Pending *pending)
{
	return sum_of(sum_related(rule, plan, list_make1(pending), true), pending);
}

/*
 * After a slice of a partition: store the checksum of its remaining related rows, if a mark covers
 * them.  "gone" is that of the rows which went with the slice; subtracting it spares reading the
 * rest for each slice.
 */
void
rejudge_note_slice(const Rule *rule, const PassPlan *plan, Pending *pending, int64 gone)
{
	if (!exports_cover_related(rule))
		return;
	if (!pending->under_way || gone == WEIGHT_UNKNOWN ||
		!run_lower_related_checksum(pending->unit.run, gone))
		run_save_related_checksum(pending->unit.run, related_checksum(rule, plan, pending));
}

/*
 * Mark as rewritten the half-deleted partitions whose related rows have changed.  Returns the units
 * that are still whole.
 *
 * A half-deleted partition no longer has the digest of its mark, so checksums stand in for it.  The
 * queue compares that of its own rows, and this function that of its related rows.
 */
static List *
check_related_rest(Work *work, const PassPlan *plan, const List *units)
{
	List *whole = NIL;
	ListCell *cell;

	foreach(cell, units)
	{
		Pending *pending = lfirst(cell);

		if (is_whole(pending))
			whole = lappend(whole, pending);
		else if (!pending->under_way || (!work_is_quiet(work, plan->stamp) &&
										 recheck_begin(work, &pending->related, true)))
		{
			pending->rewritten |= !run_has_related_checksum(
				pending->unit.run, related_checksum(work->rule, plan, pending));
			if (pending->under_way)
				recheck_end(&pending->related);
		}
	}
	return whole;
}

/* Keep the export_only units whose export mark no longer matches their rows. */
static void
check_exports(Work *work, const PassPlan *plan, const List *units)
{
	List *whole = exports_cover_related(work->rule) ? check_related_rest(work, plan, units) : NIL;
	Rows *related = whole != NIL ? sum_related(work->rule, plan, whole, false) : NULL;
	List *ids = NIL;
	List *digests = NIL;
	List *checksums = NIL;
	Rows *standing;
	ListCell *cell;

	foreach(cell, units)
	{
		const Pending *pending = lfirst(cell);
		int64 digest = pending->digest + sum_of(related, pending);

		ids = lappend(ids, psprintf(INT64_FORMAT, pending->unit.run));
		digests = lappend(digests, pending->under_way ? NULL : psprintf(INT64_FORMAT, digest));
		checksums = lappend(checksums, psprintf(INT64_FORMAT, pending->checksum));
	}
	standing = runs_still_exported(ids, digests, checksums);
	foreach(cell, units)
	{
		Unit *unit = &((Pending *) lfirst(cell))->unit;

		if (unit->reason == REASON_EXPORT_ONLY && rows_search(standing, unit->run) < 0)
			unit->reason = REASON_NOT_EXPIRED;
	}
}

/* Keep the partitions whose run has been recorded again since the plan, or is gone. */
static void
check_runs(const Rule *rule, const List *units)
{
	List *ids = NIL;
	List *times = NIL;
	Rows *standing;
	ListCell *cell;

	foreach(cell, units)
	{
		const Unit *unit = &((Pending *) lfirst(cell))->unit;

		if (!is_timed_by_run(rule, unit))
			continue;
		ids = lappend(ids, psprintf(INT64_FORMAT, unit->run));
		times = lappend(
			times, DatumGetCString(DirectFunctionCall1(
					   timestamptz_out, TimestampTzGetDatum(unit->dated ? unit->time : DT_NOEND))));
	}
	if (ids == NIL)
		return;
	standing = runs_not_after(ids, times);
	foreach(cell, units)
	{
		Unit *unit = &((Pending *) lfirst(cell))->unit;

		if (is_timed_by_run(rule, unit) && rows_search(standing, unit->run) < 0)
			unit->reason = REASON_NOT_EXPIRED;
	}
}

/*
 * Change the reason of each of these due units that must now stay.  Whether the units that
 * keep_last counted still exist is left to rejudge_keepers().
 */
void
rejudge(Work *work, const PassPlan *plan, const List *units)
{
	const Rule *rule = work->rule;

	if (policy_has(rule->policy, OPT_EXPORT_ONLY))
		check_exports(work, plan, units);
	if (rule->partition != NIL)
		check_runs(rule, units);
	else if (rule->reads_other_rows || rule->overridden != NULL ||
			 rule->graph->holds_hash != plan->holds_hash)
		check_rows(work, units);
}
