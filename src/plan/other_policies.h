/*
 * What other policies ask of a pass.
 */
#ifndef RETENTION_OTHER_POLICIES_H
#define RETENTION_OTHER_POLICIES_H

#include "plan/rule.h"

extern void other_policies_bind_forever(const Rule *rule, Table *table);
extern char *other_policy_of(const Rule *rule, Oid relid);
extern char *other_policy_cause(const Rule *rule, const Graph *graph, const Link *key,
								const char *policy);

#endif
