/*
 * Reading the join_on of a related table.
 */
#ifndef RETENTION_JOIN_ON_H
#define RETENTION_JOIN_ON_H

#include "metadata/policy.h"
#include "metadata/related.h"

extern void join_on_read(Related *related, const Policy *policy, const char *typed);
extern bool join_on_is_same(const Related *a, const Related *b);
extern bool join_on_names(const Related *related, const Policy *policy, const char *typed);

#endif
