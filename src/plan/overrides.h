/*
 * The values that single datasets have of their own, by call or from a query.
 */
#ifndef RETENTION_OVERRIDES_H
#define RETENTION_OVERRIDES_H

#include "base/statement.h"
#include "plan/rule.h"

/* The columns of overrides_resolve().  NULL inherits. */
enum
{
	OVERRIDE_KEEP_LAST,
	OVERRIDE_CUTOFF,
	OVERRIDE_FOREVER,
	OVERRIDE_UNREADABLE,
	OVERRIDE_QUERIED, /* overrides_from gives it a period, readable or not */
	OVERRIDE_KEYS
};

extern void overrides_bind(Rule *rule);
extern Store *overrides_resolve(const Rule *rule);

#endif
