/*
 * Whether a standby is further behind than retention.max_replica_lag.
 */
#ifndef RETENTION_REPLICA_LAG_H
#define RETENTION_REPLICA_LAG_H

#include "access/xlogdefs.h"
#include "datatype/timestamp.h"

#define LAG_MARKS 8

/* Positions that were sent and are not yet replayed everywhere, oldest first.  Starts as zeros. */
typedef struct LagWatch
{
	int count;
	struct
	{
		XLogRecPtr sent;
		TimestampTz at;
	} marks[LAG_MARKS];
} LagWatch;

extern bool replica_lag_is_exceeded(LagWatch *watch);

#endif
