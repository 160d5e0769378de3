/*
 * Locking the rows of a set, and following them to their next versions.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "exec/row_set.h"

static TransactionId
version_of(TupleTableSlot *row)
{
	return DatumGetTransactionId(
		slot_getsysattr(row, MinTransactionIdAttributeNumber, &(bool){false}));
}

static void
follow_update(Relation heap, RowId *row)
{
	TableScanDesc scan = table_beginscan_tid(heap, GetActiveSnapshot());
	TupleTableSlot *latest = table_slot_create(heap, NULL);
	ItemPointerData tid = row->tid;

	table_tuple_get_latest_tid(scan, &tid);
	if (table_tuple_fetch_row_version(heap, &tid, GetActiveSnapshot(), latest))
	{
		row->tid = tid;
		row->xmin = version_of(latest);
	}
	ExecDropSingleTupleTableSlot(latest);
	table_endscan(scan);
}

/* Replace each row by its latest version, which a trigger has made.  False if none has one. */
bool
row_set_follow_updates(RowSet *set)
{
	bool moved = false;

	statement_push_snapshot();
	for (RowId *row = set->rows; row < set->rows + set->count; row++)
	{
		Relation heap = table_open(row->heap, AccessShareLock);
		ItemPointerData before = row->tid;

		follow_update(heap, row);
		moved |= !ItemPointerEquals(&before, &row->tid);
		table_close(heap, NoLock);
	}
	PopActiveSnapshot();
	return moved;
}

/*
 * The rows of the set that a new statement would see; or without "visible", those that it would
 * not.
 */
RowSet
row_set_filter(RowSet *set, bool visible)
{
	RowSet found = {0};

	row_set_sort(set);
	statement_push_snapshot();
	for (int i = 0; i < set->count;)
	{
		Relation heap = table_open(set->rows[i].heap, AccessShareLock);
		TupleTableSlot *slot = table_slot_create(heap, NULL);

		for (; i < set->count && set->rows[i].heap == RelationGetRelid(heap); i++)
		{
			RowId *row = &set->rows[i];

			if ((table_tuple_fetch_row_version(heap, &row->tid, GetActiveSnapshot(), slot) &&
				 version_of(slot) == row->xmin) == visible)
				row_set_add(&found, row, row->tag);
		}
		ExecDropSingleTupleTableSlot(slot);
		table_close(heap, NoLock);
	}
	PopActiveSnapshot();
	return found;
}

static bool
lock_version(Relation heap, const RowId *row, LockTupleMode mode, LockWaitPolicy wait,
			 TupleTableSlot *slot)
{
	ItemPointerData tid = row->tid;
	TM_FailureData failure;

	return table_tuple_fetch_row_version(heap, &tid, GetActiveSnapshot(), slot) &&
		   version_of(slot) == row->xmin &&
		   table_tuple_lock(heap, &tid, GetActiveSnapshot(), slot, GetCurrentCommandId(true), mode,
							wait, 0, &failure) == TM_Ok;
}

/* Lock those from "first" on that are in its heap, and return the place after them. */
static int
lock_in_heap(const RowSet *set, int first, LockTupleMode mode, LockWaitPolicy wait, RowSet *missed)
{
	Relation heap = try_table_open(set->rows[first].heap, RowShareLock);
	BlockNumber blocks = heap != NULL ? RelationGetNumberOfBlocks(heap) : 0;
	TupleTableSlot *slot = heap != NULL ? table_slot_create(heap, NULL) : NULL;
	int next = first;

	for (; next < set->count && set->rows[next].heap == set->rows[first].heap; next++)
	{
		const RowId *row = &set->rows[next];

		CHECK_FOR_INTERRUPTS();
		if (ItemPointerGetBlockNumber(&row->tid) >= blocks ||
			!lock_version(heap, row, mode, wait, slot))
			row_set_add(missed, row, row->tag);
	}
	if (heap != NULL)
	{
		ExecDropSingleTupleTableSlot(slot);
		table_close(heap, NoLock);
	}
	return next;
}

/*
 * Lock the rows, and return those that have changed or, with LockWaitSkip, are locked by another.
 * FOR UPDATE would take the right to update, which a purge does not need.
 */
RowSet
row_set_lock(RowSet *set, LockTupleMode mode, LockWaitPolicy wait)
{
	RowSet missed = {0};

	row_set_sort(set);
	statement_push_snapshot();
	for (int next = 0; next < set->count;)
		next = lock_in_heap(set, next, mode, wait, &missed);
	PopActiveSnapshot();
	return missed;
}
