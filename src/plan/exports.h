/*
 * Whether a partition still is what was exported.
 */
#ifndef RETENTION_EXPORTS_H
#define RETENTION_EXPORTS_H

#include "plan/related_rows.h"

#define WEIGHT_UNKNOWN (-1)

extern char *exports_digest_sql(const Rule *rule);
extern bool exports_cover_related(const Rule *rule);
extern int64 exports_weigh_slice(const Rule *rule, const RelatedRows *reach, int taken);
extern char *exports_rows_sql(const Rule *rule, const char *condition);
extern Rows *exports_sum_related(const Rule *rule, const List *patterns, Store *units,
								 bool by_version);
extern Store *exports_standing(const Rule *rule);

#endif
