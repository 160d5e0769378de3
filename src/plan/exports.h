/*
 * Whether a partition still is what was exported.
 */
#ifndef RETENTION_EXPORTS_H
#define RETENTION_EXPORTS_H

#include "plan/rule.h"

extern char *exports_digest_sql(const Rule *rule);
extern bool exports_cover_related(const Rule *rule);
extern char *exports_rows_sql(const Rule *rule, const char *condition);
extern Rows *exports_sum_related(const Rule *rule, const List *patterns, Store *units,
								 bool by_version);
extern Store *exports_standing(const Rule *rule);

#endif
