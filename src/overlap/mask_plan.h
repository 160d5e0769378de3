/*
 * Narrowing a plan to the members that it removes whole.
 */
#ifndef RETENTION_MASK_PLAN_H
#define RETENTION_MASK_PLAN_H

#include "exec/work.h"
#include "overlap/member.h"

/* One routing column of the policy's table. */
typedef struct Routed
{
	Routing *routing;
	bool restricted; /* only the members in "allowed" may go */
	List *allowed;
	List *uncopied; /* due members that must stay, since no later source has them */
	List *going;	/* set by mask_plan_narrow(): the members that have due rows */
} Routed;

extern List *mask_plan_routings(const Rule *rule);
extern bool mask_plan_narrow(Work *work, PassPlan *plan, const List *columns);

#endif
