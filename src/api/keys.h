/*
 * The keys by which users name a dataset or a partition.
 */
#ifndef RETENTION_KEYS_H
#define RETENTION_KEYS_H

#include "catalog/run.h"
#include "plan/rule.h"

extern RunKey key_canonical(const Rule *rule, Datum key, bool with_partition);

#endif
