/*
 * Finding the indexes that can serve a lookup by given columns.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "base/column.h"
#include "base/compat.h"
#include "metadata/private.h"
#include "plan/indexes.h"

/*
 * The place among "columns" of this column of the index. -1 if it is none of them, or if the index
 * compares it otherwise than GROUP BY would.
 */
int
index_column_place(Relation index, int position, const List *columns)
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
		int place = index_column_place(index, i, columns);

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

/* Does each of the heaps have such an index? */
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

/* Does any of the heaps have an index on an expression? */
bool
heaps_have_expression_index(const List *heaps)
{
	Rows *indexes = catalog_query(
		"SELECT FROM pg_index WHERE indrelid = ANY ($1) AND indexprs IS NOT NULL LIMIT 1", "O",
		heaps);

	return indexes->count > 0;
}
