/*
 * Finding the tables that a pass reaches from the policy's.
 */
#ifndef RETENTION_GRAPH_BUILD_H
#define RETENTION_GRAPH_BUILD_H

#include "plan/rule.h"

extern Graph *graph_build(Rule *rule);

#endif
