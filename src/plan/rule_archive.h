/*
 * What archive_set makes of a row.
 */
#ifndef RETENTION_RULE_ARCHIVE_H
#define RETENTION_RULE_ARCHIVE_H

#include "plan/rule.h"

extern void rule_bind_archive(Rule *rule);
extern void rule_check_archive(const Rule *rule);
extern bool rule_archives_keys(const Rule *rule);
extern bool rule_ends_runs(const Rule *rule);
extern bool rule_archives_by_key(const Rule *rule);
extern bool rule_target_includes(const Rule *rule, const Assignment *assignment);
extern char *rule_new_value_sql(const Assignment *assignment);
extern char *rule_at_target_sql(const Rule *rule);
extern char *rule_arrived_sql(const Rule *rule);
extern char *rule_target_key_sql(const Rule *rule);
extern char *rule_bad_target_sql(const Rule *rule);

#endif
