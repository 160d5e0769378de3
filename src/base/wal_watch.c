/*
 * Telling from the WAL whether other transactions have changed some tables.
 *
 * quiet.c knows only that some transaction has ended, which on a busy server is always true.
 * Reading the WAL since the last batch says whether it wrote to these tables, and costs far less
 * than reading a large table again.  Whenever the answer is not known, the counts move.
 */
#include "postgres.h"

#include "access/heapam_xlog.h"
#include "access/table.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "access/xlogutils.h"
#include "catalog/pg_am.h"
#include "executor/instrument.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "base/attempt.h"
#include "base/compat.h"
#include "base/process.h"
#include "base/wal_watch.h"

/* Limits on what a watch tracks.  Beyond any of them, it assumes that the tables changed. */
#define MAX_WAL_BYTES (32 * 1024 * 1024)
#define MAX_WRITERS 1024
#define MAX_OWN 256

#define MAX_HEAPS 64

/* Deleting or updating a row writes at least this much WAL. */
#define MIN_REMOVAL_BYTES                                                                          \
	(SizeOfXLogRecord + SizeOfXLogRecordBlockHeader + sizeof(RelFileLocator) +                     \
	 sizeof(BlockNumber) + SizeOfHeapDelete)

/* Another transaction that has written to a table, and is not yet visible. */
typedef struct Writer
{
	TransactionId xid;
	bool removes;
} Writer;

struct WalWatch
{
	MemoryContext context;
	WalCounts counts;
	int file_count;
	RelFileLocator files[MAX_HEAPS];
	XLogRecPtr read_to; /* invalid until it has started */
	List *early;		/* of VirtualTransactionId: they may have written before the start */
	bool unsure;		/* the next snapshot may show what the WAL did not */
	int writer_count;
	Writer writers[MAX_WRITERS];
	XLogReaderState *reader;

	/* Of the last poll. */
	bool settled;		/* its snapshot saw every removal that was in the WAL by then */
	uint64 other_bytes; /* see bytes_of_others() */
};

/*
 * This backend's subtransactions since the last poll.  One that does not fit is taken for another
 * backend's, which is safe.
 */
static TransactionId own[MAX_OWN];
static int own_count = 0;

static void
note_own_xid(void)
{
	if (own_count < MAX_OWN && TransactionIdIsValid(GetCurrentTransactionIdIfAny()))
		own[own_count++] = GetCurrentTransactionIdIfAny();
}

static void
at_subtransaction_end(SubXactEvent event, SubTransactionId ending, SubTransactionId parent,
					  void *arg)
{
	if (event == SUBXACT_EVENT_PRE_COMMIT_SUB || event == SUBXACT_EVENT_ABORT_SUB)
		note_own_xid();
}

static bool
is_own(TransactionId xid)
{
	for (int i = own_count - 1; i >= 0; i--)
	{
		if (own[i] == xid)
			return true;
	}
	return false;
}

/*
 * Create a watch that lasts as long as the current memory context.  It recognises this backend's
 * own changes only if they are made in subtransactions, as those of a pass are.
 */
WalWatch *
wal_watch_create(void)
{
	static bool registered = false;
	WalWatch *watch = palloc0(sizeof(WalWatch));

	if (!registered)
		RegisterSubXactCallback(at_subtransaction_end, NULL);
	registered = true;
	watch->context = CurrentMemoryContext;
	return watch;
}

/* The end of the last record.  The insert position may lie after a page's header. */
static XLogRecPtr
end_of_wal(void)
{
	XLogRecPtr end = GetXLogInsertRecPtr();

	if (XLogSegmentOffset(end, wal_segment_size) == SizeOfXLogLongPHD)
		return end - SizeOfXLogLongPHD;
	return end % XLOG_BLCKSZ == SizeOfXLogShortPHD ? end - SizeOfXLogShortPHD : end;
}

/* Up to this position, the WAL that this backend has not written, plus all padding and headers. */
static uint64
bytes_of_others(XLogRecPtr end)
{
	return end - pgWalUsage.wal_bytes;
}

/* Find the heaps' files.  False if the WAL does not show all their changes. */
static bool
find_files(const List *heaps, RelFileLocator *files)
{
	bool logged = list_length(heaps) <= MAX_HEAPS;

	for (int i = 0; logged && i < list_length(heaps); i++)
	{
		Relation heap = try_table_open(list_nth_oid(heaps, i), AccessShareLock);

		if (heap == NULL)
			return false;
		logged = heap->rd_rel->relam == HEAP_TABLE_AM_OID && RelationNeedsWAL(heap);
		files[i] = heap->rd_locator;
		table_close(heap, NoLock);
	}
	return logged;
}

/*
 * Start watching at the end of the WAL.  A transaction that wrote before this position, and has not
 * committed yet, still holds a lock on the table, and is noted by that.
 */
static void
start(WalWatch *watch, const List *heaps)
{
	MemoryContext caller = MemoryContextSwitchTo(watch->context);

	watch->read_to = end_of_wal();
	watch->writer_count = 0;
	watch->unsure = true;
	list_free_deep(watch->early);
	watch->early = NIL; /* in case the next call fails */
	watch->early = process_lock_holders(heaps, ShareLock);
	MemoryContextSwitchTo(caller);
}

static void
add_writer(WalWatch *watch, TransactionId xid, bool removes)
{
	for (int i = watch->writer_count - 1; i >= 0; i--)
	{
		if (watch->writers[i].xid != xid)
			continue;
		watch->writers[i].removes |= removes;
		return;
	}
	if (watch->writer_count == MAX_WRITERS)
		elog(ERROR, "too many transactions write to the table");
	watch->writers[watch->writer_count++] = (Writer){xid, removes};
}

static void
note_record(WalWatch *watch, XLogReaderState *record)
{
	uint8 operation = XLogRecGetInfo(record) & XLOG_HEAP_OPMASK;
	bool heap = XLogRecGetRmid(record) == RM_HEAP_ID;
	bool removes = heap && (operation == XLOG_HEAP_DELETE || operation == XLOG_HEAP_UPDATE ||
							operation == XLOG_HEAP_HOT_UPDATE);
	bool inserts =
		heap ? operation == XLOG_HEAP_INSERT
			 : XLogRecGetRmid(record) == RM_HEAP2_ID && operation == XLOG_HEAP2_MULTI_INSERT;
	RelFileLocator file;

	if (!(removes || inserts) || is_own(XLogRecGetXid(record)))
		return;
	(void) XLogRecGetBlockTag(record, 0, &file, NULL, NULL);
	for (int i = 0; i < watch->file_count; i++)
	{
		if (memcmp(&file, &watch->files[i], sizeof(file)) == 0)
			add_writer(watch, XLogRecGetXid(record), removes);
	}
}

/* Note the writers in the new WAL.  Fails if there is too much, or it has been recycled. */
static void
read_wal(void *arg)
{
	WalWatch *watch = arg;
	XLogRecPtr end = end_of_wal();
	char *problem;

	if (end - watch->read_to > MAX_WAL_BYTES)
		elog(ERROR, "too much WAL to read");
	XLogFlush(end);
	XLogBeginRead(watch->reader, watch->read_to);
	while (watch->reader->EndRecPtr < end)
	{
		if (XLogReadRecord(watch->reader, &problem) == NULL)
			elog(ERROR, "cannot read the WAL");
		note_record(watch, watch->reader);
	}
	watch->read_to = watch->reader->EndRecPtr;
}

static bool
catch_up(WalWatch *watch)
{
	volatile bool read;

	watch->reader = XLogReaderAllocate(wal_segment_size, NULL,
									   XL_ROUTINE(.page_read = read_local_xlog_page,
												  .segment_open = wal_segment_open,
												  .segment_close = wal_segment_close),
									   NULL);
	if (watch->reader == NULL)
		return false;
	PG_TRY();
	{
		read = attempt(read_wal, watch) == NULL;
	}
	PG_FINALLY();
	{
		XLogReaderFree(watch->reader);
	}
	PG_END_TRY();
	return read;
}

/* Count the writers that the snapshot sees as ended. */
static void
count_ended(WalWatch *watch)
{
	ListCell *cell;

	watch->counts.removals += watch->unsure;
	watch->counts.writes += watch->unsure;
	watch->unsure = watch->early != NIL;
	foreach(cell, watch->early)
	{
		if (VirtualXactLock(*(VirtualTransactionId *) lfirst(cell), false))
			watch->early = foreach_delete_current(watch->early, cell);
	}
	for (int i = watch->writer_count - 1; i >= 0; i--)
	{
		if (XidInMVCCSnapshot(watch->writers[i].xid, GetActiveSnapshot()))
			continue;
		watch->counts.removals += watch->writers[i].removes;
		watch->counts.writes++;
		watch->writers[i] = watch->writers[--watch->writer_count];
	}
}

static bool
is_watching(const WalWatch *watch, const List *heaps, const RelFileLocator *files)
{
	return !XLogRecPtrIsInvalid(watch->read_to) && watch->file_count == list_length(heaps) &&
		   memcmp(files, watch->files, sizeof(RelFileLocator) * watch->file_count) == 0;
}

static bool
awaits_removals(const WalWatch *watch)
{
	for (int i = 0; i < watch->writer_count; i++)
	{
		if (watch->writers[i].removes)
			return true;
	}
	return watch->unsure;
}

/* The counts as of the active snapshot, which must have been taken after the previous poll. */
WalCounts
wal_watch_poll(WalWatch *watch, const List *heaps)
{
	RelFileLocator files[MAX_HEAPS];
	bool logged = find_files(heaps, files);

	watch->settled = false;
	if (logged && is_watching(watch, heaps, files) && catch_up(watch))
	{
		count_ended(watch);
		watch->settled = !awaits_removals(watch);
		watch->other_bytes = bytes_of_others(watch->read_to);
	}
	else
	{
		watch->counts.removals++;
		watch->counts.writes++;
		watch->read_to = InvalidXLogRecPtr;
		watch->file_count = logged ? list_length(heaps) : 0;
		memcpy(watch->files, files, sizeof(RelFileLocator) * watch->file_count);
		if (logged)
			start(watch, heaps);
	}
	own_count = 0;
	return watch->counts;
}

/*
 * Instead of a poll: is it certain, from the mere amount of WAL, that others have deleted or
 * updated at most this many rows between the last poll's snapshot and the active one?
 *
 * Unread WAL piles up meanwhile.  Before it is too much, the watch starts afresh, so that the next
 * poll moves the counts once and not twice.
 */
bool
wal_watch_rules_out(WalWatch *watch, const List *heaps, int64 removals)
{
	RelFileLocator files[MAX_HEAPS];
	XLogRecPtr end = end_of_wal();

	if (!watch->settled || !find_files(heaps, files) || !is_watching(watch, heaps, files) ||
		(int64) ((bytes_of_others(end) - watch->other_bytes) / MIN_REMOVAL_BYTES) > removals)
		return false;
	if (end - watch->read_to > MAX_WAL_BYTES / 2)
		start(watch, heaps);
	return true;
}
