/*
 * The rule itself: a unit goes when something expires it and nothing keeps it.
 */
#ifndef RETENTION_VERDICT_H
#define RETENTION_VERDICT_H

#include "plan/plan.h"

typedef struct Judge Judge;

extern Judge *judge_create(const Rule *rule, const Leaves *leaves, PassPlan *plan,
						   Store *overrides);
extern void judge_listed(TupleTableSlot *listed, void *arg);
extern void judge_finish(Judge *judge);

#endif
