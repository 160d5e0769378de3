/*
 * What a batched pass does between two batches: it waits, reports, and may be told to stop.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/timestamp.h"

#include "base/process.h"
#include "base/sqltext.h"
#include "metadata/locks.h"
#include "pass/commit.h"
#include "pass/throttle.h"

#define POLL_MILLISECONDS 100
#define REPORT_EVERY (3 * USECS_PER_SEC)
#define SHORTEST_SEARCH USECS_PER_SEC

static bool
has_done_batch(const Pass *pass)
{
	return pass->work.ledger->record->counts.batches > 0;
}

/* When the request's time_limit or its window ends; DT_NOEND for never. */
TimestampTz
throttle_deadline(const PassRequest *request)
{
	return Min(request->window_closes, request->deadline != NO_TIME ? request->deadline : DT_NOEND);
}

static bool
time_is_up(const Pass *pass)
{
	return GetCurrentTimestamp() >= throttle_deadline(pass->request);
}

/*
 * May a pass that has done no batch stop for time?  If its rows are refused or locked, it may never
 * do one.  Its time then counts from the first refusal, so that a few such rows do not shield the
 * rest.
 */
static bool
has_searched_long_enough(const Pass *pass)
{
	const Ledger *ledger = pass->work.ledger;
	int64 allowed = throttle_deadline(pass->request) - ledger->record->started_at;

	return ledger->first_refusal_at != 0 &&
		   GetCurrentTimestamp() - ledger->first_refusal_at >= Max(allowed, SHORTEST_SEARCH);
}

/*
 * Why the pass may start no more batches, or NULL.  If time_limit could stop it before its first,
 * a policy whose plan takes longer than that would never take a row.
 */
const char *
throttle_why_stop(const Throttle *throttle, const Pass *pass)
{
	if (time_is_up(pass) && (has_done_batch(pass) || has_searched_long_enough(pass)))
		return throttle_deadline(pass->request) == pass->request->deadline
				   ? "time_limit was reached"
				   : "the window of run_between has closed";
	return locks_are_wanted(pass->session_locks) ? "the pass gave way to an ingest"
												 : throttle->stop;
}

/*
 * Work out until when rows_per_second makes the pass wait.  One that was held up is credited at
 * most half a second, so that it does not catch up in a burst.
 */
static void
charge_rows(Throttle *throttle, const Work *work)
{
	int64 rate = policy_int(work->rule->policy, OPT_ROWS_PER_SECOND);
	int64 rows = work->ledger->totals.paced_rows;
	TimestampTz now = GetCurrentTimestamp();

	if (rate == 0 || rows == 0)
		throttle->paid_until = now;
	else
		throttle->paid_until =
			Max(throttle->paid_until, now - USECS_PER_SEC / 2) +
			(int64) ((double) (rows - throttle->paid_rows) / (double) rate * USECS_PER_SEC);
	throttle->paid_rows = rows;
}

static void
report_progress(Throttle *throttle, const PassRecord *record)
{
	TimestampTz now = GetCurrentTimestamp();

	if (now - Max(throttle->reported_at, record->started_at) < REPORT_EVERY)
		return;
	throttle->reported_at = now;
	ereport(NOTICE,
			errmsg("policy \"%s\": %s%s so far; %s", record->policy,
				   count_text(record->counts.rows, "row", "rows"),
				   record->rows_estimated > record->counts.rows
					   ? psprintf(" of about %s", count_text(record->rows_estimated, "row", "rows"))
					   : "",
				   record->phase));
}

/*
 * End the empty transaction that the last commit began, so that none shows during a wait, and so
 * that autovacuum hears of the dead rows before the pass is over.  Under a procedure or a DO block
 * that would destroy the caller's SPI state, so there it stays: without a snapshot, an id or a
 * lock.
 */
static void
leave_transaction(void)
{
	MemoryContext context = CurrentMemoryContext;

	SPI_finish();
	if (!SPI_inside_nonatomic_context())
	{
		CommitTransactionCommand();
		pgstat_report_stat(false);
	}
	MemoryContextSwitchTo(context);
}

/*
 * Undo leave_transaction().  Connecting to SPI first gives the transaction a start time of its own,
 * and not the statement's.
 */
static void
enter_transaction(void)
{
	MemoryContext context = CurrentMemoryContext;

	SPI_connect_ext(SPI_OPT_NONATOMIC);
	if (!IsTransactionState())
		StartTransactionCommand();
	MemoryContextSwitchTo(context);
}

static void
show_phase(Pass *pass, const char *phase)
{
	PassRecord *record = pass->work.ledger->record;

	if (record->phase == phase)
		return;
	record->phase = phase;
	enter_transaction();
	pass_record_save(record);
	pass_commit(COMMIT_NO_WAIT);
	leave_transaction();
}

/*
 * Halt the pass if its policy has changed during a long wait, which no interrupt reaches.  The
 * policy is read only when the catalogs have changed.
 */
static void
watch_policy(Throttle *throttle, Pass *pass)
{
	uint64 generation;

	enter_transaction();
	generation = catalog_generation();
	if (generation != pass->generation && generation != throttle->generation)
	{
		pass_check_policy(pass);
		pass_commit(COMMIT_NO_WAIT);
	}
	throttle->generation = generation;
	leave_transaction();
}

/* Sleep for a moment if there is cause.  False if there is none, or the pass is halted. */
static bool
nap(Throttle *throttle, Pass *pass)
{
	long owed = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), throttle->paid_until);
	bool lagging = pass->work.engine.next_writes && replica_lag_is_exceeded(&throttle->lag);

	if (pass->request->must_stop == NULL)
		report_progress(throttle, pass->work.ledger->record);
	else if (throttle->stop == NULL)
		throttle->stop = pass->request->must_stop(has_done_batch(pass));
	if (throttle_why_stop(throttle, pass) != NULL || time_is_up(pass) || (owed == 0 && !lagging))
		return false;
	if (lagging)
		show_phase(pass, "waiting for a standby");
	else if (owed > 1000)
		show_phase(pass, "waiting for rows_per_second");
	process_doze(lagging ? POLL_MILLISECONDS : Min(owed, POLL_MILLISECONDS));
	if (lagging || owed > POLL_MILLISECONDS)
		watch_policy(throttle, pass);
	return pass->halted == PASS_RUNNING;
}

/* Wait as rows_per_second and the standbys require.  Call it right after a commit. */
void
throttle_between_batches(Throttle *throttle, Pass *pass)
{
	MemoryContext caller = MemoryContextSwitchTo(pass->step_context);
	const char *phase = pass->work.ledger->record->phase;

	charge_rows(throttle, &pass->work);
	leave_transaction();
	while (nap(throttle, pass))
		;
	show_phase(pass, phase);
	MemoryContextSwitchTo(caller);
	enter_transaction();
}
