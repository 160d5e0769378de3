/*
 * The stored rows that left together, read back into the columns that their tables have now.
 */
#ifndef RETENTION_UNDO_GROUP_H
#define RETENTION_UNDO_GROUP_H

#include "base/column.h"
#include "base/role.h"
#include "base/statement.h"
#include "metadata/undo_chunk.h"

/* The name of a row's number in part_rows_sql(). */
#define ROW_NUMBER "\"retention: row\""

#define NOT_PICKED (-1)

/* The chunks of a group that are alike. */
typedef struct Part
{
	const Chunk *like;
	List *chunks;
	List *columns; /* of Column; one that has been dropped has the number 0 */
	Store *rows;   /* the row's number in the group as n, then v1, v2, ... */
	int first;	   /* its rows have the numbers from "first" up to "end" */
	int end;
} Part;

/* The settings under which stored values are read, and put back. */
typedef struct Surroundings
{
	const char *search_path;
	const char *time_zone;
} Surroundings;

typedef struct UndoGroup
{
	Surroundings surroundings;
	List *parts; /* parents first, and replaced references last */
	int count;
	bool *unreadable; /* by row: a value that its column no longer takes has been read as NULL */
	char *why_unreadable;
	bool *taken;	 /* by row: it is to leave the store */
	bool *unmatched; /* by row: a replaced reference whose row was not found */
	int *units;		 /* by row: see units.c; NULL until rows are picked */
} UndoGroup;

extern UndoGroup *group_open(List *chunks, Surroundings surroundings);
extern void group_read(UndoGroup *group, Part *part);
extern void group_read_all(UndoGroup *group);
extern void group_enter(const UndoGroup *group, Oid relid, RoleSwitch *role);
extern void group_remove_taken(const UndoGroup *group);
extern void group_close(UndoGroup *group);
extern char *part_rows_sql(const Part *part, Oid relid, Statement *statement);
extern List *tables_storing(Oid relid, char **condition);

/* units.c */
extern void units_pick(UndoGroup *group, Part *part, Oid relid, const char *condition);
extern void units_gather(UndoGroup *group);
extern void units_take_orphans(UndoGroup *group);
extern void units_merge_referring(UndoGroup *group);
extern bool units_refer(const UndoGroup *group);
extern int units_find(const UndoGroup *group, int row);

#endif
