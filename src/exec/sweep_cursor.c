/*
 * How far a sweep has come.  Processes that share a sweep claim their ranges here.
 *
 * To claim a range, read the position, work out where the range ends, and advance to there.  If
 * another process was quicker, start again.  So none ever waits for another's query.
 */
#include "postgres.h"

#include "exec/sweep_cursor.h"

void
sweep_cursor_init(SweepCursor *cursor, const SweepPosition *position)
{
	SpinLockInit(&cursor->mutex);
	cursor->position = *position;
}

SweepPosition
sweep_cursor_read(SweepCursor *cursor)
{
	SweepPosition position;

	SpinLockAcquire(&cursor->mutex);
	position = cursor->position;
	SpinLockRelease(&cursor->mutex);
	return position;
}

/* Start on a heap, or give one up.  Claims that are under way fail. */
void
sweep_cursor_set(SweepCursor *cursor, const SweepPosition *position)
{
	uint64 turn;

	SpinLockAcquire(&cursor->mutex);
	turn = cursor->position.turn;
	cursor->position = *position;
	cursor->position.turn = turn + 1;
	SpinLockRelease(&cursor->mutex);
}

/*
 * Claim a range by moving the cursor to "next", a changed copy of what sweep_cursor_read() gave.
 * False if another process has moved it since.
 */
bool
sweep_cursor_advance(SweepCursor *cursor, const SweepPosition *next)
{
	bool unmoved;

	SpinLockAcquire(&cursor->mutex);
	unmoved = cursor->position.turn == next->turn;
	if (unmoved)
	{
		cursor->position = *next;
		cursor->position.turn++;
	}
	SpinLockRelease(&cursor->mutex);
	return unmoved;
}
