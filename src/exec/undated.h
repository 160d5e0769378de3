/*
 * Reporting the rows whose time a pass cannot go by.
 */
#ifndef RETENTION_UNDATED_H
#define RETENTION_UNDATED_H

#include "exec/work.h"

extern void undated_count(Work *work);
extern void undated_explain(Work *work, const PassPlan *plan);

#endif
