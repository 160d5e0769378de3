/*
 * Who may see what of a policy.  src/schema/16_visibility.sql has the same rules for the views.
 */
#ifndef RETENTION_VISIBILITY_H
#define RETENTION_VISIBILITY_H

#include "metadata/policy.h"

extern bool caller_reads_all(void);
extern bool caller_monitors(void);
extern Policy *policy_find_visible(const char *name);
extern bool policy_values_visible(const Policy *policy);

#endif
