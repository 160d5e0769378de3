/*
 * The plan of a policy with leaves => 'detach', which never deletes a row.
 */
#ifndef RETENTION_DETACH_H
#define RETENTION_DETACH_H

#include "plan/plan.h"

extern void detach_mark_waiting(const Rule *rule, const Leaves *leaves, PassPlan *plan);
extern void detach_limit(const Rule *rule, const Leaves *leaves, PassPlan *plan, int64 row_limit);

#endif
