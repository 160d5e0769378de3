/*
 * What is checked again, on fresh data, before a unit's first batch.
 */
#ifndef RETENTION_REJUDGE_H
#define RETENTION_REJUDGE_H

#include "exec/batch/attempt.h"
#include "exec/batch/unit_queue.h"

extern Rows *rejudge_short_datasets(const Rule *rule, const PassPlan *plan, const char *datasets,
									Statement *statement);
extern bool rejudge_keepers(const Rule *rule, const PassPlan *plan, const List *units);
extern Reason rejudge_flags(const Work *work, int64 flags);
extern void rejudge_items(Batch *batch);
extern void rejudge_note_slice(const Rule *rule, const PassPlan *plan, Pending *pending,
							   int64 gone);
extern void rejudge(Work *work, const PassPlan *plan, const List *units);

#endif
