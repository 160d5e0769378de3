/*
 * Runs that callers tell a policy about.
 */
#ifndef RETENTION_API_RUNS_H
#define RETENTION_API_RUNS_H

#include "plan/rule.h"

extern Rule *runs_open_policy(FunctionCallInfo fcinfo, const char *function);
extern List *runs_key_values(const List *columns, const char *key);
extern char *runs_match_sql(const List *columns, const List *values);

#endif
