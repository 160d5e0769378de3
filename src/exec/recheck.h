/*
 * Sparing a costly second look at the table while nobody else changes its rows.
 */
#ifndef RETENTION_RECHECK_H
#define RETENTION_RECHECK_H

#include "exec/work.h"

/* One question that is asked before each batch.  Starts as zeros. */
typedef struct Recheck
{
	bool costly;  /* set it if the first look is known to be */
	bool watched; /* the next three are of the last look */
	uint64 stamp;
	uint64 changes;
	int64 microseconds;
	TimestampTz started_at;
} Recheck;

extern void recheck_start_watch(Work *work);
extern bool recheck_begin(Work *work, Recheck *recheck, bool inserts_matter);
extern void recheck_end(Recheck *recheck);
extern bool recheck_removed_at_most(Work *work, const Recheck *recheck, int64 rows);

#endif
