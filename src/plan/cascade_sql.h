/*
 * Following a row up to the held rows that it leads to.
 */
#ifndef RETENTION_CASCADE_SQL_H
#define RETENTION_CASCADE_SQL_H

#include "metadata/hold_cascade.h"

extern List *cascade_tables_read(const Hold *reached);
extern List *cascade_spelled_columns(const CascadeStep *step, bool of_parent);
extern List *cascade_parent_columns(const CascadeStep *step);
extern const char *cascade_join_sql(const CascadeStep *step);
extern bool cascade_may_read(const List *relids, Oid role);
extern bool cascade_is_readable(const Hold *reached, Oid role);
extern char *cascade_holds_sql(const Hold *reached, const char *held, const char *held_by);

#endif
