/*
 * Working through a plan, batch by batch.
 */
#ifndef RETENTION_BATCH_SCHEDULER_H
#define RETENTION_BATCH_SCHEDULER_H

#include "exec/work.h"

typedef struct Scheduler Scheduler;

typedef enum Progress
{
	PROGRESS_MORE,
	PROGRESS_END,
	PROGRESS_AGAIN, /* at the end, but a new plan would find more to do */
	PROGRESS_STALE	/* the plan is void */
} Progress;

extern Scheduler *scheduler_open(Work *work, PassPlan *plan, int64 unit_base);
extern Progress scheduler_step(Scheduler *scheduler);
extern void scheduler_abandon(Scheduler *scheduler);

#endif
