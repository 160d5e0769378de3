/*
 * The size rule.
 */
#ifndef RETENTION_SIZE_H
#define RETENTION_SIZE_H

#include "plan/plan.h"

extern char *size_candidate_sql(void);
extern void size_apply(const Rule *rule, PassPlan *plan);

#endif
