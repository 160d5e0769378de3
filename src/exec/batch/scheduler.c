/*
 * Working through a plan, batch by batch.
 *
 * Each step makes one attempt.  If that fails without saying which unit is at fault, the next
 * takes half as many, until the unit stands alone.
 *
 * A partition with more rows than a batch goes in chunks, and related rows that are too many are
 * drained first.  Either way the unit is recorded as started.
 *
 * A unit that must wait for a later one gets another turn, for as long as turns remove anything.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "exec/batch/drain.h"
#include "exec/batch/scheduler.h"
#include "exec/batch/started.h"
#include "exec/rejudge.h"
#include "metadata/run.h"
#include "plan/foreignkeys.h"

#define MAX_SLOTS 100000
#define FIRST_SLOTS 64 /* while it is not known how many related rows go with a row */
#define MAX_WAITS 3	   /* for one batch */
#define MAX_BLIND_LOCKS 20
#define GUESS_PAUSE 16 /* batches that count their related rows, after a wrong guess */

struct Batches
{
	Work *work;
	PassPlan *plan;
	Feed *feed;
	MemoryContext context;
	int64 unit_base;
	List *heaps; /* whose rows' identities are kept across commits */
	List *files;
	Reach *due; /* see Batch */
	bool by_cascade;
	int wary;			/* batches until it may guess */
	bool must_rehearse; /* so that a large archive never stops half way at a constraint */

	int slot_limit;
	double fan_out; /* rows in all for each row of the policy's table */
	bool halved;
	int retries;
	int blind_locks; /* units in a row that met a lock which is not on their own rows */
	bool again;
	bool stale;

	Tally deferred;		  /* in this turn */
	int64 batches_before; /* this turn */

	Drain *drain; /* of the first pending unit */
	bool drain_is_stuck;
};

static void
note_files(Batches *batches, const List *heaps)
{
	MemoryContext step = MemoryContextSwitchTo(batches->context);
	ListCell *cell;

	foreach(cell, heaps)
	{
		if (list_member_oid(batches->heaps, lfirst_oid(cell)))
			continue;
		batches->heaps = lappend_oid(batches->heaps, lfirst_oid(cell));
		batches->files = lappend_oid(batches->files, relation_file(lfirst_oid(cell)));
	}
	MemoryContextSwitchTo(step);
}

/* Call it in the step that made the plan, in a context that lasts as long as the plan. */
Batches *
batches_open(Work *work, PassPlan *plan, int64 unit_base)
{
	const Rule *rule = work->rule;
	Batches *batches = palloc0(sizeof(Batches));

	batches->work = work;
	batches->plan = plan;
	batches->due = rule->graph->ordered ? plan_reach_due(rule, plan) : NULL;
	batches->feed = feed_open(work, plan);
	batches->context = CurrentMemoryContext;
	batches->unit_base = unit_base;
	batches->slot_limit = rule->graph->related_count > 0 ? FIRST_SLOTS : MAX_SLOTS;
	batches->fan_out = 1;
	batches->by_cascade = cascade_suffices(rule);
	batches->wary = 2;
	batches->batches_before = work->record->counts.batches;
	batches->must_rehearse = rule->assignments != NIL && rule->partition != NIL &&
							 (rule->graph->related_count > 0 ||
							  table_constrains(rule->relid, graph_root(rule->graph)->changed));
	note_files(batches, rule->heaps);
	return batches;
}

/* Why the heap's rows cannot be taken now, or REASON_NONE. */
static Reason
lock_heap(Batches *batches, Oid heap)
{
	ListCell *known;
	ListCell *file;

	if (!work_lock_heap(batches->work, heap))
		return REASON_LOCKED;
	if (!OidIsValid(relation_file(heap)))
		return REASON_NOT_EXPIRED; /* dropped, so there is nothing to count */
	forboth(known, batches->heaps, file, batches->files)
		batches->stale |= lfirst_oid(known) == heap && lfirst_oid(file) != relation_file(heap);
	return REASON_NONE;
}

/* Lock the heaps that the batch's rows are in.  False if the batch cannot go ahead as it is. */
static bool
lock_heaps(Batches *batches, Batch *batch)
{
	List *good = NIL;
	bool all = true;

	for (Slot *slot = batch->slots; slot < batch->slots + batch->count; slot++)
	{
		for (int i = 0; i < slot->count && slot->verdict == REASON_NONE; i++)
		{
			Oid heap = slot->rows[i].heap;

			if (good != NIL && (llast_oid(good) == heap || list_member_oid(good, heap)))
				continue;
			slot->verdict = lock_heap(batches, heap);
			if (slot->verdict == REASON_NONE)
				good = lappend_oid(good, heap);
			all &= slot->verdict == REASON_NONE;
		}
	}
	return all && !batches->stale;
}

static int64
rows_wanted(const Batches *batches)
{
	return Min(Max((int64) ((double) batches->work->budget / batches->fan_out), 1), MAX_SLOTS);
}

/* Is anything of it left to remove? */
static bool
is_live(const Pending *pending)
{
	return reason_is_due(pending->unit.reason) && !pending->rewritten &&
		   (pending->unit.rows > pending->passed ||
			(pending->unit.rows == 0 && pending->unit.run != 0));
}

/* The live units of the next batch, in order; one that spans batches comes first and alone. */
static List *
gather(Batches *batches, int *seen)
{
	const Work *work = batches->work;
	int64 largest = policy_int(work->rule->policy, OPT_BATCH_ROWS);
	int64 wanted = rows_wanted(batches);
	int64 allowed = work_rows_allowed(work);
	int64 rows = 0;
	List *units = NIL;
	bool alone = false;
	Pending *pending;

	for (*seen = 0;
		 !alone && *seen < MAX_SLOTS && (pending = feed_peek(batches->feed, *seen)) != NULL;
		 (*seen)++)
	{
		if (!is_live(pending))
		{
			feed_pass_over(batches->feed, pending);
			continue;
		}
		pending->chunked |= pending->unit.rows > largest;
		alone = pending->chunked || pending->under_way;
		if ((alone && *seen > 0) || (rows >= allowed && !pending->under_way) ||
			(units != NIL && (rows + pending->unit.rows > wanted ||
							  list_length(units) >= (work->in_turn ? 1 : batches->slot_limit))))
			break;
		units = lappend(units, pending);
		rows += pending->unit.rows;
		feed_load(batches->feed, pending, pending->chunked ? wanted : pending->unit.rows);
	}
	return units;
}

static void
fill_slots(const Batches *batches, Batch *batch, const List *units)
{
	Pending *first = linitial(units);

	batch->count =
		first->chunked ? (int) Min(first->loaded_count, rows_wanted(batches)) : list_length(units);
	batch->slots = palloc(sizeof(Slot) * batch->count);
	for (int i = 0; i < batch->count; i++)
	{
		Pending *pending = first->chunked ? first : list_nth(units, i);

		batch->slots[i] =
			first->chunked ? (Slot){first, &first->loaded[i], 1, REASON_NONE}
						   : (Slot){pending, pending->loaded, pending->loaded_count, REASON_NONE};
	}
}

static void
end_drain(Batches *batches)
{
	drain_close(batches->drain);
	batches->drain = NULL;
}

/* Count what stays of a unit that is finished with. */
static void
settle(Batches *batches, const Pending *pending)
{
	Work *work = batches->work;
	const Rule *rule = work->rule;
	Unit unit = pending->unit;
	Tally tally = {0};

	if (pending->rewritten || (pending->under_way && unit.reason == REASON_CHANGED))
	{
		if (unit.run != 0)
			run_stop_purge(unit.run);
		batches->again |=
			rule->graph->loops || (rule->graph->side_effects && rule->partition == NIL);
		unit.reason = REASON_REFUSED;
		work_note(work, NOTE_REWRITTEN);
	}
	else if (reason_is_due(unit.reason) && unit.rows > 0)
		unit.reason = REASON_DEFERRED;
	batches->again |= unit.reason == REASON_CHANGED && rule->graph->loops;
	if (unit.reason == REASON_DEFERRED)
	{
		feed_defer(batches->feed, pending);
		tally_add(&batches->deferred, &unit);
	}
	else if (!reason_is_due(unit.reason))
	{
		tally_add(&tally, &unit);
		work_skip(work, unit.reason, &tally);
	}
}

/* False if nothing was deferred, or another turn would be like this one. */
static bool
start_next_turn(Batches *batches)
{
	int64 done = batches->work->record->counts.batches;

	if (batches->deferred.units == 0 || done == batches->batches_before)
	{
		work_skip(batches->work, REASON_REFERENCED, &batches->deferred);
		return false;
	}
	feed_turn(batches->feed);
	batches->deferred = (Tally){0};
	batches->batches_before = done;
	return true;
}

/* Take the finished units off the front of the feed; "seen" of them have been looked at. */
static void
pop_finished(Batches *batches, int seen)
{
	int count = 0;

	seen = Min(seen, feed_judged(batches->feed));
	while (count < seen && !is_live(feed_peek(batches->feed, count)))
		settle(batches, feed_peek(batches->feed, count++));
	if (count == 0)
		return;
	feed_pop(batches->feed, count);
	end_drain(batches);
	batches->drain_is_stuck = false;
}

/* Record that a unit is partly gone, in the transaction that takes the part. */
static void
mark_under_way(const Batches *batches, Pending *pending)
{
	const Rule *rule = batches->work->rule;

	if (rule->partition == NIL)
		pending->unit.run = started_record_row(batches->work, &pending->unit);
	else if (rule->assignments == NIL)
	{
		const char *reason = reason_names[pending->unit.reason];

		if (pending->unit.run == 0 ||
			!run_continue_purge(pending->unit.run, reason, pending->checksum))
			pending->unit.run =
				run_start_purge(rule->policy->name, &pending->key, reason, pending->checksum);
	}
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
count_batch(Batches *batches, const Batch *batch)
{
	Counts *counts = &batches->work->record->counts;

	counts->rows += batch->rows;
	counts->related += batch->related;
	counts->batches++;
	batches->retries = batches->blind_locks = 0;
}

static void
accept_batch(Batches *batches, const Batch *batch)
{
	Work *work = batches->work;
	const Rule *rule = work->rule;
	Pending *first = batch->slots[0].pending;
	List *finished_runs = NIL;

	count_batch(batches, batch);
	for (const Slot *slot = batch->slots; slot < batch->slots + batch->taken; slot++)
	{
		Unit *unit = &slot->pending->unit;

		unit->rows -= slot->count;
		if (first->chunked)
			first->checksum -= row_weight(slot->rows->xmin);
		if (unit->rows > 0)
			continue;
		work->record->counts.partitions += rule->partition != NIL;
		if (unit->run != 0 && (rule->assignments == NIL || rule_archives_keys(rule)))
			finished_runs = lappend(finished_runs, psprintf(INT64_FORMAT, unit->run));
		unit->run = 0;
	}
	runs_delete(finished_runs);
	if (first->chunked)
		drop_loaded(first, 0, batch->taken);
	if (first->unit.rows > 0)
		mark_under_way(batches, first);

	if (batch->shortfall > 0 && rule->graph->side_effects)
		work_note(work, NOTE_SWALLOWED);
	work_skip(work, rule->graph->side_effects ? REASON_REFUSED : REASON_CHANGED,
			  &(Tally){batch->shortfall, batch->shortfall, first->unit.dated, first->unit.time,
					   first->unit.time});
	batches->fan_out = (double) Max(batch->rows + batch->related, 1) / (double) Max(batch->rows, 1);
	batches->slot_limit = Min(batches->slot_limit * (batches->halved ? 2 : 16), MAX_SLOTS);
	batches->drain_is_stuck = false;
}

/* A chunk has passed its rehearsal.  After the last, the partition starts again in earnest. */
static void
accept_rehearsal(Batches *batches, const Batch *batch)
{
	Pending *pending = batch->slots[0].pending;

	drop_loaded(pending, 0, batch->taken);
	pending->passed += batch->taken;
	if (pending->passed < pending->unit.rows)
		return;
	pending->passed = 0;
	pending->rehearsed = true;
	feed_forget(batches->feed);
}

/*
 * Carry the slots' verdicts to their units.  Where rows that go reference each other,
 * one may only have to wait for another that comes later.
 */
static void
take_verdicts(Batches *batches, const Batch *batch)
{
	Pending *first = batch->slots[0].pending;
	int kept = 0;

	for (int i = 0; i < batch->count; i++)
	{
		const Slot *slot = &batch->slots[i];
		Reason verdict = slot->verdict;

		if (verdict == REASON_REFERENCED && batches->work->rule->graph->entangled &&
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
			slot->pending->unit.reason = Min(slot->pending->unit.reason, verdict);
	}
	if (first->chunked)
		drop_loaded(first, kept, batch->count - kept);
}

static Reason
blame(Batches *batches, ErrorData *error)
{
	Work *work = batches->work;

	if (error != NULL && error_is_lock_conflict(error))
	{
		if (++batches->blind_locks > MAX_BLIND_LOCKS)
			ReThrowError(error);
		return REASON_LOCKED;
	}
	if (error != NULL && error->sqlerrcode == ERRCODE_FOREIGN_KEY_VIOLATION &&
		work->rule->policy->action == ACTION_PURGE)
		return REASON_REFERENCED;
	work_note(work, error != NULL ? error->message : NOTE_SWALLOWED);
	return REASON_REFUSED;
}

/* A lock that nobody seems to hold gets one more try; a chunk is one unit, and is not halved. */
static void
recover(Batches *batches, Batch *batch)
{
	if (batch->error != NULL && error_is_lock_conflict(batch->error))
	{
		batches->retries++;
		if (conflict_resolve(batch, batches->retries <= MAX_WAITS) || batches->retries == 1)
			return;
	}
	if (batch->count == 1 || batch->slots[0].pending->chunked)
	{
		batch->slots[0].verdict = blame(batches, batch->error);
		batches->retries = 0;
		return;
	}
	batches->slot_limit = batch->count / 2;
	batches->halved = true;
}

/*
 * Rows that cannot go ahead of their unit, say because it references them, are left to go with it.
 */
static void
drain_step(Batches *batches, Batch *batch)
{
	Drain *drain = batches->drain;
	Slot *slot = &batch->slots[0];

	if (!drain_next(drain, batch))
	{
		batches->drain_is_stuck = drain->drained == 0;
		end_drain(batches);
		return;
	}
	batch->outcome = BATCH_JUDGED;
	batch->error = NULL;
	if (lock_heaps(batches, batch))
		batch_attempt(batch);
	if (batch->outcome == BATCH_APPLIED)
	{
		count_batch(batches, batch);
		drain->drained += batch->related;
		/* What the batch's own triggers have done to the row is no reason to spare it. */
		if (batches->work->rule->partition == NIL)
			picks_follow_updates(&(Picks){&slot->pending->unit.row, 1, 1});
		if (!slot->pending->under_way)
			mark_under_way(batches, slot->pending);
	}
	else if (batch->error != NULL && error_is_lock_conflict(batch->error))
		slot->pending->unit.reason = REASON_LOCKED;
	else if (slot->verdict != REASON_NONE && slot->verdict != REASON_REFERENCED)
		slot->pending->unit.reason = slot->verdict;
	else
		drain->passed_some = true;
}

static void
start_drain(Batches *batches, Batch *batch, TimestampTz since)
{
	const Graph *graph = batches->work->rule->graph;

	for (int i = 1; i <= graph->related_count; i++)
	{
		if (batch->reach->sets[i] != NULL)
			note_files(batches, relation_heaps(graph_table(graph, i)->relid));
	}
	batches->drain = drain_open(batch->reach, batches->context);
	feed_add_cost(batches->feed, since);
	drain_step(batches, batch);
}

/* Once this way has failed, it is likely to fail again. */
static bool
apply_by_cascade(Batches *batches, Batch *batch)
{
	if (!batches->by_cascade)
		return false;
	batch->guess = batches->wary == 0 ? rows_wanted(batches) : 0;
	batches->by_cascade = cascade_attempt(batch);
	if (batch->guess == 0)
		batches->wary = batches->wary == 0 ? GUESS_PAUSE : batches->wary - 1;
	return batches->by_cascade;
}

static void
run_batch(Batches *batches, const List *units)
{
	Work *work = batches->work;
	const Graph *graph = work->rule->graph;
	const Pending *first = linitial(units);
	TimestampTz start = GetCurrentTimestamp();
	Batch batch = {.work = work,
				   .table = graph_root(graph),
				   .due = batches->due,
				   .trusted = !graph->ordered && work_is_quiet(work, batches->plan->stamp),
				   .may_drain = !graph->in_order && !batches->drain_is_stuck,
				   .rehearsal = first->chunked && batches->must_rehearse && !first->rehearsed,
				   .unit_base = batches->unit_base,
				   .outcome = BATCH_JUDGED};

	fill_slots(batches, &batch, units);
	if (lock_heaps(batches, &batch))
	{
		if (batches->drain != NULL)
		{
			drain_step(batches, &batch);
			return;
		}

		if (!apply_by_cascade(batches, &batch))
			batch_attempt(&batch);
	}
	if (batch.outcome == BATCH_FAILED)
		recover(batches, &batch);
	if (batch.outcome == BATCH_OVERWEIGHT)
		start_drain(batches, &batch, start);
	else if (batch.outcome != BATCH_APPLIED)
		take_verdicts(batches, &batch);
	else if (batch.rehearsal)
		accept_rehearsal(batches, &batch);
	else
		accept_batch(batches, &batch);
}

Progress
batches_step(Batches *batches)
{
	Work *work = batches->work;
	List *live = NIL;
	List *units;
	int seen;
	ListCell *cell;

	if (!feed_refresh(batches->feed) && batches->drain != NULL && !batches->drain->passed_some)
		end_drain(batches);
	units = gather(batches, &seen);
	if (seen == 0 && !feed_is_empty(batches->feed))
	{
		work_note(work, NOTE_ROW_LIMIT);
		work->more = true;
		batches_abandon(batches);
		return PROGRESS_END;
	}
	if (units != NIL)
		rejudge(work, batches->plan, work_is_quiet(work, batches->plan->stamp), units);
	foreach(cell, units)
	{
		if (is_live(lfirst(cell)))
			live = lappend(live, lfirst(cell));
	}

	/* Only the first pending unit can be drained, so those before it are taken off first. */
	if (live != NIL &&
		(linitial(live) == feed_peek(batches->feed, 0) || work->rule->graph->related_count == 0))
		run_batch(batches, live);
	if (batches->stale)
		return PROGRESS_STALE;
	pop_finished(batches, seen);
	if (!feed_is_empty(batches->feed) || start_next_turn(batches))
		return PROGRESS_MORE;
	return batches->again ? PROGRESS_AGAIN : PROGRESS_END;
}

void
batches_abandon(Batches *batches)
{
	Tally rest = feed_rest(batches->feed);

	work_note_overdue(batches->work, &rest);
	work_note_overdue(batches->work, &batches->deferred);
}
