/*
 * How many periods overrides_from gave at a policy's last complete pass.
 */
#ifndef RETENTION_PERIOD_COUNT_H
#define RETENTION_PERIOD_COUNT_H

extern char *period_count_shortfall(const char *policy, int64 count);
extern void period_count_save(const char *policy, int64 count);
extern bool period_count_accept(const char *policy);

#endif
