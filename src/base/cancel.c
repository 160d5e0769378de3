/*
 * Telling apart the causes of a query cancel.
 *
 * The server has one flag for a cancel, a statement timeout and a lock timeout.  When two are
 * pending it reports the lock timeout and forgets the other, and a pass, which goes on after a lock
 * timeout, would outlive its cancel.  Timers signal their own process, so the sender tells them
 * apart.
 *
 * An interrupt is one more cause: another process asks that the current step of a pass be undone.
 * It comes as SIGUSR2, which backends and background workers ignore except inside
 * cancel_run_interruptible().  So one that comes late cannot cancel anything else.
 */
#include "postgres.h"

#include <signal.h>

#include "miscadmin.h"
#include "replication/walsender.h"
#include "storage/latch.h"
#include "utils/timeout.h"

#include "base/cancel.h"

static int depth = 0;
static struct sigaction servers_action;
static volatile sig_atomic_t cancelled = false;
static volatile sig_atomic_t lock_timed_out = false;
static bool had_statement_timeout = false;

static bool interruptible = false;
static struct sigaction ignoring_action;
static volatile sig_atomic_t interrupted = false;

/* The SIGINT handler during a watch: record the cause, then call the server's own handler. */
static void
note_sender(int number, siginfo_t *info, void *context)
{
	if (info->si_pid == MyProcPid && get_timeout_indicator(LOCK_TIMEOUT, false))
		lock_timed_out = true;
	else
		cancelled = true;
	if (servers_action.sa_handler != SIG_IGN && servers_action.sa_handler != SIG_DFL)
		servers_action.sa_handler(number);
}

/* Start recording the causes of cancels.  Watches nest, and each must be ended even on error. */
CancelWatch
cancel_watch_begin(void)
{
	CancelWatch watch = {lock_timed_out};
	struct sigaction action;

	lock_timed_out = false;
	if (depth++ > 0)
		return watch;
	had_statement_timeout = get_timeout_active(STATEMENT_TIMEOUT);
	(void) sigaction(SIGINT, NULL, &servers_action);
	action = servers_action;
	action.sa_flags |= SA_SIGINFO;
	action.sa_sigaction = note_sender;
	cancelled = false;
	(void) sigaction(SIGINT, &action, NULL);
	/* A cancel that came just before the watch is still pending, so it counts too. */
	if (QueryCancelPending && !get_timeout_indicator(LOCK_TIMEOUT, false))
		cancelled = true;
	return watch;
}

void
cancel_watch_end(CancelWatch watch)
{
	Assert(depth > 0);
	if (--depth == 0)
		(void) sigaction(SIGINT, &servers_action, NULL);
	lock_timed_out = watch.outer_timed_out;
}

/* Has a lock timeout fired under the innermost watch?  Those under nested watches do not count. */
bool
cancel_saw_lock_timeout(void)
{
	Assert(depth > 0);
	return lock_timed_out;
}

/*
 * Raise the cancel or statement timeout that a lock timeout or an interrupt may have displaced.
 * Call it after one of those two has happened under the latest watch.
 */
void
cancel_check_missed(void)
{
	CHECK_FOR_INTERRUPTS();
	if (had_statement_timeout && !get_timeout_active(STATEMENT_TIMEOUT))
		ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED),
				errmsg("canceling statement due to statement timeout"));
	if (cancelled)
		ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED),
				errmsg("canceling statement due to user request"));
}

static void
note_interrupt(int number)
{
	int saved_errno = errno;

	interrupted = true;
	QueryCancelPending = true;
	InterruptPending = true;
	SetLatch(MyLatch);
	errno = saved_errno;
}

static void
accept_interrupts(void)
{
	struct sigaction action = {.sa_handler = note_interrupt, .sa_flags = SA_RESTART};

	sigemptyset(&action.sa_mask);
	interruptible = true;
	(void) sigaction(SIGUSR2, &action, &ignoring_action);
}

/*
 * Stop accepting interrupts, and return whether one came.  If so, the pending cancel flag is
 * cleared; a real cancel that came with it is then known only to the watch.
 */
static bool
ignore_interrupts(void)
{
	(void) sigaction(SIGUSR2, &ignoring_action, NULL);
	interruptible = false;
	if (!interrupted)
		return false;
	interrupted = false;
	QueryCancelPending = false;
	return true;
}

/*
 * Run "body" so that cancel_send_interrupt() ends it.  Then "was_interrupted" is set, and an error
 * that is no cancel is raised, which the attempt() around this call catches.  If a real cancel came
 * too, that is raised instead.
 *
 * In a nested call, an interrupt belongs to the outermost.  A WAL sender needs the signal itself.
 */
void
cancel_run_interruptible(void (*body)(void *arg), void *arg, bool *was_interrupted)
{
	MemoryContext context = CurrentMemoryContext;

	Assert(depth > 0);
	if (interruptible || am_walsender)
	{
		body(arg);
		return;
	}
	PG_TRY();
	{
		accept_interrupts();
		body(arg);
		*was_interrupted = ignore_interrupts();
	}
	PG_CATCH();
	{
		*was_interrupted = ignore_interrupts();
		if (!*was_interrupted)
			PG_RE_THROW();
		MemoryContextSwitchTo(context);
		FlushErrorState();
	}
	PG_END_TRY();
	if (!*was_interrupted)
		return;
	cancel_check_missed();
	ereport(ERROR, errcode(ERRCODE_OPERATOR_INTERVENTION), errmsg("the pass was interrupted"));
}

/* Raise an interrupt again, in case a lock timeout has displaced it or a trigger has caught it. */
void
cancel_check_interrupt(void)
{
	if (interrupted)
		ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED), errmsg("the pass was interrupted"));
}

/* Interrupt the process if it is inside cancel_run_interruptible().  Never fails. */
void
cancel_send_interrupt(pid_t pid)
{
	if (pid > 0)
		(void) kill(pid, SIGUSR2);
}
