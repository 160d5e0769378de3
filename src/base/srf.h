/*
 * Arguments and results of SQL-callable functions.
 */
#ifndef RETENTION_SRF_H
#define RETENTION_SRF_H

#include "fmgr.h"

extern int argument_position(FunctionCallInfo fcinfo, const char *name);
extern void argument_require(FunctionCallInfo fcinfo, int position, const char *name);
extern char *argument_text(FunctionCallInfo fcinfo, int position);
extern char *argument_trimmed_text(FunctionCallInfo fcinfo, int position);
extern char *argument_required_text(FunctionCallInfo fcinfo, int position, const char *name);
extern bool argument_flag(FunctionCallInfo fcinfo, int position, const char *name);
extern int argument_array(FunctionCallInfo fcinfo, int position, const char *name, Datum **items,
						  bool **nulls);
extern bool call_may_commit(FunctionCallInfo fcinfo);
extern Datum result_record(FunctionCallInfo fcinfo, Datum *values, bool *nulls);

extern void srf_begin(FunctionCallInfo fcinfo);
extern void srf_put(FunctionCallInfo fcinfo, Datum *values, bool *nulls);

#endif
