/*
 * Skipping users' triggers during a restore.
 */
#ifndef RETENTION_UNDO_TRIGGERS_H
#define RETENTION_UNDO_TRIGGERS_H

#include "nodes/pg_list.h"

extern List *triggers_suspend(Oid relid);
extern void triggers_resume(const List *suspended);

#endif
