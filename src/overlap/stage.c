/*
 * The stages of a protocol that commits as it goes and must end by a deadline.
 *
 * Between two stages a backend holds no snapshot and no table lock.  It does all its waiting there:
 * otherwise readers, passes and masks would wait for each other across nodes, where no deadlock
 * detector can see it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/process.h"
#include "base/role.h"
#include "overlap/stage.h"

#define PAUSE_MS 3

typedef struct TimedBody
{
	TimestampTz until;
	AttemptBody body;
	void *arg;
} TimedBody;

Deadline
deadline_in(int64 milliseconds)
{
	return (Deadline){.at = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), milliseconds)};
}

/* In milliseconds; 0 once it has passed. */
long
deadline_left(const Deadline *deadline)
{
	return TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline->at);
}

/* Sleep for a moment, unless the time is up. */
bool
deadline_pause(const Deadline *deadline)
{
	if (deadline_left(deadline) == 0)
		return false;
	if (deadline->meanwhile != NULL)
		deadline->meanwhile(deadline->arg);
	InvalidateCatalogSnapshot();
	process_doze(PAUSE_MS);
	return true;
}

static void
raise_error(void *arg)
{
	const ErrorData *error = arg;

	ereport(ERROR, errcode(error->sqlerrcode), errmsg("%s", error->message),
			error->hint != NULL ? errhint("%s", error->hint) : 0);
}

/* An error to return.  It is raised and caught, so that ReThrowError() can raise it again. */
ErrorData *
stage_error(int code, const char *message, const char *hint)
{
	return attempt(raise_error, &(ErrorData){.sqlerrcode = code,
											 .message = unconstify(char *, message),
											 .hint = unconstify(char *, hint)});
}

ErrorData *
deadline_error(const char *message, const char *hint)
{
	return stage_error(ERRCODE_LOCK_NOT_AVAILABLE, message, hint);
}

/*
 * Commit, and flush the commit even under synchronous_commit = off.  Other nodes act on what a
 * stage has stored, so it must survive a crash.
 */
void
stage_commit(void)
{
	if (synchronous_commit == SYNCHRONOUS_COMMIT_OFF)
		(void) set_config_option("synchronous_commit", "local", PGC_USERSET, PGC_S_SESSION,
								 GUC_ACTION_LOCAL, true, 0, false);
	SPI_commit();
	XactIsoLevel = XACT_READ_COMMITTED;
}

static void
run_timed(void *arg)
{
	TimedBody *timed = arg;

	run_until(timed->until, timed->body, timed->arg);
}

/*
 * Run "body" and commit.  If it fails, roll it back and return its error.  If the deadline passes,
 * the error reads "timed out <doing>".  With a NULL deadline, "body" may take any time.
 */
ErrorData *
stage_try(const Deadline *deadline, const char *doing, AttemptBody body, void *arg)
{
	ErrorData *error;

	PushActiveSnapshot(GetTransactionSnapshot());
	if (deadline != NULL)
		error = attempt(run_timed, &(TimedBody){deadline->at, body, arg});
	else
		error = attempt(body, arg);
	PopActiveSnapshot();
	stage_commit();
	if (error != NULL && error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE && deadline != NULL &&
		deadline_left(deadline) == 0)
		return deadline_error(psprintf("timed out %s", doing), NULL);
	return error;
}

void
stage_require(ErrorData *error)
{
	if (error != NULL)
		ReThrowError(error);
}

static bool
acquire(LockKind lock, Oid relid, bool for_session, const Deadline *deadline)
{
	LOCKTAG tag = lock_tag(lock, relid);

	while (LockAcquire(&tag, ExclusiveLock, for_session, true) == LOCKACQUIRE_NOT_AVAIL)
	{
		if (!deadline_pause(deadline))
			return false;
	}
	AcceptInvalidationMessages();
	return true;
}

/*
 * Take a lock that is held across commits, until stage_unlock() or an abort.  False if the deadline
 * passes first.
 */
bool
stage_lock(LockKind lock, Oid relid, const Deadline *deadline)
{
	return acquire(lock, relid, true, deadline);
}

void
stage_unlock(LockKind lock, Oid relid)
{
	LOCKTAG tag = lock_tag(lock, relid);

	(void) LockRelease(&tag, ExclusiveLock, true);
}

/* Like stage_lock(), but the lock ends with the transaction.  For callers that cannot commit. */
bool
stage_lock_until_commit(LockKind lock, Oid relid, const Deadline *deadline)
{
	return acquire(lock, relid, false, deadline);
}
