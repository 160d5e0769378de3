/*
 * keep_last as a cutoff, so that a capped log can be swept.
 */
#ifndef RETENTION_SWEEP_FLOOR_H
#define RETENTION_SWEEP_FLOOR_H

#include "exec/recheck.h"

/* Starts as zeros. */
typedef struct SweepFloor
{
	Recheck recheck;
	bool found;
	TimestampTz cutoff; /* rows at or before it may go; NO_TIME if none may */
	bool splits_tie;	/* some rows with the next time must go too, which takes a plan */

	/* Of the last count. */
	TimestampTz oldest_kept;
	bool margin_sought;
	TimestampTz margin_start; /* of its oldest row; NO_TIME if there are too few */
} SweepFloor;

extern bool sweep_floor_suits(const Rule *rule);
extern TimestampTz sweep_floor_cutoff(Work *work, SweepFloor *floor, const char *from);

#endif
