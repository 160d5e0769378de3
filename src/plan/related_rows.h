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
	REACHED_UNIT,
	REACHED_HEAP,
	REACHED_XMIN,
	REACHED_TID,
	REACHED_OWN, /* the pass's statement takes it; otherwise a cascade does */
	REACHED_HELD,
	REACHED_JOINED /* no cascade brought it into the set */
};

typedef enum ReachScope
{
	REACH_UNIT, /* a referencing row must go with the same unit */
	REACH_BATCH /* it may go with any unit of the set */
} ReachScope;

typedef struct Reach
{
	const Rule *rule;
	int count;
	Store **sets; /* by Table.number; NULL where nothing was reached */
} Reach;

extern char *reach_select_list(const Rule *rule, const Table *table, const char *unit);
extern Reach *reach_from(const Rule *rule, const Table *table, Store *seed);
extern Store *reach_find_kept(const Reach *reach, ReachScope scope, const Reach *due);
extern int64 reach_count_related(const Reach *reach);
extern void reach_close(Reach *reach);

#endif
