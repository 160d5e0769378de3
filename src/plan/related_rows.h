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
	RELATED_OWN,   /* the pass's statement takes it; otherwise a cascade does */
	RELATED_HELD,  /* the id of a hold that covers it, or NULL */
	RELATED_JOINED /* no cascade brought it into the set */
};

/* What related_rows_find_kept() is asked, and what else it finds. */
typedef struct KeptSearch
{
	bool in_batch;				   /* and not in a plan */
	const struct RelatedRows *due; /* for LINK_AHEAD, in a batch: all that the whole plan reaches */
	Store *reliable; /* if set, a unit can wait only for referencing units with these numbers */

	List *causes; /* of Cause */
	Store *needs; /* see plan/dependencies.h; or NULL.  The caller closes it. */
} KeptSearch;

typedef struct RelatedRows
{
	const Rule *rule;
	int count;
	Store **sets; /* by Table.number; NULL where nothing was reached */
} RelatedRows;

extern char *related_rows_select_list(const Rule *rule, const char *unit);
extern RelatedRows *related_rows_from(const Rule *rule, Store *seed, bool complete);
extern Store *related_rows_find_kept(const RelatedRows *reach, KeptSearch *search);
extern void related_rows_add_order(const RelatedRows *due, Store **needs);
extern int64 related_rows_count(const RelatedRows *reach, const Table *table, bool own);
extern char *related_rows_match_sql(const Link *link);
extern const char *related_rows_own_sql(const Rule *rule, const Table *child);
extern void related_rows_add(Store **set, Store *rows);
extern void related_rows_close(RelatedRows *reach);

#endif
