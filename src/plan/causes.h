/*
 * The holds and keys for whose sake units stay.
 */
#ifndef RETENTION_CAUSES_H
#define RETENTION_CAUSES_H

#include "plan/units.h"

typedef struct Cause
{
	Reason reason;
	const char *name;
} Cause;

extern List *causes_add(List *causes, Reason reason, const char *name);
extern const char *cause_of_hold(int64 id);
extern const char *cause_of_flags(int64 flags);
extern const char *cause_of_key(const char *name);

#endif
