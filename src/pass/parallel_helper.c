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
#include "exec/path.h"
#include "exec/sweep.h"
#include "pass/pace.h"
#include "pass/parallel_sweep.h"

#define IDLE_MILLISECONDS 2

typedef struct Helper
{
	ParallelSweep *shared;
	Pass *pass;
	Sweep *sweep;
	Pace pace;
	bool outdated; /* the rule is no longer the one that the leader's sweep began with */
} Helper;

PGDLLEXPORT void retention_helper_main(Datum arg);

static HelperOrder
read_order(ParallelSweep *shared)
{
	HelperOrder order;

	SpinLockAcquire(&shared->mutex);
	order = shared->order;
	SpinLockRelease(&shared->mutex);
	return order;
}

static void
count(ParallelSweep *shared, int *counter)
{
	SpinLockAcquire(&shared->mutex);
	(*counter)++;
	SpinLockRelease(&shared->mutex);
}

/*
 * Tell the leader that this helper is gone.  However the process ends, its transaction ends first.
 */
static void
leave(dsm_segment *segment, Datum arg)
{
	ParallelSweep *shared = dsm_segment_address(segment);

	count(shared, &shared->gone);
	SetLatch(shared->leader);
}

/* Count this process among the helpers.  False if the leader no longer wants any. */
static bool
join(dsm_segment *segment)
{
	ParallelSweep *shared = dsm_segment_address(segment);
	bool wanted;

	on_dsm_detach(segment, leave, (Datum) 0);
	SpinLockAcquire(&shared->mutex);
	wanted = shared->order == HELPERS_WORK;
	shared->joined += wanted;
	SpinLockRelease(&shared->mutex);
	if (!wanted)
		cancel_on_dsm_detach(segment, leave, (Datum) 0);
	return wanted;
}

static void
override_setting(const char *name, const char *value)
{
	SetConfigOption(name, value, PGC_USERSET, PGC_S_OVERRIDE);
}

/*
 * Connect, and take the settings of a batch.  A helper's commits need not wait for the disk, since
 * the leader's last commit waits for them too.
 */
static void
enter_database(const ParallelSweep *shared)
{
	char *lock_timeout = psprintf("%d", shared->lock_timeout);

	BackgroundWorkerInitializeConnectionByOid(shared->database, InvalidOid, 0);
	override_setting("default_transaction_isolation", "read committed");
	override_setting("default_transaction_read_only", "off");
	override_setting("synchronous_commit", "off");
	override_setting("lock_timeout", lock_timeout);
	override_setting("retention.lock_timeout", lock_timeout);
	pgstat_report_appname("retention helper");
	pgstat_report_activity(STATE_RUNNING, psprintf("retention policy \"%s\"", shared->policy));
}

/* Set up this process's copy of the leader's pass.  False if the policy is gone. */
static bool
open_pass(Helper *helper, PassRequest *request)
{
	ParallelSweep *shared = helper->shared;
	Policy *policy;

	StartTransactionCommand();
	MemoryContextSwitchTo(TopMemoryContext);
	policy = policy_find(shared->policy);
	if (policy != NULL && policy->relid == shared->relid &&
		policy->created_at == shared->created_at)
	{
		Pass *pass = helper->pass = pass_create(policy, request);

		pass->claimed = true;
		pass->work.ledger->record->id = shared->pass_id;
		pass->work.ledger->record->run_by = shared->run_by;
		pass->work.batched = pass->work.engine.next_writes = true;
		pass->work.budget = shared->budget;
		pass->work.sharing.cursor = &shared->cursor;
		helper->sweep = sweep_join(&pass->work);
		(void) as_of_exchange(shared->as_of);
	}
	CommitTransactionCommand();
	return helper->pass != NULL;
}

static void
help(Work *work, void *arg)
{
	Helper *helper = arg;

	helper->outdated = work->engine.reshaped ||
					   work->rule->policy->revision != helper->shared->revision ||
					   path_sweep_obstacle(work) != NULL;
	if (!helper->outdated)
		sweep_help(helper->sweep);
}

/* Do one batch in a transaction of its own.  False if the helper should do no more. */
static bool
take_batch(Helper *helper)
{
	Pass *pass = helper->pass;
	PassRecord *record = pass->work.ledger->record;
	ErrorData *error;
	bool goes_on;

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	error = pass_step(pass, help, helper);
	if (error != NULL && !error_is_lock_conflict(error))
		ReThrowError(error);
	if (pass->interrupted)
	{
		AbortCurrentTransaction();
		return false;
	}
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

/*
 * Do batches until the leader says to end.  True if it has left none of the rows that it claimed.
 */
static bool
work_until_done(Helper *helper)
{
	ParallelSweep *shared = helper->shared;

	for (;;)
	{
		HelperOrder order = read_order(shared);

		CHECK_FOR_INTERRUPTS();
		if (order == HELPERS_STOP || GetCurrentTimestamp() >= shared->deadline)
			return false;
		if (sweep_has_work(helper->sweep))
		{
			if (!take_batch(helper))
				return false;
			continue;
		}
		if (order == HELPERS_FINISH)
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
	helper.shared = dsm_segment_address(segment);
	request.as_of = helper.shared->as_of;
	enter_database(helper.shared);
	if (open_pass(&helper, &request) && join(segment) && work_until_done(&helper))
		count(helper.shared, &helper.shared->finished);
}
