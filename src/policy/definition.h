/*
 * A policy as the SQL that recreates it.
 */
#ifndef RETENTION_DEFINITION_H
#define RETENTION_DEFINITION_H

#include "metadata/override.h"
#include "metadata/policy.h"
#include "metadata/related.h"

extern char *definition_call(const char *function, const char *first, const char *rest);
extern char *definition_of_policy(const Policy *policy);
extern char *definition_of_related(const Policy *policy, const Related *related);
extern char *definition_of_override(const Policy *policy, const Override *override);

#endif
