/*
 * How large the next batch is, and how long a pass rests before it.
 */
#ifndef RETENTION_PACE_H
#define RETENTION_PACE_H

#include "action/work.h"

typedef struct Pace
{
	TimestampTz started_at; /* of the first batch */
	int64 last_rows;
	int64 last_microseconds;
	int64 overhead; /* what a batch costs however small it is */
} Pace;

extern void pace_adapt(Pace *pace, Work *work);
extern void pace_rest(Pace *pace, Work *work, TimestampTz deadline);

#endif
