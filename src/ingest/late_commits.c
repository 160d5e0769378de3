/*
 * Reading a source so that no row is left behind below an incremental mark.
 *
 * Writers commit in another order than they draw their values.  So the source is read, the
 * transactions that are then writing to its tables are waited for, and it is read again under a new
 * snapshot, up to the greatest value of the first reading.  A later writer draws a greater value,
 * unless that is now(), the start of its transaction: see stop_before_open_transactions().
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "storage/sinvaladt.h"
#include "utils/backend_status.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "base/attempt.h"
#include "base/compat.h"
#include "base/process.h"
#include "base/relation.h"
#include "ingest/late_commits.h"
#include "metadata/private.h"

/*
 * The local tables that this transaction has read.  Its locks also show those behind views and
 * functions.  The writers of "target" are other ingests, which must not wait for each other.
 */
static List *
tables_read(Oid target)
{
	return rows_oids(
		catalog_query("SELECT c.oid FROM pg_locks l JOIN pg_class c ON c.oid = l.relation "
					  "WHERE l.pid = $1 AND l.mode = 'AccessShareLock' AND "
					  "c.relkind IN ('r', 'p') AND c.relpersistence <> 't' AND "
					  "c.relnamespace NOT IN ('pg_catalog'::regnamespace, "
					  "'_retention'::regnamespace) AND c.oid <> ALL ($2)",
					  "nO", MyProcPid, relation_line(target)),
		0);
}

/* Of VirtualTransactionId.  A vacuum or an index build conflicts too, but writes no row. */
static List *
find_writers(const List *tables)
{
	List *holders = process_lock_holders(tables, ShareLock);
	List *pids = rows_oids(catalog_query("SELECT pid::oid FROM pg_locks WHERE relation = ANY ($1) "
										 "AND mode = 'RowExclusiveLock' AND pid IS NOT NULL",
										 "O", tables),
						   0);
	List *writers = NIL;
	ListCell *cell;

	foreach(cell, holders)
	{
		VirtualTransactionId *holder = lfirst(cell);
		const PGPROC *process = process_of_transaction(*holder);

		/* A prepared transaction has no process, or has left it to another transaction. */
		if (process == NULL || list_member_oid(pids, (Oid) process->pid) ||
			process_transaction_number(process) != holder->localTransactionId)
			writers = lappend(writers, holder);
	}
	return writers;
}

static void
await_writers(void *arg)
{
	List *writers = arg;
	ListCell *cell;

	foreach(cell, writers)
		(void) VirtualXactLock(*(VirtualTransactionId *) lfirst(cell), true);
}

/*
 * Any open transaction may yet write a row that is dated to its start.  Waiting for them all could
 * take hours, so the rows from the earliest start on are left to a later ingest.  True if there are
 * such rows.  A column with times in the future does not hold the time of writing.
 */
static bool
stop_before_open_transactions(SourceRange *range)
{
	Oid type = getBaseType(range->column->type);
	Rows *oldest;

	if (!range->only_new || (type != TIMESTAMPTZOID && type != TIMESTAMPOID))
		return false;
	pgstat_clear_backend_activity_snapshot();
	oldest = catalog_query(
		"SELECT xact_start - interval '1 microsecond', pid FROM pg_stat_activity "
		"WHERE datid = $1 AND pid <> pg_backend_pid() AND application_name <> 'pg_dump' AND "
		"backend_type NOT IN ('autovacuum worker', 'parallel worker', 'walsender') AND "
		"xact_start > coalesce($2::timestamptz, '-infinity') AND xact_start <= $3::timestamptz AND "
		"$3::timestamptz <= clock_timestamp() ORDER BY 1 LIMIT 1",
		"ott", MyDatabaseId, range->from, range->up_to);
	if (oldest->count == 0)
		return false;
	range->up_to = rows_text(oldest, 0, 0);
	ereport(
		NOTICE, errmsg("rows after %s are left to a later ingest", range->up_to),
		errdetail(
			"The transaction of process %s began then, and may still write rows with that time.",
			rows_text(oldest, 0, 1)));
	return true;
}

/* Has no transaction ended between the two? */
static bool
see_the_same(Snapshot earlier, Snapshot later)
{
	return earlier->xmax == later->xmax && earlier->xcnt == later->xcnt;
}

/*
 * The source's rows in "range", whose column will get a mark.  Two jobs that each write to the
 * source and then ingest it would wait for each other; an incremental one then leaves its rows to
 * the next.
 */
Store *
late_commits_read(const Source *source, SourceRange *range, Oid target)
{
	Store *rows = source_read(source, range);
	List *tables = tables_read(target);
	Snapshot first = GetActiveSnapshot();
	ErrorData *error;
	bool narrowed;

	Assert(range->column != NULL && range->up_to == NULL);
	range->up_to = tables != NIL ? source_greatest(rows, range->column, NULL, NULL) : NULL;
	if (range->up_to == NULL || (range->from != NULL && strcmp(range->up_to, range->from) == 0))
		return rows;
	error = attempt(await_writers, find_writers(tables));
	if (error != NULL && (error->sqlerrcode != ERRCODE_T_R_DEADLOCK_DETECTED || !range->only_new))
		ReThrowError(error);
	if (error != NULL)
	{
		ereport(
			WARNING,
			errmsg(
				"no rows are ingested, because a writer of the source is waiting for this transaction"),
			errhint(
				"The next ingest takes them.  Commit writes to the source before you ingest it."));
		store_clear(rows);
		return rows;
	}
	narrowed = stop_before_open_transactions(range);
	PushActiveSnapshot(GetLatestSnapshot());
	if (narrowed || !see_the_same(first, GetActiveSnapshot()))
	{
		store_close(rows);
		rows = source_read(source, range);
	}
	PopActiveSnapshot();
	return rows;
}
