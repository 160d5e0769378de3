/*
 * Checking a new policy's time against its table's values and the caller's zone.
 */
#ifndef RETENTION_TIME_CHECK_H
#define RETENTION_TIME_CHECK_H

#include "plan/rule.h"

extern void time_check_epoch(const Rule *rule);
extern bool time_check_wants_utc(const Rule *rule);
extern char *time_check_sample(const Rule *rule);
extern bool time_lacks_zone(const Policy *policy);

#endif
