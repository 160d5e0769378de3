/*
 * Erasing chosen rows from the undo store.
 */
#ifndef RETENTION_UNDO_ERASE_H
#define RETENTION_UNDO_ERASE_H

#include "metadata/undo_chunk.h"

typedef enum UndoChoice
{
	UNDO_UNCHOSEN, /* it goes only if all the rows that it went with do */
	UNDO_ERASE,
	UNDO_KEEP
} UndoChoice;

typedef struct UndoErasure
{
	UndoChoice (*choose)(const Chunk *chunk, int row, void *arg);
	/* Rows have gone; or, unless "hold" is 0, unchosen ones have stayed for it. */
	void (*count)(Oid relid, int64 rows, int64 hold, void *arg);
	void *arg;
	bool dry_run;
} UndoErasure;

extern void undo_erase(const List *chunks, const UndoErasure *erasure);

#endif
