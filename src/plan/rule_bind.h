/*
 * Resolving a policy against the schema as it is now.
 */
#ifndef RETENTION_RULE_BIND_H
#define RETENTION_RULE_BIND_H

#include "plan/rule.h"

extern Rule *rule_bind(Policy *policy, const RuleTerms *terms);
extern Rule *rule_bind_approved(Policy *policy, const RuleTerms *terms);
extern void rule_check_fingerprint(const Rule *rule);

#endif
