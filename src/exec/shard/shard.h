/*
 * Working through the plan of a table that has rows on other servers.
 */
#ifndef RETENTION_SHARD_H
#define RETENTION_SHARD_H

#include "exec/work.h"

typedef struct ShardPass ShardPass;

extern ShardPass *shard_open(Work *work, PassPlan *plan, int64 unit_base);
extern bool shard_step(ShardPass *shard);
extern void shard_abandon(ShardPass *shard);
extern void shard_limit(const Rule *rule, PassPlan *plan, int64 row_limit);

#endif
