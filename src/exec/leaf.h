/*
 * Removing whole leaves.
 */
#ifndef RETENTION_LEAF_H
#define RETENTION_LEAF_H

#include "exec/work.h"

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
