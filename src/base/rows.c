/*
 * Reading Rows, the result of a query that is small enough to keep in memory.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "base/compat.h"
#include "base/sqltext.h"
#include "base/store.h"

/* A copy for Rows.  The snapshot under which the tuple was read must still be in use. */
HeapTuple
rows_copy_tuple(HeapTuple tuple, TupleDesc desc)
{
	return HeapTupleHasExternal(tuple) ? toast_flatten_tuple(tuple, desc) : heap_copytuple(tuple);
}

Datum
rows_datum(const Rows *rows, int row, int column, bool *isnull)
{
	if (row >= rows->count)
		elog(ERROR, "the query returned no row %d", row);
	return heap_getattr(rows->tuples[row], column + 1, rows->desc, isnull);
}

bool
rows_null(const Rows *rows, int row, int column)
{
	bool isnull;

	(void) rows_datum(rows, row, column, &isnull);
	return isnull;
}

/* A value of any type, as its output function prints it. */
char *
rows_text(const Rows *rows, int row, int column)
{
	bool isnull;
	Datum value = rows_datum(rows, row, column, &isnull);

	return isnull ? NULL : datum_to_text(value, TupleDescAttr(rows->desc, column)->atttypid);
}

/* An integer, a bigint or a timestamptz. */
int64
rows_int(const Rows *rows, int row, int column)
{
	bool isnull;
	Datum value = rows_datum(rows, row, column, &isnull);

	if (isnull)
		return 0;
	return TupleDescAttr(rows->desc, column)->atttypid == INT4OID ? DatumGetInt32(value)
																  : DatumGetInt64(value);
}

Oid
rows_oid(const Rows *rows, int row, int column)
{
	bool isnull;
	Datum value = rows_datum(rows, row, column, &isnull);

	return isnull ? InvalidOid : DatumGetObjectId(value);
}

bool
rows_bool(const Rows *rows, int row, int column)
{
	bool isnull;
	Datum value = rows_datum(rows, row, column, &isnull);

	return !isnull && DatumGetBool(value);
}

/* A whole column, with NULL for each NULL. */
List *
rows_texts(const Rows *rows, int column)
{
	List *texts = NIL;

	for (int row = 0; row < rows->count; row++)
		texts = lappend(texts, rows_text(rows, row, column));
	return texts;
}

List *
rows_oids(const Rows *rows, int column)
{
	List *oids = NIL;

	for (int row = 0; row < rows->count; row++)
		oids = lappend_oid(oids, rows_oid(rows, row, column));
	return oids;
}

/* The row that has this value in its first column, by which the rows are sorted; or -1. */
int
rows_search(const Rows *sorted, int64 value)
{
	int low = 0;

	for (int high = sorted->count; low < high;)
	{
		int middle = low + (high - low) / 2;

		if (rows_int(sorted, middle, 0) < value)
			low = middle + 1;
		else
			high = middle;
	}
	return low < sorted->count && rows_int(sorted, low, 0) == value ? low : -1;
}

/* A text[] as a list of strings, without its NULL elements. */
List *
text_array_list(Datum array)
{
	List *list = NIL;
	Datum *items;
	bool *nulls;
	int count;

	deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT, &items, &nulls,
					  &count);
	for (int i = 0; i < count; i++)
	{
		if (!nulls[i])
			list = lappend(list, TextDatumGetCString(items[i]));
	}
	return list;
}

List *
rows_text_list(const Rows *rows, int row, int column)
{
	bool isnull;
	Datum value = rows_datum(rows, row, column, &isnull);

	return isnull ? NIL : text_array_list(value);
}
