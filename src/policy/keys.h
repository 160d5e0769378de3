/*
 * The keys by which users name a dataset or a partition.
 */
#ifndef RETENTION_KEYS_H
#define RETENTION_KEYS_H

#include "metadata/run.h"
#include "plan/rule.h"

extern RunKey key_canonical(const Rule *rule, Datum key, bool with_partition);
extern RunKey key_spell(const Rule *rule, Datum key, bool with_partition);
extern List *key_values(const List *columns, const char *key);
extern char *key_match_sql(const List *columns, const List *values);

#endif
