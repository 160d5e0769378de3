/*
 * Telling whether any other transaction has ended.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "storage/lwlock.h"

#include "base/compat.h"
#include "base/quiet.h"

static uint64 own_commits = 0;

static void
count_commit(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_COMMIT && TransactionIdIsValid(GetTopTransactionIdIfAny()))
		own_commits++;
}

/*
 * A number that moves whenever a transaction that wrote ends, in any database, unless it is one
 * that this backend commits.  If it is the same before one snapshot is taken and after another
 * is, the two differ only by this backend's own changes.
 */
uint64
quiet_stamp(void)
{
	static bool counting = false;
	uint64 completed;

	if (!counting)
		RegisterXactCallback(count_commit, NULL);
	counting = true;
	LWLockAcquire(ProcArrayLock, LW_SHARED);
	completed = TransamVariables->xactCompletionCount;
	LWLockRelease(ProcArrayLock);
	return completed - own_commits;
}
