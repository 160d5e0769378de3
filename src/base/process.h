/*
 * Sleeping, finding other transactions, and describing background workers.
 */
#ifndef RETENTION_PROCESS_H
#define RETENTION_PROCESS_H

#include "nodes/pg_list.h"
#include "postmaster/bgworker.h"
#include "storage/lockdefs.h"

extern void process_doze(long milliseconds);
extern List *process_lock_holders(const List *relids, LOCKMODE mode);
extern BackgroundWorker process_describe(const char *name, const char *function);

#endif
