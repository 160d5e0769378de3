/*
 * The extra processes of a pass whose policy has "workers".
 */
#ifndef RETENTION_PARALLEL_SWEEP_H
#define RETENTION_PARALLEL_SWEEP_H

#include "storage/latch.h"

#include "exec/sweep_cursor.h"
#include "pass/step.h"

/* In rising order of urgency. */
typedef enum HelperOrder
{
	HELPERS_WORK,
	HELPERS_FINISH, /* nothing more will come to the cursor: finish what you have claimed */
	HELPERS_STOP	/* start no other batch */
} HelperOrder;

/* What the leader shares with its helpers. */
typedef struct ParallelSweep
{
	SweepCursor cursor;

	slock_t mutex; /* for the next four */
	HelperOrder order;
	int joined;
	int gone;	  /* their last transactions have ended */
	int finished; /* they left none of the rows that they claimed */

	Latch *leader;
	Oid database;
	Oid relid;
	int64 pass_id;
	TimestampTz created_at;
	int64 revision;
	TimestampTz as_of;
	TimestampTz deadline;
	int64 budget;
	int lock_timeout;
	char run_by[NAMEDATALEN];
	char policy[FLEXIBLE_ARRAY_MEMBER];
} ParallelSweep;

extern void parallel_sweep_update(Pass *pass);
extern void parallel_sweep_stop(Pass *pass);
extern void parallel_sweep_abort(void);

#endif
