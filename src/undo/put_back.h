/*
 * The statements that put stored rows back.
 */
#ifndef RETENTION_UNDO_PUT_BACK_H
#define RETENTION_UNDO_PUT_BACK_H

#include "undo/group.h"

typedef struct PutBack
{
	const UndoGroup *group;
	Store **rows;	/* some of each part's, by its place in the group */
	bool checked;	/* users' triggers or rules may run */
	int64 *written; /* the result, by part */
} PutBack;

extern void put_back(void *arg);

#endif
