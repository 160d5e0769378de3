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
#include "exec/refusal.h"
#include "exec/rejudge.h"
#include "exec/shard/remote_wait.h"
#include "plan/rule_archive.h"
#include "plan/rule_sql.h"

#define LOCKED_AT_ONCE 10000

/* The rows of the first items, each tagged with its item. */
RowSet
batch_row_set(const Batch *batch, int count)
{
	RowSet picks = {0};

	for (int i = 0; i < count; i++)
	{
		for (int j = 0; j < batch->items[i].count; j++)
			row_set_add(&picks, &batch->items[i].rows[j], i);
	}
	return picks;
}

static int
item_of(const Store *set)
{
	return (int) DatumGetInt64(set->row->tts_values[RELATED_UNIT]);
}

/* The items' rows as they are now, and all that they reach.  An item's number is its unit there. */
RelatedRows *
batch_reach(Batch *batch)
{
	const Rule *rule = batch->work->rule;
	Statement *statement = row_set_statement(rule);
	RowSet picks = batch_row_set(batch, batch->count);
	RowsSql pick = row_set_sql(statement, &picks, rule, graph_root(rule->graph));

	char *sql = psprintf("SELECT %s FROM %s t WHERE %s",
						 related_rows_select_list(rule, graph_root(rule->graph), pick.tag),
						 pick.table, pick.condition);

	return related_rows_from(rule, graph_root(rule->graph), statement_store(statement, sql));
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
 * A cascade also takes rows that were committed after this batch's snapshot.  Once all that was
 * reached is locked, no row can join it or change; so if a new snapshot reaches no more, none has.
 */
static void
lock_reach(Batch *batch)
{
	RelatedRows *again;

	if (batch_lock_reach(batch->reach, LockWaitBlock).count > 0)
		raise_conflict();
	PopActiveSnapshot();
	PushActiveSnapshot(GetTransactionSnapshot());
	again = batch_reach(batch);
	for (int i = 0; i < again->count; i++)
	{
		const Store *before = batch->reach->sets[i];

		if (again->sets[i] != NULL && (before == NULL || again->sets[i]->count != before->count))
			raise_conflict();
	}
	related_rows_close(batch->reach);
	batch->reach = again;
}

static void
give_verdict(Batch *batch, int item, Reason verdict)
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
	Store *kept;

	store_rewind(seed);
	while (store_next(seed))
		found[item_of(seed)]++;
	for (int i = 0; i < batch->count; i++)
	{
		if (found[i] < batch->items[i].count)
			give_verdict(batch, i, REASON_CHANGED);
	}
	if (batch->outcome == BATCH_JUDGED ||
		(batch->trusted && !batch->work->rule->graph->needs_locks))
		return;
	kept = related_rows_find_kept(batch->reach, REACH_BATCH, batch->due);
	while (store_next(kept))
		give_verdict(batch, item_of(kept), DatumGetInt32(kept->row->tts_values[1]));
	store_close(kept);
}

/* Pick the reached rows that the pass's own statement takes, each tagged with its item. */
static void
pick_reached(const Batch *batch, RowSet *picks, int64 *weights)
{
	for (int i = 0; i <= batch->work->rule->graph->related_count; i++)
	{
		Store *set = batch->reach->sets[i];

		if (set == NULL)
			continue;
		store_rewind(set);
		while (store_next(set))
		{
			RowId row = row_id_read(set->row->tts_values + RELATED_HEAP);

			if (!DatumGetBool(set->row->tts_values[RELATED_OWN]))
				continue;
			if (weights != NULL)
				weights[item_of(set)]++;
			else if (item_of(set) < batch->taken)
				row_set_add(&picks[i], &row, item_of(set));
		}
		if (weights == NULL && graph_table(batch->work->rule->graph, i)->cascaded_to)
			row_set_make_distinct(&picks[i]);
	}
}

/*
 * Take as many items as the budget allows, related rows included.  A related row belongs to the
 * last item that has a parent of it, so any prefix of the items is complete.
 */
static void
cut_to_budget(Batch *batch)
{
	const Work *work = batch->work;
	int64 *weights = palloc0(sizeof(int64) * batch->count);
	int64 total;

	pick_reached(batch, NULL, weights);
	total = weights[0];
	for (batch->taken = 1;
		 batch->taken < batch->count && total + weights[batch->taken] <= work->budget;
		 batch->taken++)
		total += weights[batch->taken];
}

static Rows *
select_picked(const Batch *batch, const Table *table, RowSet *picks, const char *list)
{
	Statement *statement = row_set_statement(NULL);
	RowsSql pick = row_set_sql(statement, picks, batch->work->rule, table);

	return statement_rows(statement, psprintf("SELECT %s, %s FROM %s t WHERE %s", pick.tag, list,
											  pick.table, pick.condition));
}

/* After a statement that fell short: the rows that it left are still there for its snapshot. */
static void
blame_survivors(Batch *batch, RowSet *picks)
{
	const Graph *graph = batch->work->rule->graph;

	batch->outcome = BATCH_FAILED;
	for (int i = 0; i <= graph->related_count; i++)
	{
		Rows *left = picks[i].count > 0
						 ? select_picked(batch, graph_table(graph, i), &picks[i], "NULL")
						 : NULL;

		for (int j = 0; left != NULL && j < left->count; j++)
			give_verdict(batch, (int) rows_int(left, j, 0),
						 graph->side_effects ? REASON_REFUSED : REASON_CHANGED);
	}
}

/*
 * In an archive: each item's new key, as its first row will have it.  NULL if keys do not change.
 */
static char **
find_targets(const Batch *batch)
{
	const Rule *rule = batch->work->rule;
	RowSet firsts = {0};
	char **targets;
	Rows *rows;

	if (!rule_archives_keys(rule))
		return NULL;
	for (int i = 0; i < batch->taken; i++)
	{
		if (batch->items[i].count > 0 &&
			(i == 0 || batch->items[i].pending != batch->items[i - 1].pending))
			row_set_add(&firsts, batch->items[i].rows, i);
	}
	rows = select_picked(batch, graph_root(rule->graph), &firsts, rule_target_key_sql(rule));
	targets = palloc0(sizeof(char *) * batch->count);
	for (int i = 0; i < rows->count; i++)
		targets[rows_int(rows, i, 0)] = rows_text(rows, i, 1);
	return targets;
}

/* An entry for each partition and table; on a row policy, for each table. */
static void
write_audit(Batch *batch, const RowSet *picks, char **targets)
{
	const Rule *rule = batch->work->rule;
	bool one = rule->partition == NIL || batch->items[0].pending->chunked;
	int units = one ? 1 : batch->taken;

	for (int i = 0; i <= rule->graph->related_count; i++)
	{
		int64 *counts = palloc0(sizeof(int64) * units);

		for (int j = 0; j < picks[i].count; j++)
			counts[one ? 0 : picks[i].rows[j].tag]++;
		if (i == 0)
			counts[0] -= batch->shortfall;
		for (int j = 0; j < units; j++)
		{
			const Pending *pending = batch->items[j].pending;
			bool empty_run = i == 0 && batch->items[j].count == 0;
			bool completes = i == 0 && rule->partition != NIL &&
							 (!pending->chunked || pending->unit.rows == counts[j]);

			if (counts[j] == 0 && !empty_run)
				continue;
			ledger_record(
				batch->work->ledger,
				&(LedgerEntry){
					.path = PATH_BATCH,
					.table = graph_table(rule->graph, i),
					.rows = counts[j],
					.reason = pending->unit.reason,
					.unit = rule->partition == NIL ? 0 : batch->unit_base + pending->unit.number,
					.key = pending->key,
					.target = targets != NULL ? targets[j] : NULL,
					.completes = completes,
					.ended_run = completes && rule_ends_runs(rule) ? pending->unit.run : 0});
			*(i == 0 ? &batch->rows : &batch->related) += counts[j];
		}
		pfree(counts);
	}
}

static int64
change_picked(const Batch *batch, RowSet *picks)
{
	const Rule *rule = batch->work->rule;

	return batch->statement_per_table ? change_rows_in_turn(rule, picks, batch->reach)
									  : change_rows(rule, picks, batch->reach);
}

typedef struct Move
{
	Batch *batch;
	RowSet *picks;
	int64 changed;
} Move;

static void
move_rows(void *arg)
{
	Move *move = arg;

	settings_set_lock_timeout(1);
	move->changed = change_picked(move->batch, move->picks);
}

/* lock_timeout does not bound a wait on the target's server. */
static int64
move_abroad(Batch *batch, RowSet *picks, int64 picked)
{
	Move move = {batch, picks, 0};

	batch->deadline = remote_move_deadline(batch->work->rule, picked);
	run_until(batch->deadline, move_rows, &move);
	return move.changed;
}

static void
apply(Batch *batch, RowSet *picks)
{
	const Rule *rule = batch->work->rule;
	char **targets = find_targets(batch);
	TimestampTz start = GetCurrentTimestamp();
	int64 picked = 0;
	int64 changed;

	for (int i = 0; i <= rule->graph->related_count; i++)
		picked += picks[i].count;
	changed = rule->graph->target_is_foreign ? move_abroad(batch, picks, picked)
											 : change_picked(batch, picks);
	ledger_spend(batch->work->ledger, start, picked);

	/* A row that nothing goes with is whole by itself, so one that stayed spoils no other. */
	if (rule->partition == NIL && picked == picks[0].count)
		batch->shortfall = picked - changed;
	else if (changed != picked)
	{
		blame_survivors(batch, picks);
		return;
	}
	if (rule->assignments != NIL && rule->graph->side_effects && batch->shortfall == 0)
		change_check_arrival(rule, picks, batch->reach);
	write_audit(batch, picks, targets);
}

/* With triggers, only a look beforehand tells a row that has changed from one that they keep. */
static bool
needs_reach(const Batch *batch)
{
	const Graph *graph = batch->work->rule->graph;

	return graph->related_count > 0 || graph->side_effects || graph->needs_locks ||
		   (graph->links != NIL && !batch->trusted);
}

/*
 * Now that no child can be added, ask the subqueries once more.  True if the batch has been cut
 * short before an item that must stay: starting over, it would meet the next such change.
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
 * The items are judged as going together.  If the budget cuts some off, the rest are judged again:
 * their cascade would otherwise take rows of those, neither counted nor moved.
 */
static void
settle_reach(Batch *batch)
{
	const Rule *rule = batch->work->rule;
	const Graph *graph = rule->graph;

	for (;;)
	{
		bool cut = false;

		batch->reach = batch_reach(batch);
		if (graph->needs_locks || batch->statement_per_table)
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
	const Graph *graph = batch->work->rule->graph;
	RowSet *picks = palloc0(sizeof(RowSet) * (graph->related_count + 1));
	int level = settings_push();

	settings_set_lock_timeout(1);
	PushActiveSnapshot(GetActiveSnapshot());
	if (!needs_reach(batch))
		picks[0] = batch_row_set(batch, batch->count);
	else
	{
		settle_reach(batch);
		if (batch->outcome == BATCH_APPLIED)
			pick_reached(batch, picks, NULL);
	}
	if (batch->outcome == BATCH_APPLIED)
		apply(batch, picks);

	PopActiveSnapshot();
	settings_pop(level);

	batch->keep = batch->outcome == BATCH_APPLIED && !batch->rehearsal;
	related_rows_close(batch->reach);
}

/* Any error but a lock conflict or a refusal fails the pass. */
void
batch_attempt(Batch *batch)
{
	if (batch->statement_per_table && !batch->items[0].pending->chunked)
		batch->count = 1;
	batch->outcome = BATCH_APPLIED;
	batch->taken = batch->count;
	batch->rows = batch->related = batch->shortfall = 0;
	batch->reach = NULL;
	batch->deadline = 0;
	batch->error = ledger_attempt(batch->work->ledger, run, batch, &batch->keep);
	if (batch->error == NULL)
		return;
	if (!batch->statement_per_table && change_needs_turns(batch->work->rule, batch->error))
	{
		batch->statement_per_table = true;
		batch_attempt(batch);
		return;
	}
	(void) refusal_reason(batch->work->rule, batch->error);

	/* Every smaller batch would wait as long, so the pass gives way. */
	if (batch->deadline != 0 && GetCurrentTimestamp() >= batch->deadline &&
		error_is_lock_conflict(batch->error))
		ReThrowError(batch->error);
	batch->outcome = BATCH_FAILED;
}
