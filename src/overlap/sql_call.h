/*
 * What the entry points for overlaps and masks share.
 */
#ifndef RETENTION_SQL_CALL_H
#define RETENTION_SQL_CALL_H

#include "fmgr.h"

#include "overlap/member.h"

extern Routing *argument_routing(FunctionCallInfo fcinfo, const char *function);
extern List *argument_members(FunctionCallInfo fcinfo, int position);
extern int64 argument_wait(FunctionCallInfo fcinfo, int position);
extern void require_read_committed(const char *function);
extern void procedure_begin(FunctionCallInfo fcinfo, const char *procedure);

#endif
