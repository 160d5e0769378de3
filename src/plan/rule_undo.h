/*
 * What undo_for asks of a rule's tables.
 */
#ifndef RETENTION_RULE_UNDO_H
#define RETENTION_RULE_UNDO_H

#include "plan/rule.h"

extern void undo_check_rule(const Rule *rule);
extern List *undo_homes_of(Oid relid);
extern char *column_default_sql(Oid relid, const Column *column, bool wanted);

#endif
