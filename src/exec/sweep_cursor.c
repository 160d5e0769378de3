/*
 * How far a sweep has come.  Processes that share a sweep claim their ranges here.
 *
 * To claim a range, read the position, work out where the range ends, and advance to there.  If
 * another process was quicker, start again.  So none ever waits for another's query.
 */
#include "postgres.h"

#include "exec/sweep_cursor.h"

void
front_init(Front *front, const Position *position)
{
	SpinLockInit(&front->mutex);
	front->position = *position;
}

Position
front_read(Front *front)
{
	Position position;

	SpinLockAcquire(&front->mutex);
	position = front->position;
	SpinLockRelease(&front->mutex);
	return position;
}

/* Start on a heap, or give one up.  Claims that are under way fail. */
void
front_set(Front *front, const Position *position)
{
	uint64 turn;

	SpinLockAcquire(&front->mutex);
	turn = front->position.turn;
	front->position = *position;
	front->position.turn = turn + 1;
	SpinLockRelease(&front->mutex);
}

/* "next" is a changed copy of what front_read() gave.  False if the front has moved since. */
bool
front_advance(Front *front, const Position *next)
{
	bool unmoved;

	SpinLockAcquire(&front->mutex);
	unmoved = front->position.turn == next->turn;
	if (unmoved)
	{
		front->position = *next;
		front->position.turn++;
	}
	SpinLockRelease(&front->mutex);
	return unmoved;
}
