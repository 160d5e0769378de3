/*
 * Reaching other servers, and bounding the wait for their locks.
 */
#ifndef RETENTION_REMOTE_WAIT_H
#define RETENTION_REMOTE_WAIT_H

#include "base/statement.h"
#include "plan/rule.h"

extern List *remote_tables(const Rule *rule);
extern void remote_reach(const Rule *rule);
extern TimestampTz remote_move_deadline(const Rule *rule, int64 rows);
extern int64 remote_run(Statement *statement, const char *sql, int64 microseconds);

#endif
