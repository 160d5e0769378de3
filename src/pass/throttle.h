/*
 * What a batched pass does between two batches: it waits, reports, and may be told to stop.
 */
#ifndef RETENTION_THROTTLE_H
#define RETENTION_THROTTLE_H

#include "pass/replica_lag.h"
#include "pass/step.h"

/* Starts as zeros. */
typedef struct Throttle
{
	int64 paid_rows;		/* the rows for which rows_per_second has been honoured */
	TimestampTz paid_until; /* when those were due to be done */
	TimestampTz reported_at;
	LagWatch lag;
	uint64 generation; /* of the catalogs when a wait last looked at the policy */
	const char *stop;  /* what the request's must_stop said, or NULL */
} Throttle;

extern TimestampTz throttle_deadline(const PassRequest *request);
extern void throttle_between_batches(Throttle *throttle, Pass *pass);
extern const char *throttle_why_stop(const Throttle *throttle, const Pass *pass);

#endif
