/*
 * The rows of other tables that go with a set of rows, and those that keep them.
 */
#ifndef RETENTION_RELATED_ROWS_H
#define RETENTION_RELATED_ROWS_H

#include "plan/units.h"

/*
 * The columns of a set of rows.  Table.columns follow as c1, c2, ..., then Table.changed as n1, ...
 */
enum
{
	RELATED_UNIT,
	RELATED_HEAP,
	RELATED_XMIN,
	RELATED_TID,
	RELATED_OWN, /* the pass's statement takes it; otherwise a cascade does */
	RELATED_HELD,
	RELATED_JOINED /* no cascade brought it into the set */
};

typedef enum RelatedScope
{
	REACH_UNIT, /* a referencing row must go with the same unit */
	REACH_BATCH /* it may go with any unit of the set */
} RelatedScope;

typedef struct RelatedRows
{
	const Rule *rule;
	int count;
	Store **sets; /* by Table.number; NULL where nothing was reached */
} RelatedRows;

extern char *related_rows_select_list(const Rule *rule, const Table *table, const char *unit);
extern RelatedRows *related_rows_from(const Rule *rule, const Table *table, Store *seed);
extern Store *related_rows_find_kept(const RelatedRows *reach, RelatedScope scope,
									 const RelatedRows *due);
extern int64 related_rows_count(const RelatedRows *reach);
extern void related_rows_close(RelatedRows *reach);

#endif
