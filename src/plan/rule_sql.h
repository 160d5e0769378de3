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
#define FLAG_REWRITTEN 0x10	 /* it has changed since it was judged */
#define FLAG_OVERRIDDEN 0x20 /* its dataset's override has changed since the plan */
#define FLAG_UNMET 0x40		 /* expire_if is not true for it, or for one of its rows */

/* With FLAG_HELD, the higher bits are the id of a hold; 0 if the id is too large. */
#define FLAG_BITS 7
#define FOREVER_AS_HOLD (PG_INT32_MAX >> FLAG_BITS) /* stands for another policy's override */
#define MAX_NAMED_HOLD (FOREVER_AS_HOLD - 1)
#define flags_say_forever(flags) ((flags) >> FLAG_BITS == FOREVER_AS_HOLD)

/* Conditions are NULL where they do not apply. */
extern char *rule_sql_scope(const Rule *rule);
extern char *rule_sql_scope_and(const Rule *rule, const char *condition);
extern char *rule_sql_kept(const Rule *rule);
extern char *rule_sql_unmet(const Rule *rule);
extern char *rule_sql_scope_met(const Rule *rule);
extern char *rule_sql_held(const Rule *rule);

extern char *rule_sql_fetched_rows(const Rule *rule, const char *condition);

/* In time_sql.c. */
extern char *rule_sql_time(const Rule *rule);
extern char *rule_sql_known_time(const Rule *rule);
extern bool rule_sql_time_is_ordered(const Rule *rule);
extern bool rule_sql_time_is_indexable(const Rule *rule);
extern char *rule_sql_value_is_dated(const Rule *rule, const char *value);
extern char *rule_sql_dated(const Rule *rule);
extern char *rule_sql_undated(const Rule *rule);
extern char *rule_sql_after(const Rule *rule, TimestampTz time);
extern char *rule_sql_far_future(const Rule *rule);
extern char *rule_sql_uuid_side(const Rule *rule, TimestampTz time, bool after);
extern char *rule_sql_time_bound(const Rule *rule, TimestampTz cutoff);
extern char *rule_sql_expired(const Rule *rule, TimestampTz cutoff);
extern char *rule_sql_ranked(const Rule *rule);

extern char *rule_sql_goes(const Rule *rule);
extern char *rule_sql_goes_by(const Rule *rule, TimestampTz cutoff);
extern char *rule_sql_due_but_held(const Rule *rule, TimestampTz cutoff);

extern char *rule_sql_flag(const char *flags, const char *condition, int flag);
extern char *rule_sql_held_flag(const Rule *rule, const char *flags);
extern char *rule_sql_keep_flags(const Rule *rule);
extern char *rule_sql_merge_flags(const char *flags);
extern char *rule_sql_key_object(const List *columns, const List *values);

#endif
