/*
 * Looking at a policy without running it.
 */
#ifndef RETENTION_HEALTH_H
#define RETENTION_HEALTH_H

#include "plan/rule.h"

typedef void (*RuleInspector)(const Rule *rule, void *arg);

extern ErrorData *inspect_rule(Policy *policy, bool approved, int wait_ms, RuleInspector inspector,
							   void *arg);

#endif
