/*
 * Where a policy finds its time.
 */
#ifndef RETENTION_RULE_TIME_H
#define RETENTION_RULE_TIME_H

#include "plan/rule.h"

extern void rule_bind_time(Rule *rule);
extern const char *rule_time_name(const Rule *rule);
extern Column *rule_range_key(Oid relid);

#endif
