/*
 * A worker: it connects to one database, applies the policies that are due, and exits.
 *
 * It takes them one by one, the most overdue first.  If a pass is slow, the launcher sends another
 * worker for the others.  If there is none to send, the slow pass gives way after a fair turn.
 *
 * The extra worker, beyond retention.max_workers, serves only roles that have no worker.  Before it
 * starts a pass, it makes another worker leave.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/lock.h"
#include "storage/proc.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/process.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "metadata/locks.h"
#include "metadata/private.h"
#include "metadata/prune.h"
#include "metadata/related.h"
#include "metadata/schedule.h"
#include "metadata/standing.h"
#include "pass/pass.h"
#include "policy/template.h"
#include "worker/shmem.h"
#include "worker/slot.h"

/* A turn lasts at least this many times as long as planning took, which the next turn repeats. */
#define TURN_PER_PLAN 4

/*
 * After a pass that did no batch, the next turn is this many times as long, so that even a slow
 * batch completes in the end.
 */
#define TURN_GROWTH 2

/*
 * ALTER DATABASE can change retention.run_between unnoticed, so a worker comes back after this many
 * naptimes.
 */
#define NAPS_PER_LOOK 6

#define POLL_MILLISECONDS 20

#define NOTE_DISABLED "retention.enabled was turned off"
#define NOTE_GAVE_WAY "the pass gave way to another policy"

typedef struct WorkerRun
{
	TimestampTz started;
	const char *leaving; /* why it starts nothing more, or NULL */
	List *written;		 /* the OIDs of tables with after_write */
	List *appointments;
	TimestampTz next_due; /* of the policies that it is done with */

	const Appointment *current;
	bool claimed;
	TimestampTz pass_started;
	TimestampTz turn_ends;
	bool planned; /* the pass has taken its first step, and turn_ends allows for that */

	bool more_history;
} WorkerRun;

static WorkerRun run;

PGDLLEXPORT void retention_worker_main(Datum arg);

static TimestampTz
after_nap(TimestampTz time)
{
	return TimestampTzPlusMilliseconds(time, (int64) setting_naptime);
}

/*
 * Is DROP DATABASE, or a copy with TEMPLATE, waiting for this database's sessions to end?  Both
 * hold a lock on the database meanwhile.
 */
static bool
database_is_wanted(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, MyDatabaseId, 0);
	if (LockAcquire(&tag, RowExclusiveLock, true, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	(void) LockRelease(&tag, RowExclusiveLock, true);
	return false;
}

/* Why another process wants the current batch undone, or NULL. */
static const char *
pass_is_unwanted(void)
{
	WorkerOrder order = slot_order();

	if (order < ORDER_GIVE_WAY_NOW)
		return NULL;
	run.leaving = order == ORDER_DISABLED ? NOTE_DISABLED : NOTE_GAVE_WAY;
	return run.leaving;
}

/*
 * Must the worker stop?  If so, run.leaving says why.  It gives way to another policy from
 * "turn_ends" on; with DT_NOEND, only on an urgent order.
 */
static bool
must_leave(TimestampTz turn_ends)
{
	CHECK_FOR_INTERRUPTS();
	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
	}
	if (run.leaving != NULL || pass_is_unwanted() != NULL)
		return true;
	if (!setting_enabled)
		run.leaving = NOTE_DISABLED;
	else if (database_is_wanted())
		run.leaving = "the pass gave way to a command on its database";
	else if ((turn_ends != DT_NOEND && slot_order() == ORDER_GIVE_WAY) ||
			 (GetCurrentTimestamp() >= turn_ends && slot_should_give_way()))
		run.leaving = NOTE_GAVE_WAY;
	return run.leaving != NULL;
}

/* Make the current pass's turn last at least so many microseconds. */
static void
extend_turn(int64 length)
{
	run.turn_ends = Max(run.turn_ends, run.pass_started + length);
	slot_report_turn(run.pass_started, run.turn_ends);
}

/* Why the pass must stop, or NULL.  The pass asks between batches, and while it sleeps. */
static const char *
pass_must_stop(bool has_done_batch)
{
	if (!run.planned)
		extend_turn((GetCurrentTimestamp() - run.pass_started) * TURN_PER_PLAN);
	run.planned = true;
	return must_leave(has_done_batch ? run.turn_ends : DT_NOEND) ? run.leaving : NULL;
}

/*
 * Run one step in a transaction, unless the extension is gone.  An error is logged and ends only
 * that step, so that one policy cannot keep the worker from the others.
 */
static bool
run_step(void (*step)(void))
{
	MemoryContext context = CurrentMemoryContext;
	StoreMark mark = store_mark();
	volatile bool ran = false;

	PG_TRY();
	{
		SetCurrentStatementStartTimestamp();
		StartTransactionCommand();
		MemoryContextSwitchTo(context);
		if (OidIsValid(extension_oid()))
			step();
		else
			run.leaving = "the extension is gone";
		CommitTransactionCommand();
		ran = true;
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		EmitErrorReport();
		AbortOutOfAnyTransaction();
		FlushErrorState();
		store_close_since(mark);
		RESUME_INTERRUPTS();
		run.next_due = Min(run.next_due, after_nap(GetCurrentTimestamp()));
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	return ran;
}

static void
note_writes(void)
{
	schedule_note_writes(run.written);
}

static void
read_schedule(void)
{
	standing_settle(NULL);
	run.appointments = schedule_appointments();
}

/* Can a pass lock the policy's tables?  Asking first saves a "busy" row in retention_passes. */
static bool
tables_are_free(const Appointment *appointment)
{
	bool available = lock_table_for_pass(appointment->relid, false, NULL);
	ListCell *cell;

	foreach(cell, related_load(appointment->policy))
		available =
			available && lock_table_for_pass(((Related *) lfirst(cell))->relid, false, NULL);
	return available;
}

/* Claim the current policy, unless another worker has applied it since the schedule was read. */
static void
claim_policy(void)
{
	const Appointment *current = run.current;
	Appointment *fresh;

	fresh = schedule_appointment(current->policy);
	if (fresh == NULL || fresh->running || fresh->next_run > GetCurrentTimestamp())
		return;
	run.claimed = slot_claim_table(fresh->relid, fresh->owner) && tables_are_free(fresh);
	if (!run.claimed)
		slot_ask_for_tables();
}

static void
log_pass(const PassRecord *pass)
{
	const Counts *counts = &pass->counts;
	long elapsed = TimestampDifferenceMilliseconds(pass->started_at, GetCurrentTimestamp());

	if (counts->rows > 0 || counts->related > 0 || counts->partitions > 0)
		ereport(LOG, errmsg("retention policy \"%s\": %s of %s took %s and %s in %ld ms: %s",
							pass->policy, pass->action->name, pass->relation,
							count_text(counts->rows, "row", "rows"),
							count_text(counts->related, "related row", "related rows"), elapsed,
							pass_status_names[pass->status]));
	if (pass->status == PASS_FAILED || pass->status == PASS_STOPPED)
		ereport(WARNING, errmsg("retention policy \"%s\" %s: %s", pass->policy,
								pass_status_names[pass->status], pass->detail));
}

static void
apply_policy(void)
{
	PassRequest request = PASS_REQUEST_DEFAULTS;
	ErrorData *error = NULL;
	PassRecord *pass;

	request.window_closes = schedule_window_closes(run.current->policy);
	if (request.window_closes == NO_TIME)
		return;
	pgstat_report_activity(STATE_RUNNING,
						   psprintf("retention: applying policy \"%s\"", run.current->policy));
	run.pass_started = GetCurrentTimestamp();
	run.turn_ends = after_nap(run.pass_started);
	run.planned = false;
	extend_turn(schedule_fruitless_time(run.current->policy) * TURN_GROWTH);
	request.unattended = true;
	request.must_stop = pass_must_stop;
	request.must_abort = pass_is_unwanted;
	pass = pass_apply_batched(run.current->policy, &request, &error);
	if (pass != NULL)
		log_pass(pass);
}

/*
 * Note when the policy next needs a worker.  If another worker is running its pass, that worker
 * will report it.  A pass that a session runs, or that locks the policy's tables, reports nothing
 * when it ends, so look again after a naptime.
 */
static void
note_next_due(const Appointment *appointment, bool blocked)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz due = appointment->next_run;

	if (appointment->running && slot_other_has_table(appointment->relid))
		return;
	if (appointment->running || (blocked && due <= now))
		due = after_nap(now);
	run.next_due = Min(run.next_due, due);
}

static void
reschedule_policy(void)
{
	Appointment *fresh;

	fresh = schedule_appointment(run.current->policy);
	if (fresh != NULL)
		note_next_due(fresh, !run.claimed);
}

/* False if this is the extra worker, and no other has made room for it. */
static bool
wait_for_room(void)
{
	if (slot_is_extra())
		pgstat_report_activity(STATE_RUNNING, "retention: waiting for another worker to give way");
	while (slot_is_extra() && slot_seek_room() && !must_leave(DT_NOEND))
		process_doze(POLL_MILLISECONDS);
	return !slot_is_extra();
}

/* Apply one due policy.  "others_due" is when the first of the remaining policies is due. */
static void
serve(const Appointment *appointment, TimestampTz others_due)
{
	TimestampTz due = Min(run.next_due, others_due);

	slot_report(Max(due, GetCurrentTimestamp() + shmem_gap()), false);
	run.current = appointment;
	run.claimed = false;
	if (run_step(claim_policy) && run.claimed && wait_for_room())
		run.claimed = run_step(apply_policy);
	(void) slot_claim_table(InvalidOid, InvalidOid);
	(void) run_step(reschedule_policy);
	pgstat_report_stat(false);
}

/* The appointments that are due, the most overdue first.  The others are noted for later. */
static List *
due_appointments(void)
{
	List *due = NIL;
	ListCell *cell;

	foreach(cell, run.appointments)
	{
		Appointment *appointment = lfirst(cell);

		if (!appointment->running && appointment->next_run <= GetCurrentTimestamp())
			due = lappend(due, appointment);
		else
			note_next_due(appointment, false);
	}
	return due;
}

/*
 * The most overdue policy of a role that has no worker.  Failing that, the most overdue of all, or
 * NULL for the extra worker.
 */
static Appointment *
choose_next(const List *due)
{
	ListCell *cell;

	foreach(cell, due)
	{
		if (slot_workers_of(((Appointment *) lfirst(cell))->owner) == 0)
			return lfirst(cell);
	}
	return due == NIL || slot_is_extra() ? NULL : linitial(due);
}

static void
serve_due_policies(void)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "retention pass", ALLOCSET_SMALL_SIZES);
	List *due = due_appointments();
	TimestampTz turn_ends = DT_NOEND; /* it serves one policy, however long it took to start */
	Appointment *next;
	ListCell *cell;

	while ((next = choose_next(due)) != NULL && !must_leave(turn_ends))
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		due = list_delete_ptr(due, next);
		serve(next, due != NIL ? ((Appointment *) linitial(due))->next_run : DT_NOEND);
		turn_ends = slot_is_extra() ? DT_NOEND : after_nap(run.started);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	foreach(cell, due)
		note_next_due(lfirst(cell), false);
}

static void
prune(void)
{
	run.more_history = prune_history();
}

static void
prune_all(void)
{
	pgstat_report_activity(STATE_RUNNING, "retention: pruning history");
	slot_report(Max(run.next_due, GetCurrentTimestamp() + shmem_gap()), false);
	do
		run.more_history = false;
	while (setting_enabled && run_step(prune) && run.more_history &&
		   !must_leave(after_nap(run.started)));
}

static void
serve_database(void)
{
	pgstat_report_activity(STATE_RUNNING, "retention: looking for due policies");
	run.written = shmem_take_writes(MyDatabaseId, run.started);

	/*
	 * Leave a read-only database alone; the health view says why.  Nothing reports when that ends,
	 * so look again after a naptime.
	 */
	if (DefaultXactReadOnly)
	{
		run.next_due = after_nap(run.started);
		return;
	}
	if (run.written != NIL)
		(void) run_step(note_writes);
	(void) run_step(templates_spread);
	(void) run_step(read_schedule);
	if (setting_run_between[0] != '\0' && run.appointments != NIL)
		run.next_due =
			Min(run.next_due,
				TimestampTzPlusMilliseconds(run.started, (int64) setting_naptime * NAPS_PER_LOOK));
	serve_due_policies();
	if (!slot_is_extra())
		prune_all();
}

/* Connect, and override the database's defaults that could fail a pass. */
static void
enter_database(Oid database)
{
	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, 0);
	SetConfigOption("application_name", "retention worker", PGC_USERSET, PGC_S_OVERRIDE);
	SetConfigOption("default_transaction_isolation", "read committed", PGC_USERSET, PGC_S_OVERRIDE);
	if (GetConfigOption("transaction_timeout", true, false) != NULL)
		SetConfigOption("transaction_timeout", "0", PGC_USERSET, PGC_S_OVERRIDE);

	/*
	 * Give up any lock wait before a deadlock is detected, so that no other session is its victim.
	 * This covers waits outside batches, such as one behind DROP EXTENSION.
	 */
	SetConfigOption("lock_timeout", psprintf("%d", Max(DeadlockTimeout / 2, 1)), PGC_USERSET,
					PGC_S_OVERRIDE);

	/* The worker reports its own passes through its slot, so it posts no changes. */
	schedule_change_hook = NULL;
}

void
retention_worker_main(Datum arg)
{
	Oid database;

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	database = slot_take(DatumGetInt32(arg));
	if (!OidIsValid(database))
		return;
	enter_database(database);
	MemoryContextSwitchTo(
		AllocSetContextCreate(TopMemoryContext, "retention worker", ALLOCSET_SMALL_SIZES));
	run = (WorkerRun){.started = GetCurrentTimestamp(), .next_due = DT_NOEND};

	serve_database();

	/* A database with work left goes to the end of the queue. */
	slot_report(Max(run.next_due, GetCurrentTimestamp()), true);
}
