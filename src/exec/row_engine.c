/*
 * The pass of a policy that purges, archives or moves rows.
 *
 * In general: plan, remove whole leaves, then work through the plan in batches.  Where a row's own
 * age decides, leaves go first and a sweep follows, and a plan is made only for what those leave.
 * When a plan is void, or a new one would find more, the pass starts another round.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/attempt.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "exec/batch/scheduler.h"
#include "exec/leaf.h"
#include "exec/path.h"
#include "exec/plan_ledger.h"
#include "exec/refusal.h"
#include "exec/row_engine.h"
#include "exec/shard/cascade_guard.h"
#include "exec/shard/remote_wait.h"
#include "exec/shard/rule_check.h"
#include "exec/shard/shard.h"
#include "exec/shortage.h"
#include "exec/sweep.h"
#include "metadata/hold.h"
#include "metadata/private.h"
#include "metadata/run.h"
#include "plan/label.h"
#include "plan/override_changes.h"

#define MAX_IDLE_ROUNDS 10
#define MAX_SETBACKS 5

typedef enum Phase
{
	PHASE_SURVEY,
	PHASE_LEAVES,
	PHASE_SWEEP,
	PHASE_PLAN,
	PHASE_BATCHES,
	PHASE_END
} Phase;

typedef struct Round
{
	Phase phase;
	ExecPath path; /* of the rows that go with no leaf */
	MemoryContext context;
	StoreMark stores;
	int number;
	int idle;		 /* rounds in a row that changed nothing */
	int64 progress;	 /* batches before this round */
	int64 unit_base; /* units that earlier rounds numbered */
	int64 unranked;	 /* units that the last round left for a new plan to rank */
	int setbacks;	 /* rounds that left no fewer than the one before */
	LeafProgress leaf_progress;
	Shortage *shortage; /* NULL while temporary space suffices */

	Precedent precedent;
	Leaves *leaves;
	Sweep *sweep;
	PassPlan *plan;
	Store *overrides; /* as they were before the plan; NULL without datasets */
	Scheduler *batches;
	ShardPass *remote; /* instead, if the table has rows on other servers */
} Round;

typedef struct Planning
{
	const Rule *rule;
	const Leaves *leaves;
	bool limited;
	const Precedent *precedent;
	PassPlan *plan;
} Planning;

static void
check_rule(const Rule *rule)
{
	remote_check_wrappers(rule);
	remote_reach(rule);
	remote_check_rule(rule, true);
	if (rule->policy->action->check_pass != NULL)
		rule->policy->action->check_pass(rule);
}

/* Check the rule and make its plan, for a dry run or a preview. */
PassPlan *
row_engine_plan(const Rule *rule, PlanPurpose purpose, bool limited)
{
	PassPlan *plan;

	check_rule(rule);
	plan = plan_make(rule, leaves_survey(rule, false), purpose, limited, &(Precedent){0});
	if (rule->foreign && plan_due(plan).units > 0 && plan->stopped == NULL)
		remote_cascades_check(remote_cascades(rule), holds_in_force());
	return plan;
}

static void
predict(Work *work)
{
	if (!label_check(work->rule->policy))
		plan_ledger_predict(work, row_engine_plan(work->rule, PLAN_TO_PREDICT,
												  work->ledger->row_limit != NO_LIMIT));
}

/*
 * Drop the round's plan, and start again with a survey.  The pass ends instead after too many idle
 * rounds, or if an archive that repeats has changed rows, which could be due again.
 */
static Phase
next_round(Work *work, Round *round)
{
	int64 progress = work->ledger->record->counts.batches;

	round->idle = progress == round->progress ? round->idle + 1 : 0;
	round->progress = progress;
	if (round->plan != NULL)
		round->unit_base += round->plan->numbered;
	if (work->engine.step_failed)
		round->precedent.referenced = NULL;
	work->engine.step_failed = false;
	work->engine.unranked = (Tally){0};
	store_close_since_except(round->stores, round->precedent.referenced);
	MemoryContextReset(round->context);
	round->sweep = NULL;
	round->plan = NULL;
	round->overrides = NULL;
	work->rule->overridden = NULL;
	round->batches = NULL;
	round->remote = NULL;
	round->number++;
	if (round->idle <= MAX_IDLE_ROUNDS && !(work->rule->repeats && progress > 0))
	{
		work->ledger->record->overdue_since = NO_TIME;
		return PHASE_SURVEY;
	}
	ledger_give_way(work->ledger, "the table or its holds changed during the pass");
	return PHASE_END;
}

static Phase
after_leaves(const Round *round)
{
	if (round->plan != NULL)
		return round->batches != NULL || round->remote != NULL ? PHASE_BATCHES : PHASE_END;
	return round->sweep != NULL ? PHASE_SWEEP : PHASE_PLAN;
}

static void
try_plan(void *arg)
{
	Planning *planning = arg;

	planning->plan = plan_make(planning->rule, planning->leaves, PLAN_TO_APPLY, planning->limited,
							   planning->precedent);
}

/*
 * Make a plan, leaving out the leaves that are locked if the first try meets one.  That is sound
 * only where a row's own age decides, so that no leaf says anything about another.
 */
static PassPlan *
plan_around_locks(Work *work, Planning *planning)
{
	Rule *rule = palloc(sizeof(Rule));
	List *locked = NIL;
	ListCell *cell;

	if (attempt_yielding(try_plan, planning))
		return planning->plan;
	*rule = *planning->rule;
	foreach(cell, rule->heaps)
	{
		if (ConditionalLockRelationOid(lfirst_oid(cell), AccessShareLock))
			UnlockRelationOid(lfirst_oid(cell), AccessShareLock);
		else
		{
			locked = lappend_oid(locked, lfirst_oid(cell));
			work_give_up_heap(work, lfirst_oid(cell));
		}
	}
	if (locked != NIL)
		rule->terms.readable = psprintf("NOT %s", leaves_bounds_sql(locked));
	planning->rule = rule;
	try_plan(planning);
	return planning->plan;
}

/*
 * Make the round's plan.  Leaves are removed out of the plan's order, so with expired leaves a
 * row_limit is applied to the plan's partitions beforehand.
 */
static PassPlan *
plan_round(Work *work, const Round *round)
{
	const Rule *rule = shortage_rule(work, round->shortage);
	bool limited = work->ledger->row_limit != NO_LIMIT;
	bool cut = limited && rule->partition != NIL && !rule->foreign && round->leaves->expired != NIL;
	Planning planning = {rule, round->leaves, cut || (limited && rule->partition == NIL),
						 &round->precedent, NULL};

	if (rule_goes_by_own_age(rule) && !rule->foreign &&
		get_rel_relkind(rule->relid) == RELKIND_PARTITIONED_TABLE)
		return plan_around_locks(work, &planning);
	try_plan(&planning);
	if (cut && planning.plan->stopped == NULL)
		plan_ledger_limit(work, planning.plan);
	return planning.plan;
}

static Phase
make_plan(Work *work, Round *round)
{
	MemoryContext step = MemoryContextSwitchTo(round->context);
	Store *overrides =
		work->rule->dataset != NIL ? overrides_store(work->rule->policy->name) : NULL;
	bool outdated = overrides != NULL && override_changes_outdate(work->rule);
	PassPlan *plan = plan_round(work, round);
	Tally due = plan_due(plan);
	bool stopped =
		plan->lacks_periods || (plan->stopped != NULL && work->ledger->record->counts.batches == 0);
	bool takes_rows = due.units > 0 && !stopped && !round->leaves->detaches;
	ListCell *cell;

	plan->stamp = work->stamp_before;
	work->ledger->record->period_count = plan->period_count;
	plan_set_precedent(work->rule, plan, &round->precedent);
	round->plan = plan;
	round->overrides = overrides;
	work->rule->overrides_compared = true;
	work->engine.reshaped |= outdated;
	if (takes_rows && round->path == PATH_SHARD)
		round->remote = shard_open(work, plan, round->unit_base);
	else if (takes_rows)
		round->batches = scheduler_open(work, plan, round->unit_base);
	MemoryContextSwitchTo(step);
	plan_ledger_skip(work, plan);
	if (round->shortage != NULL)
		shortage_recall_skips(work, round->shortage);
	if (stopped)
	{
		plan_ledger_stop(work, plan);
		return PHASE_END;
	}
	foreach(cell, plan->rewritten_runs)
		run_stop_purge(strtoll(lfirst(cell), NULL, 10));
	if (plan->counted)
		work->ledger->record->rows_estimated = work->ledger->record->counts.rows + due.rows;
	return round->leaves->expired != NIL ? PHASE_LEAVES : after_leaves(round);
}

static Phase
survey(Work *work, Round *round)
{
	const Rule *rule = work->rule;
	MemoryContext step;

	if (label_check(rule->policy))
		return PHASE_END;
	check_rule(rule);
	if (round->shortage != NULL && !shortage_choose_slice(work, round->shortage))
		return PHASE_END;
	ledger_forget_skips(work->ledger);
	work->refused.rows = 0;
	work->ledger->record->cutoff = rule->cutoff;
	step = MemoryContextSwitchTo(round->context);
	round->leaves = leaves_survey(rule, false);
	round->path = path_choose(work, round->leaves);
	leaves_note_stuck(work, round->leaves);
	if (round->path == PATH_SWEEP && round->shortage == NULL)
		round->sweep = sweep_open(work, round->leaves);
	MemoryContextSwitchTo(step);
	if (rule_goes_by_own_age(rule) && round->leaves->expired != NIL)
		return PHASE_LEAVES;
	return round->sweep != NULL ? PHASE_SWEEP : make_plan(work, round);
}

static Phase
remove_next_leaves(Work *work, Round *round)
{
	leaves_remove_next(work, &round->leaf_progress, round->leaves, round->plan, round->unit_base);
	return round->leaves->expired != NIL ? PHASE_LEAVES : after_leaves(round);
}

static void
note_unswept(void *arg)
{
	sweep_note_overdue(arg, NULL);
}

static Phase
after_sweep(Work *work, const Round *round)
{
	if (!sweep_left_rows(round->sweep))
	{
		if (round->leaves->waiting != NIL || round->leaves->detaches)
			(void) attempt_yielding(note_unswept, work);
		return PHASE_END;
	}
	ledger_note_method(work->ledger, "batch, for the rows that the sweep could not take");
	return PHASE_PLAN;
}

/* Plan again for units that have lost their rank, for as long as that leaves fewer of them. */
static Phase
rank_again(Work *work, Round *round)
{
	const Tally *unranked = &work->engine.unranked;

	if (unranked->units == 0)
		return PHASE_END;
	round->setbacks += round->unranked > 0 && unranked->units >= round->unranked;
	round->unranked = unranked->units;
	if (round->setbacks < MAX_SETBACKS && !work->ledger->more)
		return next_round(work, round);
	ledger_overdue(work->ledger, work->rule, unranked);
	ledger_give_way(work->ledger, "rows that keep_last counted were removed during the pass");
	return PHASE_END;
}

/*
 * Do one batch.  At the end of the plan, start another round if that would find more, or once if
 * rows were updated after they were planned.
 */
static Phase
run_batch(Work *work, Round *round)
{
	Progress progress = scheduler_step(round->batches);
	bool advanced = work->ledger->record->counts.batches > round->progress;
	bool missed = round->number == 0 && work->ledger->totals.skipped[REASON_CHANGED] > 0 &&
				  (work->rule->partition == NIL || work->rule->overridden != NULL) &&
				  !work->ledger->more;

	if (progress == PROGRESS_MORE)
		return PHASE_BATCHES;
	if (progress == PROGRESS_STALE ||
		(!work->rule->repeats && (missed || (progress == PROGRESS_AGAIN && advanced))))
		return next_round(work, round);
	return rank_again(work, round);
}

/* Can the round go on under the rule as it is bound now?  Batches heed new holds by themselves. */
static bool
still_fits(Work *work, const Round *round)
{
	Rule *rule = work->rule;

	if (work->engine.reshaped)
		return false;
	if (round->plan != NULL)
		return round->overrides == NULL || rule->overrides_compared ||
			   override_changes_bind(rule, round->overrides);
	if (round->phase != PHASE_LEAVES && round->phase != PHASE_SWEEP)
		return true;
	return round->path == PATH_SWEEP ? path_sweep_obstacle(work) == NULL
									 : rule_goes_by_own_age(rule);
}

static Round *
current_round(Work *work)
{
	Round *round = work->engine.state;

	if (round == NULL)
	{
		round = work->engine.state = MemoryContextAllocZero(work->context, sizeof(Round));
		round->context =
			AllocSetContextCreate(work->context, "retention round", ALLOCSET_DEFAULT_SIZES);
		round->stores = store_mark();
	}
	else if (!still_fits(work, round))
		round->phase = next_round(work, round);
	work->engine.reshaped = false;
	return round;
}

/*
 * Start the round of the next slice.  Rows that one slice found referenced, another may have freed.
 */
static Phase
next_slice(Work *work, Round *round)
{
	round->idle = 0;
	round->precedent.referenced = NULL;
	return next_round(work, round);
}

/* After a step has failed: was temporary space to blame?  Then the next makes a smaller plan. */
bool
row_engine_make_room(Work *work, const ErrorData *error)
{
	Round *round = work->engine.state;

	/* Runs are replaced wholly or not at all. */
	if (round == NULL || work->rule->terms.supersede != NULL || !shortage_is_cause(error))
		return false;
	round->shortage = shortage_note(work, round->shortage, error);
	round->idle = 0;
	round->precedent.referenced = NULL;
	work->engine.reshaped = true;
	work->engine.next_writes = false;
	return round->shortage != NULL;
}

static void
merge_audit(void *record)
{
	audit_merge(record);
}

/*
 * Merge the audit entries of partitions that took several rounds.  If temporary space is too short
 * for that, they keep one entry for each round.
 */
static void
tidy_audit(const Work *work, const Round *round)
{
	ErrorData *error = round->unit_base > 0 && work->rule->partition != NIL
						   ? attempt(merge_audit, work->ledger->record)
						   : NULL;

	if (error != NULL && !shortage_is_cause(error))
		ReThrowError(error);
}

static bool
step(Work *work)
{
	Round *round = current_round(work);

	switch (round->phase)
	{
		case PHASE_SURVEY:
			round->phase = survey(work, round);
			break;
		case PHASE_LEAVES:
			round->phase = remove_next_leaves(work, round);
			break;
		case PHASE_SWEEP:
			if (!sweep_step(round->sweep))
				round->phase = after_sweep(work, round);
			break;
		case PHASE_PLAN:
			round->phase = make_plan(work, round);
			break;
		case PHASE_BATCHES:
			remote_reach(work->rule);
			if (round->remote == NULL)
				round->phase = run_batch(work, round);
			else if (!shard_step(round->remote))
				round->phase = rank_again(work, round);
			break;
		case PHASE_END:
			break;
	}
	if (round->phase == PHASE_END && round->shortage != NULL &&
		shortage_next_slice(work, round->shortage))
		round->phase = next_slice(work, round);
	if (round->phase == PHASE_END)
	{
		refusal_check_pass(work);
		tidy_audit(work, round);
	}
	work->engine.next_writes = round->phase != PHASE_SURVEY && round->phase != PHASE_PLAN;
	work->ledger->record->phase = !work->engine.next_writes		 ? "planning"
								  : round->phase == PHASE_LEAVES ? "removing leaves"
																 : "applying";
	return round->phase != PHASE_END;
}

static void
abandon(Work *work)
{
	const Round *round = work->engine.state;

	ledger_overdue(work->ledger, work->rule, &work->engine.unranked);
	if (round != NULL)
		tidy_audit(work, round);
	if (round != NULL && round->batches != NULL)
		scheduler_abandon(round->batches);
	else if (round != NULL && round->remote != NULL)
		shard_abandon(round->remote);
	else if (round != NULL && round->phase == PHASE_SWEEP && sweep_has_heaps(round->sweep))
		sweep_note_overdue(work, round->sweep);
	else if (rule_goes_by_own_age(work->rule) && !work->rule->foreign)
		sweep_note_overdue(work, NULL);
}

const Engine row_engine = {step, abandon, predict};
