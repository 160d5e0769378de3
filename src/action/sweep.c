/*
 * The fast path of a plain row purge: forward cursors that delete range by range.
 *
 * Where a row's own columns decide its fate, no plan is needed: each batch finds where the next
 * rows end, in the time's index or in the heap's blocks, and deletes that range with the whole rule
 * as its condition.  No batch passes again over the dead rows of an earlier one, however old the
 * oldest snapshot is.  Whatever a sweep cannot take, it leaves to a plan.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/plannodes.h"
#include "storage/bufmgr.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "action/sweep.h"
#include "base/attempt.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "plan/skipscan.h"
#include "plan/terms.h"

/* A batch looks at no more blocks than this, however few rows it finds. */
#define MAX_BLOCKS 4096

typedef enum Cursor
{
	CURSOR_NONE, /* the heap has not been looked at */
	CURSOR_INDEX,
	CURSOR_BLOCKS
} Cursor;

struct Sweep
{
	Work *work;
	MemoryContext context;
	List *heaps; /* still to sweep; the first is the current one */
	bool left_rows;

	Cursor cursor;
	char *from_time; /* as a constant in SQL; NULL at the start */
	ItemPointerData from_tid;
	BlockNumber blocks;
	Oid file;
};

/* The rows of one batch. */
typedef struct Window
{
	Sweep *sweep;
	Statement *statement;
	char *range; /* NULL if there is nothing to delete */
	bool last;

	int64 found; /* in a block range */
	ItemPointerData first;
	ItemPointerData beyond;
	int64 deleted;
} Window;

bool
sweep_suits(const Work *work)
{
	const Rule *rule = work->rule;
	const Graph *graph = rule->graph;

	return rule->policy->action == ACTION_PURGE && work->row_limit == NO_LIMIT && !rule->foreign &&
		   !rule->looks_around && graph->links == NIL && !graph->side_effects && !graph->loops &&
		   terms_held(rule) == NULL && !rule->time->whole_row &&
		   (rule->only_where == NULL || !rule->only_where->whole_row) &&
		   (rule->keep_if == NULL || !rule->keep_if->whole_row);
}

static void
count_undated(void *arg)
{
	Work *work = arg;
	const Rule *rule = work->rule;

	work->skipped[REASON_UNDATED] =
		statement_int(NULL, psprintf("SELECT count(*) FROM %s t WHERE %s", rule->table,
									 sql_and(terms_undated(rule), terms_scope(rule))));
}

/* Counts the undated rows.  Call it in a context that lasts as long as the sweep. */
Sweep *
sweep_open(Work *work, const Leaves *leaves)
{
	const Rule *rule = work->rule;
	Sweep *sweep = palloc0(sizeof(Sweep));
	ErrorData *error = terms_undated(rule) != NULL ? attempt(count_undated, work) : NULL;

	sweep->work = work;
	sweep->context = CurrentMemoryContext;
	sweep->heaps =
		list_difference_oid(list_difference_oid(rule->heaps, leaves->unexpired), leaves->waiting);
	if (error != NULL && !error_is_lock_conflict(error))
		ReThrowError(error);

	/* One locked leaf does not keep the others from being swept. */
	if (error != NULL)
	{
		work_note(work, "undated rows were not counted, because a leaf is locked");
		work->more = true;
	}
	return sweep;
}

static char *
heap_sql(const Sweep *sweep)
{
	return psprintf("ONLY %s", sql_relation(linitial_oid(sweep->heaps)));
}

static Oid
time_index(const Rule *rule, Oid heap)
{
	if (rule->time->column == NULL || !terms_time_is_ordered(rule))
		return InvalidOid;
	return index_leading_with(heap, list_make1(rule->time->column));
}

/* The time of the row after the next batch, as a constant; NULL if the rest fits in the batch. */
static char *
probe_index(const Sweep *sweep)
{
	const Rule *rule = sweep->work->rule;
	const char *time = rule->time->sql;
	Statement *statement = statement_create();
	Rows *rows;

	statement->access = ACCESS_INDEX;
	rows = statement_rows(
		statement,
		psprintf("SELECT %s FROM %s t WHERE %s ORDER BY 1 OFFSET " INT64_FORMAT " LIMIT 1", time,
				 heap_sql(sweep),
				 sql_and(terms_time_bound(rule, rule->cutoff),
						 sweep->from_time ? psprintf("%s >= %s", time, sweep->from_time) : NULL),
				 sweep->work->budget));
	return rows->count > 0
			   ? sql_literal(rows_datum(rows, 0, 0, &(bool){false}), rule->time_format->type)
			   : NULL;
}

/* Take the cursor that reads the heap as the planner would; for any other way, leave it to a plan.
 */
static void
choose_cursor(Sweep *sweep)
{
	Work *work = sweep->work;
	Oid heap = linitial_oid(sweep->heaps);
	Oid index = time_index(work->rule, heap);
	Relation table;
	const Plan *plan;

	sweep->from_time = NULL;
	sweep->cursor = CURSOR_INDEX;
	if (OidIsValid(index) && probe_index(sweep) == NULL)
		return;
	plan = statement_plan(
			   NULL, psprintf("DELETE FROM %s t WHERE %s", heap_sql(sweep), terms_goes(work->rule)))
			   ->planTree->lefttree;
	work->record->rows_estimated = work->record->counts.rows + (int64) plan->plan_rows;
	if (IsA(plan, IndexScan) && ((IndexScan *) plan)->indexid == index)
		return;
	sweep->cursor = IsA(plan, SeqScan) ? CURSOR_BLOCKS : CURSOR_NONE;
	table = table_open(heap, NoLock);
	sweep->blocks = RelationGetNumberOfBlocks(table);
	table_close(table, NoLock);
	sweep->file = relation_file(heap);
	ItemPointerSet(&sweep->from_tid, 0, FirstOffsetNumber);
}

static void
next_by_index(Sweep *sweep, Window *window)
{
	const char *time = sweep->work->rule->time->sql;
	char *to = probe_index(sweep);
	char *from = sweep->from_time;

	window->statement->access = ACCESS_INDEX;
	window->last = to == NULL;
	if (to != NULL && from != NULL && strcmp(to, from) == 0)
	{
		/* More rows share one time than a batch takes. */
		sweep->left_rows = window->last = true;
		return;
	}
	window->range = sql_and(from != NULL ? psprintf("%s >= %s", time, from) : "true",
							to != NULL ? psprintf("%s < %s", time, to) : NULL);
	sweep->from_time = to != NULL ? MemoryContextStrdup(sweep->context, to) : NULL;
	if (from != NULL)
		pfree(from);
}

static void
note_tid(TupleTableSlot *row, void *arg)
{
	Window *window = arg;
	ItemPointer tid = (ItemPointer) DatumGetPointer(row->tts_values[0]);

	if (window->found++ == 0)
		window->first = *tid;
	window->beyond = *tid;
}

static char *
tid_range_sql(Statement *statement, ItemPointer from, ItemPointer to)
{
	return psprintf(
		"t.ctid >= %s AND t.ctid < %s",
		statement_bind(statement, TIDOID,
					   datumCopy(PointerGetDatum(from), false, sizeof(ItemPointerData))),
		statement_bind(statement, TIDOID,
					   datumCopy(PointerGetDatum(to), false, sizeof(ItemPointerData))));
}

static void
next_by_blocks(Sweep *sweep, Window *window)
{
	const Work *work = sweep->work;
	Statement *probe = statement_create();
	BlockNumber start = ItemPointerGetBlockNumber(&sweep->from_tid);
	ItemPointerData far;

	ItemPointerSet(&far, start + Min(sweep->blocks - start, MAX_BLOCKS), FirstOffsetNumber);
	probe->access = window->statement->access = ACCESS_TID;
	statement_run(probe,
				  psprintf("SELECT t.ctid FROM %s t WHERE %s AND %s LIMIT " INT64_FORMAT,
						   heap_sql(sweep), tid_range_sql(probe, &sweep->from_tid, &far),
						   terms_goes(work->rule), work->budget + 1),
				  note_tid, window);
	sweep->from_tid = window->found > work->budget ? window->beyond : far;
	window->last = ItemPointerGetBlockNumber(&sweep->from_tid) >= sweep->blocks;
	if (window->found == 0)
		return;
	if (window->found <= work->budget)
		window->beyond.ip_posid++;
	window->range = tid_range_sql(window->statement, &window->first, &window->beyond);
}

/* The heap is named twice, since its name could pass to another table if its schema is renamed. */
static void
delete_window(void *arg)
{
	Window *window = arg;
	Work *work = window->sweep->work;
	TimestampTz start = GetCurrentTimestamp();
	int level = settings_push();

	settings_set_lock_timeout(1);
	window->deleted =
		(int64) statement_run(window->statement,
							  psprintf("DELETE FROM %s t WHERE %s AND %s AND t.tableoid = %u::oid",
									   heap_sql(window->sweep), window->range,
									   terms_goes(work->rule), linitial_oid(window->sweep->heaps)),
							  NULL, NULL);
	settings_pop(level);
	work_spend(work, start, window->deleted);
	if (window->deleted > 0)
		audit_write(work->record,
					list_make1(work_audit_entry(graph_root(work->rule->graph), 0,
												REASON_EXPIRE_AFTER, window->deleted)));
}

static void
apply_window(Sweep *sweep, Window *window)
{
	Counts *counts = &sweep->work->record->counts;
	ErrorData *error = attempt(delete_window, window);

	if (error == NULL)
	{
		counts->rows += window->deleted;
		counts->batches += window->deleted > 0;
	}
	else if (error_is_lock_conflict(error) ||
			 ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION)
		sweep->left_rows = true;
	else
		ReThrowError(error);
}

/* Can the current heap be swept? */
static bool
enter_heap(Sweep *sweep)
{
	Work *work = sweep->work;
	Oid heap = linitial_oid(sweep->heaps);

	if (!work_lock_heap(work, heap) || !OidIsValid(relation_file(heap)) ||
		(heap != work->rule->relid &&
		 !list_member_oid(relation_ancestors(heap), work->rule->relid)))
		return false;

	/* A rewritten heap has its rows in new places. */
	if (sweep->cursor == CURSOR_BLOCKS && sweep->file != relation_file(heap))
		sweep->cursor = CURSOR_NONE;
	if (sweep->cursor == CURSOR_NONE && relation_owner(heap) == GetUserId())
		choose_cursor(sweep);
	sweep->left_rows |= sweep->cursor == CURSOR_NONE;
	return sweep->cursor != CURSOR_NONE;
}

/* One batch.  False when no heap is left. */
bool
sweep_step(Sweep *sweep)
{
	Window window = {.sweep = sweep, .statement = statement_create(), .last = true};

	if (sweep->heaps == NIL)
		return false;
	if (enter_heap(sweep))
	{
		if (sweep->cursor == CURSOR_INDEX)
			next_by_index(sweep, &window);
		else
			next_by_blocks(sweep, &window);
	}
	if (window.range != NULL)
		apply_window(sweep, &window);
	if (window.last)
	{
		sweep->heaps = list_delete_first(sweep->heaps);
		sweep->cursor = CURSOR_NONE;
	}
	return sweep->heaps != NIL;
}

/* Must a plan finish the work? */
bool
sweep_left_rows(const Sweep *sweep)
{
	return sweep->left_rows;
}

/* Find the oldest row that should go; without an index, the oldest among the first that are met. */
void
sweep_note_overdue(Work *work)
{
	const Rule *rule = work->rule;
	bool indexed = rule->heaps != NIL && OidIsValid(time_index(rule, linitial_oid(rule->heaps)));
	Rows *oldest = statement_rows(
		NULL, psprintf("SELECT min(time) FROM (SELECT %s AS time FROM %s t WHERE %s %s) s",
					   terms_time(rule), rule->table, terms_goes(rule),
					   indexed ? psprintf("ORDER BY %s LIMIT 1", rule->time->sql) : "LIMIT 10000"));

	if (!rows_null(oldest, 0, 0))
		work_note_overdue(work,
						  &(Tally){1, 1, true, rows_int(oldest, 0, 0), rows_int(oldest, 0, 0)});
}
