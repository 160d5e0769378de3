/*
 * The foreign keys and triggers of other servers, where they could reach rows that must stay.
 */
#ifndef RETENTION_SHARD_CASCADE_GUARD_H
#define RETENTION_SHARD_CASCADE_GUARD_H

#include "plan/rule.h"

extern List *remote_cascades(const Rule *rule);
extern bool remote_cascades_outdated(const List *effects);
extern List *remote_cascade_targets(const List *effects);
extern void remote_cascades_lock(const List *effects);
extern void remote_cascades_check(const List *effects, const List *holds);

#endif
