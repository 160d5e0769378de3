/*
 * One step of a pass: its locks, its role and its snapshot.
 *
 * After a commit there is no lock, so anything may have changed.  A step locks what its rule
 * names, and binds the rule again if the catalogs have moved since it was last bound.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/attempt.h"
#include "base/cancel.h"
#include "base/quiet.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "metadata/locks.h"
#include "metadata/standing.h"
#include "pass/constraints.h"
#include "pass/interrupt.h"
#include "pass/step.h"
#include "plan/holds.h"
#include "plan/rule_bind.h"

typedef struct Step
{
	Pass *pass;
	PassReader body;
	void *arg;
} Step;

static bool
halt(Pass *pass, PassStatus status, const char *why)
{
	pass->halted = status;
	ledger_note(pass->work.ledger, why);
	return false;
}

/*
 * Is this an ordinary pass?  An erasure or a pass that only reads is not: those run while the
 * policy is paused, and never give way.
 */
static bool
applies_rule(const Pass *pass)
{
	return !pass->read_only && !pass->terms.erases;
}

static void
lock_all(const List *relids, LOCKMODE mode)
{
	ListCell *cell;

	foreach(cell, relids)
		relation_lock_yielding(lfirst_oid(cell), mode);
}

/*
 * The lock that this step takes on the tables that the pass writes.  A pass in one transaction
 * keeps its locks, so it starts with those that its batches will need.
 */
static LOCKMODE
table_lock_mode(const Pass *pass)
{
	return pass->work.engine.next_writes || !(pass->work.batched || pass->read_only)
			   ? RowExclusiveLock
			   : AccessShareLock;
}

/* Lock the rule's tables.  A batch does all its waiting here, before it has locked any row. */
static void
lock_tables(const Pass *pass)
{
	const Rule *rule = pass->work.rule;

	lock_all(rule->graph->written, table_lock_mode(pass));
	lock_all(rule->relations, AccessShareLock);
	if (!pass->work.engine.next_writes)
		return;
	lock_all(rule->graph->read, RowShareLock);
	lock_against_holds(pass->hold_roots);
}

/*
 * Why the policy allows this pass no real work, or NULL.  With a reason, "status" is set too.
 * standing_why_stopped() does not apply to an ingest, whose replacing of runs does not go by the
 * clock.
 */
const char *
pass_why_held_back(const Pass *pass, const Policy *policy, PassStatus *status)
{
	const char *why;

	if ((why = policy_why_inactive(policy)) != NULL)
		*status = PASS_PAUSED;
	else if (pass->request->supersede == NULL &&
			 (why = standing_why_stopped(policy, pass->work.ledger->record->started_at)) != NULL)
		*status = PASS_STOPPED;
	else if (pass->request->unattended && (why = standing_why_waiting(policy)) != NULL)
		*status = PASS_WAITING;
	return why;
}

/* Halts the pass unless "policy", as it is stored now, is active and the one that it began with. */
static bool
policy_stands(Pass *pass, const Policy *policy)
{
	const Work *work = &pass->work;
	PassStatus status;
	const char *why;

	if (policy == NULL || policy->relid != pass->relid || policy->created_at != pass->created_at)
		return halt(pass, PASS_MORE, "the policy was removed during the pass");
	if (applies_rule(pass) && (why = pass_why_held_back(pass, policy, &status)) != NULL)
		return halt(pass, status, why);
	if (work->rule != NULL && policy->revision != work->rule->policy->revision)
		return halt(pass, PASS_MORE, "the policy was changed during the pass");
	return true;
}

/* Between steps: halt the pass if its policy has been paused, changed or removed. */
void
pass_check_policy(Pass *pass)
{
	MemoryContext caller = MemoryContextSwitchTo(CurTransactionContext);

	(void) policy_stands(pass, policy_find(pass->work.ledger->record->policy));
	MemoryContextSwitchTo(caller);
}

/* Does the request want the batches under way undone?  Then the pass is halted. */
bool
pass_must_abort(Pass *pass)
{
	const char *why = pass->request->must_abort != NULL ? pass->request->must_abort() : NULL;

	if (why != NULL && pass->halted == PASS_RUNNING)
		(void) halt(pass, PASS_MORE, why);
	return why != NULL;
}

/*
 * Halt the pass after an interrupt, and find out why.  The signal does not say, and the policy may
 * have been resumed since.
 */
static void
halt_for_interrupt(Pass *pass)
{
	pass_check_policy(pass);
	if (!pass_must_abort(pass) && pass->halted == PASS_RUNNING)
		(void) halt(pass, PASS_MORE, "the policy was paused for a moment during the pass");
}

static bool
bind_rule(Pass *pass)
{
	Work *work = &pass->work;
	MemoryContext context =
		AllocSetContextCreate(work->context, "retention rule", ALLOCSET_DEFAULT_SIZES);
	MemoryContext step = MemoryContextSwitchTo(context);
	Policy *policy = policy_find(work->ledger->record->policy);
	List *roots = NIL;
	RoleSwitch role;
	Rule *rule;
	ListCell *cell;

	MemoryContextSwitchTo(step);
	if (!policy_stands(pass, policy))
		return false;

	MemoryContextSwitchTo(context);
	policy_enter(policy, &role);
	rule = rule_bind_approved(policy, &pass->terms);
	role_leave(&role);
	foreach(cell, rule->graph->written)
		roots = lock_roots(roots, lfirst_oid(cell));
	list_sort(roots, list_oid_cmp);
	MemoryContextSwitchTo(step);

	work->engine.reshaped |=
		work->rule != NULL && strcmp(rule->graph->shape, work->rule->graph->shape) != 0;
	work->rule = rule;
	pass->hold_roots = roots;
	if (pass->rule_context != NULL)
		MemoryContextDelete(pass->rule_context);
	pass->rule_context = context;
	return true;
}

/* A text that changes when the rule needs other locks. */
static char *
lock_signature(const Pass *pass)
{
	const Rule *rule = pass->work.rule;

	if (rule == NULL)
		return "";
	return sql_oid_in(
		"", list_concat(list_concat_copy(rule->graph->written, pass->hold_roots), rule->relations));
}

/*
 * Lock the tables, and bind the rule again if the catalogs have changed.  That repeats while a
 * batch's new rule needs other locks.  False if the pass is halted.
 */
static bool
refresh(Pass *pass)
{
	relation_lock_yielding(pass->relid, table_lock_mode(pass));
	for (;;)
	{
		uint64 generation;
		char *locked;

		if (pass->work.rule != NULL)
			lock_tables(pass);
		generation = catalog_generation();
		if (generation == pass->generation)
			return true;
		locked = lock_signature(pass);
		if (!bind_rule(pass))
			return false;
		pass->generation = generation;
		if (!pass->work.engine.next_writes || strcmp(locked, lock_signature(pass)) == 0)
			return true;
	}
}

/* Keep other passes off the policy's tables until this one ends. */
static bool
claim_tables(Pass *pass)
{
	const Graph *graph = pass->work.rule->graph;
	MemoryContext step = MemoryContextSwitchTo(pass->work.context);
	const Table *busy = NULL;

	for (int i = 0; i <= graph->related_count && busy == NULL; i++)
	{
		if (pass->terms.supersede != NULL)
			lock_wait_for_passes(graph_table(graph, i)->relid);
		else if (!lock_table_for_pass(graph_table(graph, i)->relid, pass->work.batched,
									  &pass->session_locks))
			busy = graph_table(graph, i);
	}
	MemoryContextSwitchTo(step);
	pass->claimed = busy == NULL;
	return busy == NULL || halt(pass, PASS_BUSY, psprintf(NOTE_BUSY, busy->name));
}

static void
run_as_owner(const Step *step)
{
	Work *work = &step->pass->work;
	RoleSwitch role;

	if (work->engine.next_writes)
		constraints_make_immediate(step->pass);
	policy_enter(work->rule->policy, &role);
	CommandCounterIncrement();
	work->stamp_before = quiet_stamp();
	PushActiveSnapshot(GetTransactionSnapshot());
	work->stamp_after = quiet_stamp();
	step->body(work, step->arg);
	PopActiveSnapshot();
	role_leave(&role);
}

static void
run(void *arg)
{
	const Step *step = arg;
	Pass *pass = step->pass;
	int level = settings_push();

	if (applies_rule(pass))
		settings_bound_waits();
	settings_fire_triggers();
	PushActiveSnapshot(GetTransactionSnapshot());
	if (refresh(pass) && (!applies_rule(pass) || pass->claimed || claim_tables(pass)))
		run_as_owner(step);
	PopActiveSnapshot();
	settings_pop(level);
}

static void
run_enlisted(void *arg)
{
	const char *policy = ((const Step *) arg)->pass->work.ledger->record->policy;

	interrupt_enlist(policy);
	run(arg);
	interrupt_delist(policy);
}

static void
run_interruptible(void *arg)
{
	Pass *pass = ((const Step *) arg)->pass;

	if (!applies_rule(pass))
		run(arg);
	else
		cancel_run_interruptible(run_enlisted, arg, &pass->interrupted);
}

/*
 * Run "body", unless the pass turns out to be halted.  A step that fails is undone, counts and all.
 * So is one that is interrupted, which returns no error and halts the pass.
 */
ErrorData *
pass_step(Pass *pass, PassReader body, void *arg)
{
	Step step = {pass, body, arg};
	bool named = pass->constraints_named;
	bool claimed = pass->claimed;
	MemoryContext caller = MemoryContextSwitchTo(pass->step_context);
	ErrorData *error;

	MemoryContextReset(pass->step_context);
	error = ledger_step(pass->work.ledger, run_interruptible, &step);
	if (error != NULL)
	{
		pass->constraints_named = named;
		pass->claimed = claimed;
		pass->work.engine.step_failed = true;
	}
	if (pass->interrupted)
		halt_for_interrupt(pass);
	MemoryContextSwitchTo(caller);
	return pass->interrupted ? NULL : error;
}

static void
find_failing(Work *work, void *arg)
{
	Pass *pass = arg;
	MemoryContext step = MemoryContextSwitchTo(work->context);

	pass->terms.failed_holds =
		list_concat(pass->terms.failed_holds, holds_find_failing(work->rule->graph->holds));
	MemoryContextSwitchTo(step);
}

/*
 * After a step has failed: was a hold's condition to blame?  Then that hold covers its whole table
 * from now on, and the step can be tried again.  The step's error stays valid.  Also true if an
 * interrupt halts the pass meanwhile.
 */
bool
pass_excuse_holds(Pass *pass)
{
	int known = list_length(pass->terms.failed_holds);
	Step step = {pass, find_failing, pass};
	ErrorData *error;

	if (pass->work.rule == NULL || pass->work.rule->graph->holds == NIL)
		return false;
	pass->work.engine.next_writes = false;
	error = attempt(run_interruptible, &step);
	if (pass->interrupted)
	{
		halt_for_interrupt(pass);
		return true;
	}
	if (error != NULL || list_length(pass->terms.failed_holds) == known)
		return false;
	pass->generation = 0;
	pass->work.engine.reshaped = true;
	return true;
}
