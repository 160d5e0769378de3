/*
 * Rows whose related rows have begun to go ahead of them.
 */
#ifndef RETENTION_BATCH_STARTED_H
#define RETENTION_BATCH_STARTED_H

#include "exec/work.h"

extern int64 started_record_row(const Work *work, const Unit *unit);
extern void started_forget_gone(const Work *work);

#endif
