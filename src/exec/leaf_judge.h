/*
 * Deciding whether a leaf may go whole, and counting its rows.
 */
#ifndef RETENTION_LEAF_JUDGE_H
#define RETENTION_LEAF_JUDGE_H

#include "exec/work.h"

/* Up to this size, a leaf is quickly read by one process. */
#define MAX_SCANNED_BLOCKS 8192

/* A leaf that is to be removed, and what has been found of it. */
typedef struct Removal
{
	Work *work;
	const Leaf *leaf;
	const PassPlan *plan; /* NULL if a row's own columns decide */
	int64 unit_base;
	int64 number; /* of the leaves that the pass has removed before it */
	char *name;
	List *heaps;
	const char *only; /* if it stands for several leaves: their rows "t" among those of "name" */

	int64 rows;
	bool goes;
	bool over_limit;
	bool splits;	  /* a partition has rows in other leaves too */
	Bitmapset *whole; /* the numbers of the partitions that lie in it alone */
} Removal;

extern bool leaf_lock(Removal *removal);
extern void leaf_judge(void *arg);
extern bool leaf_judge_together(Removal *first, const List *members);

#endif
