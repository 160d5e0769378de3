/*
 * Approving a policy's definition, and storing it.  The caller holds lock_policy_name().
 */
#ifndef RETENTION_APPROVE_H
#define RETENTION_APPROVE_H

#include "plan/rule.h"

extern Rule *approve_rule(Policy *policy, const Policy *before);
extern List *approve_differences(const Policy *a, const Policy *b, int flags);
extern void approve_store(const Rule *rule, const List *old_fingerprint, const char *reason);
extern void approve_store_change(const Policy *before, const Rule *rule, const char *reason);

#endif
