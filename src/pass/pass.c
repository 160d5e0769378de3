/*
 * Running one pass of one policy.  Only this layer knows about transactions.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/sqltext.h"
#include "exec/row_engine.h"
#include "exec/table_ttl.h"
#include "metadata/locks.h"
#include "overlap/masking.h"
#include "pass/commit.h"
#include "pass/constraints.h"
#include "pass/pace.h"
#include "pass/parallel_sweep.h"
#include "pass/step.h"
#include "pass/throttle.h"

typedef ErrorData *(*PassBody)(Pass *pass, void *arg);

typedef struct Reading
{
	PassReader reader;
	void *arg;
} Reading;

typedef struct Advance
{
	Pass *pass;
	bool unfinished;
} Advance;

PassRecord *
pass_new_record(const Policy *policy, const PassRequest *request)
{
	PassRecord *record = pass_record_create(
		policy, request->as_of != NO_TIME ? request->as_of : GetCurrentTimestamp());

	if (request->named && !request->unattended)
	{
		record->limited = request->row_limit != NO_LIMIT;
		record->ends_wait = policy->waiting_since;
	}
	return record;
}

Pass *
pass_create(const Policy *policy, const PassRequest *request)
{
	PassRecord *record = pass_new_record(policy, request);
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "retention pass", ALLOCSET_DEFAULT_SIZES);
	Pass *pass = MemoryContextAllocZero(context, sizeof(Pass));

	pass->work =
		(Work){.ledger = ledger_create(record, request->row_limit, context), .context = context};
	pass->request = request;
	pass->engine = policy_is_ttl(policy) ? &ttl_engine : &row_engine;
	pass->relid = policy->relid;
	pass->created_at = policy->created_at;
	pass->terms =
		(RuleTerms){.as_of = record->as_of, .pass = record, .supersede = request->supersede};
	pass->caller = CurrentMemoryContext;
	pass->step_context = AllocSetContextCreate(context, "retention step", ALLOCSET_DEFAULT_SIZES);
	pass->halted = PASS_RUNNING;
	pass->masking = masking_open(&pass->work, policy, &pass->terms, pass->step_context);
	return pass;
}

static PassRecord *
free_pass(Pass *pass)
{
	PassRecord *record = pass->work.ledger->record;

	MemoryContextDelete(pass->work.context);
	return record;
}

/*
 * Run "body".  Whether or not it fails, release what an abort would not: helpers, as_of, session
 * locks and stores.
 */
static ErrorData *
with_pass(Pass *pass, PassBody body, void *arg)
{
	StoreMark stores = store_mark();
	TimestampTz as_of = as_of_exchange(pass->work.ledger->record->as_of);
	ErrorData *volatile error = NULL;

	PG_TRY();
	{
		error = body(pass, arg);
	}
	PG_FINALLY();
	{
		if (pass->work.sharing.helped)
			parallel_sweep_abort();
		(void) as_of_exchange(as_of);
		locks_release(&pass->session_locks);
		store_close_since(stores);
	}
	PG_END_TRY();
	return error;
}

static void
conclude(const Pass *pass, const ErrorData *error)
{
	ledger_conclude(pass->work.ledger, pass->halted, error);
}

static void
advance(Work *work, void *arg)
{
	Advance *state = arg;

	if (policy_has(work->rule->policy, OPT_MASK_FIRST) && !masking_is_on(state->pass->masking))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("the policy was changed as the pass began"));
	if (!masking_is_pending(state->pass->masking))
		state->unfinished = state->pass->engine->step(work);
	else
	{
		state->unfinished = masking_survey(state->pass->masking);
		state->pass->generation = 0;
	}
}

static void
abandon(Work *work, void *pass)
{
	((Pass *) pass)->engine->abandon(work);
}

static void
give_way(Pass *pass, const char *why)
{
	pass->work.engine.next_writes = false;
	ledger_give_way(pass->work.ledger, why);
}

/* Bring the record's method up to date.  True if it has changed. */
static bool
update_method(Pass *pass)
{
	Ledger *ledger = pass->work.ledger;

	if (list_length(ledger->methods) == pass->methods_saved)
		return false;
	pass->methods_saved = list_length(ledger->methods);
	ledger->record->method =
		MemoryContextStrdup(pass->work.context, strings_join(ledger->methods, "; "));
	return true;
}

/*
 * Commit a step, with the pass's record if that has changed.  The commits up to the first batch
 * that bring news wait for the disk, so that a crash leaves a trace of the pass.
 */
static ErrorData *
commit_step(Pass *pass, const PassRecord *before, TimestampTz started_at)
{
	PassRecord *record = pass->work.ledger->record;
	bool news = record->counts.batches != before->counts.batches ||
				(record->rows_estimated > 0 && before->rows_estimated <= 0);
	int64 rows = record->counts.rows - before->counts.rows;
	ErrorData *error;

	MemoryContextSwitchTo(pass->step_context);
	ledger_count_skipped(pass->work.ledger);
	if (update_method(pass) || news)
	{
		int level = settings_push();

		/* The batch still has its locks. */
		settings_bound_waits();
		pass_record_save(record);
		settings_pop(level);
	}
	error = pass_commit_step(pass, news && before->counts.batches == 0 ? COMMIT_WAIT_DISK
																	   : COMMIT_NO_WAIT);
	if (error != NULL)
		record->counts = before->counts;
	else if (rows > 0)
		elog(DEBUG1, "retention policy \"%s\": a batch of " INT64_FORMAT " rows took %.2f ms",
			 record->policy, rows, (double) (GetCurrentTimestamp() - started_at) / 1000);
	MemoryContextSwitchTo(pass->caller);
	return error;
}

static bool
make_room(Pass *pass, const ErrorData *error)
{
	return pass->engine == &row_engine && !masking_is_pending(pass->masking) &&
		   row_engine_make_room(&pass->work, error);
}

/* Take steps until none is left.  Returns the error that failed the pass, or NULL. */
static ErrorData *
drive(Pass *pass)
{
	Work *work = &pass->work;
	Advance state = {pass, true};
	Pace pace = {0};
	Throttle throttle = {0};

	while (state.unfinished && pass->halted == PASS_RUNNING)
	{
		PassRecord before = *work->ledger->record;
		TimestampTz started_at = GetCurrentTimestamp();
		const char *stop = throttle_why_stop(&throttle, pass);
		ErrorData *refusal;
		ErrorData *error;

		if (work->engine.next_writes && stop != NULL)
		{
			/* This step only notes how overdue the remaining rows are, so it may fail. */
			give_way(pass, stop);
			(void) pass_step(pass, abandon, pass);
			break;
		}
		error = pass_step(pass, advance, &state);
		if (error != NULL && error_is_lock_conflict(error))
		{
			give_way(pass, "a table that the pass needs is locked");
			break;
		}
		if (error != NULL && !make_room(pass, error) && !pass_excuse_holds(pass))
			return error;
		if (pass->halted != PASS_RUNNING)
			break;
		pace_adapt(&pace, work);
		if (work->batched && (refusal = commit_step(pass, &before, started_at)) != NULL)
			return refusal;
		parallel_sweep_update(pass);
		if (error == NULL && state.unfinished && masking_is_pending(pass->masking) &&
			(error = masking_place(pass->masking)) != NULL)
			return error;
		if (work->batched && state.unfinished && pass->halted == PASS_RUNNING)
			throttle_between_batches(&throttle, pass);
	}
	return NULL;
}

static bool
is_inactive(Pass *pass, const Policy *policy)
{
	const char *why = pass_why_held_back(pass, policy, &pass->halted);

	if (why == NULL)
		return false;
	ledger_note(pass->work.ledger, why);
	conclude(pass, NULL);
	if (pass->request->named)
		pass_record_finish(pass->work.ledger->record);
	return true;
}

static ErrorData *
apply(Pass *pass, void *policy)
{
	ErrorData *error;

	if (is_inactive(pass, policy))
		return NULL;
	pass_record_number(pass->work.ledger->record);
	error = drive(pass);
	if (error != NULL)
		ReThrowError(error);
	constraints_restore(pass);
	conclude(pass, NULL);
	if (pass->claimed)
		passes_close_interrupted(pass->work.ledger->record->policy);
	if (pass->request->supersede != NULL)
		pass_record_finish_aside(pass->work.ledger->record);
	else
		pass_record_finish(pass->work.ledger->record);
	return NULL;
}

/* Run a pass in the caller's transaction.  A failure is raised. */
PassRecord *
pass_apply(const Policy *policy, const PassRequest *request)
{
	Pass *pass;

	if (policy_has(policy, OPT_MASK_FIRST))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("policy \"%s\" has mask_first, so it cannot run inside one transaction",
					   policy->name),
				errhint("CALL retention_apply_batched(%s);", quote_literal_cstr(policy->name)));
	pass = pass_create(policy, request);
	(void) with_pass(pass, apply, unconstify(Policy *, policy));
	return free_pass(pass);
}

/*
 * The body of pass_apply_batched().  The table is claimed before the pass is marked as running, so
 * a pass that finds it busy never shows as running.
 */
static ErrorData *
apply_batched(Pass *pass, void *policy)
{
	PassRecord *record = pass->work.ledger->record;
	ErrorData *error = NULL;

	if (is_inactive(pass, policy))
	{
		pass_commit(COMMIT_NO_WAIT);
		return NULL;
	}
	MemoryContextSwitchTo(pass->work.context);
	if (lock_table_for_pass(pass->relid, true, &pass->session_locks))
	{
		record->phase = "planning";
		pass_record_number(record);
		lock_pass_alive(record->id, &pass->session_locks);
		passes_close_interrupted(record->policy);
		pass_record_start(record);
		pass_commit(COMMIT_NO_WAIT);
	}
	else
	{
		pass->halted = PASS_BUSY;
		ledger_note(pass->work.ledger, psprintf(NOTE_BUSY, record->relation));
	}
	MemoryContextSwitchTo(pass->caller);
	error = drive(pass);
	/* That transaction has changed nothing, but must not take the pass's record down with it. */
	if (pass->interrupted)
		(void) pass_commit_step(pass, COMMIT_NO_WAIT);
	parallel_sweep_stop(pass);
	if (record->id != 0 && !pass->aborted)
		error = masking_settle(pass->masking, error);
	conclude(pass, error);
	MemoryContextSwitchTo(pass->work.context);
	pass_record_finish(record);
	pass_commit(record->counts.batches > 0 || error != NULL ? COMMIT_WAIT_STANDBYS
															: COMMIT_NO_WAIT);
	MemoryContextSwitchTo(pass->caller);
	return error;
}

/*
 * Commit batch by batch.  Call it in a transaction with no snapshot but a portal's, in a memory
 * context that outlives commits; it returns in a new, empty transaction.  A failure is recorded,
 * and its error is put in "error".  NULL if the policy no longer exists.
 */
PassRecord *
pass_apply_batched(const char *name, const PassRequest *request, ErrorData **error)
{
	MemoryContext caller = CurrentMemoryContext;
	Policy *policy = policy_find(name);
	Pass *pass;

	*error = NULL;
	if (policy == NULL)
		return NULL;
	SPI_connect_ext(SPI_OPT_NONATOMIC);
	MemoryContextSwitchTo(caller);
	pass = pass_create(policy, request);
	pass->work.batched = true;
	*error = with_pass(pass, apply_batched, policy);
	SPI_finish();

	/* The error lies in the last step's memory. */
	if (*error != NULL)
		MemoryContextSetParent(pass->step_context, caller);
	return free_pass(pass);
}

static ErrorData *
read_once(Pass *pass, void *arg)
{
	const Reading *reading = arg;
	ErrorData *error;

	do
		error = pass_step(pass, reading->reader, reading->arg);
	while (error != NULL && pass_excuse_holds(pass));
	if (error != NULL)
		ReThrowError(error);
	conclude(pass, NULL);
	return NULL;
}

static PassRecord *
run_reader(Pass *pass, PassReader reader, void *arg)
{
	pass->read_only = pass->work.ledger->dry_run = true;
	(void) with_pass(pass, read_once, &(Reading){reader, arg});
	return free_pass(pass);
}

/*
 * Run "reader" under the policy's rule, paused or not, writing nothing.  If it fails, it may be run
 * again.
 */
PassRecord *
pass_read(const Policy *policy, const PassRequest *request, PassReader reader, void *arg)
{
	return run_reader(pass_create(policy, request), reader, arg);
}

static void
predict(Work *work, void *pass)
{
	PassStatus status;
	const char *inactive = pass_why_held_back(pass, work->rule->policy, &status);

	((Pass *) pass)->engine->predict(work);
	if (inactive != NULL)
		ledger_note(work->ledger, inactive);
}

/* A dry run. */
PassRecord *
pass_predict(const Policy *policy, const PassRequest *request)
{
	Pass *pass = pass_create(policy, request);

	return run_reader(pass, predict, pass);
}
