/*
 * The type retention_period: an interval that is safe to purge by.
 */
#ifndef RETENTION_PERIOD_H
#define RETENTION_PERIOD_H

#include "datatype/timestamp.h"

extern Interval *period_parse(const char *typed);
extern void period_check(const Interval *period);
extern char *period_text(const Interval *period);
extern bool period_equal(const Interval *a, const Interval *b);
extern TimestampTz period_before(TimestampTz time, const Interval *period);
extern TimestampTz period_after(TimestampTz time, const Interval *period);

#endif
