/*
 * Which errors keep a unit, and which fail the pass.
 */
#ifndef RETENTION_REFUSAL_H
#define RETENTION_REFUSAL_H

#include "exec/work.h"

extern Reason refusal_reason(const Rule *rule, ErrorData *error);
extern void refusal_record(Work *work, Reason reason, ErrorData *error);
extern char *refusal_of_drop(Work *work, ErrorData *error);
extern void refusal_record_skip(Work *work, const Table *table);
extern void refusal_check_pass(const Work *work);

#endif
