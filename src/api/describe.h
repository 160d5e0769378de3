/*
 * A policy in plain words, and as the SQL that recreates it.
 */
#ifndef RETENTION_DESCRIBE_H
#define RETENTION_DESCRIBE_H

#include "plan/rule.h"

extern char *describe_policy(const Policy *policy, const char *time);
extern char *describe_sql_call(const char *function, const char *first, const char *rest);
extern char *describe_call(const Policy *policy);
extern char *describe_related_call(const Policy *policy, const Related *related);
extern char *describe_override_call(const Policy *policy, const Override *override);
extern void describe_in_notice(const Rule *rule);

#endif
