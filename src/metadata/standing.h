/*
 * What holds a policy back: a restore, a clock that has jumped, or the wait after a change.  The
 * view _retention.standing has the definitions.
 */
#ifndef RETENTION_STANDING_H
#define RETENTION_STANDING_H

#include "metadata/passes.h"

extern TimestampTz standing_start_wait(const char *policy);
extern void standing_wait_until(const char *policy, TimestampTz until);
extern TimestampTz standing_grace_end(void);
extern const char *standing_why_waiting(const Policy *policy);
extern const char *standing_why_stopped(const Policy *policy, TimestampTz now);

extern void standing_note_change(const char *policy);
extern void standing_note_pass(const PassRecord *pass);
extern void standing_set_paused_with_all(const char *policy, bool with_all);
extern void standing_confirm(const char *policy);
extern void standing_end_wait(const char *policy);
extern void standing_settle(const char *policy);
extern bool standing_allows_pruning(void);
extern void standing_warn_of_clock(const char *policy);

#endif
