/*
 * Removing whole leaves.
 */
#ifndef RETENTION_LEAFDROP_H
#define RETENTION_LEAFDROP_H

#include "action/work.h"

typedef enum LeafOutcome
{
	LEAF_REMOVED,
	LEAF_STAYS,		   /* its expired rows are to be deleted */
	LEAF_LATER,		   /* it is to be left as it is by this pass */
	LEAF_PARENT_IN_USE /* and so are all the others */
} LeafOutcome;

extern bool leaves_are_detached(const Rule *rule);
extern LeafOutcome leaves_remove(Work *work, const List *candidates, const PassPlan *plan,
								 int64 unit_base, int *count);

#endif
