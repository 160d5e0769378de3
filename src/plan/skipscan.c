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
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/column.h"
#include "base/compat.h"
#include "plan/indexes.h"
#include "plan/skipscan.h"

/* With fewer rows a key than this, reading them all is faster. */
#define ROWS_PER_DESCENT 20
#define FREE_DESCENTS 2000

typedef struct Walk
{
	Relation index;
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
	Oid comparison =
		get_opfamily_member(walk->index->rd_opfamily[level], type, type, (int16) strategy);

	ScanKeyEntryInitialize(&walk->keys[level], 0, (AttrNumber) (level + 1), strategy, type,
						   walk->index->rd_indcollation[level], get_opcode(comparison), value);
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
	Walk walk = {.width = list_length(columns), .found = found};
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
		walk.places[i] = index_column_place(walk.index, i, columns);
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
