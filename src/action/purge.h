/*
 * Deleting rows.
 */
#ifndef RETENTION_PURGE_H
#define RETENTION_PURGE_H

#include "plan/rule.h"

extern char *purge_sql(const Rule *rule, const Table *table, const RowsSql *rows);

#endif
