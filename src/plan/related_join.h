/*
 * Binding the join of a related table.
 */
#ifndef RETENTION_RELATED_JOIN_H
#define RETENTION_RELATED_JOIN_H

#include "plan/rule.h"

extern void related_join_bind(Rule *rule, Link *link);

#endif
