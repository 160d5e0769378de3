/*
 * Keeping a cancel from being taken for a lock timeout.
 *
 * The server has one flag for a cancel, a statement timeout and a lock timeout.  When two are
 * pending it reports the lock timeout and forgets the other, and a pass, which goes on after a lock
 * timeout, would outlive its cancel.  Timers signal their own process, so the sender tells them
 * apart.
 */
#include "postgres.h"

#include <signal.h>

#include "miscadmin.h"
#include "utils/timeout.h"

#include "base/cancel.h"

static int depth = 0;
static struct sigaction servers_action;
static volatile sig_atomic_t cancelled = false;
static bool had_statement_timeout = false;

static void
note_sender(int number, siginfo_t *info, void *context)
{
	if (info->si_pid != MyProcPid)
		cancelled = true;
	if (servers_action.sa_handler != SIG_IGN && servers_action.sa_handler != SIG_DFL)
		servers_action.sa_handler(number);
}

/* Watches nest.  Each must be ended, whatever happens. */
void
cancel_watch_begin(void)
{
	struct sigaction action;

	if (depth++ > 0)
		return;
	had_statement_timeout = get_timeout_active(STATEMENT_TIMEOUT);
	(void) sigaction(SIGINT, NULL, &servers_action);
	action = servers_action;
	action.sa_flags |= SA_SIGINFO;
	action.sa_sigaction = note_sender;
	cancelled = false;
	(void) sigaction(SIGINT, &action, NULL);
	/* One that came just before the watch has not been served either. */
	if (QueryCancelPending && !get_timeout_indicator(LOCK_TIMEOUT, false))
		cancelled = true;
}

void
cancel_watch_end(void)
{
	if (--depth == 0)
		(void) sigaction(SIGINT, &servers_action, NULL);
}

/* Call it for a lock timeout that was raised under the latest watch.  Raises what that may have
 * displaced. */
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
