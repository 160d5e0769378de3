/*
 * A batch whose related rows are left to ON DELETE CASCADE.
 *
 * The key's trigger looks for each parent's children in any case, so deleting them beforehand
 * does that work twice.  Here they are only counted, in their index.  The server's own count of
 * deleted rows then proves the audit; if it differs, the batch is undone and goes the usual way.
 */
#include "postgres.h"

#include "pgstat.h"
#include "utils/fmgrprotos.h"
#include "utils/timestamp.h"

#include "action/batch.h"
#include "base/attempt.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "plan/skipscan.h"

typedef struct Cascade
{
	Batch *batch;
	int width;		 /* the number of related tables */
	int64 *children; /* of each slot in each table */
	int64 *totals;	 /* of the slots that are taken, in each table */
	bool applied;
} Cascade;

/* Is each related table an indexed child whose own key does all that the pass would? */
bool
cascade_suffices(const Rule *rule)
{
	const Graph *graph = rule->graph;
	ListCell *cell;

	if (rule->partition != NIL || rule->policy->action != ACTION_PURGE ||
		graph->related_count == 0 || graph->side_effects || graph->needs_locks ||
		!pgstat_track_counts)
		return false;
	foreach(cell, graph->links)
	{
		const Link *link = lfirst(cell);
		Oid child = link->child->relid;

		if (!link->key_cascades || link->parent->number > 0 ||
			list_length(relation_family(child)) > 1 ||
			!OidIsValid(index_leading_with(child, link->child_columns)))
			return false;
	}
	return true;
}

/* Columns: the slot, then a count for each related table. */
static void
receive_counts(TupleTableSlot *row, void *arg)
{
	Cascade *cascade = arg;
	int64 *children =
		&cascade->children[(size_t) DatumGetInt32(row->tts_values[0]) * cascade->width];

	for (int i = 0; i < cascade->width; i++)
		children[i] = DatumGetInt64(row->tts_values[i + 1]);
}

/* False if a slot's row has changed. */
static bool
count_children(Cascade *cascade)
{
	const Batch *batch = cascade->batch;
	const Rule *rule = batch->work->rule;
	Statement *statement = statement_create();
	Picks picks = batch_picks(batch, batch->count);
	PickSql pick = picks_sql(statement, &picks, rule, batch->table);
	List *columns = list_make1(pick.tag);
	ListCell *cell;

	foreach(cell, rule->graph->links)
		columns = lappend(columns, psprintf("(SELECT count(*) FROM %s c WHERE %s)",
											((Link *) lfirst(cell))->source,
											link_join_sql(lfirst(cell), "t", "c")));
	statement->access = ACCESS_INDEX;
	return statement_run(statement,
						 psprintf("SELECT %s FROM %s t WHERE %s", strings_join(columns, ", "),
								  pick.table, pick.condition),
						 receive_counts, cascade) == (uint64) batch->count;
}

/* Take the slots that fit the budget. */
static void
cut_to_budget(Cascade *cascade)
{
	Batch *batch = cascade->batch;

	batch->related = 0;
	for (batch->taken = 0; batch->taken < batch->count; batch->taken++)
	{
		const int64 *children = &cascade->children[(size_t) batch->taken * cascade->width];
		int64 related = batch->related;

		for (int i = 0; i < cascade->width; i++)
			related += children[i];
		if (batch->taken + 1 + related > batch->work->budget)
			break;
		batch->related = related;
		for (int i = 0; i < cascade->width; i++)
			cascade->totals[i] += children[i];
	}
	batch->rows = batch->taken;
}

static int64
deleted_so_far(const Table *table)
{
	return DatumGetInt64(
		DirectFunctionCall1(pg_stat_get_xact_tuples_deleted, ObjectIdGetDatum(table->relid)));
}

/* False if anything else went than was counted. */
static bool
delete_parents(const Cascade *cascade)
{
	const Batch *batch = cascade->batch;
	const Rule *rule = batch->work->rule;
	Picks *picks = palloc0(sizeof(Picks) * (cascade->width + 1));
	int64 *expected = palloc(sizeof(int64) * cascade->width);
	TimestampTz start = GetCurrentTimestamp();
	bool exact;

	for (int i = 0; i < cascade->width; i++)
		expected[i] = deleted_so_far(graph_table(rule->graph, i + 1)) + cascade->totals[i];
	picks[0] = batch_picks(batch, batch->taken);
	exact = change_rows(rule, picks, NULL) == batch->rows;
	work_spend(batch->work, start, batch->rows + batch->related);
	for (int i = 0; i < cascade->width; i++)
		exact &= deleted_so_far(graph_table(rule->graph, i + 1)) == expected[i];
	return exact;
}

static void
run(void *arg)
{
	Cascade *cascade = arg;
	Batch *batch = cascade->batch;
	Reason reason = batch->slots[0].pending->unit.reason;
	int level = settings_push();
	List *entries = NIL;

	settings_set_lock_timeout(1);
	if (count_children(cascade))
	{
		cut_to_budget(cascade);
		cascade->applied = batch->taken > 0 && delete_parents(cascade);
	}
	settings_pop(level);
	for (int i = 0; cascade->applied && i <= cascade->width; i++)
	{
		int64 rows = i == 0 ? batch->rows : cascade->totals[i - 1];

		if (rows > 0)
			entries = lappend(entries, work_audit_entry(graph_table(batch->work->rule->graph, i), 0,
														reason, rows));
	}
	audit_write(batch->work->record, entries);
}

/* True if the batch has been applied.  Otherwise nothing has changed: use batch_attempt(). */
bool
cascade_attempt(Batch *batch)
{
	Cascade cascade = {.batch = batch, .width = batch->work->rule->graph->related_count};

	cascade.children = palloc0(sizeof(int64) * cascade.width * batch->count);
	cascade.totals = palloc0(sizeof(int64) * cascade.width);
	if (attempt_if(run, &cascade, &cascade.applied) != NULL || !cascade.applied)
		return false;
	batch->outcome = BATCH_APPLIED;
	return true;
}
