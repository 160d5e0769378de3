/*
 * Following foreign keys through the graph.
 */
#ifndef RETENTION_GRAPH_KEYS_H
#define RETENTION_GRAPH_KEYS_H

#include "plan/rule.h"

extern void graph_follow_keys(const Rule *rule, Graph *graph);
extern void graph_choose_key_sets(Graph *graph);

#endif
