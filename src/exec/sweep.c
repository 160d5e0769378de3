/*
 * The fast path of a plain row purge or move: forward cursors that delete range by range.
 *
 * Where a row's own columns decide its fate, no plan is needed: each batch finds where the next
 * rows end, in the time's index or in the heap's blocks, and deletes that range with the whole rule
 * as its condition.  No batch passes again over the dead rows of an earlier one, however old the
 * oldest snapshot is.  Whatever a sweep cannot take, it leaves to a plan.
 *
 * The pass's own process goes from heap to heap, and puts each on the cursor.  It and its helpers,
 * if it has any, claim ranges there.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/plannodes.h"
#include "parser/parsetree.h"
#include "storage/bufmgr.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "exec/change.h"
#include "exec/refusal.h"
#include "exec/sweep.h"
#include "exec/sweep_floor.h"
#include "exec/undated.h"
#include "metadata/private.h"
#include "plan/causes.h"
#include "plan/holds.h"
#include "plan/indexes.h"
#include "plan/rule_sql.h"

/* A batch looks at no more blocks than this, however few rows it finds. */
#define MAX_BLOCKS 4096
#define MIN_PROBED_BLOCKS 64

/*
 * A block range is deleted without a look, if the last one suggests that it holds GUESS_FILL of a
 * batch, and all its rows together are at most GUESS_RISK batches.  If it held too many, the batch
 * is undone, and the next GUESS_PAUSE look first.  Small batches vary too much to be guessed.
 */
#define GUESS_FILL 0.9
#define GUESS_RISK 4
#define GUESS_PAUSE 16
#define GUESS_MIN_BUDGET 1000

/* Starting a process pays if this many batches are expected, or have been needed so far. */
#define BATCHES_WORTH_HELP 6

/*
 * Where keys take other rows along, the first batch has FIRST_PARENTS rows.  Later ones allow for
 * FAN_OUT_MARGIN times as many children a row as the last batch had.
 */
#define FIRST_PARENTS 4
#define FAN_OUT_MARGIN 1.2

/* Where references keep rows of range after range, a plan is the quicker way. */
#define MAX_FAILURES 3

struct Sweep
{
	Work *work;
	List *heaps;  /* still to sweep; the first is the current one */
	bool entered; /* the current heap is on the cursor */
	bool left_rows;
	int64 batches;
	SweepFloor floor;	/* under keep_last */
	TimestampTz cutoff; /* the rule's, or the floor's; with NO_TIME nothing goes */
	int failures;		/* batches in a row that it has left to a plan */
	double fan_out;		/* rows of all tables for each of the policy's, in the last batch */
	uint64 counted_at;	/* the quiet_stamp() at which the held rows were counted */

	/* The heap that this process works on, and the blocks of it that it has claimed. */
	Oid heap;
	Oid file;
	ItemPointerData from_tid;
	BlockNumber end_block;
	bool one_batch; /* on entering the heap, its due rows fitted into one batch */

	double due_per_block; /* in the last range */
	int wary;			  /* batches until it may guess again */
};

/* The rows of one batch. */
typedef struct Window
{
	Sweep *sweep;
	Statement *statement;
	char *range;	  /* NULL if there is nothing to delete */
	const char *from; /* the time at which the range starts; empty if it is not known */
	bool guessed;
	bool fits; /* unless it was a wrong guess */
	bool keep;

	int64 size;		 /* the rows of the policy's table that it should have */
	bool overweight; /* with their related rows, they are more than a batch */
	int64 found;	 /* in a block range */
	ItemPointerData first;
	ItemPointerData beyond;
	int64 deleted;
} Window;

/* Of the DELETE that is being planned. */
static Oid target_heap;

static void
count_held(Work *work, TimestampTz cutoff)
{
	const Rule *rule = work->rule;
	Rows *holds = statement_rows(
		NULL,
		psprintf(
			"SELECT %s, sum(count(*)) OVER ()::bigint, min(min(%s)) OVER () FROM %s t WHERE %s GROUP BY 1 ORDER BY 1 LIMIT 10",
			graph_root(rule->graph)->held_by, rule_sql_time(rule), rule->table,
			rule_sql_due_but_held(rule, cutoff)));

	for (int i = 0; i < holds->count; i++)
		ledger_name_cause(work->ledger, REASON_HOLD, cause_of_hold(rows_int(holds, i, 0)));
	if (holds->count > 0)
		ledger_skip(
			work->ledger, rule, REASON_HOLD,
			&(Tally){1, rows_int(holds, 0, 1), true, rows_int(holds, 0, 2), rows_int(holds, 0, 2)});
}

static void
count_both(void *arg)
{
	const Sweep *sweep = arg;

	undated_count(sweep->work);
	if (rule_sql_held(sweep->work->rule) != NULL && sweep->cutoff != NO_TIME)
		count_held(sweep->work, sweep->cutoff);
}

/* Count the undated and held rows, which the sweep's DELETE passes over without counting them. */
static void
count_skipped(Sweep *sweep)
{
	Work *work = sweep->work;

	sweep->counted_at = work->stamp_before;
	ledger_forget_skips(work->ledger);
	/* One locked leaf does not keep the others from being swept. */
	if (!attempt_yielding(count_both, sweep))
		ledger_give_way(work->ledger,
						"undated and held rows were not counted, because a leaf is locked");
	work_note_widened_holds(work);
}

static void
update_cutoff(Sweep *sweep)
{
	Work *work = sweep->work;
	SweepPosition at = sweep_cursor_read(work->sharing.cursor);
	const char *from = sweep->entered && at.scan == SCAN_INDEX ? at.time : "";

	sweep->cutoff =
		rule_ranks(work->rule) ? sweep_floor_cutoff(work, &sweep->floor, from) : work->rule->cutoff;
	sweep->left_rows |= sweep->floor.splits_tie;
	if (sweep->cutoff == NO_TIME)
		sweep->heaps = NIL;
}

Sweep *
sweep_join(Work *work)
{
	Sweep *sweep = palloc0(sizeof(Sweep));

	sweep->work = work;

	ItemPointerSet(&sweep->from_tid, 0, FirstOffsetNumber);
	return sweep;
}

/*
 * Begin a sweep, and count the rows that it will skip.  Call it in a memory context that lasts as
 * long as the sweep.
 */
Sweep *
sweep_open(Work *work, const Leaves *leaves)
{
	const Rule *rule = work->rule;
	Sweep *sweep = sweep_join(work);

	if (work->sharing.cursor == NULL)
	{
		work->sharing.cursor = MemoryContextAlloc(work->context, sizeof(SweepCursor));
		sweep_cursor_init(work->sharing.cursor, &(SweepPosition){SCAN_NONE});
	}
	if (!leaves->detaches)
		sweep->heaps = list_difference_oid(list_difference_oid(rule->heaps, leaves->unexpired),
										   leaves->waiting);
	update_cutoff(sweep);
	count_skipped(sweep);
	return sweep;
}

static bool
takes_other_rows(const Graph *graph)
{
	return graph->related_count > 0 || graph->cascading != NIL;
}

/* How many rows of the policy's table the next batch should take. */
static int64
window_size(const Sweep *sweep)
{
	const Work *work = sweep->work;

	if (!takes_other_rows(work->rule->graph))
		return work->budget;
	if (sweep->fan_out == 0)
		return Max(Min(work->budget / 4, FIRST_PARENTS), 1);
	return Max((int64) ((double) work->budget / (sweep->fan_out * FAN_OUT_MARGIN)), 1);
}

static char *
heap_sql(const Sweep *sweep)
{
	return psprintf("ONLY %s", sql_relation(sweep->heap));
}

static Oid
time_index(const Rule *rule, Oid heap)
{
	if (rule->time->column == NULL || !rule_sql_time_is_indexable(rule))
		return InvalidOid;
	return index_leading_with(heap, list_make1(rule->time->column));
}

/* The rule, for the rows from this time on; for all of them if "from" is empty. */
static const Rule *
rule_from(const Sweep *sweep, const char *from)
{
	Rule *rule = palloc(sizeof(Rule));

	*rule = *sweep->work->rule;
	rule->terms.earliest = from[0] != '\0' ? from : NULL;
	return rule;
}

/* The time of the row after the next batch, as a constant; NULL if the rest fits in the batch. */
static char *
probe_index(const Sweep *sweep, const char *from)
{
	const Rule *rule = rule_from(sweep, from);
	const char *time = rule->time->sql;
	Statement *statement = statement_create();
	Rows *rows;

	statement->access = ACCESS_INDEX;
	rows = statement_rows(
		statement,
		psprintf("SELECT %s FROM %s t WHERE %s ORDER BY 1 OFFSET " INT64_FORMAT " LIMIT 1", time,
				 heap_sql(sweep),
				 sql_and(rule_sql_time_bound(rule, sweep->cutoff),
						 from[0] != '\0' ? psprintf("%s >= %s", time, from) : NULL),
				 window_size(sweep)));
	return rows->count > 0
			   ? sql_literal(rows_datum(rows, 0, 0, &(bool){false}), rule->time_format->type)
			   : NULL;
}

/*
 * Choose the cursor that reads the heap as the planner would: the time's index, or the blocks.
 * SCAN_NONE if the planner has a better way, so that the heap is left to a plan.
 */
static ScanKind
choose_cursor(Sweep *sweep, BlockNumber blocks)
{
	Work *work = sweep->work;
	Oid index = time_index(work->rule, sweep->heap);
	const Plan *plan;

	sweep->one_batch = OidIsValid(index) && probe_index(sweep, "") == NULL;
	if (sweep->one_batch)
		return SCAN_INDEX;
	plan = statement_plan(NULL, psprintf("DELETE FROM %s t WHERE %s", heap_sql(sweep),
										 rule_sql_goes_by(work->rule, sweep->cutoff)))
			   ->planTree->lefttree;
	work->ledger->record->rows_estimated =
		work->ledger->record->counts.rows + (int64) plan->plan_rows;
	if (IsA(plan, IndexScan) && ((IndexScan *) plan)->indexid == index)
		return SCAN_INDEX;
	/* A bitmap with several rows to a block reads nearly all blocks too. */
	if (IsA(plan, BitmapHeapScan) && plan->plan_rows >= 4.0 * blocks)
		return SCAN_BLOCKS;
	return IsA(plan, SeqScan) ? SCAN_BLOCKS : SCAN_NONE;
}

static void
claim_times(Sweep *sweep, SweepPosition *at, Window *window)
{
	const char *time = sweep->work->rule->time->sql;
	char *from = pstrdup(at->time);
	char *to = sweep->one_batch ? NULL : probe_index(sweep, from);

	/* More rows may share one time than a batch takes. */
	bool stuck = to != NULL && (strcmp(to, from) == 0 || strlen(to) >= sizeof(at->time));

	if (to == NULL || stuck)
		at->scan = SCAN_NONE;
	else
		strlcpy(at->time, to, sizeof(at->time));
	if (!sweep_cursor_advance(sweep->work->sharing.cursor, at))
		return;
	sweep->left_rows |= stuck;
	window->statement->access = ACCESS_INDEX;
	window->from = from;
	if (!stuck)
		window->range = sql_and(from[0] != '\0' ? psprintf("%s >= %s", time, from) : "true",
								to != NULL ? psprintf("%s < %s", time, to) : NULL);
}

static bool
has_blocks(const Sweep *sweep)
{
	return ItemPointerGetBlockNumber(&sweep->from_tid) < sweep->end_block;
}

/* How many blocks hold a batch, going by the last range. */
static double
blocks_of_batch(const Sweep *sweep)
{
	return sweep->due_per_block > 0 ? (double) window_size(sweep) / sweep->due_per_block
									: MAX_BLOCKS;
}

static bool
may_guess(const Sweep *sweep)
{
	Relation table = table_open(sweep->heap, NoLock);
	double rows_per_block = table->rd_rel->relpages > 0 && table->rd_rel->reltuples > 0
								? (double) table->rd_rel->reltuples / table->rd_rel->relpages
								: MaxHeapTuplesPerPage;

	table_close(table, NoLock);
	return sweep->wary == 0 && window_size(sweep) >= GUESS_MIN_BUDGET &&
		   sweep->due_per_block * GUESS_RISK >= rows_per_block;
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
claim_blocks(Sweep *sweep, SweepPosition *at, Window *window)
{
	bool guess = may_guess(sweep);
	double wanted = guess ? blocks_of_batch(sweep) * GUESS_FILL
					: sweep->batches == 0
						? MIN_PROBED_BLOCKS
						: Max(blocks_of_batch(sweep) * GUESS_FILL * 2, MIN_PROBED_BLOCKS);
	BlockNumber start = at->block;

	at->block += Min(at->blocks - start, (BlockNumber) Min(Max(wanted, 1), MAX_BLOCKS));
	if (at->block == at->blocks)
		at->scan = SCAN_NONE;
	if (!sweep_cursor_advance(sweep->work->sharing.cursor, at))
		return;
	ItemPointerSet(&sweep->from_tid, start, FirstOffsetNumber);
	sweep->end_block = at->block;
	window->guessed = guess;
}

/* Find the first batch among the claimed blocks, or guess that they are one. */
static void
next_by_blocks(Sweep *sweep, Window *window)
{
	const Work *work = sweep->work;
	Statement *probe = statement_create();

	ItemPointerSet(&window->beyond, sweep->end_block, FirstOffsetNumber);
	probe->access = window->statement->access = ACCESS_TID;
	if (window->guessed)
	{
		window->range = tid_range_sql(window->statement, &sweep->from_tid, &window->beyond);
		return;
	}
	statement_run(probe,
				  psprintf("SELECT t.ctid FROM %s t WHERE %s AND %s LIMIT " INT64_FORMAT,
						   heap_sql(sweep), tid_range_sql(probe, &sweep->from_tid, &window->beyond),
						   rule_sql_goes_by(work->rule, sweep->cutoff), window->size + 1),
				  note_tid, window);
	if (window->found == 0)
		return;
	if (window->found <= window->size)
		window->beyond.ip_posid++;
	window->range = tid_range_sql(window->statement, &window->first, &window->beyond);
}

/* Move past the window, unless it was a wrong guess. */
static void
pass_blocks(Sweep *sweep, const Window *window)
{
	BlockNumber start = ItemPointerGetBlockNumber(&sweep->from_tid);

	if (window->guessed && !window->fits)
	{
		sweep->wary = GUESS_PAUSE;
		return;
	}
	sweep->wary = Max(sweep->wary - 1, 0);
	if (window->found > window->size)
		sweep->from_tid = window->beyond;
	else
		ItemPointerSet(&sweep->from_tid, sweep->end_block, FirstOffsetNumber);
	sweep->due_per_block = (double) Max(window->found, window->deleted) /
						   Max(ItemPointerGetBlockNumber(&sweep->from_tid) - start, 1);
}

/*
 * Fail unless the DELETE is on the heap that was locked.  Its name could pass to another table, if
 * its schema is renamed.
 */
static void
check_target(PlannedStmt *plan)
{
	ListCell *cell;

	foreach(cell, plan->resultRelations)
	{
		if (rt_fetch(lfirst_int(cell), plan->rtable)->relid == target_heap)
			return;
	}
	ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("the table was renamed during a batch"));
}

static void
delete_window(void *arg)
{
	Window *window = arg;
	Sweep *sweep = window->sweep;
	const Rule *rule = sweep->work->rule;
	const Table *root = graph_root(rule->graph);
	RowsSql rows = {
		.table = heap_sql(sweep),
		.condition =
			sql_and(window->range, rule_sql_goes_by(rule_from(sweep, window->from), sweep->cutoff)),
		.tag = "0"};
	TimestampTz start = GetCurrentTimestamp();
	int level = settings_push();
	Change *change = change_begin(rule, 1);

	settings_set_lock_timeout(1);
	target_heap = sweep->heap;
	window->statement->check_plan = check_target;
	window->deleted = change_rows(change, root, window->statement, &rows);
	change_count(change, root, 0, true, window->deleted);
	window->fits = !window->guessed || window->deleted <= window->size;
	if (window->fits)
		change_finish(change);
	settings_pop(level);
	ledger_spend(sweep->work->ledger, start, change->total_rows);
	if (window->fits && window->deleted > 0)
		sweep->fan_out = (double) change->total_rows / (double) window->deleted;

	window->overweight =
		window->fits && window->deleted > 1 &&
		change->own_rows > Max(policy_int(rule->policy, OPT_BATCH_ROWS), window->deleted);
	window->keep = window->fits && !window->overweight;
	if (window->keep)
		change_record(change, sweep->work->ledger, 0,
					  &(LedgerEntry){.path = PATH_SWEEP,
									 .reason = rule->cutoff != NO_TIME ? REASON_EXPIRE_AFTER
																	   : REASON_NOT_KEPT});
}

static void
apply_window(Sweep *sweep, Window *window)
{
	ErrorData *error = ledger_attempt(sweep->work->ledger, delete_window, window, &window->keep);
	Reason refusal = error != NULL ? refusal_reason(sweep->work->rule, error) : REASON_NONE;

	sweep->left_rows |= error != NULL || window->overweight;
	sweep->failures = refusal == REASON_REFERENCED ? sweep->failures + 1 : 0;
}

/* Lock the heap for this batch.  False if it cannot be swept. */
static bool
take_heap(Sweep *sweep, Oid heap)
{
	Work *work = sweep->work;

	sweep->heap = heap;
	return work_lock_heap(work, heap) && OidIsValid(relation_file(heap)) &&
		   relation_is_attached(heap, work->rule->relid);
}

/* One batch, of the blocks that this process has claimed or else of a new claim. */
static void
sweep_batch(Sweep *sweep, SweepPosition *at)
{
	Window window = {.sweep = sweep,
					 .statement = statement_create(),
					 .from = "",
					 .size = window_size(sweep),
					 .fits = true};
	bool by_blocks;

	if (!has_blocks(sweep) && at->scan == SCAN_INDEX)
		claim_times(sweep, at, &window);
	else if (!has_blocks(sweep) && at->scan == SCAN_BLOCKS)
		claim_blocks(sweep, at, &window);
	by_blocks = has_blocks(sweep);
	if (by_blocks)
		next_by_blocks(sweep, &window);
	if (window.range != NULL)
		apply_window(sweep, &window);
	if (by_blocks)
		pass_blocks(sweep, &window);
	sweep->batches += by_blocks || window.range != NULL;
}

/* Does this process have blocks, or the cursor a range to claim? */
bool
sweep_has_work(const Sweep *sweep)
{
	return has_blocks(sweep) || sweep_cursor_read(sweep->work->sharing.cursor).scan != SCAN_NONE;
}

/* Put the current heap on the cursor, from its start. */
static void
enter_heap(Sweep *sweep)
{
	SweepPosition start = {.heap = sweep->heap, .file = relation_file(sweep->heap)};
	Relation table = table_open(sweep->heap, NoLock);

	start.blocks = RelationGetNumberOfBlocks(table);
	table_close(table, NoLock);
	start.scan =
		relation_owned_and_usable(sweep->heap) ? choose_cursor(sweep, start.blocks) : SCAN_NONE;
	sweep_cursor_set(sweep->work->sharing.cursor, &start);
	sweep->left_rows |= start.scan == SCAN_NONE;
	sweep->file = start.file;
	sweep->end_block = 0;
	sweep->entered = true;
}

/*
 * Does the expression have the same value in every session?  A helper has other settings than the
 * leader, and must not judge rows differently.
 */
static bool
is_same_anywhere(const Expression *expression)
{
	return expression == NULL || expression->column != NULL || expression->immutable;
}

static bool
is_worth_help(const Sweep *sweep)
{
	const Work *work = sweep->work;
	const Rule *rule = work->rule;
	const PassRecord *record = work->ledger->record;
	ListCell *cell;

	foreach(cell, rule->graph->holds)
	{
		if (!is_same_anywhere(((HoldTest *) lfirst(cell))->condition))
			return false;
	}
	return !rule->policy->action->copies && !rule_ranks(rule) && !takes_other_rows(rule->graph) &&
		   record->counts.batches > 0 && is_same_anywhere(rule->time) &&
		   is_same_anywhere(rule->only_where) && is_same_anywhere(rule->keep_if) &&
		   (sweep->batches >= BATCHES_WORTH_HELP ||
			record->rows_estimated - record->counts.rows >=
				policy_int(rule->policy, OPT_BATCH_ROWS) * BATCHES_WORTH_HELP);
}

static void
sweep_current_heap(Sweep *sweep)
{
	SweepCursor *cursor = sweep->work->sharing.cursor;

	if (take_heap(sweep, linitial_oid(sweep->heaps)))
	{
		SweepPosition at;

		/* A rewritten heap has its rows in new places. */
		if (!sweep->entered || sweep->file != relation_file(sweep->heap))
			enter_heap(sweep);
		at = sweep_cursor_read(cursor);
		sweep_batch(sweep, &at);
	}
	else
	{
		sweep_cursor_set(cursor, &(SweepPosition){SCAN_NONE});
		sweep->end_block = 0;
	}
	if (sweep_has_work(sweep))
		return;
	sweep->heaps = list_delete_first(sweep->heaps);
	sweep->entered = false;
}

/* One batch.  False when no heap is left, and no helper at work. */
bool
sweep_step(Sweep *sweep)
{
	Work *work = sweep->work;

	update_cutoff(sweep);
	if (sweep->heaps != NIL)
		sweep_current_heap(sweep);
	if (sweep->failures >= MAX_FAILURES && !work->sharing.helped)
		sweep->heaps = NIL;
	if (sweep->heaps == NIL && !sweep->left_rows && rule_sql_held(work->rule) != NULL &&
		!work_is_quiet(work, sweep->counted_at))
		count_skipped(sweep);
	work->sharing.wants_help =
		sweep->heaps != NIL && (work->sharing.helped || is_worth_help(sweep));
	return sweep->heaps != NIL || work->sharing.helped;
}

/* One batch of a helper.  Once it has left rows, it should take no more. */
void
sweep_help(Sweep *sweep)
{
	SweepPosition at = sweep_cursor_read(sweep->work->sharing.cursor);

	sweep->cutoff = sweep->work->rule->cutoff;
	if (!has_blocks(sweep) && at.scan == SCAN_NONE)
		return;
	if (!has_blocks(sweep))
	{
		sweep->heap = at.heap;
		sweep->file = at.file;
	}
	if (take_heap(sweep, sweep->heap) && sweep->file == relation_file(sweep->heap))
		sweep_batch(sweep, &at);
	else
		sweep->left_rows = true;
}

bool
sweep_has_heaps(const Sweep *sweep)
{
	return sweep->heaps != NIL;
}

/* Must a plan finish the work? */
bool
sweep_left_rows(const Sweep *sweep)
{
	return sweep->left_rows || sweep->work->sharing.help_failed;
}

/*
 * Note how overdue the oldest row is that should go.  Without an index, it takes the oldest among
 * the first rows that it finds.  "sweep" may be NULL.
 */
void
sweep_note_overdue(Work *work, const Sweep *sweep)
{
	const Rule *rule = work->rule;
	bool indexed = rule->heaps != NIL && OidIsValid(time_index(rule, linitial_oid(rule->heaps)));
	Rows *oldest = statement_rows(
		NULL, psprintf("SELECT min(time) FROM (SELECT %s AS time FROM %s t WHERE %s %s) s",
					   rule_sql_time(rule), rule->table,
					   rule_sql_goes_by(rule, sweep != NULL ? sweep->cutoff : rule->cutoff),
					   indexed ? psprintf("ORDER BY %s LIMIT 1", rule->time->sql) : "LIMIT 10000"));

	if (!rows_null(oldest, 0, 0))
		ledger_overdue(work->ledger, work->rule,
					   &(Tally){1, 1, true, rows_int(oldest, 0, 0), rows_int(oldest, 0, 0)});
}
