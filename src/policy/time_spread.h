/*
 * The times in a column, as its statistics give them.
 */
#ifndef RETENTION_TIME_SPREAD_H
#define RETENTION_TIME_SPREAD_H

#include "nodes/pg_list.h"

#include "base/timeformat.h"

/* The counts are rows of the heaps that have statistics. */
typedef struct TimeSpread
{
	double rows;
	double dated; /* not counting the far future */
	double unreadable;
	double due;
	double ancient;		/* from before 1995, as birthdays are and records seldom */
	TimestampTz oldest; /* valid if any row is dated */
	TimestampTz newest;
} TimeSpread;

extern double heap_row_estimate(Oid heap);
extern TimeSpread time_spread_read(const List *heaps, const char *column, const TimeFormat *format,
								   TimestampTz cutoff);
extern const TimeFormat *time_spread_find_format(const List *heaps, const char *column, Oid type);

#endif
