/*
 * The foreign keys of other servers, where they would reach rows that must stay.
 *
 * Their rows cannot be followed from here, so a pass is refused wherever a key's action could
 * delete rows of the policy's own table, or touch those of a table that has a hold.
 */
#include "postgres.h"

#include "foreign/foreign.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "exec/shard/cascade_guard.h"
#include "exec/shard/remote_keys.h"
#include "metadata/hold.h"
#include "metadata/locks.h"
#include "metadata/private.h"

#define DETAIL_UNSEEN "A pass cannot follow a cascade on another server."

static char *
danger(const Cascade *cascade, Oid relid)
{
	return psprintf("foreign key \"%s\" on server \"%s\" could %s rows of %s", cascade->key,
					GetForeignServer(cascade->server)->servername,
					cascade->deletes ? "delete" : "change", sql_relation(relid));
}

/* Ask the policy's servers, as its owner.  Refuses a cascade into its own table. */
List *
remote_cascades(const Rule *rule)
{
	List *heaps = heaps_foreign(rule->heaps);
	List *servers = NIL;
	List *cascades = NIL;
	ListCell *cell;

	foreach(cell, heaps)
		servers = list_append_unique_oid(servers, GetForeignTable(lfirst_oid(cell))->serverid);
	foreach(cell, servers)
		cascades = list_concat(cascades, remote_cascades_on(rule, lfirst_oid(cell)));
	foreach(cell, heaps)
	{
		const Cascade *cascade = remote_cascade_to(cascades, lfirst_oid(cell));

		if (cascade != NULL && cascade->deletes)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("%s that must stay", danger(cascade, lfirst_oid(cell))),
					errdetail(DETAIL_UNSEEN),
					errhint("Add the policy on the server that has the rows."));
	}
	return cascades;
}

/* Before a batch reads the holds.  A foreign table may have been created since the last. */
void
remote_cascades_lock(const List *cascades)
{
	List *roots = NIL;
	ListCell *cell;

	if (cascades == NIL)
		return;
	foreach(cell, rows_oids(catalog_query("SELECT ftrelid FROM pg_foreign_table", ""), 0))
	{
		if (remote_cascade_to(cascades, lfirst_oid(cell)) != NULL)
			roots = lock_roots(roots, lfirst_oid(cell));
	}
	list_sort(roots, list_oid_cmp);
	lock_against_holds(roots);
}

void
remote_cascades_check(const List *cascades, const List *holds)
{
	ListCell *cell;
	ListCell *heap;

	foreach(cell, cascades != NIL ? holds : NIL)
	{
		const Hold *hold = lfirst(cell);

		foreach(heap, heaps_foreign(relation_heaps(hold->relid)))
		{
			const Cascade *cascade = remote_cascade_to(cascades, lfirst_oid(heap));

			if (cascade != NULL)
				ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("%s, which is under hold " INT64_FORMAT,
							   danger(cascade, lfirst_oid(heap)), hold->id),
						errdetail(DETAIL_UNSEEN),
						errhint("Put the policy and the hold on the server that has the rows."));
		}
	}
}
