/*
 * After a batch has met a lock: which rows are locked, and is one worth a short wait?
 *
 * The wait is for one row, with no other row of the batch locked, so it closes no cycle.  After
 * one wait in vain the pass waits no more, or a long transaction would cost it a wait a batch.
 */
#include "postgres.h"

#include "base/attempt.h"
#include "base/sqltext.h"
#include "exec/batch/attempt.h"

typedef struct Search
{
	Batch *batch;
	RowSet locked; /* tagged with their items */
} Search;

static void
find_locked(void *arg)
{
	Search *search = arg;

	search->locked = batch_lock_reach(batch_reach(search->batch, true), LockWaitSkip);
}

static void
wait_for_row(void *arg)
{
	(void) row_set_lock(&(RowSet){arg, 1, 1}, LockTupleExclusive, LockWaitBlock);
}

/*
 * Find the batch's locked rows, and wait briefly for one if "may_wait" allows.  False if none of
 * the rows that the pass knows of is locked.  Otherwise the batch is worth another attempt: the
 * lock has gone, or the locked items have their verdict.
 */
bool
conflict_resolve(Batch *batch, bool may_wait)
{
	Work *work = batch->work;
	Search search = {.batch = batch};
	ErrorData *error = rehearse(find_locked, &search);

	if (error != NULL)
		ReThrowError(error);
	if (search.locked.count == 0)
		return false;

	/* A pass in one transaction keeps the locks of its earlier batches. */
	if (may_wait && !work->locks.impatient &&
		(work->batched || work->ledger->record->counts.batches == 0))
	{
		if (rehearse(wait_for_row, search.locked.rows) == NULL)
			return true;
		work->locks.impatient = true;
	}
	for (int i = 0; i < search.locked.count; i++)
		batch->items[search.locked.rows[i].tag].verdict = REASON_LOCKED;
	return true;
}
