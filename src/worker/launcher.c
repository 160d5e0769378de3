/*
 * The launcher, which starts a worker for each database that has a policy due.
 *
 * It connects to no database, so it stands in the way of nothing.  It learns when a database is
 * next due from that database's workers, and from what backends post in shared memory.  A worker
 * every few minutes catches whatever neither reports.
 *
 * It cannot see whose policies are due.  So while one role has more than its share of the workers
 * and a database waits, it starts one extra worker there to find out.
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
	TimestampTz next_extra;		  /* no extra worker before then */
	TimestampTz due_before_extra; /* its place in the queue, should that worker start no pass */
	int failures;				  /* workers in a row that did not end by themselves */
	bool listed;
} Database;

static HTAB *databases = NULL;
static BackgroundWorkerHandle *handles[MAX_SLOTS]; /* NULL for an earlier launcher's workers */

PGDLLEXPORT void retention_launcher_main(Datum arg);

/* Register the launcher, except under pg_upgrade.  Call it while the library is preloaded. */
void
launcher_register(void)
{
	BackgroundWorker launcher = process_describe("retention launcher", "retention_launcher_main");

	if (IsBinaryUpgrade)
		return;
	worker_shmem_request();
	schedule_change_hook = notify_change;
	launcher.bgw_restart_time = RESTART_SECONDS;
	RegisterBackgroundWorker(&launcher);
}

/* When the launcher last looked for work, or DT_NOBEGIN. */
TimestampTz
launcher_seen_at(void)
{
	TimestampTz seen_at;

	if (shmem == NULL)
		return DT_NOBEGIN;
	LWLockAcquire(shmem->lock, LW_SHARED);
	seen_at = shmem->seen_at;
	LWLockRelease(shmem->lock);
	return seen_at;
}

/* Why a due policy gets no worker, or NULL. */
const char *
launcher_problem(void)
{
	const char *problem = NULL;

	if (RecoveryInProgress())
		return NULL;
	if (shmem == NULL)
		return "retention is not in shared_preload_libraries, and no job has applied the policy";
	if (!setting_enabled)
		return "retention.enabled is off";
	LWLockAcquire(shmem->lock, LW_SHARED);
	if (shmem->launcher == NULL)
		problem = "the launcher is not running; max_worker_processes may be too low";
	else if (shmem->out_of_processes)
		problem = "no background worker slot is free; raise max_worker_processes";
	else if (shmem->slot_wanted)
		problem = "all workers are busy; raise retention.max_workers";
	LWLockRelease(shmem->lock);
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

/*
 * Bring the table of databases up to date.  A new one may be a copy of one with policies, so it is
 * due at once.
 */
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
			(void) shmem_take_writes(database->oid, DT_NOEND);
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
	LWLockAcquire(shmem->lock, LW_EXCLUSIVE);
	if (shmem->change_count > MAX_CHANGES)
		make_all_due(now);
	for (int i = 0; i < Min(shmem->change_count, MAX_CHANGES); i++)
		make_due(find_database(shmem->changes[i]), now);
	shmem->change_count = 0;
	shmem->seen_at = now;
	LWLockRelease(shmem->lock);
}

static bool
worker_is_gone(int slot)
{
	pid_t pid;

	if (handles[slot] != NULL)
		return GetBackgroundWorkerPid(handles[slot], &pid) == BGWH_STOPPED;
	return shmem->slots[slot].state != SLOT_TAKEN;
}

/*
 * Learn from a departed worker's slot when its database is next due.  A worker that was terminated,
 * or could not start, is replaced after a wait that doubles each time.
 */
static void
read_report(const WorkerSlot *slot, TimestampTz now)
{
	Database *database = find_database(slot->database);

	if (database == NULL)
		return;
	make_due(database, slot->finished ? slot->next_due : now);
	if (slot->extra && database->due <= now)
		make_due(database, database->due_before_extra);
	database->failures = slot->finished ? 0 : Min(database->failures + 1, 6);
	if (database->failures > 1)
		database->not_before = now + (shmem_gap() << database->failures);
}

static void
clear_slots(TimestampTz now)
{
	LWLockAcquire(shmem->lock, LW_EXCLUSIVE);
	for (int i = 0; i < MAX_SLOTS; i++)
	{
		if (shmem->slots[i].state == SLOT_FREE || !worker_is_gone(i))
			continue;
		read_report(&shmem->slots[i], now);
		shmem->slots[i].state = SLOT_FREE;
		if (handles[i] != NULL)
			pfree(handles[i]);
		handles[i] = NULL;
	}
	LWLockRelease(shmem->lock);
}

/* When the database should get a worker.  The caller holds the shared memory's lock. */
static TimestampTz
start_time(const Database *database)
{
	TimestampTz due = database->due;

	for (int i = 0; i < MAX_SLOTS; i++)
	{
		const WorkerSlot *slot = &shmem->slots[i];

		if (slot->state == SLOT_RESERVED && slot->database == database->oid)
			return DT_NOEND;
		if (slot->state == SLOT_TAKEN && slot->database == database->oid)
			due = Min(due, slot->next_due);
	}
	for (int i = 0; i < shmem->write_count; i++)
	{
		if (shmem->writes[i].database == database->oid)
			due = Min(due, shmem_write_due(&shmem->writes[i]));
	}
	return Max(due, database->not_before);
}

/* The database that should get a worker, or the extra worker, first; or NULL. */
static Database *
first_in_line(bool extra, TimestampTz *start)
{
	HASH_SEQ_STATUS all;
	Database *database;
	Database *first = NULL;

	*start = DT_NOEND;
	LWLockAcquire(shmem->lock, LW_SHARED);
	hash_seq_init(&all, databases);
	while ((database = hash_seq_search(&all)) != NULL)
	{
		TimestampTz time = start_time(database);

		if (extra)
			time = Max(time, database->next_extra);
		if (time < *start)
		{
			*start = time;
			first = database;
		}
	}
	LWLockRelease(shmem->lock);
	return first;
}

/*
 * Reserve a slot for a new worker, and return its number; -1 if all are taken.  The new worker will
 * read the whole schedule, so the times that the database's other workers have reported move to
 * "due", which the caller resets if the worker starts.
 */
static int
reserve_slot(Database *database, bool extra)
{
	int vacant = -1;
	int taken = 0;

	LWLockAcquire(shmem->lock, LW_EXCLUSIVE);
	for (int i = 0; i < MAX_SLOTS; i++)
	{
		if (shmem->slots[i].state == SLOT_FREE)
			vacant = i;
		else
			taken++;
	}
	if (taken >= setting_max_workers && !extra)
		vacant = -1;
	for (int i = 0; i < MAX_SLOTS && vacant >= 0; i++)
	{
		WorkerSlot *slot = &shmem->slots[i];

		if (i == vacant)
			*slot = (WorkerSlot){.state = SLOT_RESERVED,
								 .database = database->oid,
								 .next_due = DT_NOEND,
								 .extra = extra};
		else if (slot->state == SLOT_TAKEN && slot->database == database->oid && !slot->finished)
		{
			make_due(database, slot->next_due);
			slot->next_due = DT_NOEND;
		}
	}
	LWLockRelease(shmem->lock);
	return vacant;
}

static bool
start_worker(Database *database, bool extra, TimestampTz now)
{
	static TimestampTz quiet_until = DT_NOBEGIN;
	BackgroundWorker worker = process_describe("retention worker", "retention_worker_main");
	int slot = reserve_slot(database, extra);
	MemoryContext context;
	bool started;

	if (slot < 0)
		return false;
	worker.bgw_main_arg = Int32GetDatum(slot);
	worker.bgw_notify_pid = MyProcPid;
	context = MemoryContextSwitchTo(TopMemoryContext);
	started = RegisterDynamicBackgroundWorker(&worker, &handles[slot]);
	MemoryContextSwitchTo(context);

	LWLockAcquire(shmem->lock, LW_EXCLUSIVE);
	shmem->out_of_processes = !started;
	if (!started)
		shmem->slots[slot].state = SLOT_FREE;
	LWLockRelease(shmem->lock);

	if (started)
	{
		database->due = now + SWEEP_EVERY;
		if (!extra)
			database->not_before = now + shmem_gap();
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

/* Is there an extra worker?  The caller holds the shared memory's lock. */
static bool
extra_worker_exists(void)
{
	for (int i = 0; i < MAX_SLOTS; i++)
	{
		if (shmem->slots[i].state != SLOT_FREE && shmem->slots[i].extra)
			return true;
	}
	return false;
}

/* Start the extra worker for a waiting database.  Each gets it at most once a naptime. */
static void
start_extra_worker(TimestampTz now)
{
	TimestampTz start;
	Database *database = first_in_line(true, &start);

	if (start > now)
		return;
	database->next_extra = TimestampTzPlusMilliseconds(now, (int64) setting_naptime);
	database->due_before_extra = database->due;
	(void) start_worker(database, true, now);
}

/* Start a worker for each database that is due, and return when to look again. */
static TimestampTz
start_workers(TimestampTz now)
{
	TimestampTz start;
	Database *database = first_in_line(false, &start);
	bool needs_extra;

	while (start <= now && start_worker(database, false, now))
		database = first_in_line(false, &start);

	LWLockAcquire(shmem->lock, LW_EXCLUSIVE);
	shmem->slot_wanted = start <= now || extra_worker_exists();
	needs_extra = start <= now && !extra_worker_exists() &&
				  shmem_workers_of(InvalidOid) >= setting_max_workers &&
				  shmem_slot_to_free() != NULL;
	LWLockRelease(shmem->lock);
	if (needs_extra)
		start_extra_worker(now);
	return start <= now ? now + shmem_gap() : start;
}

/* Order all workers to stop, because retention.enabled is off.  False if none is left. */
static bool
interrupt_workers(void)
{
	bool any = false;

	LWLockAcquire(shmem->lock, LW_EXCLUSIVE);
	for (int i = 0; i < MAX_SLOTS; i++)
	{
		if (shmem->slots[i].state == SLOT_TAKEN)
			shmem_give_order(&shmem->slots[i], ORDER_DISABLED);
		any |= shmem->slots[i].state != SLOT_FREE;
	}
	LWLockRelease(shmem->lock);
	return any;
}

/* If the clock has been put back, make every database due: the noted times lie too far ahead. */
static void
follow_clock(TimestampTz now)
{
	static TimestampTz last_look = DT_NOBEGIN;
	HASH_SEQ_STATUS all;
	Database *database;

	if (now < last_look)
	{
		hash_seq_init(&all, databases);
		while ((database = hash_seq_search(&all)) != NULL)
			*database = (Database){.oid = database->oid, .due = now, .not_before = now};
	}
	last_look = now;
}

/* One look at the shared memory.  Returns when the next is needed. */
static TimestampTz
look(TimestampTz now)
{
	TimestampTz latest = TimestampTzPlusMilliseconds(now, (int64) setting_naptime);
	TimestampTz next;

	follow_clock(now);
	clear_slots(now);
	if (!setting_enabled)
		return interrupt_workers() ? now + shmem_gap() / 2 : latest;
	list_databases(now);
	read_changes(now);
	next = start_workers(now);
	return Min(next, latest);
}

/* Publish the launcher's latch, or NULL when it exits. */
static void
announce(int code, Datum latch)
{
	LWLockAcquire(shmem->lock, LW_EXCLUSIVE);
	shmem->launcher = (Latch *) DatumGetPointer(latch);
	shmem->slot_wanted = false;
	LWLockRelease(shmem->lock);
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
		process_doze(
			Min(TimestampDifferenceMilliseconds(GetCurrentTimestamp(), next), setting_naptime));
	}

	/* With 0, the server would not start it again after pg_terminate_backend(). */
	proc_exit(1);
}
