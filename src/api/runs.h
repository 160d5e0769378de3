/*
 * Runs that callers tell a policy about.
 */
#ifndef RETENTION_API_RUNS_H
#define RETENTION_API_RUNS_H

#include "plan/rule.h"

extern Rule *runs_open_policy(FunctionCallInfo fcinfo, const char *function);

#endif
