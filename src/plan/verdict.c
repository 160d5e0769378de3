/*
 * The rule itself: a unit goes when something expires it and nothing keeps it.
 *
 * The judge reads a listing once.  Where units are ranked, it sets each dataset aside until it
 * knows the dataset's length, so memory stays within work_mem however large a dataset is.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/sortsupport.h"
#include "utils/timestamp.h"

#include "metadata/private.h"
#include "plan/causes.h"
#include "plan/listing.h"
#include "plan/overrides.h"
#include "plan/rule_sql.h"
#include "plan/verdict.h"

/* The values that apply to one dataset. */
typedef struct Dataset
{
	int64 number;
	int64 keep_last;
	TimestampTz cutoff;
	Reason exempt;	  /* REASON_FOREVER, REASON_UNREADABLE or REASON_NONE */
	bool all_expired; /* it has keep options, and no expiring one */
	bool loses_units;
} Dataset;

struct Judge
{
	const Rule *rule;
	const Leaves *leaves;
	PassPlan *plan;
	Dataset inherited;
	bool export_only;
	bool ranks;

	int width; /* of a dataset's key in the listing */
	SortSupport order;
	Store *overrides;
	bool override_read;

	Dataset dataset;
	TupleTableSlot *first; /* of the dataset */
	Store *waiting;		   /* its units that take a place in its ranking */
	MemoryContext context;
	MemoryContext scratch;
};

static int
compare_keys(const Judge *judge, const TupleTableSlot *a, int a_first, const TupleTableSlot *b,
			 int b_first, int from, int to)
{
	int order = 0;

	for (int i = from; i < to && order == 0; i++)
		order = ApplySortComparator(a->tts_values[a_first + i], a->tts_isnull[a_first + i],
									b->tts_values[b_first + i], b->tts_isnull[b_first + i],
									&judge->order[i]);
	return order;
}

static void
apply_override(Judge *judge, const TupleTableSlot *override)
{
	Dataset *dataset = &judge->dataset;
	const Datum *values = override->tts_values;
	const bool *nulls = override->tts_isnull;

	if (!nulls[OVERRIDE_FOREVER] && DatumGetBool(values[OVERRIDE_FOREVER]))
		dataset->exempt = REASON_FOREVER;
	else if (!nulls[OVERRIDE_UNREADABLE] && DatumGetBool(values[OVERRIDE_UNREADABLE]))
		dataset->exempt = REASON_UNREADABLE;
	if (judge->rule->terms.supersede != NULL)
		return;
	if (!nulls[OVERRIDE_KEEP_LAST])
	{
		dataset->keep_last = DatumGetInt32(values[OVERRIDE_KEEP_LAST]);
		dataset->all_expired = dataset->keep_last > 0 && !policy_expires(judge->rule->policy);
	}
	if (!nulls[OVERRIDE_CUTOFF])
	{
		dataset->cutoff = DatumGetTimestampTz(values[OVERRIDE_CUTOFF]);
		dataset->all_expired = false;
	}
}

/*
 * Begin the dataset of this unit, and apply its override.  The overrides are in the listing's
 * order, so one walk over both finds them all.
 */
static void
start_dataset(Judge *judge, TupleTableSlot *listed)
{
	int64 number = judge->dataset.number + 1;

	judge->dataset = judge->inherited;
	judge->dataset.number = number;
	ExecCopySlot(judge->first, listed);
	slot_getallattrs(judge->first);
	while (judge->override_read)
	{
		int order = compare_keys(judge, judge->overrides->row, OVERRIDE_KEYS, listed, LISTED_KEYS,
								 0, judge->width);

		if (order == 0)
			apply_override(judge, judge->overrides->row);
		if (order >= 0)
			break;
		judge->override_read = store_next(judge->overrides);
	}
}

static void
read_unit(const Judge *judge, const TupleTableSlot *listed, Unit *unit)
{
	const Datum *values = listed->tts_values;
	const bool *nulls = listed->tts_isnull;
	int width = judge->rule->partition != NIL ? list_length(judge->rule->keys) : judge->width;

	*unit = (Unit){.rows = 1, .dated = !nulls[LISTED_TIME], .dataset = judge->dataset.number};
	if (unit->dated)
		unit->time = DatumGetTimestampTz(values[LISTED_TIME]);
	for (int i = 0; i < width; i++)
		unit->nulls |= (int32) ((uint32) nulls[LISTED_KEYS + i] << i);
	if (judge->rule->partition == NIL)
	{
		unit->row = row_id_read(values + LISTED_HEAP);
		return;
	}
	unit->rows = nulls[LISTED_ROWS] ? UNKNOWN_ROWS : DatumGetInt64(values[LISTED_ROWS]);
	unit->run = nulls[LISTED_RUN] ? 0 : DatumGetInt64(values[LISTED_RUN]);
	unit->started = !nulls[LISTED_VERDICT];
}

/* The reason under which an earlier pass started to remove this partition. */
static Reason
started_reason(const TupleTableSlot *listed)
{
	char *name = TextDatumGetCString(listed->tts_values[LISTED_VERDICT]);
	Reason reason = REASON_FIRST_DUE;

	while (reason < REASON_NOT_KEPT && strcmp(reason_names[reason], name) != 0)
		reason++;
	pfree(name);
	return reason;
}

static bool
meets_condition(const Judge *judge, int flags)
{
	return judge->rule->expire_if != NULL && (flags & FLAG_UNMET) == 0;
}

/* What expires the unit, the size rule aside. */
static Reason
expired_by(const Judge *judge, const Unit *unit, int flags)
{
	const Dataset *dataset = &judge->dataset;

	if (dataset->cutoff != NO_TIME && unit->dated && unit->time <= dataset->cutoff)
		return REASON_EXPIRE_AFTER;
	if (judge->export_only && (flags & FLAG_EXPORTED) != 0)
		return REASON_EXPORT_ONLY;
	if (meets_condition(judge, flags))
		return REASON_EXPIRE_IF;
	return dataset->all_expired ? REASON_NOT_KEPT : REASON_NOT_EXPIRED;
}

/* What keeps the unit even if it has expired, or REASON_NONE. */
static Reason
kept_by(const Judge *judge, const Unit *unit, int flags, bool among_newest)
{
	if (among_newest)
		return REASON_KEEP_LAST;
	if ((flags & FLAG_KEPT) != 0)
		return REASON_KEEP_IF;
	if ((flags & FLAG_HELD) != 0)
		return REASON_HOLD;
	if (!unit->started && leaves_make_wait(judge->leaves, unit->row.heap, unit->time))
		return REASON_LEAF_WAITS;
	if ((flags & FLAG_AT_TARGET) != 0)
		return REASON_ARCHIVED;

	/*
	 * A half-deleted partition that has been written to stays for this pass.  The next decides
	 * again.
	 */
	return (flags & FLAG_REWRITTEN) != 0 ? REASON_REFUSED : REASON_NONE;
}

static bool
is_undated(const Judge *judge, const TupleTableSlot *listed)
{
	return judge->rule->has_time && listed->tts_isnull[LISTED_TIME];
}

/*
 * Is the unit dated beyond the horizon?  Where only age counts, infinity is not: there it is simply
 * a time that has not expired.
 */
static bool
is_far_future(const Judge *judge, const TupleTableSlot *listed)
{
	TimestampTz time = DatumGetTimestampTz(listed->tts_values[LISTED_TIME]);

	return !listed->tts_isnull[LISTED_TIME] && time > judge->rule->horizon &&
		   (time != DT_NOEND || judge->ranks || judge->export_only || judge->dataset.all_expired);
}

/* Is this a partition that an earlier pass has started, and that nobody has written to since? */
static bool
is_continued(const Judge *judge, const TupleTableSlot *listed)
{
	return judge->rule->partition != NIL && !listed->tts_isnull[LISTED_VERDICT] &&
		   (DatumGetInt32(listed->tts_values[LISTED_FLAGS]) & FLAG_REWRITTEN) == 0;
}

/*
 * REASON_UNDATED or REASON_FUTURE if the unit's time keeps it, or else REASON_NONE.  A unit that
 * meets expire_if needs no valid time, except under keep_last, where it may well be the newest.
 */
static Reason
kept_by_time(const Judge *judge, const TupleTableSlot *listed, int flags)
{
	bool met = meets_condition(judge, flags) && judge->dataset.keep_last == 0;

	if (rule_goes_by_condition(judge->rule))
		return REASON_NONE;
	if (is_undated(judge, listed))
		return met ? REASON_NONE : REASON_UNDATED;
	if (is_far_future(judge, listed))
		return met ? REASON_NONE : REASON_FUTURE;
	return REASON_NONE;
}

/*
 * What expires the unit.  A started partition keeps the reason that an earlier pass gave it, unless
 * that was expire_if, which must still be true.
 */
static Reason
due_reason(const Judge *judge, const TupleTableSlot *listed, const Unit *unit, int flags)
{
	Reason started = is_continued(judge, listed) ? started_reason(listed) : REASON_NONE;

	if (started == REASON_NONE || started == REASON_EXPIRE_IF)
		return expired_by(judge, unit, flags);
	return started;
}

static void
put(Judge *judge, Store *store, const Unit *unit, const TupleTableSlot *listed)
{
	units_put(store, unit, listed->tts_values + LISTED_KEYS, listed->tts_isnull + LISTED_KEYS);
	if (!list_member_int(judge->plan->patterns, unit->nulls))
	{
		MemoryContext scratch = MemoryContextSwitchTo(judge->context);

		judge->plan->patterns = lappend_int(judge->plan->patterns, unit->nulls);
		MemoryContextSwitchTo(scratch);
	}
}

/* Does a later step need this unit in the plan's store?  The others are only counted. */
static bool
is_needed(const Judge *judge, const Unit *unit)
{
	const PassPlan *plan = judge->plan;

	if (reason_is_due(unit->reason) || plan->sized || unit->started)
		return true;
	return judge->rule->partition != NIL &&
		   (plan->purpose == PLAN_TO_PREVIEW || unit->reason == REASON_UNDATED ||
			(unit->rows == UNKNOWN_ROWS &&
			 (reason_is_skip(unit->reason) || unit->reason == REASON_LEAF_WAITS)));
}

static void
note_unexported(Judge *judge, const Unit *unit)
{
	PassPlan *plan = judge->plan;
	MemoryContext scratch = MemoryContextSwitchTo(judge->context);

	if (unit->dated)
		tally_add(&plan->unexported, unit);
	else
		plan->unexported_runs = lappend(plan->unexported_runs, psprintf(INT64_FORMAT, unit->run));
	MemoryContextSwitchTo(scratch);
}

static void
decide(Judge *judge, const TupleTableSlot *listed, bool among_newest, bool newest)
{
	int flags = DatumGetInt32(listed->tts_values[LISTED_FLAGS]);
	Reason by_time = kept_by_time(judge, listed, flags);
	Unit unit;

	read_unit(judge, listed, &unit);
	unit.number = ++judge->plan->numbered;
	unit.newest = newest;
	if (by_time != REASON_NONE)
		unit.reason = by_time;
	else if (judge->dataset.exempt != REASON_NONE)
		unit.reason = judge->dataset.exempt;
	else if (flags_say_forever(flags))
		unit.reason = REASON_FOREVER;
	else
	{
		unit.reason = due_reason(judge, listed, &unit, flags);
		unit.kept_by = kept_by(judge, &unit, flags, among_newest);
		if (reason_is_due(unit.reason) && unit.kept_by != REASON_NONE)
			unit.reason = unit.kept_by;
		if (judge->export_only && unit.reason == REASON_NOT_EXPIRED && unit.kept_by == REASON_NONE)
			note_unexported(judge, &unit);
	}
	if (unit.started && !is_continued(judge, listed))
	{
		MemoryContext scratch = MemoryContextSwitchTo(judge->context);

		judge->plan->rewritten_runs =
			lappend(judge->plan->rewritten_runs, psprintf(INT64_FORMAT, unit.run));
		unit.started = false;
		MemoryContextSwitchTo(scratch);
	}

	if (unit.reason == REASON_HOLD || (unit.kept_by == REASON_HOLD && judge->plan->sized))
	{
		MemoryContext scratch = MemoryContextSwitchTo(judge->context);

		judge->plan->causes = causes_add(judge->plan->causes, REASON_HOLD, cause_of_flags(flags));
		MemoryContextSwitchTo(scratch);
	}
	judge->dataset.loses_units |= reason_is_due(unit.reason) || judge->plan->sized;
	if (is_needed(judge, &unit))
		put(judge, judge->plan->units, &unit, listed);
	else
		tally_add(&judge->plan->passed_over[unit.reason], &unit);
}

/* Record a unit that keep_last keeps, so that batches can check that it still exists. */
static void
add_keeper(Judge *judge, const TupleTableSlot *listed, int64 count)
{
	Unit unit;

	read_unit(judge, listed, &unit);
	if (judge->rule->partition == NIL)
		unit.rows = count;
	if (judge->dataset.loses_units && unit.rows != 0)
		put(judge, judge->plan->keepers, &unit, listed);
}

/*
 * The place of the first waiting row that ties with the one at "place".  Without a primary key,
 * rows that tie cannot be told apart, and stay together.
 */
static int64
first_tied(Judge *judge, int64 place)
{
	Store *waiting = judge->waiting;
	int width = judge->width + list_length(judge->rule->order);
	TupleTableSlot *leader = MakeSingleTupleTableSlot(waiting->desc, &TTSOpsMinimalTuple);
	int64 first = 0;

	store_rewind(waiting);
	for (int64 i = 0; i <= place && store_next(waiting); i++)
	{
		if (i > 0 && compare_keys(judge, leader, LISTED_KEYS, waiting->row, LISTED_KEYS,
								  judge->width, width) == 0)
			continue;
		ExecCopySlot(leader, waiting->row);
		slot_getallattrs(leader);
		first = i;
	}
	ExecDropSingleTupleTableSlot(leader);
	return first;
}

/*
 * How many of the dataset's listed units keep_last keeps.  Newer rows outside the slice take places
 * too, but one listed unit always stays, so that batches have a keeper to check.
 */
static int64
places_kept(const Judge *judge)
{
	int64 keep_last = judge->dataset.keep_last;

	return Max(keep_last - judge->rule->terms.slice.newer_rows, Min(keep_last, 1));
}

static void
finish_dataset(Judge *judge)
{
	Store *waiting = judge->waiting;
	int64 count = waiting != NULL ? waiting->count : 0;
	int64 first_kept = Max(count - places_kept(judge), 0);
	int64 first_newest = count - 1;
	bool by_rows = judge->rule->partition == NIL;

	if (count == 0)
		return;
	if (by_rows && !judge->rule->order_is_total && first_kept > 0 && first_kept < count)
		first_kept = first_tied(judge, first_kept);
	if (by_rows && !judge->rule->order_is_total && judge->plan->sized)
		first_newest = first_tied(judge, first_newest);
	store_rewind(waiting);
	for (int64 place = 0; store_next(waiting); place++)
	{
		decide(judge, waiting->row, place >= first_kept, place >= first_newest);
		if (by_rows ? place == first_kept : place >= first_kept)
			add_keeper(judge, waiting->row, judge->dataset.keep_last);
	}
	store_clear(waiting);
}

/* A RowCallback for a listing. */
void
judge_listed(TupleTableSlot *listed, void *arg)
{
	Judge *judge = arg;
	MemoryContext caller = MemoryContextSwitchTo(judge->context);

	if (judge->first == NULL)
	{
		judge->waiting = store_open(listed->tts_tupleDescriptor);
		judge->first = MakeSingleTupleTableSlot(judge->waiting->desc, &TTSOpsMinimalTuple);
	}
	MemoryContextSwitchTo(judge->scratch);
	if (TTS_EMPTY(judge->first) ||
		compare_keys(judge, judge->first, LISTED_KEYS, listed, LISTED_KEYS, 0, judge->width) != 0)
	{
		finish_dataset(judge);
		start_dataset(judge, listed);
	}
	if (judge->ranks && !is_undated(judge, listed) && !is_far_future(judge, listed) &&
		!is_continued(judge, listed))
		store_put_row(judge->waiting, listed);
	else
		decide(judge, listed, false, false);
	MemoryContextReset(judge->scratch);
	MemoryContextSwitchTo(caller);
}

/* Prepare to judge a listing into "plan".  "overrides" is from overrides_resolve(), or NULL. */
Judge *
judge_create(const Rule *rule, const Leaves *leaves, PassPlan *plan, Store *overrides)
{
	const Policy *policy = rule->policy;
	Judge *judge = palloc0(sizeof(Judge));
	List *keys = listing_keys(rule);
	ListCell *cell;

	judge->rule = rule;
	judge->leaves = leaves;
	judge->plan = plan;
	judge->inherited.keep_last = policy_int(policy, OPT_KEEP_LAST);
	judge->inherited.cutoff = rule->cutoff;
	judge->inherited.all_expired =
		rule->terms.supersede != NULL ||
		(!policy_expires(policy) && (policy_keeps(policy) || policy->action->updates));
	judge->export_only = policy_has(policy, OPT_EXPORT_ONLY);
	judge->ranks = rule_ranks(rule);
	judge->width = list_length(rule_judged_dataset(rule));
	judge->order = palloc0(sizeof(SortSupportData) * list_length(keys));
	foreach(cell, keys)
	{
		SortSupport order = &judge->order[foreach_current_index(cell)];

		order->ssup_cxt = CurrentMemoryContext;
		order->ssup_collation = ((Column *) lfirst(cell))->collation;
		PrepareSortSupportFromOrderingOp(column_less_than(lfirst(cell)), order);
	}
	judge->overrides = overrides;
	judge->override_read = overrides != NULL && store_next(overrides);
	judge->context = CurrentMemoryContext;
	judge->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "retention judge", ALLOCSET_SMALL_SIZES);
	return judge;
}

void
judge_finish(Judge *judge)
{
	finish_dataset(judge);
	store_close(judge->waiting);
	MemoryContextDelete(judge->scratch);
}
