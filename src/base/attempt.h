/*
 * Catching errors.
 */
#ifndef RETENTION_ATTEMPT_H
#define RETENTION_ATTEMPT_H

#include "datatype/timestamp.h"

typedef void (*AttemptBody)(void *arg);

extern ErrorData *attempt(AttemptBody body, void *arg);
extern ErrorData *attempt_if(AttemptBody body, void *arg, const bool *keep);
extern ErrorData *rehearse(AttemptBody body, void *arg);
extern ErrorData *attempt_unless_locked(AttemptBody body, void *arg);
extern bool attempt_yielding(AttemptBody body, void *arg);
extern void attempt_check_lock_timeout(void);
extern void run_until(TimestampTz end, AttemptBody body, void *arg);
extern bool error_is_lock_conflict(const ErrorData *error);
extern char *error_text(const ErrorData *error);
extern void error_rethrow_within(MemoryContext context, const char *prefix, const char *hint)
	__attribute__((noreturn));

#endif
