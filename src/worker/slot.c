/*
 * A worker's side of the shared memory.
 */
#include "postgres.h"

#include "storage/ipc.h"

#include "worker/shmem.h"
#include "worker/slot.h"

static WorkerSlot *slot = NULL;

static void
leave(int code, Datum arg)
{
	LWLockAcquire(shmem->lock, LW_EXCLUSIVE);
	slot->state = SLOT_LEFT;
	shmem_wake_launcher();
	LWLockRelease(shmem->lock);
}

/* Returns the database to visit; or InvalidOid if a new launcher has cleared the slot. */
Oid
slot_take(int number)
{
	LWLockAcquire(shmem->lock, LW_EXCLUSIVE);
	if (shmem->slots[number].state == SLOT_RESERVED)
	{
		slot = &shmem->slots[number];
		slot->state = SLOT_TAKEN;
		before_shmem_exit(leave, (Datum) 0);
		shmem_wake_launcher();
	}
	LWLockRelease(shmem->lock);
	return slot != NULL ? slot->database : InvalidOid;
}

/* Say when the database needs another worker, should this one be busy or gone by then. */
void
slot_report(TimestampTz next_due, bool finished)
{
	LWLockAcquire(shmem->lock, LW_EXCLUSIVE);
	if (!finished && next_due < slot->next_due)
		shmem_wake_launcher();
	slot->next_due = next_due;
	slot->finished = finished;
	LWLockRelease(shmem->lock);
}

static bool
is_neighbour(const WorkerSlot *other)
{
	return other != slot && other->state == SLOT_TAKEN && other->database == slot->database;
}

static bool
neighbour_has(Oid relid)
{
	for (int i = 0; i < MAX_WORKERS; i++)
	{
		if (is_neighbour(&shmem->slots[i]) && shmem->slots[i].relid == relid)
			return true;
	}
	return false;
}

/* False if another worker has the table.  InvalidOid gives up the claim. */
bool
slot_claim_table(Oid relid)
{
	bool claimed;

	LWLockAcquire(shmem->lock, LW_EXCLUSIVE);
	claimed = !OidIsValid(relid) || !neighbour_has(relid);
	slot->relid = claimed ? relid : InvalidOid;
	slot->in_the_way = false;
	LWLockRelease(shmem->lock);
	return claimed;
}

bool
slot_other_has_table(Oid relid)
{
	bool has;

	LWLockAcquire(shmem->lock, LW_SHARED);
	has = neighbour_has(relid);
	LWLockRelease(shmem->lock);
	return has;
}

/* A due policy cannot get its tables.  Any pass in the database may have them as related tables. */
void
slot_ask_for_tables(void)
{
	LWLockAcquire(shmem->lock, LW_EXCLUSIVE);
	for (int i = 0; i < MAX_WORKERS; i++)
		shmem->slots[i].in_the_way |= is_neighbour(&shmem->slots[i]);
	LWLockRelease(shmem->lock);
}

/* Does another policy wait for this worker's slot or tables?  Only one worker gives up its slot. */
bool
slot_should_give_way(void)
{
	bool wanted;

	LWLockAcquire(shmem->lock, LW_EXCLUSIVE);
	wanted = slot->in_the_way || shmem->slot_wanted;
	shmem->slot_wanted = false;
	LWLockRelease(shmem->lock);
	return wanted;
}
