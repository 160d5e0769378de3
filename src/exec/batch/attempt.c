/*
 * One attempt to apply the policy's action to some rows, and to all that goes with them.
 *
 * It runs in a subtransaction and waits for no lock: a batch that holds row locks while it waits
 * could make the application the victim of a deadlock.  lock_conflict.c deals with what is locked.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "exec/batch/attempt.h"
#include "exec/change.h"
#include "exec/refusal.h"
#include "exec/rejudge.h"
#include "plan/exports.h"
#include "plan/rule_sql.h"

#define LOCKED_AT_ONCE 10000

/* The rows of the first items, each tagged with its item. */
RowSet
batch_row_set(const Batch *batch, int count)
{
	RowSet set = {0};

	for (int i = 0; i < count; i++)
	{
		for (int j = 0; j < batch->items[i].count; j++)
			row_set_add(&set, &batch->items[i].rows[j], i);
	}
	return set;
}

static int
item_of(const Store *set)
{
	return (int) DatumGetInt64(set->row->tts_values[RELATED_UNIT]);
}

/* The items' rows as they are now, and all that they reach.  An item's number is its unit there. */
RelatedRows *
batch_reach(Batch *batch, bool complete)
{
	const Rule *rule = batch->work->rule;
	Statement *statement = row_set_statement(rule);
	RowSet set = batch_row_set(batch, batch->count);
	RowsSql rows = row_set_sql(statement, &set, rule, graph_root(rule->graph));

	char *sql = psprintf("SELECT %s FROM %s t WHERE %s", related_rows_select_list(rule, rows.tag),
						 rows.table, rows.condition);

	return related_rows_from(rule, statement_store(statement, sql), complete);
}

/* Lock all that is reached.  Returns the rows that could not be, each tagged with its item. */
RowSet
batch_lock_reach(const RelatedRows *reach, LockWaitPolicy wait)
{
	RowSet missed = {0};
	RowSet some = {0};

	for (int i = 0; i < reach->count; i++)
	{
		Store *set = reach->sets[i];

		if (set == NULL)
			continue;
		store_rewind(set);
		for (bool more = true; more; some.count = 0)
		{
			RowSet left;

			while (some.count < LOCKED_AT_ONCE && (more = store_next(set)))
			{
				RowId row = row_id_read(set->row->tts_values + RELATED_HEAP);

				row_set_add(&some, &row, item_of(set));
			}
			left = row_set_lock(&some, LockTupleExclusive, wait);
			for (int j = 0; j < left.count; j++)
				row_set_add(&missed, &left.rows[j], left.rows[j].tag);
		}
	}
	return missed;
}

static void
raise_conflict(void)
{
	ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("rows changed while the batch was locking them"));
}

/*
 * Lock all rows that the batch reaches, and fail with a conflict if those have changed.
 *
 * A cascade also takes rows that were committed after the batch's snapshot.  Once the reached rows
 * are locked, no child can be added to them, so it is enough to look once more under a new
 * snapshot.
 */
static void
lock_reach(Batch *batch)
{
	RelatedRows *again;

	if (batch_lock_reach(batch->reach, LockWaitBlock).count > 0)
		raise_conflict();
	if (batch->work->rule->graph->all_links == NIL && !batch->work->rule->reads_other_rows)
		return;
	PopActiveSnapshot();
	PushActiveSnapshot(GetTransactionSnapshot());
	again = batch_reach(batch, batch->work->rule->graph->cascades_by_server);
	for (int i = 0; i < again->count; i++)
	{
		const Store *before = batch->reach->sets[i];

		if (again->sets[i] != NULL && (before == NULL || again->sets[i]->count != before->count))
			raise_conflict();
	}
	related_rows_close(batch->reach);
	batch->reach = again;
}

void
batch_give_verdict(Batch *batch, int item, Reason verdict)
{
	batch->items[item].verdict = verdict;
	batch->outcome = BATCH_JUDGED;
}

/* Find the items that have lost a row, or that a hold or a reference keeps. */
static void
judge_reach(Batch *batch)
{
	Store *seed = batch->reach->sets[0];
	int *found = palloc0(sizeof(int) * batch->count);
	KeptSearch search = {.in_batch = true, .due = batch->due};
	Store *kept;

	store_rewind(seed);
	while (store_next(seed))
		found[item_of(seed)]++;
	for (int i = 0; i < batch->count; i++)
	{
		if (found[i] < batch->items[i].count)
			batch_give_verdict(batch, i, REASON_CHANGED);
	}
	if (batch->outcome == BATCH_JUDGED ||
		(batch->trusted && !batch->work->rule->graph->needs_locks))
		return;
	kept = related_rows_find_kept(batch->reach, &search);
	ledger_name_causes(batch->work->ledger, search.causes);
	store_close(search.needs);
	while (store_next(kept))
		batch_give_verdict(batch, item_of(kept), DatumGetInt32(kept->row->tts_values[1]));
	store_close(kept);
}

/* How many leading items must go together: those of the first unit, and any that are tied to it. */
int
batch_first_unit(const Batch *batch)
{
	int count = 1;

	while (count < batch->count &&
		   (batch->items[count].tied || batch->items[count].pending == batch->items[0].pending))
		count++;
	return count;
}

/*
 * Take as many items as the budget allows, related rows included, but at least one.  A related row
 * belongs to the last item that has a parent of it, so any prefix of the items is complete.
 */
static void
cut_to_budget(Batch *batch)
{
	const Work *work = batch->work;
	int64 *weights = palloc0(sizeof(int64) * batch->count);
	int64 total = 0;

	for (int i = 0; i <= work->rule->graph->related_count; i++)
	{
		Store *set = batch->reach->sets[i];

		if (set == NULL)
			continue;
		for (store_rewind(set); store_next(set);)
			weights[item_of(set)] += DatumGetBool(set->row->tts_values[RELATED_OWN]);
	}
	batch->taken = 0;
	for (int i = 0; i < batch->count; i++)
	{
		total += weights[i];
		if (batch->taken > 0 && total > work->budget)
			break;
		if (i + 1 == batch->count || !batch->items[i + 1].tied)
			batch->taken = i + 1;
	}
}

static bool
needs_reach(const Batch *batch)
{
	const Graph *graph = batch->work->rule->graph;

	return graph->related_count > 0 || change_lists_rows_first(graph) || graph->needs_locks ||
		   (graph->links != NIL && !batch->trusted);
}

/*
 * Judge the items again now that their rows are locked, since a subquery may see new children.
 *
 * If a later item must stay, the batch is cut short before it, and this returns true.  Starting
 * over instead could meet such a change every time.
 */
static bool
judge_locked(Batch *batch)
{
	int first = 0;

	rejudge_items(batch);
	while (first < batch->count && batch->items[first].verdict == REASON_NONE)
		first++;
	if (first == batch->count)
		return false;
	if (first == 0 || batch->items[0].pending->chunked)
	{
		batch->outcome = BATCH_JUDGED;
		return false;
	}
	batch->taken = first;
	return true;
}

/*
 * Find, lock and judge all that the items reach, and decide how many of them to take.
 *
 * The items are judged as going together.  If some are cut off, the rest are judged again: their
 * cascades could otherwise take rows of those, which would be neither counted nor moved.
 */
static void
settle_reach(Batch *batch)
{
	const Rule *rule = batch->work->rule;
	const Graph *graph = rule->graph;

	for (;;)
	{
		bool cut = false;

		batch->reach = batch_reach(batch, batch->work->rule->graph->cascades_by_server);
		if (graph->needs_locks || change_lists_rows_first(graph))
			lock_reach(batch);
		if (graph->needs_locks && rule->reads_other_rows)
			cut = judge_locked(batch);
		if (!cut && batch->outcome == BATCH_APPLIED)
			judge_reach(batch);
		if (!cut && batch->outcome == BATCH_APPLIED && graph->related_count > 0)
			cut_to_budget(batch);
		if (batch->outcome != BATCH_APPLIED || batch->taken == batch->count ||
			!(cut || graph->interdependent))
			return;
		related_rows_close(batch->reach);
		batch->reach = NULL;
		batch->count = batch->taken;
	}
}

static void
run(void *arg)
{
	Batch *batch = arg;
	int level = settings_push();

	settings_set_lock_timeout(1);
	PushActiveSnapshot(GetActiveSnapshot());
	if (needs_reach(batch))
		settle_reach(batch);
	batch->changing = batch->outcome == BATCH_APPLIED;
	if (batch->changing)
		batch_apply(batch);
	PopActiveSnapshot();
	settings_pop(level);
	batch->keep = batch->outcome == BATCH_APPLIED && !batch->rehearsal;
	if (batch->keep && batch->items[0].pending->chunked && batch->reach != NULL)
		batch->related_weight = exports_weigh_slice(batch->work->rule, batch->reach, batch->taken);
	related_rows_close(batch->reach);
}

/*
 * Try the batch, and set its outcome.  Any error but a lock conflict or a refusal fails the pass.
 */
void
batch_attempt(Batch *batch)
{
	bool one_unit = batch->one_unit;

	Assert(batch->count > 0);
	if (one_unit)
		batch->count = batch_first_unit(batch);
	batch->outcome = BATCH_APPLIED;
	batch->taken = batch->count;
	batch->rows = batch->total_rows = batch->shortfall = 0;
	batch->related_weight = WEIGHT_UNKNOWN;
	batch->reach = NULL;
	batch->deadline = 0;
	batch->changing = false;
	batch->error = ledger_attempt(batch->work->ledger, run, batch, &batch->keep);
	if (batch->one_unit && !one_unit)
	{
		batch_attempt(batch);
		return;
	}
	if (batch->error == NULL)
		return;

	/* After its deadline every smaller batch would wait as long, so the pass gives way. */
	if (error_is_lock_conflict(batch->error)
			? batch->deadline != 0 && GetCurrentTimestamp() >= batch->deadline
			: !batch->changing)
		ReThrowError(batch->error);
	(void) refusal_reason(batch->work->rule, batch->error);
	batch->outcome = BATCH_FAILED;
}
