/*
 * A policy in plain words.
 */
#ifndef RETENTION_DESCRIBE_H
#define RETENTION_DESCRIBE_H

#include "plan/rule.h"

extern char *describe_policy(const Policy *policy, const char *time);
extern void describe_in_notice(const Rule *rule);

#endif
