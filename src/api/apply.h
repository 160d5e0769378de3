/*
 * Checks shared by the calls that start a pass.
 */
#ifndef RETENTION_APPLY_H
#define RETENTION_APPLY_H

#include "fmgr.h"

#include "pass/pass.h"

extern TimestampTz argument_as_of(FunctionCallInfo fcinfo, int position);
extern void require_real_pass(const PassRequest *request);

#endif
