/*
 * Erasing chosen rows from the undo store.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "base/sqltext.h"
#include "metadata/hold.h"
#include "undo/erase.h"
#include "undo/group.h"

static bool
has_chosen_rows(const Chunk *chunk, const UndoErasure *erasure)
{
	for (int row = 0; row < chunk->count; row++)
	{
		if (erasure->choose(chunk, row, erasure->arg) == UNDO_ERASE)
			return true;
	}
	return false;
}

/*
 * Decide which of the chunk's taken rows are really erased, and count them.  A row that was not
 * chosen itself, but only follows a chosen one, has not been tested against the conditions of its
 * table's holds.  So it stays if the table has any hold.
 */
static void
settle_chunk(UndoGroup *group, const Chunk *chunk, const UndoErasure *erasure)
{
	List *holds = holds_of(chunk->relid);
	bool *taken = group->taken + chunk->first;
	int64 gone = 0;
	int64 held = 0;

	for (int row = 0; row < chunk->count; row++)
	{
		UndoChoice choice = taken[row] ? erasure->choose(chunk, row, erasure->arg) : UNDO_KEEP;

		taken[row] = choice == UNDO_ERASE || (choice == UNDO_UNCHOSEN && holds == NIL);
		gone += taken[row];
		held += choice == UNDO_UNCHOSEN && holds != NIL;
	}
	if (gone > 0)
		erasure->count(chunk->relid, gone, 0, erasure->arg);
	if (held > 0)
		erasure->count(chunk->relid, held, ((Hold *) linitial(holds))->id, erasure->arg);
}

static void
erase_from_batch(List *chunks, const UndoErasure *erasure)
{
	UndoGroup *group = group_open(chunks, (Surroundings){search_path_extend(NULL), "UTC"});
	ListCell *cell;

	group_read_all(group);
	foreach(cell, chunks)
	{
		const Chunk *chunk = lfirst(cell);

		for (int row = 0; row < chunk->count; row++)
			group->taken[chunk->first + row] =
				erasure->choose(chunk, row, erasure->arg) == UNDO_ERASE;
	}
	units_take_orphans(group);
	foreach(cell, chunks)
	{
		if (!chunk_has_references(lfirst(cell)))
			settle_chunk(group, lfirst(cell), erasure);
	}
	if (!erasure->dry_run)
		group_remove_taken(group);
	group_close(group);
}

/*
 * Delete the chosen rows of these chunks, and the stored rows and references that were purged only
 * because of them.  The caller has checked rights and holds, holds chunks_lock(), and has an active
 * snapshot.
 */
void
undo_erase(const List *chunks, const UndoErasure *erasure)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "retention erase", ALLOCSET_DEFAULT_SIZES);
	List *done = NIL;
	ListCell *cell;

	foreach(cell, chunks)
	{
		const Chunk *chunk = lfirst(cell);
		char *batch = psprintf(INT64_FORMAT " " INT64_FORMAT, chunk->pass_id, chunk->batch);
		MemoryContext caller;

		if (!has_chosen_rows(chunk, erasure) || strings_contain(done, batch))
			continue;
		done = lappend(done, batch);
		caller = MemoryContextSwitchTo(scratch);
		erase_from_batch(chunks_of_batch(chunk->pass_id, chunk->batch), erasure);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
}
