/*
 * How large the next batch is.
 */
#ifndef RETENTION_PACE_H
#define RETENTION_PACE_H

#include "exec/work.h"

typedef struct Pace
{
	int64 last_rows;
	int64 last_microseconds;
	int64 overhead; /* what a batch costs however small it is */
} Pace;

extern void pace_adapt(Pace *pace, Work *work);

#endif
