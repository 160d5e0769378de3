/*
 * Stored related tables.
 */
#ifndef RETENTION_RELATED_H
#define RETENTION_RELATED_H

#include "nodes/pg_list.h"

#define MAX_RELATED_TABLES 256

typedef struct Related
{
	Oid relid;
	Oid via;	   /* InvalidOid for the policy's table */
	List *columns; /* names */
	List *parent_columns;
	char *only_where;
	char *table_name; /* as only_where knows it */
	bool moves;
	Oid move_to; /* InvalidOid if it was dropped */
	bool discard;
	char *on_purge;
} Related;

extern List *related_load(const char *policy);
extern Related *related_find(const List *related, Oid relid);
extern void related_save(const char *policy, const Related *related);
extern void related_delete(const char *policy, Oid relid);
extern void related_forget_tables(const char *policy, const List *relids);
extern char *related_join_text(const Related *related);

#endif
