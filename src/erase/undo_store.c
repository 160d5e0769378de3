/*
 * Erasing the person's rows from the undo store.
 */
#include "postgres.h"

#include "erase/erasure.h"
#include "plan/causes.h"
#include "undo/erase.h"

static UndoChoice
choose(const Chunk *chunk, int number, void *erasure)
{
	FoundKey key = place_stored_id(chunk->id, number);
	const Found *row = hash_search(((Erasure *) erasure)->found, &key, HASH_FIND, NULL);

	if (row == NULL)
		return UNDO_UNCHOSEN;
	return row->cause == NULL ? UNDO_ERASE : UNDO_KEEP;
}

static void
count(Oid relid, int64 rows, int64 hold, void *erasure)
{
	receipt_add(erasure, relid, hold == 0 ? FATE_ERASE : FATE_KEEP, rows,
				hold == 0 ? NULL : cause_of_hold(hold));
}

/* A dry run only counts them. */
void
undo_store_erase(Erasure *erasure)
{
	List *chunks = NIL;
	ListCell *cell;

	foreach(cell, erasure->places)
	{
		const Place *place = lfirst(cell);

		if (place->rows != NULL)
			chunks = list_concat(chunks, place->chunks);
	}
	undo_erase(chunks, &(UndoErasure){choose, count, erasure, erasure->request->dry_run});
}
