/*
 * The exact row versions that a statement may touch.
 */
#ifndef RETENTION_ROW_SET_H
#define RETENTION_ROW_SET_H

#include "nodes/lockoptions.h"

#include "plan/units.h"

typedef struct RowSet
{
	RowId *rows;
	int count;
	int room;
} RowSet;

extern void row_set_add(RowSet *set, const RowId *row, int32 tag);
extern void row_set_sort(RowSet *set);

extern Statement *row_set_statement(const Rule *rule);
extern RowsSql row_set_sql(Statement *statement, RowSet *set, const Rule *rule, const Table *table);

/* row_versions.c */
extern bool row_set_follow_updates(RowSet *set);
extern RowSet row_set_filter(RowSet *set, bool visible);
extern RowSet row_set_lock(RowSet *set, LockTupleMode mode, LockWaitPolicy wait);

#endif
