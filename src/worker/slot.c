/*
 * A worker's side of the shared memory.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/timestamp.h"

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

/* Returns the database to serve; or InvalidOid if a new launcher has cleared the slot. */
Oid
slot_take(int number)
{
	LWLockAcquire(shmem->lock, LW_EXCLUSIVE);
	if (shmem->slots[number].state == SLOT_RESERVED)
	{
		slot = &shmem->slots[number];
		slot->state = SLOT_TAKEN;
		slot->pid = MyProcPid;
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
	for (int i = 0; i < MAX_SLOTS; i++)
	{
		if (is_neighbour(&shmem->slots[i]) && shmem->slots[i].relid == relid)
			return true;
	}
	return false;
}

/* Claim a table for a pass; false if another worker has it.  InvalidOid gives up the claim. */
bool
slot_claim_table(Oid relid, Oid owner)
{
	bool claimed;

	LWLockAcquire(shmem->lock, LW_EXCLUSIVE);
	claimed = !OidIsValid(relid) || !neighbour_has(relid);
	slot->relid = claimed ? relid : InvalidOid;
	slot->owner = owner;
	slot->pass_started = slot->turn_ends = DT_NOEND;
	slot->in_the_way = false;
	LWLockRelease(shmem->lock);
	return claimed;
}

/* Say when the pass on the claimed table began, and how long it may keep the only worker. */
void
slot_report_turn(TimestampTz pass_started, TimestampTz turn_ends)
{
	LWLockAcquire(shmem->lock, LW_EXCLUSIVE);
	slot->pass_started = pass_started;
	slot->turn_ends = turn_ends;
	LWLockRelease(shmem->lock);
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

/*
 * Ask the database's other workers to give way, because a due policy cannot lock its tables.  All
 * are asked, since any pass may have those as related tables.
 */
void
slot_ask_for_tables(void)
{
	LWLockAcquire(shmem->lock, LW_EXCLUSIVE);
	for (int i = 0; i < MAX_SLOTS; i++)
		shmem->slots[i].in_the_way |= is_neighbour(&shmem->slots[i]);
	LWLockRelease(shmem->lock);
}

/*
 * Does another policy wait for this worker's slot or tables?  This clears the request for a slot,
 * so that only one worker answers it.
 */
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

WorkerOrder
slot_order(void)
{
	WorkerOrder order;

	LWLockAcquire(shmem->lock, LW_SHARED);
	order = slot->order;
	LWLockRelease(shmem->lock);
	return order;
}

/* Is this the extra worker?  Only this process changes that, so no lock is needed. */
bool
slot_is_extra(void)
{
	return slot->extra;
}

/* How many workers run a pass on a table of this role. */
int
slot_workers_of(Oid owner)
{
	int count;

	LWLockAcquire(shmem->lock, LW_SHARED);
	count = shmem_workers_of(owner);
	LWLockRelease(shmem->lock);
	return count;
}

/* Ask another worker whose turn is over to end after its batch; interrupt it if that is slow. */
static void
press_worker(WorkerSlot *other)
{
	static TimestampTz asked_at = DT_NOBEGIN;
	TimestampTz now = GetCurrentTimestamp();
	bool turn_is_over =
		shmem_workers_of(InvalidOid) == 1
			? now >= other->turn_ends
			: TimestampTzPlusMilliseconds(now, -setting_naptime) >= other->pass_started;

	if (other->order == ORDER_NONE && turn_is_over)
	{
		asked_at = now;
		shmem_give_order(other, ORDER_GIVE_WAY);
	}
	else if (other->order != ORDER_NONE && now >= asked_at + shmem_gap())
		shmem_give_order(other, ORDER_GIVE_WAY_NOW);
}

/*
 * For the extra worker: become a regular one if there is room, or else press another to leave.
 * True if it is worth waiting and calling this again.
 */
bool
slot_seek_room(void)
{
	WorkerSlot *other = NULL;

	Assert(slot->extra);
	LWLockAcquire(shmem->lock, LW_EXCLUSIVE);
	if (shmem_workers_of(InvalidOid) < setting_max_workers)
		slot->extra = false;
	else if ((other = shmem_slot_to_free()) != NULL)
		press_worker(other);
	LWLockRelease(shmem->lock);
	return other != NULL;
}
