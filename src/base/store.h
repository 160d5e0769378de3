/*
 * Sets of rows.  A Store may be of any size and outlives commits; Rows are small and in memory.
 */
#ifndef RETENTION_STORE_H
#define RETENTION_STORE_H

#include "executor/tuptable.h"
#include "lib/ilist.h"
#include "tcop/dest.h"
#include "utils/queryenvironment.h"
#include "utils/tuplestore.h"

typedef uint64 StoreMark;

typedef struct Store
{
	TupleDesc desc;
	int64 count;
	TupleTableSlot *row; /* filled by store_next() */

	Tuplestorestate *tuples;
	int last_varlena; /* the number of the last column that may be TOASTed, or 0 */
	MemoryContext context;
	StoreMark serial;
	dlist_node link;
} Store;

extern Store *store_open(TupleDesc desc);
extern void store_close(Store *store);
extern StoreMark store_mark(void);
extern void store_close_since(StoreMark mark);
extern void store_close_since_except(StoreMark mark, const Store *kept);
extern void store_put(Store *store, Datum *values, bool *nulls);
extern void store_put_row(Store *store, TupleTableSlot *row);
extern DestReceiver *store_receiver(Store *store);
extern void store_rewind(Store *store);
extern bool store_next(Store *store);
extern void store_clear(Store *store);
extern EphemeralNamedRelation store_as_relation(const Store *store, char *name);

typedef struct Rows
{
	TupleDesc desc;
	HeapTuple *tuples;
	int count;
	uint64 processed; /* rows that the statement read or changed */
} Rows;

/* rows.c */
extern HeapTuple rows_copy_tuple(HeapTuple tuple, TupleDesc desc);

/* Rows and columns count from 0.  NULL reads as NULL, 0 or false. */
extern Datum rows_datum(const Rows *rows, int row, int column, bool *isnull);
extern bool rows_null(const Rows *rows, int row, int column);
extern char *rows_text(const Rows *rows, int row, int column);
extern int64 rows_int(const Rows *rows, int row, int column);
extern Oid rows_oid(const Rows *rows, int row, int column);
extern bool rows_bool(const Rows *rows, int row, int column);
extern List *rows_texts(const Rows *rows, int column);
extern List *rows_oids(const Rows *rows, int column);
extern int rows_search(const Rows *sorted, int64 value);
extern List *rows_text_list(const Rows *rows, int row, int column);
extern List *text_array_list(Datum array);

#endif
