/*
 * The shared memory through which backends, the launcher and workers talk.
 *
 * Nothing here must survive a crash: what is due is in each database's catalog, and a new launcher
 * starts a worker in each.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/timestamp.h"

#include "base/cancel.h"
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

/* Ask for the shared memory.  Call it while the library is preloaded. */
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

/*
 * Give a worker an order, and signal it if the order is urgent.  A worker that is between two steps
 * ignores the signal, so repeat the call until it has left.  The caller holds the shared memory's
 * lock exclusively.
 */
void
shmem_give_order(WorkerSlot *slot, WorkerOrder order)
{
	Assert(LWLockHeldByMeInMode(shmem->lock, LW_EXCLUSIVE) && slot->state == SLOT_TAKEN);
	slot->order = Max(slot->order, order);
	if (order >= ORDER_GIVE_WAY_NOW)
		cancel_send_interrupt(slot->pid);
}

/* Does it count against retention.max_workers? */
static bool
is_working(const WorkerSlot *slot)
{
	return (slot->state == SLOT_RESERVED || slot->state == SLOT_TAKEN) && !slot->extra;
}

/*
 * How many workers run a pass on a table of this role; with InvalidOid, how many there are.  The
 * caller holds the shared memory's lock.
 */
int
shmem_workers_of(Oid owner)
{
	int count = 0;

	Assert(LWLockHeldByMe(shmem->lock));
	for (int i = 0; i < MAX_SLOTS; i++)
	{
		const WorkerSlot *slot = &shmem->slots[i];

		count += is_working(slot) &&
				 (!OidIsValid(owner) || (OidIsValid(slot->relid) && slot->owner == owner));
	}
	return count;
}

/*
 * The worker that must give way to a role that has none, or NULL.  It is the only worker, or else
 * has the newest pass among roles that have several, so that each role's oldest pass can finish.
 * The caller holds the shared memory's lock.
 */
WorkerSlot *
shmem_slot_to_free(void)
{
	int too_many = Min(shmem_workers_of(InvalidOid), 2);
	WorkerSlot *newest = NULL;

	for (int i = 0; i < MAX_SLOTS; i++)
	{
		WorkerSlot *slot = &shmem->slots[i];

		if (!is_working(slot))
			continue;
		if (slot->order != ORDER_NONE)
			return slot;
		if (OidIsValid(slot->relid) && shmem_workers_of(slot->owner) >= too_many &&
			(newest == NULL || slot->pass_started > newest->pass_started))
			newest = slot;
	}
	return newest;
}

/*
 * Tell the launcher that this database's schedule has changed.  Never fails, so it may be called
 * during a commit.
 */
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

/* Add a write to the table's entry; false if it has none. */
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

/* When the burst of writes is over.  The caller holds the shared memory's lock. */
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
