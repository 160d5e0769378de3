/*
 * The shared memory through which backends, the launcher and workers talk.
 *
 * Nothing here must survive a crash: what is due is in each database's catalog, and a new launcher
 * visits them all.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "worker/shmem.h"

#define BOARD_NAME "retention"

/* A burst of writes is over after this much quiet, or is cut after this long. */
#define BURST_QUIET (500 * INT64CONST(1000))
#define BURST_LONGEST (5 * USECS_PER_SEC)

Board *board = NULL;

static void (*previous_request_hook)(void) = NULL;
static shmem_startup_hook_type previous_startup_hook = NULL;

static void
request_memory(void)
{
	if (previous_request_hook != NULL)
		previous_request_hook();
	RequestAddinShmemSpace(sizeof(Board));
	RequestNamedLWLockTranche(BOARD_NAME, 1);
}

static void
attach_memory(void)
{
	bool found;

	if (previous_startup_hook != NULL)
		previous_startup_hook();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	board = ShmemInitStruct(BOARD_NAME, sizeof(Board), &found);
	if (!found)
	{
		memset(board, 0, sizeof(Board));
		board->lock = &GetNamedLWLockTranche(BOARD_NAME)->lock;
		board->seen_at = DT_NOBEGIN;
		for (int i = 0; i < MAX_WRITES; i++)
			pg_atomic_init_u64(&board->writes[i].last, 0);
	}
	LWLockRelease(AddinShmemInitLock);
}

/* Call it while the library is preloaded. */
void
board_request(void)
{
	on_shmem_request(request_memory, previous_request_hook);
	previous_startup_hook = shmem_startup_hook;
	shmem_startup_hook = attach_memory;
}

/* The caller holds the board's lock. */
void
board_wake_launcher(void)
{
	if (board->launcher != NULL)
		SetLatch(board->launcher);
}

/* The least time between the starts of two workers for one database, in microseconds. */
int64
board_gap(void)
{
	return Min(setting_naptime * INT64CONST(1000), USECS_PER_SEC);
}

/* This database's schedule has changed.  Never fails, so it may be called during a commit. */
void
board_post_change(void)
{
	bool posted;

	LWLockAcquire(board->lock, LW_EXCLUSIVE);
	posted = board->change_count > MAX_CHANGES;
	for (int i = 0; !posted && i < board->change_count; i++)
		posted = board->changes[i] == MyDatabaseId;
	if (!posted)
	{
		if (board->change_count < MAX_CHANGES)
			board->changes[board->change_count] = MyDatabaseId;
		board->change_count++;
		board_wake_launcher();
	}
	LWLockRelease(board->lock);
}

static bool
extend_burst(Oid relid, TimestampTz now)
{
	for (int i = 0; i < board->write_count; i++)
	{
		Write *write = &board->writes[i];

		if (write->database == MyDatabaseId && (write->relid == relid || !OidIsValid(write->relid)))
		{
			/* Writers on many cores would otherwise fight over this cache line. */
			if (now - (TimestampTz) pg_atomic_read_u64(&write->last) > BURST_QUIET / 100)
				pg_atomic_write_u64(&write->last, (uint64) now);
			return true;
		}
	}
	return false;
}

/*
 * A write to this table has committed.  Never fails.  Once the list is half full, an entry stands
 * for a whole database; once it is full, the write is left to the policy's next regular pass.
 */
void
board_post_write(Oid relid)
{
	TimestampTz now = GetCurrentTimestamp();
	bool posted;

	LWLockAcquire(board->lock, LW_SHARED);
	posted = extend_burst(relid, now);
	LWLockRelease(board->lock);
	if (posted)
		return;

	LWLockAcquire(board->lock, LW_EXCLUSIVE);
	if (!extend_burst(relid, now) && board->write_count < MAX_WRITES)
	{
		Write *write = &board->writes[board->write_count++];

		write->database = MyDatabaseId;
		write->relid = board->write_count <= MAX_WRITES / 2 ? relid : InvalidOid;
		write->first = now;
		pg_atomic_write_u64(&write->last, (uint64) now);
		board_wake_launcher();
	}
	LWLockRelease(board->lock);
}

/* When a worker should hear of it.  The caller holds the board's lock. */
TimestampTz
board_write_due(Write *write)
{
	TimestampTz quiet = (TimestampTz) pg_atomic_read_u64(&write->last) + BURST_QUIET;

	return Min(quiet, write->first + BURST_LONGEST);
}

/* Remove the database's writes that are due by then, and return their tables. */
List *
board_take_writes(Oid database, TimestampTz due_by)
{
	List *relids = NIL;

	LWLockAcquire(board->lock, LW_EXCLUSIVE);
	for (int i = board->write_count - 1; i >= 0; i--)
	{
		Write *write = &board->writes[i];
		Write *final = &board->writes[board->write_count - 1];

		if (write->database != database || board_write_due(write) > due_by)
			continue;
		relids = lappend_oid(relids, write->relid);
		write->database = final->database;
		write->relid = final->relid;
		write->first = final->first;
		pg_atomic_write_u64(&write->last, pg_atomic_read_u64(&final->last));
		board->write_count--;
	}
	LWLockRelease(board->lock);
	return relids;
}
