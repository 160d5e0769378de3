/*
 * The parts of a rule as SQL, over a row "t" of the policy's table.
 */
#ifndef RETENTION_RULE_SQL_H
#define RETENTION_RULE_SQL_H

#include "plan/rule.h"

/* What a query reports of a row or a partition, as bits of one integer. */
#define FLAG_KEPT 0x01
#define FLAG_HELD 0x02
#define FLAG_AT_TARGET 0x04
#define FLAG_EXPORTED 0x08
#define FLAG_REWRITTEN 0x10 /* it has changed since it was judged */

/* Conditions are NULL where they do not apply. */
extern char *terms_scope(const Rule *rule);
extern char *terms_scope_and(const Rule *rule, const char *condition);
extern char *terms_kept(const Rule *rule);
extern char *terms_held(const Rule *rule);

extern char *terms_fetched_rows(const Rule *rule, const char *condition);

extern char *terms_time(const Rule *rule);
extern bool terms_time_is_ordered(const Rule *rule);
extern char *terms_undated(const Rule *rule);
extern char *terms_finite_epoch(const Rule *rule);
extern char *terms_time_bound(const Rule *rule, TimestampTz cutoff);
extern char *terms_expired(const Rule *rule, TimestampTz cutoff);
extern char *terms_goes(const Rule *rule);

extern char *terms_flag(const char *flags, const char *condition, int flag);
extern char *terms_keep_flags(const Rule *rule);
extern char *terms_key_object(const List *columns, const List *values);

#endif
