/*
 * Keeping users' triggers, rules and functions from changing held rows.
 */
#ifndef RETENTION_HOLD_GUARD_H
#define RETENTION_HOLD_GUARD_H

#include "nodes/pg_list.h"

#include "base/attempt.h"

/* The error's constraint_name names the hold. */
#define ERRCODE_HELD_ROW MAKE_SQLSTATE('2', '3', 'R', 'H', '0')

extern bool error_is_held_row(const ErrorData *error);
extern void hold_guard_install(void);
typedef struct HoldGuard HoldGuard;

extern HoldGuard *hold_guard_run(AttemptBody body, void *arg, const bool *drops_tables);
extern void hold_guard_check(const HoldGuard *own);
extern int64 hold_guard_deleted(Oid relid);
extern List *hold_guard_deleted_from(void);

#endif
