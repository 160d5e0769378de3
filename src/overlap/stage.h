/*
 * The stages of a protocol that commits as it goes and must end by a deadline.
 */
#ifndef RETENTION_STAGE_H
#define RETENTION_STAGE_H

#include "datatype/timestamp.h"

#include "base/attempt.h"
#include "metadata/locks.h"

typedef struct Deadline
{
	TimestampTz at;
	void (*meanwhile)(void *arg); /* called during each pause; may be NULL */
	void *arg;
} Deadline;

extern Deadline deadline_in(int64 milliseconds);
extern long deadline_left(const Deadline *deadline);
extern bool deadline_pause(const Deadline *deadline);
extern ErrorData *deadline_error(const char *message, const char *hint);
extern ErrorData *stage_error(int code, const char *message, const char *hint);
extern void stage_require(ErrorData *error);

/*
 * These commit, so the caller must be connected to SPI non-atomically, in its own role, with no
 * snapshot of its own pushed, and in a memory context that outlives transactions.
 */
extern void stage_commit(void);
extern ErrorData *stage_try(const Deadline *deadline, const char *doing, AttemptBody body,
							void *arg);

extern bool stage_lock(LockKind lock, Oid relid, const Deadline *deadline);
extern void stage_unlock(LockKind lock, Oid relid);
extern bool stage_lock_until_commit(LockKind lock, Oid relid, const Deadline *deadline);

#endif
