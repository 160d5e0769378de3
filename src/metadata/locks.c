/*
 * The locks by which passes, holds and changes of policy keep out of each other's way.
 *
 * They are object locks with a sub-id that the server never uses, so they conflict with no
 * application's lock, advisory or not.  An abort releases those held for the session too.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/pg_class.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/inval.h"

#include "base/compat.h"
#include "base/relation.h"
#include "metadata/locks.h"

typedef struct HeldLock
{
	LOCKTAG tag;
	LOCKMODE mode;
	bool for_session;
} HeldLock;

LOCKTAG
lock_tag(LockKind kind, uint32 object)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, object, kind);
	return tag;
}

static void
wait_for(LockKind kind, uint32 object, LOCKMODE mode)
{
	LOCKTAG tag = lock_tag(kind, object);

	(void) LockAcquire(&tag, mode, false, false);
	AcceptInvalidationMessages();
}

static bool
try_for(HeldLock lock, List **held)
{
	HeldLock *copy = palloc(sizeof(HeldLock));

	if (LockAcquire(&lock.tag, lock.mode, lock.for_session, true) == LOCKACQUIRE_NOT_AVAIL)
		return false;
	*copy = lock;
	if (lock.for_session)
		*held = lappend(*held, copy);
	return true;
}

static uint32
hash_name(const char *name)
{
	return hash_bytes((const unsigned char *) name, (int) strlen(name));
}

LOCKTAG
lock_step_tag(const char *policy)
{
	return lock_tag(LOCK_STEP, hash_name(policy));
}

/* Changes to one policy take turns.  Passes do not take this lock. */
void
lock_policy_name(const char *name)
{
	PreventCommandIfReadOnly("a change of policy");
	wait_for(LOCK_NAME, hash_name(name), ExclusiveLock);
}

/* Removing a policy waits for those who record its runs.  Pausing or altering it does not. */
void
lock_policy_runs(const char *name, bool to_remove)
{
	wait_for(LOCK_RUNS, hash_name(name), to_remove ? ExclusiveLock : RowShareLock);
}

/*
 * Make sessions that store a new dataset take turns, since both may be storing the same one, spelt
 * in two ways.
 */
void
lock_new_datasets(const char *name)
{
	wait_for(LOCK_DATASETS, hash_name(name), ExclusiveLock);
}

/* Add the topmost ancestors of the table, or the table itself, to "roots". */
List *
lock_roots(List *roots, Oid relid)
{
	ListCell *cell;

	foreach(cell, lappend_oid(relation_ancestors(relid), relid))
	{
		if (relation_ancestors(lfirst_oid(cell)) == NIL)
			roots = list_append_unique_oid(roots, lfirst_oid(cell));
	}
	return roots;
}

/*
 * Wait for the batches that may remove rows of this table, and keep new ones out until commit.
 * An inheritance child may have parents of its own.
 */
void
lock_for_placing_hold(Oid relid)
{
	List *roots = NIL;
	ListCell *cell;

	foreach(cell, relation_family(relid))
		roots = lock_roots(roots, lfirst_oid(cell));
	list_sort(roots, list_oid_cmp);
	foreach(cell, roots)
		wait_for(LOCK_HOLD, lfirst_oid(cell), RowExclusiveLock);
}

/* Keep new holds off these tables until commit.  Holds read after this are therefore complete. */
void
lock_against_holds(const List *roots)
{
	ListCell *cell;

	foreach(cell, roots)
		wait_for(LOCK_HOLD, lfirst_oid(cell), ShareLock);
}

/*
 * Try to lock the table for a pass.  False if another pass is working on it, or on a table above or
 * below it.  Locks taken for the session are added to "held", for locks_release().
 */
bool
lock_table_for_pass(Oid relid, bool for_session, List **held)
{
	ListCell *cell;

	foreach(cell, relation_ancestors(relid))
	{
		if (!try_for(
				(HeldLock){lock_tag(LOCK_PASS, lfirst_oid(cell)), RowExclusiveLock, for_session},
				held))
			return false;
	}
	return try_for((HeldLock){lock_tag(LOCK_PASS, relid), ExclusiveLock, for_session}, held);
}

/* For an erasure, or an ingest that replaces runs: keep passes out until commit. */
void
lock_wait_for_passes(Oid relid)
{
	ListCell *cell;

	foreach(cell, relation_ancestors(relid))
		wait_for(LOCK_PASS, lfirst_oid(cell), RowExclusiveLock);
	wait_for(LOCK_PASS, relid, ShareLock);
}

/*
 * Make erasures on the table take turns.  Otherwise, if two people share a row, each one's erasure
 * would keep it for the sake of the other.
 */
void
lock_erasures(Oid relid)
{
	wait_for(LOCK_ERASE, relid, ExclusiveLock);
}

/* Is an ingest or an erasure waiting for one of the pass's locks in "held"? */
bool
locks_are_wanted(const List *held)
{
	ListCell *cell;

	foreach(cell, held)
	{
		const HeldLock *lock = lfirst(cell);

		if (lock->tag.locktag_field4 == LOCK_PASS && LockHasWaiters(&lock->tag, lock->mode, true))
			return true;
	}
	return false;
}

/*
 * Take the lock that shows a pass to be alive.  One that is marked as running and does not hold it
 * was interrupted.
 */
void
lock_pass_alive(int64 pass_id, List **held)
{
	(void) try_for((HeldLock){lock_tag(LOCK_ALIVE, (uint32) pass_id), AccessExclusiveLock, true},
				   held);
}

void
locks_release(List **held)
{
	ListCell *cell;

	foreach(cell, *held)
	{
		HeldLock *lock = lfirst(cell);

		/* An abort may have released it already. */
		if (LockHeldByMe(&lock->tag, lock->mode, false))
			(void) LockRelease(&lock->tag, lock->mode, true);
	}
	*held = NIL;
}

/* Does someone hold lock_pass_alive()?  A standby cannot tell, and says yes. */
bool
lock_shows_pass_alive(int64 pass_id)
{
	LOCKTAG tag = lock_tag(LOCK_ALIVE, (uint32) pass_id);

	if (RecoveryInProgress() || LockHeldByMe(&tag, AccessExclusiveLock, false) ||
		LockAcquire(&tag, AccessShareLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	(void) LockRelease(&tag, AccessShareLock, false);
	return false;
}
