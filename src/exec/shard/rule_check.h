/*
 * Refusing what cannot be done safely to rows on other servers.
 */
#ifndef RETENTION_SHARD_RULE_CHECK_H
#define RETENTION_SHARD_RULE_CHECK_H

#include "nodes/plannodes.h"

#include "plan/rule.h"

extern void remote_check_wrappers(const Rule *rule);
extern void remote_check_rule(const Rule *rule, bool in_pass);
extern void remote_require_direct(PlannedStmt *plan);

#endif
