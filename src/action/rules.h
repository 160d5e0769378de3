/*
 * The pass of a policy that purges, archives or moves rows.
 */
#ifndef RETENTION_RULES_H
#define RETENTION_RULES_H

#include "action/work.h"

extern const Engine rules_engine;

extern PassPlan *rules_plan(const Rule *rule, PlanPurpose purpose, bool limited);
extern void rules_stop(Work *work, const PassPlan *plan);

#endif
