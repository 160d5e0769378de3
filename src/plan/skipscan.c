/*
 * Listing distinct keys by skipping through an index.
 *
 * A recursive query can do this for one column, but not for several that may be NULL or sorted in
 * mixed directions.  Each key costs one descent of the B-tree, however many rows it has.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_am.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/column.h"
#include "base/compat.h"
#include "plan/skipscan.h"

/* With fewer rows a key than this, reading them all is faster. */
#define ROWS_PER_DESCENT 20
#define FREE_DESCENTS 2000

typedef struct Walk
{
	Relation index;
	const List *columns;
	int width;
	TupleTableSlot *row;
	IndexScanDesc scans[MAX_KEY_COLUMNS]; /* scans[i] has i + 1 keys */
	ScanKeyData keys[MAX_KEY_COLUMNS];
	int places[MAX_KEY_COLUMNS]; /* of each index column among "columns" */
	Datum values[MAX_KEY_COLUMNS];
	bool nulls[MAX_KEY_COLUMNS];
	Store *found;
	double descents_left;
} Walk;

/*
 * The place among "columns" of this column of the index. -1 if it is none of them, or if the index
 * compares it otherwise than GROUP BY would.
 */
static int
column_place(Relation index, int position, const List *columns)
{
	AttrNumber number = index->rd_index->indkey.values[position];
	int place = number > 0 ? columns_position(columns,
											  get_attname(index->rd_index->indrelid, number, false))
						   : -1;
	const Column *column = place >= 0 ? list_nth(columns, place) : NULL;

	if (column == NULL || index->rd_indcollation[position] != column->collation ||
		get_op_opfamily_strategy(column_less_than(column), index->rd_opfamily[position]) !=
			BTLessStrategyNumber)
		return -1;
	return place;
}

static bool
index_fits(Relation index, const List *columns)
{
	Bitmapset *seen = NULL;

	if (index->rd_rel->relam != BTREE_AM_OID || !index->rd_index->indisvalid ||
		(index->rd_index->indcheckxmin &&
		 !TransactionIdPrecedes(HeapTupleHeaderGetXmin(index->rd_indextuple->t_data),
								TransactionXmin)) ||
		index->rd_index->indnkeyatts < list_length(columns) ||
		RelationGetIndexPredicate(index) != NIL)
		return false;
	for (int i = 0; i < list_length(columns); i++)
	{
		int place = column_place(index, i, columns);

		if (place < 0 || bms_is_member(place, seen))
			return false;
		seen = bms_add_member(seen, place);
	}
	return true;
}

/* A whole B-tree index whose first columns are these, in any order; or InvalidOid. */
Oid
index_leading_with(Oid heap, const List *columns)
{
	Relation table = try_table_open(heap, AccessShareLock);
	Oid found = InvalidOid;
	ListCell *cell;

	if (table == NULL)
		return InvalidOid;
	foreach(cell, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		if (!OidIsValid(found) && index_fits(index, columns))
			found = lfirst_oid(cell);
		index_close(index, AccessShareLock);
	}
	table_close(table, NoLock);
	return found;
}

bool
heaps_are_indexed(const List *heaps, const List *columns)
{
	ListCell *cell;

	foreach(cell, heaps)
	{
		if (!OidIsValid(index_leading_with(lfirst_oid(cell), columns)))
			return false;
	}
	return true;
}

static void
seek_null(Walk *walk, int level, int flag)
{
	ScanKeyEntryInitialize(&walk->keys[level], SK_ISNULL | flag, (AttrNumber) (level + 1),
						   InvalidStrategy, InvalidOid, InvalidOid, InvalidOid, (Datum) 0);
}

static void
seek_value(Walk *walk, int level, StrategyNumber strategy, Datum value)
{
	Oid type = walk->index->rd_opcintype[level];
	Oid operator=
		get_opfamily_member(walk->index->rd_opfamily[level], type, type, (int16) strategy);

	ScanKeyEntryInitialize(&walk->keys[level], 0, (AttrNumber) (level + 1), strategy, type,
						   walk->index->rd_indcollation[level], get_opcode(operator), value);
}

/* Find the first visible row that meets the keys up to "level". */
static bool
descend(Walk *walk, int level)
{
	CHECK_FOR_INTERRUPTS();
	if (--walk->descents_left < 0)
		return false;
	index_rescan(walk->scans[level], walk->keys, level + 1, NULL, 0);
	return index_getnext_slot(walk->scans[level], ForwardScanDirection, walk->row);
}

static void walk_level(Walk *walk, int level);

static void
visit(Walk *walk, int level)
{
	if (level + 1 < walk->width)
		walk_level(walk, level + 1);
	else
		store_put(walk->found, walk->values, walk->nulls);
}

/* Visit each value that this column of the index has under the values of the earlier ones. */
static void
walk_level(Walk *walk, int level)
{
	int place = walk->places[level];
	Form_pg_attribute attribute = TupleDescAttr(walk->found->desc, place);
	StrategyNumber onward = (walk->index->rd_indoption[level] & INDOPTION_DESC) != 0
								? BTLessStrategyNumber
								: BTGreaterStrategyNumber;
	Pointer previous = NULL;

	seek_null(walk, level, SK_SEARCHNOTNULL);
	while (descend(walk, level))
	{
		Datum value = slot_getattr(walk->row, walk->index->rd_index->indkey.values[level],
								   &walk->nulls[place]);

		value = attribute->attlen == -1 ? PointerGetDatum(PG_DETOAST_DATUM_COPY(value))
										: datumCopy(value, attribute->attbyval, attribute->attlen);
		if (previous != NULL)
			pfree(previous);
		previous = attribute->attbyval ? NULL : DatumGetPointer(value);
		walk->values[place] = value;
		if (level + 1 < walk->width)
			seek_value(walk, level, BTEqualStrategyNumber, value);
		visit(walk, level);
		seek_value(walk, level, onward, value);
	}
	if (previous != NULL)
		pfree(previous);

	seek_null(walk, level, SK_SEARCHNULL);
	walk->nulls[place] = true;
	if (descend(walk, level))
		visit(walk, level);
}

/* Add the heap's distinct keys to "found".  False if it has no fitting index, or too many keys. */
static bool
walk_heap(Oid heap, const List *columns, Store *found)
{
	Oid index = index_leading_with(heap, columns);
	Walk walk = {.columns = columns, .width = list_length(columns), .found = found};
	Relation table = try_table_open(heap, AccessShareLock);
	bool empty;

	if (table == NULL)
		return true;
	if (!OidIsValid(index))
	{
		empty = RelationGetNumberOfBlocks(table) == 0;
		table_close(table, NoLock);
		return empty;
	}
	walk.index = index_open(index, AccessShareLock);
	walk.row = table_slot_create(table, NULL);
	walk.descents_left =
		FREE_DESCENTS +
		Max(table->rd_rel->reltuples, 50.0 * RelationGetNumberOfBlocks(table)) / ROWS_PER_DESCENT;
	for (int i = 0; i < walk.width; i++)
	{
		walk.places[i] = column_place(walk.index, i, columns);
		walk.scans[i] = index_beginscan(table, walk.index, GetActiveSnapshot(), NULL, i + 1, 0);
	}
	walk_level(&walk, 0);
	for (int i = 0; i < walk.width; i++)
		index_endscan(walk.scans[i]);
	ExecDropSingleTupleTableSlot(walk.row);
	index_close(walk.index, AccessShareLock);
	table_close(table, NoLock);
	return walk.descents_left >= 0;
}

/*
 * The distinct values of these columns in each of the heaps, under the columns' own names.  NULL
 * if reading the rows is the better way.
 */
Store *
skip_scan(const List *heaps, const List *columns)
{
	TupleDesc desc = CreateTemplateTupleDesc(list_length(columns));
	Store *found;
	ListCell *cell;

	foreach(cell, columns)
	{
		const Column *column = lfirst(cell);
		AttrNumber number = (AttrNumber) (foreach_current_index(cell) + 1);

		TupleDescInitEntry(desc, number, column->name, column->type, column->typmod, 0);
		TupleDescInitEntryCollation(desc, number, column->collation);
	}
	found = store_open(desc);
	foreach(cell, heaps)
	{
		if (!walk_heap(lfirst_oid(cell), columns, found))
		{
			store_close(found);
			return NULL;
		}
	}
	return found;
}
