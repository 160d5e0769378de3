/*
 * The pass of a policy that purges, archives or moves rows.
 */
#ifndef RETENTION_ROW_ENGINE_H
#define RETENTION_ROW_ENGINE_H

#include "exec/work.h"

extern const Engine row_engine;

extern PassPlan *row_engine_plan(const Rule *rule, PlanPurpose purpose, bool limited);
extern bool row_engine_make_room(Work *work, const ErrorData *error);

#endif
