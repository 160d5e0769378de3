/*
 * Interrupting a policy's passes in mid-statement.
 *
 * Each step holds a lock that is named after its policy, so the lock table says whom to signal, and
 * no shared memory of the extension's is needed.  A step takes that lock before it looks for
 * changes of the catalogs, and a transaction looks for holders after it has announced its changes.
 * So a step either sees the change or gets the signal.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "storage/sinvaladt.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "base/cancel.h"
#include "base/compat.h"
#include "metadata/locks.h"
#include "pass/interrupt.h"

typedef struct Request
{
	LOCKTAG tag;
	SubTransactionId made_in; /* a subtransaction's children have higher ids */
} Request;

static List *requests = NIL; /* in the transaction's memory */
static bool committed = false;

/* Let interrupt_at_commit() find this process, until interrupt_delist() or an abort. */
void
interrupt_enlist(const char *policy)
{
	LOCKTAG tag = lock_step_tag(policy);

	(void) LockAcquire(&tag, AccessShareLock, false, false);
}

void
interrupt_delist(const char *policy)
{
	LOCKTAG tag = lock_step_tag(policy);

	(void) LockRelease(&tag, AccessShareLock, false);
}

static void
signal_holders(const LOCKTAG *tag)
{
	int count;
	VirtualTransactionId *holders = GetLockConflicts(tag, AccessExclusiveLock, &count);

	for (int i = 0; i < count; i++)
	{
		const PGPROC *process = process_of_transaction(holders[i]);

		if (process != NULL)
			cancel_send_interrupt(process->pid);
	}
	pfree(holders);
}

/* Unlike a transaction callback, this runs after the commit has sent its invalidations. */
static void
at_release(ResourceReleasePhase phase, bool is_commit, bool is_top_level, void *arg)
{
	List *due = requests;
	ListCell *cell;

	if (!committed || phase != RESOURCE_RELEASE_AFTER_LOCKS)
		return;
	committed = false;
	requests = NIL;
	foreach(cell, due)
		signal_holders(&((Request *) lfirst(cell))->tag);
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	committed = event == XACT_EVENT_COMMIT;
	if (event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE)
		requests = NIL;
}

static void
at_subtransaction_end(SubXactEvent event, SubTransactionId ending, SubTransactionId parent,
					  void *arg)
{
	while (event == SUBXACT_EVENT_ABORT_SUB && requests != NIL &&
		   ((Request *) llast(requests))->made_in >= ending)
		requests = list_delete_last(requests);
}

static void
watch_transactions(void)
{
	static bool watching = false;

	if (watching)
		return;
	RegisterXactCallback(at_transaction_end, NULL);
	RegisterSubXactCallback(at_subtransaction_end, NULL);
	RegisterResourceReleaseCallback(at_release, NULL);
	watching = true;
}

/*
 * If this transaction commits, interrupt the steps that other processes are taking for the policy.
 * A prepared transaction interrupts none: they see its change at their next step.
 */
void
interrupt_at_commit(const char *policy)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Request *request = palloc(sizeof(Request));

	watch_transactions();
	*request = (Request){lock_step_tag(policy), GetCurrentSubTransactionId()};
	requests = lappend(requests, request);
	MemoryContextSwitchTo(caller);
}
