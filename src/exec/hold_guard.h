/*
 * Keeping users' triggers, rules and functions from changing held rows.
 */
#ifndef RETENTION_HOLD_GUARD_H
#define RETENTION_HOLD_GUARD_H

#include "base/attempt.h"

/* The error's constraint_name names the hold. */
#define ERRCODE_HELD_ROW MAKE_SQLSTATE('2', '3', 'R', 'H', '0')

typedef struct HoldGuard HoldGuard;

extern bool error_is_held_row(const ErrorData *error);
extern void hold_guard_install(void);
extern HoldGuard *hold_guard_run(AttemptBody body, void *arg);
extern void hold_guard_allow_drop(Oid relid);
extern void hold_guard_check(const HoldGuard *own);

#endif
