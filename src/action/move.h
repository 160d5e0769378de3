/*
 * Moving rows to another table.
 */
#ifndef RETENTION_MOVE_H
#define RETENTION_MOVE_H

#include "plan/rule.h"

extern List *move_unsettled_tables(const Rule *rule);
extern void move_refuse_unlogged(const Table *table, const char *what, const char *name);

#endif
