/*
 * Whether a partition still is what was exported.
 */
#ifndef RETENTION_EXPORTS_H
#define RETENTION_EXPORTS_H

#include "plan/rule.h"

extern char *exports_digest_sql(const Rule *rule);
extern Store *exports_standing(const Rule *rule);

#endif
