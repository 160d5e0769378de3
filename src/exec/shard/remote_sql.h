/*
 * A rule in the SQL that postgres_fdw can send to another server.
 */
#ifndef RETENTION_REMOTE_SQL_H
#define RETENTION_REMOTE_SQL_H

#include "plan/units.h"

/* One of the conditions that a row "t" must meet to be changed. */
typedef struct Guard
{
	const char *label; /* says where it comes from */
	const char *sql;
} Guard;

extern char *remote_expression_sql(const Rule *rule, const Expression *expression);
extern char *remote_time_in_sql(const Rule *rule, const char *array);
extern char *remote_pending_sql(const Rule *rule);
extern List *remote_guards(const Rule *rule, const List *holds, Oid heap);
extern char *remote_change_sql(Oid heap, const char *set_list, const char *condition);

#endif
