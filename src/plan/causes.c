/*
 * The holds and keys for whose sake units stay.
 */
#include "postgres.h"

#include "plan/causes.h"
#include "plan/rule_sql.h"

/* The causes that are kept for each reason: one more than a pass's detail names. */
#define MAX_CAUSES 6

/* Add a Cause to the list, unless it is there already or its reason has MAX_CAUSES. */
List *
causes_add(List *causes, Reason reason, const char *name)
{
	Cause *cause;
	int count = 0;
	ListCell *cell;

	foreach(cell, causes)
	{
		cause = lfirst(cell);
		if (cause->reason == reason && (++count == MAX_CAUSES || strcmp(cause->name, name) == 0))
			return causes;
	}
	cause = palloc(sizeof(Cause));
	*cause = (Cause){reason, pstrdup(name)};
	return lappend(causes, cause);
}

/* The words that name a hold in a pass's detail.  The result lasts until the next call. */
const char *
cause_of_hold(int64 id)
{
	static char name[32];

	if (id == FOREVER_AS_HOLD)
		return "a forever override of another policy";
	snprintf(name, sizeof(name), "hold " INT64_FORMAT, id);
	return id != 0 ? name : "see retention_holds";
}

const char *
cause_of_flags(int64 flags)
{
	Assert((flags & FLAG_HELD) != 0);
	return cause_of_hold(flags >> FLAG_BITS);
}

const char *
cause_of_key(const char *name)
{
	return psprintf("foreign key \"%s\"", name);
}
