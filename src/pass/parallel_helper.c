/*
 * A background worker that helps with another process's sweep.
 *
 * Its batches are steps like the leader's: the same locks, role and look at holds and pause.  At
 * the first thing that is out of the ordinary it ends, and the leader deals with it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "storage/dsm.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/process.h"
#include "base/relation.h"
#include "exec/sweep.h"
#include "pass/pace.h"
#include "pass/parallel_sweep.h"

#define IDLE_MILLISECONDS 2

typedef struct Helper
{
	CrewBoard *board;
	Pass *pass;
	Sweep *sweep;
	Pace pace;
	bool outdated; /* the rule is no longer the one that the leader's sweep began with */
} Helper;

PGDLLEXPORT void retention_helper_main(Datum arg);

static CrewOrder
read_order(CrewBoard *board)
{
	CrewOrder order;

	SpinLockAcquire(&board->mutex);
	order = board->order;
	SpinLockRelease(&board->mutex);
	return order;
}

static void
count(CrewBoard *board, int *counter)
{
	SpinLockAcquire(&board->mutex);
	(*counter)++;
	SpinLockRelease(&board->mutex);
}

/* However the process ends, this runs after its transaction has. */
static void
leave(dsm_segment *segment, Datum arg)
{
	CrewBoard *board = dsm_segment_address(segment);

	count(board, &board->gone);
	SetLatch(board->leader);
}

/* False if it comes too late. */
static bool
join(dsm_segment *segment)
{
	CrewBoard *board = dsm_segment_address(segment);
	bool wanted;

	on_dsm_detach(segment, leave, (Datum) 0);
	SpinLockAcquire(&board->mutex);
	wanted = board->order == CREW_WORK;
	board->joined += wanted;
	SpinLockRelease(&board->mutex);
	if (!wanted)
		cancel_on_dsm_detach(segment, leave, (Datum) 0);
	return wanted;
}

static void
override_setting(const char *name, const char *value)
{
	SetConfigOption(name, value, PGC_USERSET, PGC_S_OVERRIDE);
}

/* The leader's last commit waits for the disk, and so for the helpers' commits too. */
static void
enter_database(const CrewBoard *board)
{
	char *lock_timeout = psprintf("%d", board->lock_timeout);

	BackgroundWorkerInitializeConnectionByOid(board->database, InvalidOid, 0);
	override_setting("default_transaction_isolation", "read committed");
	override_setting("default_transaction_read_only", "off");
	override_setting("synchronous_commit", "off");
	override_setting("lock_timeout", lock_timeout);
	override_setting("retention.lock_timeout", lock_timeout);
	pgstat_report_appname("retention helper");
	pgstat_report_activity(STATE_RUNNING, psprintf("retention policy \"%s\"", board->policy));
}

/* False if the policy is gone. */
static bool
open_pass(Helper *helper, PassRequest *request)
{
	CrewBoard *board = helper->board;
	Policy *policy;

	StartTransactionCommand();
	MemoryContextSwitchTo(TopMemoryContext);
	policy = policy_find(board->policy);
	if (policy != NULL && policy->relid == board->relid && policy->created_at == board->created_at)
	{
		Pass *pass = helper->pass = pass_create(policy, request);

		pass->claimed = true;
		pass->work.record->id = board->pass_id;
		pass->work.record->run_by = board->run_by;
		pass->work.batched = pass->work.next_writes = true;
		pass->work.budget = board->budget;
		pass->work.front = &board->front;
		helper->sweep = sweep_join(&pass->work);
		(void) as_of_exchange(board->as_of);
	}
	CommitTransactionCommand();
	return helper->pass != NULL;
}

static void
help(Work *work, void *arg)
{
	Helper *helper = arg;

	helper->outdated = work->reshaped || work->rule->policy->revision != helper->board->revision ||
					   !sweep_suits(work);
	if (!helper->outdated)
		sweep_help(helper->sweep);
}

/* False if it should take no other. */
static bool
take_batch(Helper *helper)
{
	Pass *pass = helper->pass;
	PassRecord *record = pass->work.record;
	ErrorData *error;
	bool goes_on;

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	error = pass_step(pass, help, helper);
	if (error != NULL && !error_is_lock_conflict(error))
		ReThrowError(error);
	if (record->counts.batches != record->merged.batches)
	{
		int level = settings_push();

		/* The batch still has its locks. */
		settings_bound_waits();
		pass_record_merge(record);
		settings_pop(level);
	}
	goes_on = error == NULL && pass->halted == PASS_RUNNING && !helper->outdated &&
			  !sweep_left_rows(helper->sweep);
	if (goes_on)
		pace_adapt(&helper->pace, &pass->work);
	CommitTransactionCommand();
	pgstat_report_stat(false);
	return goes_on;
}

/* True if it has left none of the rows that it claimed. */
static bool
work_until_done(Helper *helper)
{
	CrewBoard *board = helper->board;

	for (;;)
	{
		CrewOrder order = read_order(board);

		CHECK_FOR_INTERRUPTS();
		if (order == CREW_STOP ||
			(board->deadline != NO_TIME && GetCurrentTimestamp() >= board->deadline))
			return false;
		if (sweep_has_work(helper->sweep))
		{
			if (!take_batch(helper))
				return false;
			continue;
		}
		if (order == CREW_FINISH)
			return true;
		process_doze(IDLE_MILLISECONDS);
	}
}

void
retention_helper_main(Datum arg)
{
	PassRequest request = PASS_REQUEST_DEFAULTS;
	Helper helper = {0};
	dsm_segment *segment;

	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	MemoryContextSwitchTo(TopMemoryContext);
	segment = dsm_attach(DatumGetUInt32(arg));
	if (segment == NULL)
		return;
	helper.board = dsm_segment_address(segment);
	request.as_of = helper.board->as_of;
	enter_database(helper.board);
	if (open_pass(&helper, &request) && join(segment) && work_until_done(&helper))
		count(helper.board, &helper.board->finished);
}
