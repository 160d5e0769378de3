/*
 * Catching errors: subtransactions, and rewording what the server raised.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/string.h"
#include "miscadmin.h"
#include "utils/resowner.h"
#include "utils/timeout.h"

#include "base/attempt.h"
#include "base/cancel.h"
#include "base/role.h"
#include "base/store.h"

#define CAUGHT_LOCK_TIMEOUT "a trigger or function caught a lock timeout"

/*
 * Run "body" in a subtransaction.  If it fails, undo it, close the stores that it opened and
 * return its error; otherwise return NULL.  A cancel is never caught.  "body" allocates in the
 * caller's memory context.
 */
ErrorData *
attempt(AttemptBody body, void *arg)
{
	return attempt_if(body, arg, &(bool){true});
}

/* Like attempt(), but always undone. */
ErrorData *
rehearse(AttemptBody body, void *arg)
{
	return attempt_if(body, arg, &(bool){false});
}

/* Like attempt(), but a lock conflict is raised, since it does not show that "body" is at fault. */
ErrorData *
attempt_unless_locked(AttemptBody body, void *arg)
{
	ErrorData *error = attempt(body, arg);

	if (error != NULL && error_is_lock_conflict(error))
		ReThrowError(error);
	return error;
}

/* False if "body" met a lock conflict, and was undone.  Any other error is raised. */
bool
attempt_yielding(AttemptBody body, void *arg)
{
	ErrorData *error = attempt(body, arg);

	if (error != NULL && !error_is_lock_conflict(error))
		ReThrowError(error);
	return error == NULL;
}

/*
 * A trigger with EXCEPTION WHEN OTHERS catches the pass's own lock timeout, and then skips its work
 * or raises something else.  Either way the true cause is a lock conflict, which this raises. Every
 * attempt ends with it; a body may call it before it draws conclusions from what a trigger did.
 */
void
attempt_check_lock_timeout(void)
{
	/* A lock timeout that fired as the lock was granted belongs to this attempt. */
	CHECK_FOR_INTERRUPTS();
	if (cancel_saw_lock_timeout())
		ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE), errmsg(CAUGHT_LOCK_TIMEOUT));
}

/* In PG_CATCH, under the attempt's watch: take the pending error. */
static ErrorData *
take_error(void)
{
	ErrorData *error = CopyErrorData();

	FlushErrorState();
	if (cancel_saw_lock_timeout() && error->sqlerrcode != ERRCODE_QUERY_CANCELED &&
		!error_is_lock_conflict(error))
	{
		error->sqlerrcode = ERRCODE_LOCK_NOT_AVAILABLE;
		error->detail = error_text(error);
		error->message = pstrdup(CAUGHT_LOCK_TIMEOUT);
		error->hint = NULL;
	}
	return error;
}

/* Like attempt(), but also undone if "body" leaves "keep" false. */
ErrorData *
attempt_if(AttemptBody body, void *arg, const bool *keep)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	StoreMark mark = store_mark();
	ErrorData *volatile error = NULL;
	CancelWatch watch;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	watch = cancel_watch_begin();
	PG_TRY();
	{
		body(arg);
		attempt_check_lock_timeout();
		if (*keep)
			ReleaseCurrentSubTransaction();
		else
			RollbackAndReleaseCurrentSubTransaction();
		cancel_watch_end(watch);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = take_error();
		cancel_watch_end(watch);
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;

	if (error != NULL || !*keep)
		store_close_since(mark);
	if (error != NULL && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	if (error != NULL && error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE)
		cancel_check_missed();
	cancel_check_interrupt();
	return error;
}

/*
 * Run "body", which fails as a lock conflict if it has not returned by "end".
 *
 * This arms the timer of lock_timeout by hand, because that also interrupts a wait for a foreign
 * server, and its error can be told from a user's cancel.  The setting itself is cleared, so that
 * lock waits do not reset the timer.
 */
void
run_until(TimestampTz end, AttemptBody body, void *arg)
{
	int level = settings_push();

	settings_set_lock_timeout(0);
	enable_timeout_at(LOCK_TIMEOUT, end);
	PG_TRY();
	{
		body(arg);
	}
	PG_FINALLY();
	{
		disable_timeout(LOCK_TIMEOUT, true);
	}
	PG_END_TRY();
	CHECK_FOR_INTERRUPTS();
	settings_pop(level);
}

/* Might the same work succeed once another transaction has ended? */
bool
error_is_lock_conflict(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
		   error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED ||
		   error->sqlerrcode == ERRCODE_T_R_SERIALIZATION_FAILURE;
}

/* The error on one line, for a column that says why something failed. */
char *
error_text(const ErrorData *error)
{
	if (error->detail == NULL && error->hint == NULL)
		return pstrdup(error->message);
	return psprintf("%s%s%s%s%s%s", error->message, pg_str_endswith(error->message, ".") ? "" : ".",
					error->detail ? " " : "", error->detail ? error->detail : "",
					error->hint ? " " : "", error->hint ? error->hint : "");
}

/*
 * In PG_CATCH: raise the pending error again as "prefix: message", with "hint" unless it has one.
 * Its position is dropped, because it points into text that the client did not send as SQL.
 */
void
error_rethrow_within(MemoryContext context, const char *prefix, const char *hint)
{
	ErrorData *error;

	MemoryContextSwitchTo(context);
	error = CopyErrorData();
	if (error->sqlerrcode != ERRCODE_QUERY_CANCELED && !error_is_lock_conflict(error))
	{
		error->message = psprintf("%s: %s", prefix, error->message);
		if (error->hint == NULL && hint != NULL)
			error->hint = pstrdup(hint);
	}
	error->cursorpos = 0;
	/* Text that the caller built in its PG_CATCH lies in ErrorContext, which this resets. */
	FlushErrorState();
	ReThrowError(error);
}
