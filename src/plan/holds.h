/*
 * Holds as SQL.
 */
#ifndef RETENTION_HOLDS_H
#define RETENTION_HOLDS_H

#include "metadata/hold.h"
#include "plan/rule.h"

typedef struct HoldTest
{
	const Hold *hold;
	const Expression *condition;
} HoldTest;

extern Expression *hold_bind_condition(const Hold *hold, TimestampTz as_of);
extern Expression *hold_try_to_bind(const Hold *hold, TimestampTz as_of);
extern bool hold_is_unchanged(const Hold *hold, const Expression *condition);
extern char *holds_bind(Rule *rule, const List *holds, Oid relid, List **tests, char **held_by);
extern List *holds_find_failing(const List *tests);

#endif
