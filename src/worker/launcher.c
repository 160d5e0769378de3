/*
 * The launcher, which starts a worker for each database that has a policy due.
 *
 * It connects to no database, so it stands in the way of nothing.  It learns when a database is
 * next due from the workers that visit it, and from what backends post on the board.  A slow sweep
 * catches whatever neither reports.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "utils/guc.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/process.h"
#include "metadata/schedule.h"
#include "worker/launcher.h"
#include "worker/notify.h"
#include "worker/shmem.h"

#define SWEEP_EVERY (5 * USECS_PER_MINUTE)
#define RESTART_SECONDS 5

/* The datconnlimit of a database whose DROP was interrupted. */
#define HALF_DROPPED (-2)

typedef struct Database
{
	Oid oid;
	TimestampTz due;
	TimestampTz not_before;
	int failures; /* workers in a row that did not end by themselves */
	bool listed;
} Database;

static HTAB *databases = NULL;
static BackgroundWorkerHandle *handles[MAX_WORKERS]; /* NULL for an earlier launcher's workers */

PGDLLEXPORT void retention_launcher_main(Datum arg);

/* Call it while the library is preloaded.  pg_upgrade's servers would start the launcher too. */
void
launcher_register(void)
{
	BackgroundWorker launcher = process_describe("retention launcher", "retention_launcher_main");

	if (IsBinaryUpgrade)
		return;
	board_request();
	schedule_change_hook = notify_change;
	launcher.bgw_restart_time = RESTART_SECONDS;
	RegisterBackgroundWorker(&launcher);
}

/* When it last looked for work, or DT_NOBEGIN. */
TimestampTz
launcher_seen_at(void)
{
	TimestampTz seen_at;

	if (board == NULL)
		return DT_NOBEGIN;
	LWLockAcquire(board->lock, LW_SHARED);
	seen_at = board->seen_at;
	LWLockRelease(board->lock);
	return seen_at;
}

/* Why a due policy gets no worker, or NULL. */
const char *
launcher_problem(void)
{
	const char *problem = NULL;

	if (RecoveryInProgress())
		return NULL;
	if (board == NULL)
		return "retention is not in shared_preload_libraries, and no job has applied the policy";
	if (!setting_enabled)
		return "retention.enabled is off";
	LWLockAcquire(board->lock, LW_SHARED);
	if (board->launcher == NULL)
		problem = "the launcher is not running; max_worker_processes may be too low";
	else if (board->out_of_processes)
		problem = "no background worker slot is free; raise max_worker_processes";
	else if (board->seat_wanted)
		problem = "all workers are busy; raise retention.max_workers";
	LWLockRelease(board->lock);
	return problem;
}

static Database *
find_database(Oid oid)
{
	return hash_search(databases, &oid, HASH_FIND, NULL);
}

static void
note_database(Oid oid, TimestampTz now)
{
	bool known;
	Database *database = hash_search(databases, &oid, HASH_ENTER, &known);

	if (!known)
		*database = (Database){.oid = oid, .due = now, .not_before = now};
	database->listed = true;
}

/* A database that is new may be a copy of one with policies, so it is due at once. */
static void
list_databases(TimestampTz now)
{
	MemoryContext context = CurrentMemoryContext;
	HASH_SEQ_STATUS all;
	Database *database;
	Relation catalog;
	TableScanDesc scan;
	HeapTuple tuple;

	StartTransactionCommand();
	catalog = table_open(DatabaseRelationId, AccessShareLock);
	scan = table_beginscan_catalog(catalog, 0, NULL);
	while (HeapTupleIsValid(tuple = heap_getnext(scan, ForwardScanDirection)))
	{
		Form_pg_database form = (Form_pg_database) GETSTRUCT(tuple);

		if (form->datallowconn && form->datconnlimit != HALF_DROPPED)
			note_database(form->oid, now);
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	CommitTransactionCommand();
	MemoryContextSwitchTo(context);

	hash_seq_init(&all, databases);
	while ((database = hash_seq_search(&all)) != NULL)
	{
		if (database->listed)
			database->listed = false;
		else
		{
			(void) board_take_writes(database->oid, DT_NOEND);
			hash_search(databases, &database->oid, HASH_REMOVE, NULL);
		}
	}
}

static void
make_due(Database *database, TimestampTz time)
{
	if (database != NULL)
		database->due = Min(database->due, time);
}

static void
make_all_due(TimestampTz now)
{
	HASH_SEQ_STATUS all;
	Database *database;

	hash_seq_init(&all, databases);
	while ((database = hash_seq_search(&all)) != NULL)
		make_due(database, now);
}

static void
read_changes(TimestampTz now)
{
	LWLockAcquire(board->lock, LW_EXCLUSIVE);
	if (board->change_count > MAX_CHANGES)
		make_all_due(now);
	for (int i = 0; i < Min(board->change_count, MAX_CHANGES); i++)
		make_due(find_database(board->changes[i]), now);
	board->change_count = 0;
	board->seen_at = now;
	LWLockRelease(board->lock);
}

static bool
worker_is_gone(int seat)
{
	pid_t pid;

	if (handles[seat] != NULL)
		return GetBackgroundWorkerPid(handles[seat], &pid) == BGWH_STOPPED;
	return board->seats[seat].state != SEAT_TAKEN;
}

/* A worker that was terminated, or could not start, is replaced after a wait that doubles. */
static void
read_report(const Seat *seat, TimestampTz now)
{
	Database *database = find_database(seat->database);

	if (database == NULL)
		return;
	make_due(database, seat->finished ? seat->next_due : now);
	database->failures = seat->finished ? 0 : Min(database->failures + 1, 6);
	if (database->failures > 1)
		database->not_before = now + (board_gap() << database->failures);
}

static void
clear_seats(TimestampTz now)
{
	LWLockAcquire(board->lock, LW_EXCLUSIVE);
	for (int i = 0; i < MAX_WORKERS; i++)
	{
		if (board->seats[i].state == SEAT_FREE || !worker_is_gone(i))
			continue;
		read_report(&board->seats[i], now);
		board->seats[i].state = SEAT_FREE;
		if (handles[i] != NULL)
			pfree(handles[i]);
		handles[i] = NULL;
	}
	LWLockRelease(board->lock);
}

/* When the database should get a worker.  The caller holds the board's lock. */
static TimestampTz
start_time(const Database *database)
{
	TimestampTz due = database->due;

	for (int i = 0; i < MAX_WORKERS; i++)
	{
		const Seat *seat = &board->seats[i];

		if (seat->state == SEAT_RESERVED && seat->database == database->oid)
			return DT_NOEND;
		if (seat->state == SEAT_TAKEN && seat->database == database->oid)
			due = Min(due, seat->next_due);
	}
	for (int i = 0; i < board->write_count; i++)
	{
		if (board->writes[i].database == database->oid)
			due = Min(due, board_write_due(&board->writes[i]));
	}
	return Max(due, database->not_before);
}

/* The database that should get a worker first, or NULL. */
static Database *
first_in_line(TimestampTz *start)
{
	HASH_SEQ_STATUS all;
	Database *database;
	Database *first = NULL;

	*start = DT_NOEND;
	LWLockAcquire(board->lock, LW_SHARED);
	hash_seq_init(&all, databases);
	while ((database = hash_seq_search(&all)) != NULL)
	{
		TimestampTz time = start_time(database);

		if (time < *start)
		{
			*start = time;
			first = database;
		}
	}
	LWLockRelease(board->lock);
	return first;
}

/*
 * -1 if all are taken.  The new worker will read the whole schedule, so what the database's other
 * workers have said of it moves to "due", which the caller clears if the worker starts.
 */
static int
reserve_seat(Database *database)
{
	int vacant = -1;
	int taken = 0;

	LWLockAcquire(board->lock, LW_EXCLUSIVE);
	for (int i = 0; i < MAX_WORKERS; i++)
	{
		if (board->seats[i].state == SEAT_FREE)
			vacant = i;
		else
			taken++;
	}
	if (taken >= setting_max_workers)
		vacant = -1;
	for (int i = 0; i < MAX_WORKERS && vacant >= 0; i++)
	{
		Seat *seat = &board->seats[i];

		if (i == vacant)
			*seat = (Seat){.state = SEAT_RESERVED, .database = database->oid, .next_due = DT_NOEND};
		else if (seat->state == SEAT_TAKEN && seat->database == database->oid && !seat->finished)
		{
			make_due(database, seat->next_due);
			seat->next_due = DT_NOEND;
		}
	}
	LWLockRelease(board->lock);
	return vacant;
}

static bool
start_worker(Database *database, TimestampTz now)
{
	static TimestampTz quiet_until = DT_NOBEGIN;
	BackgroundWorker worker = process_describe("retention worker", "retention_worker_main");
	int seat = reserve_seat(database);
	MemoryContext context;
	bool started;

	if (seat < 0)
		return false;
	worker.bgw_main_arg = Int32GetDatum(seat);
	worker.bgw_notify_pid = MyProcPid;
	context = MemoryContextSwitchTo(TopMemoryContext);
	started = RegisterDynamicBackgroundWorker(&worker, &handles[seat]);
	MemoryContextSwitchTo(context);

	LWLockAcquire(board->lock, LW_EXCLUSIVE);
	board->out_of_processes = !started;
	if (!started)
		board->seats[seat].state = SEAT_FREE;
	LWLockRelease(board->lock);

	if (started)
	{
		database->due = now + SWEEP_EVERY;
		database->not_before = now + board_gap();
	}
	else if (now >= quiet_until)
	{
		ereport(WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("retention is out of background worker slots"),
				errdetail("Due policies wait until one is free."),
				errhint("Raise max_worker_processes."));
		quiet_until = now + USECS_PER_MINUTE;
	}
	return started;
}

/* Start a worker for each database that is due, and return when to look again. */
static TimestampTz
start_workers(TimestampTz now)
{
	TimestampTz start;
	Database *database = first_in_line(&start);

	while (start <= now && start_worker(database, now))
		database = first_in_line(&start);

	LWLockAcquire(board->lock, LW_EXCLUSIVE);
	board->seat_wanted = start <= now;
	LWLockRelease(board->lock);
	return start <= now ? now + board_gap() : start;
}

/* One look at the board.  Returns when the next is needed. */
static TimestampTz
look(TimestampTz now)
{
	TimestampTz latest = TimestampTzPlusMilliseconds(now, (int64) setting_naptime);
	TimestampTz next;

	clear_seats(now);
	if (!setting_enabled)
		return latest;
	list_databases(now);
	read_changes(now);
	next = start_workers(now);
	return Min(next, latest);
}

static void
announce(int code, Datum latch)
{
	LWLockAcquire(board->lock, LW_EXCLUSIVE);
	board->launcher = (Latch *) DatumGetPointer(latch);
	board->seat_wanted = false;
	LWLockRelease(board->lock);
}

void
retention_launcher_main(Datum arg)
{
	MemoryContext context =
		AllocSetContextCreate(TopMemoryContext, "retention launcher", ALLOCSET_SMALL_SIZES);

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	databases = hash_create("retention databases", 16,
							&(HASHCTL){.keysize = sizeof(Oid), .entrysize = sizeof(Database)},
							HASH_ELEM | HASH_BLOBS);
	before_shmem_exit(announce, PointerGetDatum(NULL));
	announce(0, PointerGetDatum(MyLatch));

	while (!ShutdownRequestPending)
	{
		TimestampTz next;

		MemoryContextSwitchTo(context);
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
			make_all_due(GetCurrentTimestamp());
		}
		next = look(GetCurrentTimestamp());
		MemoryContextReset(context);
		process_doze(TimestampDifferenceMilliseconds(GetCurrentTimestamp(), next));
	}

	/* With 0, the server would not start it again after pg_terminate_backend(). */
	proc_exit(1);
}
