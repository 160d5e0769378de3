/*
 * Entering a plan in the ledger: what it skips, what row_limit leaves, and what a dry run predicts.
 */
#ifndef RETENTION_PLAN_LEDGER_H
#define RETENTION_PLAN_LEDGER_H

#include "exec/work.h"

extern void plan_ledger_skip(Work *work, const PassPlan *plan);
extern void plan_ledger_stop(Work *work, const PassPlan *plan);
extern void plan_ledger_limit(Work *work, PassPlan *plan);
extern void plan_ledger_predict(Work *work, PassPlan *plan);

#endif
