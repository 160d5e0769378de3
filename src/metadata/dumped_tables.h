/*
 * Which private tables a dump carries, and whose each row is.
 */
#ifndef RETENTION_DUMPED_TABLES_H
#define RETENTION_DUMPED_TABLES_H

#include "nodes/pg_list.h"

/* The conditions are SQL on the row "t", in which $1 is the role that dumps or restores. */
typedef struct DumpedTable
{
	const char *name;
	const char *own;		/* the row is that role's; NULL if the table's columns say so */
	const char *current;	/* the row is worth dumping; may be NULL */
	const char *restorable; /* what else a role's own row must meet in a restore; may be NULL */
} DumpedTable;

extern List *dumped_tables(void);
extern const DumpedTable *dumped_table_find(const char *name);
extern char *dumped_table_dump_condition(const DumpedTable *table, bool whole);
extern char *dumped_table_restore_condition(const DumpedTable *table);

#endif
