/*
 * How large the next batch is, and how long a pass rests before it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "catalog/private.h"
#include "pass/pace.h"

#define TARGET_MICROSECONDS 100000
#define MAX_GROWTH 4

/* Nothing is known yet of what a row costs, and a trigger may make that anything. */
#define FIRST_ROWS 2500
#define FIRST_ROWS_WITH_TRIGGERS 100

static int64
largest_batch(const Work *work)
{
	const Policy *policy = work->rule->policy;
	int64 rows = policy_int(policy, OPT_BATCH_ROWS);

	/* A slow pace is kept by small batches, not by long rests between large ones. */
	if (work->batched && policy_has(policy, OPT_ROWS_PER_SECOND))
		rows = Min(rows, Max(policy_int(policy, OPT_ROWS_PER_SECOND) / 10, 1));
	return rows;
}

/* Call it after each step, once the rule is bound. */
void
pace_adapt(Pace *pace, Work *work)
{
	int64 rows = work->spent_rows;
	int64 spent = work->spent_microseconds;

	if (work->budget == 0)
	{
		work->budget = work->rule->graph->side_effects ? FIRST_ROWS_WITH_TRIGGERS : FIRST_ROWS;
		pace->started_at = GetCurrentTimestamp();
	}
	else if (rows > 0)
	{
		int64 fitting;

		/* If a smaller batch was no quicker, shrinking further would only multiply that cost. */
		if (pace->last_microseconds > TARGET_MICROSECONDS && rows * 4 <= pace->last_rows * 3 &&
			spent * 10 > pace->last_microseconds * 9)
			pace->overhead = spent;
		pace->overhead = Min(pace->overhead, spent);
		fitting = rows * TARGET_MICROSECONDS / Max(spent - pace->overhead, 1);
		if (spent - pace->overhead > TARGET_MICROSECONDS * 3 / 2)
			work->budget = Min(work->budget, Max(fitting, 1));
		else
			work->budget = Max(work->budget, Min(fitting, work->budget * MAX_GROWTH));
		pace->last_rows = rows;
		pace->last_microseconds = spent;
	}
	work->spent_rows = 0;
	work->budget = Min(work->budget, largest_batch(work));
}

/* The transaction that SPI has just started is empty; end it, so that none shows during the rest.
 */
static void
sleep_until(TimestampTz end)
{
	MemoryContext caller = CurrentMemoryContext;
	long milliseconds;

	if (GetCurrentTimestamp() >= end)
		return;
	CommitTransactionCommand();
	while ((milliseconds = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), end)) > 0)
	{
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, milliseconds,
						 PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	StartTransactionCommand();
	MemoryContextSwitchTo(caller);
}

/* Call it right after a commit. */
void
pace_rest(Pace *pace, Work *work, TimestampTz deadline)
{
	const Counts *counts = &work->record->counts;
	int64 rate = policy_int(work->rule->policy, OPT_ROWS_PER_SECOND);
	TimestampTz end;

	if (rate == 0)
		return;
	end = pace->started_at +
		  (int64) ((double) (counts->rows + counts->related) / (double) rate * USECS_PER_SEC);
	sleep_until(deadline != NO_TIME ? Min(end, deadline) : end);
}
