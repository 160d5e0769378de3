/*
 * Giving a whole leaf to the sinks, before it is removed.
 */
#ifndef RETENTION_LEAF_SINKS_H
#define RETENTION_LEAF_SINKS_H

#include "plan/rule.h"

extern bool leaf_sinks_may_write(const Rule *rule);
extern bool leaf_sinks_feed(const Rule *rule, const char *leaf, int64 rows);

#endif
