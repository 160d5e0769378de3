/*
 * Enforced holds, compiled to test single rows.
 */
#ifndef RETENTION_ROW_TEST_H
#define RETENTION_ROW_TEST_H

#include "executor/spi.h"
#include "utils/relcache.h"

#include "metadata/hold_cascade.h"

/* A key or a join by which a cascade goes on from the tested table to its children. */
typedef struct ChildLink
{
	const CascadeStep *step;
	Bitmapset *columns; /* the parent's */
} ChildLink;

/* One hold, or a set of one shape, as it applies to one table. */
typedef struct RowTest
{
	const Hold *hold; /* the first of the set, as it is stored */
	Oid bound_table;  /* the hold's table or one that it reaches: this table, or one above it */
	char *ids;		  /* a query over "t" for the holds that cover it; NULL if all rows are held */
	bool widened;	  /* its condition is set aside */

	Bitmapset *columns; /* those that decide, unless the next is set */
	bool any_column;
	List *child_links;
	Bitmapset *key_columns; /* those of all its child links */
	Bitmapset *named;		/* those that a condition or another expression knows by name */
	List *relations;		/* the OIDs of other tables that it reads */
	bool immutable;
	bool users_code;

	/* The first that is set is used.  With neither, "query" is planned for each row. */
	ExprState *state;
	SPIPlanPtr plan;
	char *query;
} RowTest;

/* The tests of one table, as the backend has cached them. */
typedef struct TableTests
{
	Oid relid;
	MemoryContext memory; /* NULL until it is built */
	bool valid;
	TimestampTz valid_until;
	List *tests;
	List *watched; /* the OIDs of the tables whose change outdates them */
	ExprContext *context;
} TableTests;

/* test_cache.c */
extern const TableTests *tests_of(Relation table);

/* row_test.c */
extern List *row_tests_build(Relation table, const List *holds);
extern List *row_test_run(RowTest *test, ExprContext *context, TupleTableSlot *row,
						  CommandId command);
extern bool row_test_loses_children(const RowTest *test, const ChildLink *link, Relation table,
									TupleTableSlot *old, TupleTableSlot *new, CommandId command);
extern int64 row_test_search(const RowTest *test, Oid heap);

#endif
