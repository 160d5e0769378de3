/*
 * A batch whose related rows are left to ON DELETE CASCADE.
 *
 * The key's trigger looks for each parent's children in any case, so deleting them beforehand does
 * that work twice.  The server's own count of deleted rows gives the audit.
 *
 * To stay within the budget, a batch first counts the children, in their index.  While earlier
 * batches predict their number well it does without that, and is undone if there were too many.
 */
#include "postgres.h"

#include "access/table.h"
#include "commands/trigger.h"
#include "pgstat.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "exec/batch/attempt.h"
#include "plan/skipscan.h"

/* A guess takes this share of the items, and no longer than this.  Small batches vary too much. */
#define GUESS_FILL 0.9
#define GUESS_MICROSECONDS 500000
#define GUESS_MIN_SLOTS 100

typedef struct Cascade
{
	Batch *batch;
	int width;		 /* the number of related tables */
	int64 *children; /* of each item in each table */
	int64 *totals;	 /* of the items that are taken, in each table */
	int64 *deleted;	 /* by the server's count, in each table */
	bool guessed;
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

/* Columns: the item, then a count for each related table. */
static void
receive_counts(TupleTableSlot *row, void *arg)
{
	Cascade *cascade = arg;
	int64 *children =
		&cascade->children[(size_t) DatumGetInt32(row->tts_values[0]) * cascade->width];

	for (int i = 0; i < cascade->width; i++)
		children[i] = DatumGetInt64(row->tts_values[i + 1]);
}

/* False if an item's row has changed. */
static bool
count_children(Cascade *cascade)
{
	const Batch *batch = cascade->batch;
	const Rule *rule = batch->work->rule;
	Statement *statement = statement_create();
	RowSet picks = batch_row_set(batch, batch->count);
	RowSetSql pick = row_set_sql(statement, &picks, rule, batch->table);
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

/* Take the items that fit the budget. */
static void
cut_to_budget(Cascade *cascade)
{
	Batch *batch = cascade->batch;
	int64 rows = 0;

	for (batch->taken = 0; batch->taken < batch->count; batch->taken++)
	{
		const int64 *children = &cascade->children[(size_t) batch->taken * cascade->width];

		rows++;
		for (int i = 0; i < cascade->width; i++)
			rows += children[i];
		if (rows > batch->work->budget)
			break;
		for (int i = 0; i < cascade->width; i++)
			cascade->totals[i] += children[i];
	}
}

static int64
deleted_so_far(const Table *table)
{
	return DatumGetInt64(
		DirectFunctionCall1(pg_stat_get_xact_tuples_deleted, ObjectIdGetDatum(table->relid)));
}

/* Delete the items that are taken, and find what went with them.  False if one has changed. */
static bool
delete_parents(Cascade *cascade)
{
	Batch *batch = cascade->batch;
	const Rule *rule = batch->work->rule;
	RowSet *picks = palloc0(sizeof(RowSet) * (cascade->width + 1));
	TimestampTz start = GetCurrentTimestamp();

	for (int i = 0; i < cascade->width; i++)
		cascade->deleted[i] = -deleted_so_far(graph_table(rule->graph, i + 1));
	picks[0] = batch_row_set(batch, batch->taken);
	batch->rows = change_rows(rule, picks, NULL);
	batch->related = 0;
	for (int i = 0; i < cascade->width; i++)
	{
		cascade->deleted[i] += deleted_so_far(graph_table(rule->graph, i + 1));
		batch->related += cascade->deleted[i];
	}
	work_spend(batch->work, start, batch->rows + batch->related);
	return batch->rows == batch->taken;
}

static void
delete_counted(void *arg)
{
	Cascade *cascade = arg;

	settings_set_lock_timeout(1);
	if (!count_children(cascade))
		return;
	cut_to_budget(cascade);
	cascade->applied =
		cascade->batch->taken > 0 && delete_parents(cascade) &&
		memcmp(cascade->deleted, cascade->totals, sizeof(int64) * cascade->width) == 0;
}

static void
delete_guessed(void *arg)
{
	Cascade *cascade = arg;
	Batch *batch = cascade->batch;

	settings_set_lock_timeout(1);
	batch->taken = (int) Min(batch->count, (double) batch->guess * GUESS_FILL);
	cascade->applied =
		delete_parents(cascade) &&
		batch->rows + batch->related <= policy_int(batch->work->rule->policy, OPT_BATCH_ROWS);
}

static void
run(void *arg)
{
	Cascade *cascade = arg;
	Batch *batch = cascade->batch;
	Reason reason = batch->items[0].pending->unit.reason;
	int level = settings_push();
	List *entries = NIL;

	if (cascade->guessed)
		run_until(GetCurrentTimestamp() + GUESS_MICROSECONDS, delete_guessed, cascade);
	else
		delete_counted(cascade);
	settings_pop(level);
	for (int i = 0; cascade->applied && i <= cascade->width; i++)
	{
		int64 rows = i == 0 ? batch->rows : cascade->deleted[i - 1];

		if (rows > 0)
			entries = lappend(entries, work_audit_entry(graph_table(batch->work->rule->graph, i), 0,
														reason, rows));
	}
	audit_write(batch->work->record, entries);
}

static bool
heap_cascades_to(Oid heap, Oid child)
{
	Relation table = table_open(heap, NoLock);
	const TriggerDesc *triggers = table->trigdesc;
	int enabled = 0;
	int all = 0;

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		const Trigger *trigger = &triggers->triggers[i];

		if (trigger->tgfoid != F_RI_FKEY_CASCADE_DEL || trigger->tgconstrrelid != child)
			continue;
		all++;
		enabled += trigger->tgenabled == TRIGGER_FIRES_ON_ORIGIN ||
				   trigger->tgenabled == TRIGGER_FIRES_ALWAYS;
	}
	table_close(table, NoLock);
	return all > 0 && enabled == all;
}

/* Without a count to compare with, nothing else would show a cascade that is switched off. */
static bool
cascades_fire(const Batch *batch)
{
	const Rule *rule = batch->work->rule;
	List *heaps = NIL;
	ListCell *heap;
	bool fire =
		SessionReplicationRole != SESSION_REPLICATION_ROLE_REPLICA && cascade_suffices(rule);

	for (int i = 0; i < batch->count; i++)
		heaps = list_append_unique_oid(heaps, batch->items[i].rows->heap);
	foreach(heap, heaps)
	{
		for (int i = 1; i <= rule->graph->related_count; i++)
			fire = fire && heap_cascades_to(lfirst_oid(heap), graph_table(rule->graph, i)->relid);
	}
	return fire;
}

static bool
try_batch(Batch *batch, bool guessed)
{
	Cascade cascade = {
		.batch = batch, .width = batch->work->rule->graph->related_count, .guessed = guessed};

	cascade.children = palloc0(sizeof(int64) * cascade.width * batch->count);
	cascade.totals = palloc0(sizeof(int64) * cascade.width);
	cascade.deleted = palloc(sizeof(int64) * cascade.width);
	if (attempt_if(run, &cascade, &cascade.applied) != NULL || !cascade.applied)
		return false;
	batch->outcome = BATCH_APPLIED;
	return true;
}

/*
 * True if the batch has been applied.  Otherwise nothing has changed: use batch_attempt().  A guess
 * that was wrong is set to 0.
 */
bool
cascade_attempt(Batch *batch)
{
	if (batch->guess >= GUESS_MIN_SLOTS && cascades_fire(batch))
	{
		if (try_batch(batch, true))
			return true;
		batch->guess = 0;
	}
	return try_batch(batch, false);
}
