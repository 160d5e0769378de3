/*
 * Reading a hold's condition in the time zone in which it was placed.
 */
#ifndef RETENTION_HOLD_ZONE_H
#define RETENTION_HOLD_ZONE_H

#include "base/expression.h"
#include "metadata/hold.h"

extern bool condition_may_read_zone(const Expression *condition);
extern char *hold_sql_in_zone(const Hold *hold, const Expression *condition);

#endif
