/*
 * Removing whole leaves.
 */
#ifndef RETENTION_LEAF_H
#define RETENTION_LEAF_H

#include "exec/work.h"

/* What a pass remembers from one leaf to the next.  Starts as zeros. */
typedef struct LeafProgress
{
	int64 removed;
	int halvings; /* of the leaves that a plan judges at once, since some did not go */
	bool singly;  /* dropping several at once has failed */
} LeafProgress;

extern void leaves_note_stuck(Work *work, const Leaves *leaves);
extern void leaves_remove_next(Work *work, LeafProgress *progress, Leaves *leaves, PassPlan *plan,
							   int64 unit_base);

#endif
