/*
 * The exact row versions that a statement may touch.
 */
#ifndef RETENTION_ROW_SET_H
#define RETENTION_ROW_SET_H

#include "nodes/lockoptions.h"

#include "plan/units.h"

typedef struct Picks
{
	RowId *rows;
	int count;
	int room;
} Picks;

/* Parts of a statement over the picked rows "t". */
typedef struct PickSql
{
	char *table;
	char *condition;
	char *tag; /* the row's tag, an integer */
} PickSql;

extern void picks_add(Picks *picks, const RowId *row, int32 tag);
extern void picks_sort(Picks *picks);
extern void picks_make_distinct(Picks *picks);
extern Statement *picks_statement(const Rule *rule);
extern PickSql picks_sql(Statement *statement, Picks *picks, const Rule *rule, const Table *table);

/* row_versions.c */
extern void picks_follow_updates(Picks *picks);
extern Picks picks_lock(Picks *picks, LockTupleMode mode, LockWaitPolicy wait);

#endif
