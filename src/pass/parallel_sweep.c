/*
 * The leader's side of a shared sweep: it starts helpers, and waits for them to end.
 *
 * Helpers are background workers that only ever sweep.  The leader keeps the claim on the table,
 * and waits for them only between transactions.  What one of them leaves, for whatever reason, the
 * leader's plan takes.  Each batch adds to the same rows of the audit and of the passes, in that
 * order and just before it commits.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/cost.h"
#include "postmaster/bgworker.h"
#include "storage/dsm.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/cancel.h"
#include "base/process.h"
#include "base/settings.h"
#include "pass/parallel_sweep.h"
#include "pass/throttle.h"

#define POLL_MILLISECONDS 10
#define ABORT_WAIT (5 * USECS_PER_SEC)

/* A process leads one pass at a time. */
static struct
{
	dsm_segment *segment; /* NULL without helpers */
	ParallelSweep *shared;
	SweepCursor *own_cursor;
	int count;
	BackgroundWorkerHandle *helpers[MAX_WORKERS];
} leader;

/*
 * How many helpers the pass may have.  It has none under rows_per_second or max_replica_lag, which
 * only a single process can keep to.
 */
static int
helpers_allowed(const Pass *pass)
{
	const Policy *policy = pass->work.rule->policy;

	if (!pass->work.batched || !IsUnderPostmaster || policy_has(policy, OPT_ROWS_PER_SECOND) ||
		setting_max_replica_lag > 0)
		return 0;
	return (int) Min(policy_int(policy, OPT_WORKERS) - 1, Min(max_parallel_workers, MAX_WORKERS));
}

static void
give_order(HelperOrder order)
{
	SpinLockAcquire(&leader.shared->mutex);
	leader.shared->order = Max(leader.shared->order, order);
	SpinLockRelease(&leader.shared->mutex);
}

/*
 * Has every helper that joined ended?  One joins only under HELPERS_WORK, so one that is still
 * starting need not be awaited.
 */
static bool
all_are_gone(void)
{
	bool gone;

	SpinLockAcquire(&leader.shared->mutex);
	gone = leader.shared->gone == leader.shared->joined;
	SpinLockRelease(&leader.shared->mutex);
	return gone;
}

static void
detach_helpers(void)
{
	while (leader.count > 0)
		pfree(leader.helpers[--leader.count]);
	dsm_detach(leader.segment);
	leader.segment = NULL;
}

/*
 * Terminate the helpers of a leader that is cancelled or terminated.  The wait for them is bounded,
 * since nothing can interrupt it.  A helper that outlasts it can commit only while the pass is
 * still on record as running.
 */
void
parallel_sweep_abort(void)
{
	TimestampTz give_up;

	if (leader.segment == NULL)
		return;
	give_order(HELPERS_STOP);
	for (int i = 0; i < leader.count; i++)
		TerminateBackgroundWorker(leader.helpers[i]);
	give_up = GetCurrentTimestamp() + ABORT_WAIT;
	while (!all_are_gone() && GetCurrentTimestamp() < give_up)
		pg_usleep(1000);
	detach_helpers();
}

static void
abort_at_exit(int code, Datum arg)
{
	parallel_sweep_abort();
}

static void
create_shared(void *arg)
{
	const Pass *pass = arg;
	const PassRecord *record = pass->work.ledger->record;
	SweepPosition position = sweep_cursor_read(pass->work.sharing.cursor);
	size_t name_size = strlen(record->policy) + 1;
	dsm_segment *segment = dsm_create(sizeof(ParallelSweep) + name_size, 0);
	ParallelSweep *shared = dsm_segment_address(segment);

	*shared = (ParallelSweep){.leader = &MyProc->procLatch,
							  .database = MyDatabaseId,
							  .relid = pass->relid,
							  .pass_id = record->id,
							  .created_at = pass->created_at,
							  .revision = pass->work.rule->policy->revision,
							  .as_of = record->as_of,
							  .deadline = throttle_deadline(pass->request),
							  .budget = pass->work.budget,
							  .lock_timeout = setting_lock_timeout};
	SpinLockInit(&shared->mutex);
	sweep_cursor_init(&shared->cursor, &position);
	strlcpy(shared->run_by, record->run_by, sizeof(shared->run_by));
	memcpy(shared->policy, record->policy, name_size);
	dsm_pin_mapping(segment);
	leader.segment = segment;
	leader.shared = shared;
}

/* Start as many as there are free worker slots for. */
static void
start_helpers(int wanted)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	BackgroundWorker helper = process_describe("retention helper", "retention_helper_main");

	helper.bgw_main_arg = UInt32GetDatum(dsm_segment_handle(leader.segment));
	while (leader.count < wanted &&
		   RegisterDynamicBackgroundWorker(&helper, &leader.helpers[leader.count]))
		leader.count++;
	MemoryContextSwitchTo(caller);
}

/*
 * Move the cursor to shared memory, and start the helpers.  The last batch has just committed, so
 * the pass's stored row is up to date for them to add to.
 */
static void
launch_helpers(Pass *pass)
{
	static bool watching_exit = false;
	Work *work = &pass->work;

	if (!watching_exit)
		before_shmem_exit(abort_at_exit, (Datum) 0);
	watching_exit = true;
	pass->helpers_launched = true;
	if (attempt(create_shared, pass) != NULL)
		return;
	leader.own_cursor = work->sharing.cursor;
	work->sharing.cursor = &leader.shared->cursor;
	work->sharing.helped = true;
	work->ledger->record->merged = work->ledger->record->counts;
	work->ledger->record->shared = true;
	start_helpers(helpers_allowed(pass));
}

/*
 * Interrupt the helpers' batches.  One that is between two steps ignores the signal, so call this
 * until all are gone.
 */
static void
interrupt_helpers(void)
{
	give_order(HELPERS_STOP);
	for (int i = 0; i < leader.count; i++)
	{
		pid_t pid;

		if (GetBackgroundWorkerPid(leader.helpers[i], &pid) == BGWH_STARTED)
			cancel_send_interrupt(pid);
	}
}

static void
wait_for_helpers(Pass *pass, HelperOrder order)
{
	Work *work = &pass->work;
	SweepPosition position;

	give_order(order);
	while (!all_are_gone())
	{
		if (pass->interrupted || pass_must_abort(pass))
			interrupt_helpers();
		process_doze(POLL_MILLISECONDS);
	}
	position = sweep_cursor_read(work->sharing.cursor);
	work->sharing.cursor = leader.own_cursor;
	sweep_cursor_set(work->sharing.cursor, &position);
	work->sharing.helped = false;
	work->sharing.help_failed |= leader.shared->finished < leader.shared->joined;
	detach_helpers();
}

/* Start or stop the helpers, as the sweep now wants.  Call it right after each step's commit. */
void
parallel_sweep_update(Pass *pass)
{
	Work *work = &pass->work;
	bool wanted = work->sharing.wants_help && helpers_allowed(pass) > 0;

	work->sharing.wants_help = false;
	if (wanted && !pass->helpers_launched)
		launch_helpers(pass);
	else if (!wanted && work->sharing.helped)
		wait_for_helpers(pass, sweep_cursor_read(work->sharing.cursor).scan == SCAN_NONE
								   ? HELPERS_FINISH
								   : HELPERS_STOP);
}

/* Stop any helpers and wait for them, because the pass ends early. */
void
parallel_sweep_stop(Pass *pass)
{
	if (pass->work.sharing.helped)
		wait_for_helpers(pass, HELPERS_STOP);
}
