/*
 * Stored related tables.
 */
#ifndef RETENTION_RELATED_H
#define RETENTION_RELATED_H

#include "nodes/pg_list.h"

#define MAX_RELATED_TABLES 256

/*
 * One link of a table to a parent.  All links of one table have the same move_to, discard and
 * on_purge.
 */
typedef struct Related
{
	Oid relid;
	Oid via;	   /* InvalidOid for the policy's table */
	int number;	   /* tells it from the other links of its table */
	List *columns; /* names; empty where that side is an expression */
	List *parent_columns;
	List *expressions; /* see related_expression() */
	List *parent_expressions;
	char *only_where;
	char *table_name; /* as only_where knows it */
	bool moves;
	Oid move_to; /* InvalidOid if it was dropped */
	bool discard;
	char *on_purge;
} Related;

extern List *related_load(const char *policy);
extern List *related_links_of(const List *related, Oid relid);
extern void related_save(const char *policy, const Related *related);
extern void related_delete(const char *policy, const Related *related);
extern void related_forget_tables(const char *policy, const List *relids);
extern const char *related_expression(const List *expressions, int place);
extern char *related_label(const Related *related, const char *option);
extern bool related_has_sql(const Related *related);
extern char *related_join_text(const Related *related);

#endif
