/*
 * Working through a plan, batch by batch.
 *
 * If an attempt fails without saying which unit is at fault, the next takes half as many, until the
 * unit stands alone.
 *
 * A partition with more rows than a batch goes in chunks, and is recorded as started.  The plan
 * puts each unit after those that reference it.  A unit that must wait for a later one all the same
 * gets another turn, for as long as turns remove anything.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "exec/batch/scheduler.h"
#include "exec/recheck.h"
#include "exec/refusal.h"
#include "exec/rejudge.h"
#include "metadata/hold.h"
#include "metadata/run.h"
#include "plan/foreignkeys.h"
#include "plan/rule_archive.h"

#define MAX_ITEMS 100000
#define FIRST_ITEMS 8 /* while it is not known how many related rows go with a row */
#define MAX_WAITS 3	  /* for one batch */
#define MAX_BLIND_LOCKS 20
#define MAX_ATTEMPTS 50 /* in one step */
#define SEARCH_MILLISECONDS 50

struct Scheduler
{
	Work *work;
	PassPlan *plan;
	UnitQueue *queue;
	MemoryContext context;
	int64 unit_base;
	List *heaps; /* whose rows' identities are kept across commits */
	List *files;
	RelatedRows *due;	/* see Batch */
	bool must_rehearse; /* each slice of a large partition, before the first is kept */

	int item_limit;
	double fan_out; /* rows in all for each row of the policy's table */
	bool halved;
	bool refused; /* the last attempt failed, and not for a lock */
	bool sliced_any;
	bool unsliced; /* in this turn, large partitions go whole */
	bool one_unit; /* see Batch */
	int retries;
	int blind_locks; /* units in a row that met a lock which is not on their own rows */
	Recheck keepers; /* of the one dataset that the last batch had */
	int64 dataset;
	bool again;
	bool stale;

	Tally deferred;		  /* in this turn */
	int64 batches_before; /* the pass's count of batches when this turn began */
};

/* Remember each heap's file, so that a rewrite, which voids the plan's row ids, is noticed. */
static void
note_files(Scheduler *scheduler, const List *heaps)
{
	MemoryContext step = MemoryContextSwitchTo(scheduler->context);
	ListCell *cell;

	foreach(cell, heaps)
	{
		if (list_member_oid(scheduler->heaps, lfirst_oid(cell)))
			continue;
		scheduler->heaps = lappend_oid(scheduler->heaps, lfirst_oid(cell));
		scheduler->files = lappend_oid(scheduler->files, relation_file(lfirst_oid(cell)));
	}
	MemoryContextSwitchTo(step);
}

/* Could a constraint, or a hold that only a trigger reaches, refuse a partition's later slice? */
static bool
may_stop_half_way(const Rule *rule)
{
	const Graph *graph = rule->graph;

	if (rule->partition == NIL)
		return false;
	if (graph->side_effects && !graph->interdependent && holds_exist())
		return true;
	return graph->updates &&
		   (graph->related_count > 0 || table_constrains(rule->relid, graph_root(graph)->changed));
}

/*
 * Begin to work through a plan.  Call it in the step that made the plan, in a memory context that
 * lasts as long as the plan.
 */
Scheduler *
scheduler_open(Work *work, PassPlan *plan, int64 unit_base)
{
	const Rule *rule = work->rule;
	Scheduler *scheduler = palloc0(sizeof(Scheduler));

	scheduler->work = work;
	scheduler->plan = plan;
	scheduler->due = rule->graph->ordered ? plan_reach_due(rule, plan, false) : NULL;
	scheduler->queue = unit_queue_open(work, plan);
	scheduler->context = CurrentMemoryContext;
	scheduler->unit_base = unit_base;
	scheduler->item_limit =
		rule->graph->related_count > 0 || rule->graph->cascading != NIL ? FIRST_ITEMS : MAX_ITEMS;
	scheduler->fan_out = 1;
	scheduler->batches_before = work->ledger->record->counts.batches;
	scheduler->must_rehearse = may_stop_half_way(rule);
	note_files(scheduler, rule->heaps);
	return scheduler;
}

/* Lock the heap.  Returns why its rows cannot be taken now, or REASON_NONE. */
static Reason
lock_heap(Scheduler *scheduler, Oid heap)
{
	ListCell *known;
	ListCell *file;

	if (list_member_oid(scheduler->work->refused.heaps, heap))
		return REASON_NOT_EXPIRED; /* they were counted with their leaf */
	if (!work_lock_heap(scheduler->work, heap))
		return REASON_LOCKED;
	if (!relation_is_within(heap, scheduler->work->rule->relid))
		return REASON_NOT_EXPIRED; /* dropped or detached, so there is nothing to count */
	forboth(known, scheduler->heaps, file, scheduler->files)
		scheduler->stale |= lfirst_oid(known) == heap && lfirst_oid(file) != relation_file(heap);
	return REASON_NONE;
}

/* Lock the heaps that the batch's rows are in.  False if the batch cannot go ahead as it is. */
static bool
lock_heaps(Scheduler *scheduler, Batch *batch)
{
	List *good = NIL;
	bool all = true;

	for (BatchItem *item = batch->items; item < batch->items + batch->count; item++)
	{
		for (int i = 0; i < item->count && item->verdict == REASON_NONE; i++)
		{
			Oid heap = item->rows[i].heap;

			if (good != NIL && (llast_oid(good) == heap || list_member_oid(good, heap)))
				continue;
			item->verdict = lock_heap(scheduler, heap);
			if (item->verdict == REASON_NONE)
				good = lappend_oid(good, heap);
			all &= item->verdict == REASON_NONE;
		}
	}
	return all && !scheduler->stale;
}

static int64
rows_wanted(const Scheduler *scheduler)
{
	return Min(Max((int64) ((double) scheduler->work->budget / scheduler->fan_out), 1), MAX_ITEMS);
}

/* Is the unit still due, with rows or a stored run left to remove? */
static bool
is_live(const Pending *pending)
{
	return reason_is_due(pending->unit.reason) && !pending->rewritten &&
		   (pending->unit.rows > pending->passed ||
			(pending->unit.rows == 0 && pending->unit.run != 0));
}

/*
 * Does row_limit allow this unit after "rows" others?  A cycle of rows is taken whole, and must
 * fit.  A partition may overshoot the limit.
 */
static bool
limit_allows(const Scheduler *scheduler, const Pending *pending, int64 rows)
{
	const Work *work = scheduler->work;
	int64 more =
		work->rule->partition == NIL ? plan_cycle_length(scheduler->plan, pending->unit.number) : 1;

	return pending->under_way || rows + more <= ledger_rows_allowed(work->ledger);
}

static bool
is_tied(const Scheduler *scheduler, const Pending *before, const Pending *pending)
{
	return plan_ties(scheduler->plan, before->unit.number, pending->unit.number);
}

/*
 * Collect the live units of the next batch, in order.  A partition that spans batches is alone in
 * its batch.  "seen" gets the number of queued units that were looked at.
 */
static List *
gather(Scheduler *scheduler, int *seen)
{
	int64 largest = policy_int(scheduler->work->rule->policy, OPT_BATCH_ROWS);
	int64 wanted = rows_wanted(scheduler);
	int most = scheduler->one_unit ? 1 : scheduler->item_limit;
	int64 rows = 0;
	List *units = NIL;
	bool alone = false;
	Pending *pending;

	for (*seen = 0; !alone && (pending = unit_queue_peek(scheduler->queue, *seen)) != NULL;
		 (*seen)++)
	{
		bool tied = units != NIL && is_tied(scheduler, llast(units), pending);

		if (!tied && *seen >= MAX_ITEMS)
			break;
		if (!is_live(pending))
		{
			unit_queue_pass_over(scheduler->queue, pending);
			continue;
		}
		pending->chunked |= pending->unit.rows > largest && !scheduler->unsliced;
		scheduler->sliced_any |= pending->chunked;
		alone = pending->chunked || (pending->under_way && !scheduler->unsliced);
		if ((alone && *seen > 0) ||
			(!tied && (!limit_allows(scheduler, pending, rows) ||
					   (units != NIL &&
						(rows + pending->unit.rows > wanted || list_length(units) >= most)))))
			break;
		units = lappend(units, pending);
		rows += pending->unit.rows;
		unit_queue_load(scheduler->queue, pending, pending->chunked ? wanted : pending->unit.rows);
	}
	return units;
}

static void
fill_items(const Scheduler *scheduler, Batch *batch, const List *units)
{
	Pending *first = linitial(units);

	batch->count = first->chunked ? (int) Min(first->loaded_count, rows_wanted(scheduler))
								  : list_length(units);
	batch->items = palloc(sizeof(BatchItem) * batch->count);
	for (int i = 0; i < batch->count; i++)
	{
		Pending *pending = first->chunked ? first : list_nth(units, i);

		if (first->chunked)
			batch->items[i] = (BatchItem){.pending = first, .rows = &first->loaded[i], .count = 1};
		else
			batch->items[i] =
				(BatchItem){.pending = pending,
							.rows = pending->loaded,
							.count = pending->loaded_count,
							.tied = i > 0 && is_tied(scheduler, list_nth(units, i - 1), pending)};
	}
}

/* Account for a unit that leaves the queue: count its remaining rows as skipped, or defer it. */
static void
settle(Scheduler *scheduler, const Pending *pending)
{
	Work *work = scheduler->work;
	const Rule *rule = work->rule;
	Unit unit = pending->unit;
	Tally tally = {0};

	if (pending->rewritten || (pending->under_way && unit.reason == REASON_CHANGED))
	{
		if (unit.run != 0)
			run_stop_purge(unit.run);
		scheduler->again |=
			rule->graph->loops || (rule->graph->side_effects && rule->partition == NIL);
		unit.reason = REASON_REFUSED;
		ledger_note(work->ledger, NOTE_REWRITTEN);
	}
	else if (reason_is_due(unit.reason) && unit.rows > 0)
		unit.reason = REASON_DEFERRED;
	scheduler->again |=
		unit.reason == REASON_CHANGED && (rule->graph->loops || rule->graph->side_effects);
	if (unit.reason == REASON_DEFERRED)
	{
		unit_queue_defer(scheduler->queue, pending);
		tally_add(&scheduler->deferred, &unit);
	}
	else if (unit.reason == REASON_KEEP_LAST)
		tally_add(&work->engine.unranked, &unit);
	else if (!reason_is_due(unit.reason))
	{
		tally_add(&tally, &unit);
		ledger_skip(work->ledger, work->rule, unit.reason, &tally);
	}
}

/*
 * Queue the deferred units again.  False if there are none, or if another turn would take nothing.
 *
 * If a turn in chunks takes nothing, the rows of a partition may form a cycle.  The last resort is
 * then a turn that takes each partition whole.
 */
static bool
start_next_turn(Scheduler *scheduler)
{
	Work *work = scheduler->work;
	int64 done = work->ledger->record->counts.batches;
	bool stuck = done == scheduler->batches_before;

	if (scheduler->deferred.units == 0 ||
		(stuck && (scheduler->unsliced || !scheduler->sliced_any)))
	{
		ledger_skip(work->ledger, work->rule, REASON_REFERENCED, &scheduler->deferred);
		return false;
	}
	unit_queue_turn(scheduler->queue);
	scheduler->unsliced |= stuck;
	scheduler->deferred = (Tally){0};
	scheduler->batches_before = done;
	return true;
}

/* Take the finished units off the front of the queue; "seen" of them have been looked at. */
static void
pop_finished(Scheduler *scheduler, int seen)
{
	int count = 0;

	seen = Min(seen, unit_queue_judged(scheduler->queue));
	while (count < seen && !is_live(unit_queue_peek(scheduler->queue, count)))
		settle(scheduler, unit_queue_peek(scheduler->queue, count++));
	if (count == 0)
		return;
	unit_queue_pop(scheduler->queue, count);
}

/* Record that a partition is partly gone, in the transaction that takes the part. */
static void
mark_under_way(const Scheduler *scheduler, Pending *pending, int64 related_weight)
{
	const Rule *rule = scheduler->work->rule;
	const char *reason = reason_names[pending->unit.reason];

	Assert(rule->partition != NIL);
	if (rule->assignments == NIL &&
		(pending->unit.run == 0 ||
		 !run_continue_purge(pending->unit.run, reason, pending->checksum)))
		pending->unit.run =
			run_start_purge(rule->policy->name, &pending->key, reason, pending->checksum);
	rejudge_note_slice(rule, scheduler->plan, pending, related_weight);
	pending->under_way = true;
}

static void
drop_loaded(Pending *pending, int from, int count)
{
	pending->loaded_count -= count;
	memmove(pending->loaded + from, pending->loaded + from + count,
			sizeof(RowId) * (pending->loaded_count - from));
}

static void
accept_batch(Scheduler *scheduler, const Batch *batch)
{
	Work *work = scheduler->work;
	Pending *first = batch->items[0].pending;

	scheduler->retries = scheduler->blind_locks = 0;
	for (const BatchItem *item = batch->items; item < batch->items + batch->taken; item++)
	{
		Unit *unit = &item->pending->unit;

		unit->rows -= item->count;
		if (first->chunked)
			first->checksum -= row_weight(item->rows->xmin);
		if (unit->rows == 0)
			unit->run = 0;
	}

	if (first->chunked)
		drop_loaded(first, 0, batch->taken);
	if (first->unit.rows > 0)
		mark_under_way(scheduler, first, batch->related_weight);

	ledger_skip(work->ledger, work->rule, REASON_CHANGED,
				&(Tally){batch->shortfall, batch->shortfall, first->unit.dated, first->unit.time,
						 first->unit.time});
	scheduler->fan_out = (double) Max(batch->total_rows, 1) / (double) Max(batch->rows, 1);
	scheduler->item_limit = Min(scheduler->item_limit * (scheduler->halved ? 2 : 16), MAX_ITEMS);
}

/*
 * Move past a chunk that has passed its rehearsal.  After the last, the partition starts again from
 * its first chunk, and this time the changes are kept.
 */
static void
accept_rehearsal(Scheduler *scheduler, const Batch *batch)
{
	Pending *pending = batch->items[0].pending;

	drop_loaded(pending, 0, batch->taken);
	pending->passed += batch->taken;
	if (pending->passed < pending->unit.rows)
		return;
	pending->passed = 0;
	pending->rehearsed = true;
	unit_queue_forget(scheduler->queue);
}

/*
 * Carry the items' verdicts to their units.  Where rows that go reference each other,
 * one may only have to wait for another that comes later.
 */
static void
take_verdicts(Scheduler *scheduler, const Batch *batch)
{
	Pending *first = batch->items[0].pending;
	int kept = 0;

	for (int i = 0; i < batch->count; i++)
	{
		const BatchItem *item = &batch->items[i];
		Reason verdict = item->verdict;

		if (verdict == REASON_REFERENCED && scheduler->work->rule->graph->interdependent &&
			!batch->rehearsal)
			verdict = REASON_DEFERRED;
		if (first->chunked && verdict == REASON_DEFERRED)
		{
			first->passed++;
			continue;
		}
		if (first->chunked)
			first->loaded[kept++] = first->loaded[i];
		if (verdict != REASON_NONE)
			item->pending->unit.reason = Min(item->pending->unit.reason, verdict);
	}
	if (first->chunked)
		drop_loaded(first, kept, batch->count - kept);
}

/*
 * The verdict on a unit that has failed on its own.  "error" may be NULL.  Too many lock conflicts
 * in a row that no row of the units explains fail the pass.
 */
static Reason
blame(Scheduler *scheduler, ErrorData *error)
{
	Reason reason = error != NULL ? refusal_reason(scheduler->work->rule, error) : REASON_REFUSED;

	if (reason == REASON_LOCKED && ++scheduler->blind_locks > MAX_BLIND_LOCKS)
		ReThrowError(error);
	if (error != NULL)
		refusal_record(scheduler->work, reason, error);

	return reason;
}

/*
 * Prepare the next attempt after a batch has failed.  A lock conflict in which no locked row is
 * found gets one more try.  Otherwise the batch is halved, or if it is a single unit, that gets a
 * verdict.
 */
static void
recover(Scheduler *scheduler, Batch *batch)
{
	if (batch->error != NULL && error_is_lock_conflict(batch->error))
	{
		scheduler->retries++;
		if (conflict_resolve(batch, scheduler->retries <= MAX_WAITS) || scheduler->retries == 1)
			return;
	}
	if (batch_first_unit(batch) == batch->count)
	{
		Reason verdict = blame(scheduler, batch->error);

		for (int i = 0; i < (batch->items[0].pending->chunked ? 1 : batch->count); i++)
			batch->items[i].verdict = verdict;
		scheduler->retries = 0;
		return;
	}
	scheduler->item_limit = Min(scheduler->item_limit, batch->count) / 2;
	scheduler->item_limit = Max(scheduler->item_limit, 1);
	scheduler->halved = true;
}

static void
run_batch(Scheduler *scheduler, const List *units)
{
	Work *work = scheduler->work;
	const Graph *graph = work->rule->graph;
	const Pending *first = linitial(units);

	Batch batch = {.work = work,
				   .due = scheduler->due,
				   .trusted = !graph->interdependent &&
							  graph->holds_hash == scheduler->plan->holds_hash &&
							  work_is_quiet(work, scheduler->plan->stamp),
				   .one_unit = scheduler->one_unit,
				   .rehearsal = first->chunked && scheduler->must_rehearse && !first->rehearsed,
				   .unit_base = scheduler->unit_base,
				   .outcome = BATCH_JUDGED};

	fill_items(scheduler, &batch, units);
	if (lock_heaps(scheduler, &batch))
		batch_attempt(&batch);
	scheduler->one_unit = batch.one_unit;
	scheduler->refused = batch.error != NULL && !error_is_lock_conflict(batch.error);
	if (batch.outcome == BATCH_FAILED)
		recover(scheduler, &batch);
	if (batch.outcome != BATCH_APPLIED)
		take_verdicts(scheduler, &batch);
	else if (batch.rehearsal)
		accept_rehearsal(scheduler, &batch);
	else
		accept_batch(scheduler, &batch);
}

/*
 * Judge the units again on fresh data.  Checking keep_last reads the dataset's newest rows, so for
 * a dataset that fills many batches it is repeated only if rows may have been deleted or updated.
 */
static void
judge_again(Scheduler *scheduler, const List *units)
{
	Work *work = scheduler->work;
	const PassPlan *plan = scheduler->plan;
	int64 dataset = ((Pending *) linitial(units))->unit.dataset;
	ListCell *cell;

	rejudge(work, plan, units);
	if (plan->keepers->count == 0 || work_is_quiet(work, plan->stamp))
		return;
	foreach(cell, units)
	{
		const Pending *pending = lfirst(cell);

		if (pending->unit.dataset != dataset || pending->unit.started || pending->under_way)
			dataset = 0;
	}
	if (dataset == 0 || dataset != scheduler->dataset)
		scheduler->keepers = (Recheck){0};
	scheduler->dataset = dataset;
	if (!recheck_begin(work, &scheduler->keepers, false))
		return;
	if (rejudge_keepers(work->rule, plan, units))
		scheduler->dataset = 0;
	recheck_end(&scheduler->keepers);
}

static Progress
attempt_next(Scheduler *scheduler)
{
	Work *work = scheduler->work;
	List *live = NIL;
	List *units;
	int seen;
	ListCell *cell;

	unit_queue_refresh(scheduler->queue);
	units = gather(scheduler, &seen);
	if (seen == 0 && !unit_queue_is_empty(scheduler->queue))
	{
		ledger_reach_limit(work->ledger);
		scheduler_abandon(scheduler);
		return PROGRESS_END;
	}
	if (units != NIL)
		judge_again(scheduler, units);
	foreach(cell, units)
	{
		if (is_live(lfirst(cell)))
			live = lappend(live, lfirst(cell));
	}

	if (live != NIL)
		run_batch(scheduler, live);
	if (scheduler->stale)
		return PROGRESS_STALE;
	pop_finished(scheduler, seen);
	if (!unit_queue_is_empty(scheduler->queue) || start_next_turn(scheduler))
		return PROGRESS_MORE;
	return scheduler->again ? PROGRESS_AGAIN : PROGRESS_END;
}

/*
 * Do one batch.  After a refusal, smaller batches are tried within the same step, which saves
 * transaction ids.
 */
Progress
scheduler_step(Scheduler *scheduler)
{
	TimestampTz start = GetCurrentTimestamp();
	Progress progress;
	int attempts = 0;

	do
	{
		scheduler->refused = false;
		progress = attempt_next(scheduler);
	} while (progress == PROGRESS_MORE && scheduler->refused && ++attempts < MAX_ATTEMPTS &&
			 !TimestampDifferenceExceeds(start, GetCurrentTimestamp(), SEARCH_MILLISECONDS));
	return progress;
}

/* The pass ends early: note how overdue the remaining units are. */
void
scheduler_abandon(Scheduler *scheduler)
{
	Tally rest = unit_queue_rest(scheduler->queue);

	ledger_overdue(scheduler->work->ledger, scheduler->work->rule, &rest);
	ledger_overdue(scheduler->work->ledger, scheduler->work->rule, &scheduler->deferred);
}
