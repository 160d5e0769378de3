/*
 * Waiting out the transactions that a change of route could mislead.
 *
 * A reader takes routes from its local snapshot, and rows from a remote snapshot that postgres_fdw
 * opens when the transaction first uses a server and keeps to its end.  So there are two dangers:
 *
 * - A new route with an old remote snapshot, in which the new source lacks the member.  Such a
 *   reader holds a lock on a foreign table, though under READ COMMITTED it may hold no snapshot.
 *   It must end before the route commits.
 * - An old route with a new remote snapshot, in which the old source has lost the member.  Such a
 *   reader holds a snapshot, though it may hold no lock yet.  It must end before rows are deleted.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "storage/sinvaladt.h"
#include "utils/resowner.h"

#include "base/compat.h"
#include "base/process.h"
#include "base/relation.h"
#include "metadata/private.h"
#include "overlap/readers.h"

/* The view, and every foreign table that shares a server, and so a snapshot, with its sources. */
List *
readers_relations(Oid view, const List *sources)
{
	List *relations = list_make1_oid(view);
	List *heaps = NIL;
	Rows *rows;
	ListCell *cell;

	foreach(cell, sources)
		heaps = list_concat(heaps, relation_heaps(lfirst_oid(cell)));
	rows = catalog_query("SELECT ftrelid FROM pg_foreign_table WHERE ftserver IN"
						 " (SELECT ftserver FROM pg_foreign_table WHERE ftrelid = ANY ($1))",
						 "O", heaps);
	return list_concat(relations, rows_oids(rows, 0));
}

/* Rolling back to a savepoint releases a reader's locks but not its remote snapshots.  Keep one. */
void
readers_enlist(Oid view)
{
	ResourceOwner owner = CurrentResourceOwner;

	CurrentResourceOwner = TopTransactionResourceOwner;
	LockRelationOid(view, AccessShareLock);
	CurrentResourceOwner = owner;
}

static ErrorData *
still_open(VirtualTransactionId reader, const char *why)
{
	PGPROC *process = process_of_transaction(reader);

	return deadline_error(psprintf("timed out waiting for the transaction of process %d, which %s",
								   process != NULL ? process->pid : 0, why),
						  "End that transaction, or allow a longer wait.");
}

/* Wait for the transactions that hold a lock on one of these now.  NULL once all have ended. */
ErrorData *
readers_await_lockers(const List *relations, const Deadline *deadline)
{
	List *readers = process_lock_holders(relations, AccessExclusiveLock);
	ListCell *cell;

	foreach(cell, readers)
	{
		VirtualTransactionId *reader = lfirst(cell);

		while (!VirtualXactLock(*reader, false))
		{
			if (!deadline_pause(deadline))
				return still_open(*reader, "has read the overlap or its sources' servers");
		}
	}
	return NULL;
}

/* Vacuum and plain index builds read no view. */
static VirtualTransactionId *
snapshot_holders(int *count)
{
	return GetCurrentVirtualXIDs(InvalidTransactionId, true, false,
								 PROC_IS_AUTOVACUUM | PROC_IN_VACUUM | PROC_IN_SAFE_IC, count);
}

static bool
holds_snapshot(VirtualTransactionId reader)
{
	int count;
	VirtualTransactionId *holders = snapshot_holders(&count);
	bool found = false;

	for (int i = 0; i < count && !found; i++)
		found = VirtualTransactionIdEquals(holders[i], reader);
	pfree(holders);
	return found;
}

/* Wait for the snapshots that are open in this database now.  NULL once all are closed. */
ErrorData *
readers_await_snapshots(const Deadline *deadline)
{
	int count;
	VirtualTransactionId *readers = snapshot_holders(&count);

	for (int i = 0; i < count; i++)
	{
		while (holds_snapshot(readers[i]))
		{
			if (!deadline_pause(deadline))
				return still_open(readers[i], "can still read by the old route");
		}
	}
	return NULL;
}
