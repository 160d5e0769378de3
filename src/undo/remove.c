/*
 * Removing rows from the undo store for good.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "metadata/hold.h"
#include "metadata/private.h"
#include "undo/group.h"
#include "undo/undo.h"

#define BATCHES_AT_ONCE 100

/* A hold on any of its tables keeps all that a policy has stored, since units come back whole. */
static bool
is_kept(const char *name, Oid root)
{
	const Policy *policy = policy_find(name);
	List *holds = holds_in_force();
	ListCell *cell;

	if (policy != NULL && policy->relid == root && policy_why_inactive(policy) != NULL)
		return true;
	foreach(cell,
			holds == NIL
				? NIL
				: rows_oids(catalog_query("SELECT DISTINCT relation::oid FROM _retention.undo "
										  "WHERE policy = $1 AND policy_relation = $2",
										  "to", name, root),
							0))
	{
		if (holds_on(holds, lfirst_oid(cell)) != NIL)
			return true;
	}
	return false;
}

/* Delete some of what has had its time.  True if there may be more. */
bool
undo_expire(void)
{
	Rows *stores =
		catalog_query("SELECT DISTINCT policy, policy_relation::oid FROM _retention.undo "
					  "WHERE restorable_until < clock_timestamp() AND "
					  "NOT EXISTS (TABLE _retention.clock_doubt)",
					  "");
	bool more = false;

	for (int i = 0; i < stores->count; i++)
	{
		char *name = rows_text(stores, i, 0);
		Oid root = rows_oid(stores, i, 1);

		if (!chunks_lock(root, false) || is_kept(name, root))
			continue;
		more |= catalog_query(
					"DELETE FROM _retention.undo WHERE (pass_id, batch) IN (SELECT pass_id, batch "
					"FROM _retention.undo WHERE policy = $1 AND policy_relation = $2 GROUP BY 1, 2 "
					"HAVING max(restorable_until) < clock_timestamp() LIMIT $3)",
					"ton", name, root, BATCHES_AT_ONCE)
					->processed >= BATCHES_AT_ONCE;
	}
	return more;
}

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
