/*
 * Sleeping, finding other transactions, and describing background workers.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/lock.h"
#include "utils/wait_event.h"

#include "base/process.h"

/* Sleep for so long, or until the latch is set.  Then serve interrupts. */
void
process_doze(long milliseconds)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, milliseconds,
					 PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

/*
 * The VirtualTransactionIds of the other transactions whose lock on one of the relations conflicts
 * with "mode".
 */
List *
process_lock_holders(const List *relids, LOCKMODE mode)
{
	List *all = NIL;
	ListCell *cell;

	foreach(cell, relids)
	{
		VirtualTransactionId *holders;
		LOCKTAG tag;
		int count;

		SET_LOCKTAG_RELATION(tag, MyDatabaseId, lfirst_oid(cell));
		holders = GetLockConflicts(&tag, mode, &count);
		for (int i = 0; i < count; i++)
			all = lappend(all, memcpy(palloc(sizeof(*holders)), &holders[i], sizeof(*holders)));
		pfree(holders);
	}
	return all;
}

/* Describe a background worker that runs once, not on a standby, and may use a database. */
BackgroundWorker
process_describe(const char *name, const char *function)
{
	BackgroundWorker process = {
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "retention",
	};

	strlcpy(process.bgw_name, name, BGW_MAXLEN);
	strlcpy(process.bgw_type, name, BGW_MAXLEN);
	strlcpy(process.bgw_function_name, function, BGW_MAXLEN);
	return process;
}
