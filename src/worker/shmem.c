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

#define SHMEM_NAME "retention"

/* A burst of writes is over after this much quiet, or is cut after this long. */
#define BURST_QUIET (500 * INT64CONST(1000))
#define BURST_LONGEST (5 * USECS_PER_SEC)

WorkerShmem *shmem = NULL;

static void (*previous_request_hook)(void) = NULL;
static shmem_startup_hook_type previous_startup_hook = NULL;

static void
request_memory(void)
{
	if (previous_request_hook != NULL)
		previous_request_hook();
	RequestAddinShmemSpace(sizeof(WorkerShmem));
	RequestNamedLWLockTranche(SHMEM_NAME, 1);
}

static void
attach_memory(void)
{
	bool found;

	if (previous_startup_hook != NULL)
		previous_startup_hook();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	shmem = ShmemInitStruct(SHMEM_NAME, sizeof(WorkerShmem), &found);
	if (!found)
	{
		memset(shmem, 0, sizeof(WorkerShmem));
		shmem->lock = &GetNamedLWLockTranche(SHMEM_NAME)->lock;
		shmem->seen_at = DT_NOBEGIN;
		for (int i = 0; i < MAX_WRITES; i++)
			pg_atomic_init_u64(&shmem->writes[i].last, 0);
	}
	LWLockRelease(AddinShmemInitLock);
}

/* Call it while the library is preloaded. */
void
worker_shmem_request(void)
{
	on_shmem_request(request_memory, previous_request_hook);
	previous_startup_hook = shmem_startup_hook;
	shmem_startup_hook = attach_memory;
}

/* The caller holds the shared memory's lock. */
void
shmem_wake_launcher(void)
{
	if (shmem->launcher != NULL)
		SetLatch(shmem->launcher);
}

/* The least time between the starts of two workers for one database, in microseconds. */
int64
shmem_gap(void)
{
	return Min(setting_naptime * INT64CONST(1000), USECS_PER_SEC);
}

/* This database's schedule has changed.  Never fails, so it may be called during a commit. */
void
shmem_post_change(void)
{
	bool posted;

	LWLockAcquire(shmem->lock, LW_EXCLUSIVE);
	posted = shmem->change_count > MAX_CHANGES;
	for (int i = 0; !posted && i < shmem->change_count; i++)
		posted = shmem->changes[i] == MyDatabaseId;
	if (!posted)
	{
		if (shmem->change_count < MAX_CHANGES)
			shmem->changes[shmem->change_count] = MyDatabaseId;
		shmem->change_count++;
		shmem_wake_launcher();
	}
	LWLockRelease(shmem->lock);
}

static bool
extend_burst(Oid relid, TimestampTz now)
{
	for (int i = 0; i < shmem->write_count; i++)
	{
		Write *write = &shmem->writes[i];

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
shmem_post_write(Oid relid)
{
	TimestampTz now = GetCurrentTimestamp();
	bool posted;

	LWLockAcquire(shmem->lock, LW_SHARED);
	posted = extend_burst(relid, now);
	LWLockRelease(shmem->lock);
	if (posted)
		return;

	LWLockAcquire(shmem->lock, LW_EXCLUSIVE);
	if (!extend_burst(relid, now) && shmem->write_count < MAX_WRITES)
	{
		Write *write = &shmem->writes[shmem->write_count++];

		write->database = MyDatabaseId;
		write->relid = shmem->write_count <= MAX_WRITES / 2 ? relid : InvalidOid;
		write->first = now;
		pg_atomic_write_u64(&write->last, (uint64) now);
		shmem_wake_launcher();
	}
	LWLockRelease(shmem->lock);
}

/* When a worker should hear of it.  The caller holds the shared memory's lock. */
TimestampTz
shmem_write_due(Write *write)
{
	TimestampTz quiet = (TimestampTz) pg_atomic_read_u64(&write->last) + BURST_QUIET;

	return Min(quiet, write->first + BURST_LONGEST);
}

/* Remove the database's writes that are due by then, and return their tables. */
List *
shmem_take_writes(Oid database, TimestampTz due_by)
{
	List *relids = NIL;

	LWLockAcquire(shmem->lock, LW_EXCLUSIVE);
	for (int i = shmem->write_count - 1; i >= 0; i--)
	{
		Write *write = &shmem->writes[i];
		Write *final = &shmem->writes[shmem->write_count - 1];

		if (write->database != database || shmem_write_due(write) > due_by)
			continue;
		relids = lappend_oid(relids, write->relid);
		write->database = final->database;
		write->relid = final->relid;
		write->first = final->first;
		pg_atomic_write_u64(&write->last, pg_atomic_read_u64(&final->last));
		shmem->write_count--;
	}
	LWLockRelease(shmem->lock);
	return relids;
}
