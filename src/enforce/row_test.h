/*
 * Enforced holds, compiled to test single rows.
 */
#ifndef RETENTION_ROW_TEST_H
#define RETENTION_ROW_TEST_H

#include "executor/spi.h"
#include "utils/relcache.h"

#include "metadata/hold.h"

/* One hold, or a set of one shape, as it applies to one table. */
typedef struct RowTest
{
	const Hold *hold; /* the first of the set, as it is stored */
	Oid bound_table;  /* the hold's table or one that it reaches: this table, or one above it */
	char *ids;		  /* a query over "t" for the holds that cover it; NULL if all rows are held */
	bool widened;	  /* its condition is set aside */

	Bitmapset *columns; /* those that decide, unless the next is set */
	bool any_column;
	Bitmapset *pinned; /* those by which other held rows lead to this one, with no key to follow */
	Bitmapset *followed; /* the same, with a key that takes them along or refuses the change */
	Bitmapset *named;	 /* those that a condition or another expression knows by name */
	List *relations;	 /* the OIDs of other tables that it reads */
	bool immutable;
	bool users_code;

	/* For a minimum period, two tests that give a time in the place of an id. */
	struct RowTest *time;	  /* the row's own; none if it is undated */
	struct RowTest *earliest; /* that an update may give it */

	/* The first that is set is used.  With neither, "query" is planned for each row. */
	ExprState *state;
	SPIPlanPtr plan;
	char *query;
} RowTest;

extern List *row_tests_build(Relation table, const List *holds);
extern List *row_test_run(RowTest *test, ExprContext *context, TupleTableSlot *row,
						  CommandId command);
extern int64 row_test_search(const RowTest *test, Oid heap);

#endif
