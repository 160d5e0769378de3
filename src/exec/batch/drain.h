/*
 * Related rows that are too many for one batch, and so go ahead of their unit.
 */
#ifndef RETENTION_BATCH_DRAIN_H
#define RETENTION_BATCH_DRAIN_H

#include "exec/batch/attempt.h"

typedef struct Drain
{
	Store **sets; /* by Table.number, from the attempt that found the unit overweight */
	int count;
	int table; /* the one being drained */
	int64 drained;
	bool passed_some; /* it has left rows to go with the unit, so starting again would loop */
} Drain;

extern Drain *drain_open(const RelatedRows *reach, MemoryContext context);
extern bool drain_next(Drain *drain, Batch *batch);
extern void drain_close(Drain *drain);

#endif
