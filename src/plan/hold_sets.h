/*
 * Gathering holds that differ only in their constants.
 */
#ifndef RETENTION_HOLD_SETS_H
#define RETENTION_HOLD_SETS_H

#include "base/expression.h"
#include "metadata/hold.h"

extern List *hold_sets_gather(const List *holds);
extern char *hold_set_sql(const List *set, const Expression *condition, char **held_by);

#endif
