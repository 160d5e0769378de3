/*
 * Deleting from the undo store what has been there for longer than undo_for.
 */
#include "postgres.h"

#include "metadata/hold.h"
#include "metadata/policy.h"
#include "metadata/private.h"
#include "metadata/undo_chunk.h"

#define BATCHES_AT_ONCE 100

/*
 * Must the policy's store outlive restorable_until?  It must while the policy is inactive, or a
 * hold is on any of its tables.  One hold keeps all of it, since units are restored whole.
 */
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

/* Delete some of the batches whose restorable_until has passed.  True if there may be more. */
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
