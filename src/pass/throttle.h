/*
 * What a batched pass does between two batches: it waits, reports, and may be told to stop.
 */
#ifndef RETENTION_THROTTLE_H
#define RETENTION_THROTTLE_H

#include "pass/replica_lag.h"
#include "pass/step.h"

/* Starts as zeros. */
typedef struct Rest
{
	int64 paid_rows;		/* the rows for which rows_per_second has been honoured */
	TimestampTz paid_until; /* when those were due to be done */
	TimestampTz reported_at;
	LagWatch lag;
	const char *stop; /* what the request's must_stop said, or NULL */
} Rest;

extern void rest_between_batches(Rest *rest, Pass *pass);
extern const char *rest_why_stop(const Rest *rest, const Pass *pass);

#endif
