/*
 * Working through the plan of a table that has rows on other servers.
 */
#ifndef RETENTION_SHARD_H
#define RETENTION_SHARD_H

#include "exec/work.h"

typedef struct Remote Remote;

extern Remote *remote_open(Work *work, PassPlan *plan, int64 unit_base);
extern bool remote_step(Remote *remote);
extern void remote_abandon(Remote *remote);
extern void remote_limit(const Rule *rule, PassPlan *plan, int64 row_limit);

#endif
