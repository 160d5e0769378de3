/*
 * Templates: policies that are copied into each schema that matches a pattern.
 */
#ifndef RETENTION_TEMPLATE_H
#define RETENTION_TEMPLATE_H

#include "metadata/policy.h"

/* The caller holds lock_policy_name(). */
extern void template_use(const Policy *policy, const char *schemas);
extern void template_after_change(const char *name);
extern void template_before_removal(const Policy *policy);

extern void templates_spread(void);

#endif
