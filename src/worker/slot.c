/*
 * A worker's side of the board.
 */
#include "postgres.h"

#include "storage/ipc.h"

#include "worker/shmem.h"
#include "worker/slot.h"

static Seat *seat = NULL;

static void
leave(int code, Datum arg)
{
	LWLockAcquire(board->lock, LW_EXCLUSIVE);
	seat->state = SEAT_LEFT;
	board_wake_launcher();
	LWLockRelease(board->lock);
}

/* Returns the database to visit; or InvalidOid if a new launcher has cleared the seat. */
Oid
seat_take(int number)
{
	LWLockAcquire(board->lock, LW_EXCLUSIVE);
	if (board->seats[number].state == SEAT_RESERVED)
	{
		seat = &board->seats[number];
		seat->state = SEAT_TAKEN;
		before_shmem_exit(leave, (Datum) 0);
		board_wake_launcher();
	}
	LWLockRelease(board->lock);
	return seat != NULL ? seat->database : InvalidOid;
}

/* Say when the database needs another worker, should this one be busy or gone by then. */
void
seat_report(TimestampTz next_due, bool finished)
{
	LWLockAcquire(board->lock, LW_EXCLUSIVE);
	if (!finished && next_due < seat->next_due)
		board_wake_launcher();
	seat->next_due = next_due;
	seat->finished = finished;
	LWLockRelease(board->lock);
}

static bool
is_neighbour(const Seat *other)
{
	return other != seat && other->state == SEAT_TAKEN && other->database == seat->database;
}

static bool
neighbour_has(Oid relid)
{
	for (int i = 0; i < MAX_WORKERS; i++)
	{
		if (is_neighbour(&board->seats[i]) && board->seats[i].relid == relid)
			return true;
	}
	return false;
}

/* False if another worker has the table.  InvalidOid gives up the claim. */
bool
seat_claim_table(Oid relid)
{
	bool claimed;

	LWLockAcquire(board->lock, LW_EXCLUSIVE);
	claimed = !OidIsValid(relid) || !neighbour_has(relid);
	seat->relid = claimed ? relid : InvalidOid;
	seat->in_the_way = false;
	LWLockRelease(board->lock);
	return claimed;
}

bool
seat_other_has_table(Oid relid)
{
	bool has;

	LWLockAcquire(board->lock, LW_SHARED);
	has = neighbour_has(relid);
	LWLockRelease(board->lock);
	return has;
}

/* A due policy cannot get its tables.  Any pass in the database may have them as related tables. */
void
seat_ask_for_tables(void)
{
	LWLockAcquire(board->lock, LW_EXCLUSIVE);
	for (int i = 0; i < MAX_WORKERS; i++)
		board->seats[i].in_the_way |= is_neighbour(&board->seats[i]);
	LWLockRelease(board->lock);
}

/* Does another policy wait for this worker's seat or tables?  Only one worker gives up its seat. */
bool
seat_should_give_way(void)
{
	bool wanted;

	LWLockAcquire(board->lock, LW_EXCLUSIVE);
	wanted = seat->in_the_way || board->seat_wanted;
	board->seat_wanted = false;
	LWLockRelease(board->lock);
	return wanted;
}
