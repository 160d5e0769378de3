/*
 * Erasing chosen rows from the undo store.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "metadata/private.h"
#include "undo/erase.h"
#include "undo/group.h"

static int64
erase_from_group(UndoGroup *group, Oid relid, const List *tables, const char *condition)
{
	int64 count = 0;
	ListCell *cell;

	group_read_all(group);
	foreach(cell, group->parts)
	{
		Part *part = lfirst(cell);

		if (list_member_oid(tables, part->like->relid) && !chunk_has_references(part->like))
			units_pick(group, part, relid, condition);
	}
	if (group->units == NULL)
		return 0;
	for (int row = 0; row < group->count; row++)
		count += group->units[row] != NOT_PICKED;
	if (count == 0)
		return 0;
	units_gather(group);
	for (int row = 0; row < group->count; row++)
		group->taken[row] = group->units[row] != NOT_PICKED;
	group_remove_taken(group);
	return count;
}

/*
 * Delete the table's stored rows that meet a condition on "t", whichever policy purged them, and
 * the rows and references that went with them.  Returns the number of the former.  The condition
 * runs as the current role.  The caller has checked rights and holds, and has a snapshot active.
 */
int64
undo_erase(Oid relid, const char *condition)
{
	char *bounds;
	List *tables = tables_storing(relid, &bounds);
	Rows *batches = catalog_query("SELECT DISTINCT policy_relation::oid, pass_id, batch FROM "
								  "_retention.undo WHERE relation = ANY ($1) ORDER BY 1, 2, 3",
								  "O", tables);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "retention erase", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	int64 count = 0;

	Assert(condition != NULL);
	for (int i = 0; i < batches->count; i++)
	{
		UndoGroup *group;

		(void) chunks_lock(rows_oid(batches, i, 0), true);
		group = group_open(chunks_of_batch(rows_int(batches, i, 1), rows_int(batches, i, 2)),
						   (Surroundings){NULL, "UTC"});
		count += erase_from_group(group, relid, tables, sql_and(bounds, condition));
		group_close(group);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return count;
}
