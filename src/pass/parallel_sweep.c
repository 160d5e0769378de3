/*
 * The leader's side of a shared sweep: it starts helpers, and sees them out before it goes on.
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
#include "base/process.h"
#include "base/settings.h"
#include "pass/parallel_sweep.h"

#define POLL_MILLISECONDS 10
#define ABORT_WAIT (5 * USECS_PER_SEC)

/* A process leads one pass at a time. */
static struct
{
	dsm_segment *segment; /* NULL without helpers */
	CrewBoard *board;
	Front *own_front;
	int count;
	BackgroundWorkerHandle *helpers[MAX_WORKERS];
} crew;

/* A pace that is limited is kept by one process. */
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
give_order(CrewOrder order)
{
	SpinLockAcquire(&crew.board->mutex);
	crew.board->order = Max(crew.board->order, order);
	SpinLockRelease(&crew.board->mutex);
}

/* After any order but CREW_WORK nobody joins, so one that is still starting need not be awaited. */
static bool
all_are_gone(void)
{
	bool gone;

	SpinLockAcquire(&crew.board->mutex);
	gone = crew.board->gone == crew.board->joined;
	SpinLockRelease(&crew.board->mutex);
	return gone;
}

static void
forget_crew(void)
{
	while (crew.count > 0)
		pfree(crew.helpers[--crew.count]);
	dsm_detach(crew.segment);
	crew.segment = NULL;
}

/*
 * For a leader that is cancelled or terminated.  The wait is bounded, since nothing can interrupt
 * it; a helper that outlasts it can commit only while the pass is still on record as running.
 */
void
crew_abort(void)
{
	TimestampTz give_up;

	if (crew.segment == NULL)
		return;
	give_order(CREW_STOP);
	for (int i = 0; i < crew.count; i++)
		TerminateBackgroundWorker(crew.helpers[i]);
	give_up = GetCurrentTimestamp() + ABORT_WAIT;
	while (!all_are_gone() && GetCurrentTimestamp() < give_up)
		pg_usleep(1000);
	forget_crew();
}

static void
abort_at_exit(int code, Datum arg)
{
	crew_abort();
}

static void
create_board(void *arg)
{
	const Pass *pass = arg;
	const PassRecord *record = pass->work.record;
	Position position = front_read(pass->work.front);
	size_t name_size = strlen(record->policy) + 1;
	dsm_segment *segment = dsm_create(sizeof(CrewBoard) + name_size, 0);
	CrewBoard *board = dsm_segment_address(segment);

	*board = (CrewBoard){.leader = &MyProc->procLatch,
						 .database = MyDatabaseId,
						 .relid = pass->relid,
						 .pass_id = record->id,
						 .created_at = pass->created_at,
						 .revision = pass->work.rule->policy->revision,
						 .as_of = record->as_of,
						 .deadline = pass->request->deadline,
						 .budget = pass->work.budget,
						 .lock_timeout = setting_lock_timeout};
	SpinLockInit(&board->mutex);
	front_init(&board->front, &position);
	strlcpy(board->run_by, record->run_by, sizeof(board->run_by));
	memcpy(board->policy, record->policy, name_size);
	dsm_pin_mapping(segment);
	crew.segment = segment;
	crew.board = board;
}

/* Start as many as there are free slots for. */
static void
start_helpers(int wanted)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	BackgroundWorker helper = process_describe("retention helper", "retention_helper_main");

	helper.bgw_main_arg = UInt32GetDatum(dsm_segment_handle(crew.segment));
	while (crew.count < wanted &&
		   RegisterDynamicBackgroundWorker(&helper, &crew.helpers[crew.count]))
		crew.count++;
	MemoryContextSwitchTo(caller);
}

/* The pass's row is up to date, since the last batch has just committed. */
static void
hire(Pass *pass)
{
	static bool watching_exit = false;
	Work *work = &pass->work;

	if (!watching_exit)
		before_shmem_exit(abort_at_exit, (Datum) 0);
	watching_exit = true;
	pass->hired = true;
	if (attempt(create_board, pass) != NULL)
		return;
	crew.own_front = work->front;
	work->front = &crew.board->front;
	work->helped = true;
	work->record->merged = work->record->counts;
	work->record->shared = true;
	start_helpers(helpers_allowed(pass));
}

static void
see_out(Pass *pass, CrewOrder order)
{
	Work *work = &pass->work;
	Position position;

	give_order(order);
	while (!all_are_gone())
		process_doze(POLL_MILLISECONDS);
	position = front_read(work->front);
	work->front = crew.own_front;
	front_set(work->front, &position);
	work->helped = false;
	work->help_failed |= crew.board->finished < crew.board->joined;
	forget_crew();
}

/* Call it right after each step's commit. */
void
crew_tend(Pass *pass)
{
	Work *work = &pass->work;
	bool wanted = work->wants_help && helpers_allowed(pass) > 0;

	work->wants_help = false;
	if (wanted && !pass->hired)
		hire(pass);
	else if (!wanted && work->helped)
		see_out(pass, front_read(work->front).cursor == CURSOR_NONE ? CREW_FINISH : CREW_STOP);
}

/* The pass ends early. */
void
crew_dismiss(Pass *pass)
{
	if (pass->work.helped)
		see_out(pass, CREW_STOP);
}
