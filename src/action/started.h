/*
 * Rows whose related rows have begun to go ahead of them.
 */
#ifndef RETENTION_STARTED_H
#define RETENTION_STARTED_H

#include "action/work.h"

extern int64 started_record_row(const Work *work, const Unit *unit);
extern void started_forget_gone(const Work *work);

#endif
