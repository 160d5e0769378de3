/*
 * Working through a plan, batch by batch.
 */
#ifndef RETENTION_BATCH_SCHEDULER_H
#define RETENTION_BATCH_SCHEDULER_H

#include "exec/work.h"

typedef struct Batches Batches;

typedef enum Progress
{
	PROGRESS_MORE,
	PROGRESS_END,
	PROGRESS_AGAIN, /* at the end, but a new plan would find more to do */
	PROGRESS_STALE	/* the plan is void */
} Progress;

extern Batches *batches_open(Work *work, PassPlan *plan, int64 unit_base);
extern Progress batches_step(Batches *batches);
extern void batches_abandon(Batches *batches);

#endif
