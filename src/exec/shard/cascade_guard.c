/*
 * Refusing a pass where the foreign keys or triggers of another server could reach rows that must
 * stay.
 *
 * We cannot see from here which rows they change.  So a pass is refused if a key's action could
 * delete rows of a table that has a policy, or change rows of a table that has a hold.  A trigger
 * or rule is assumed to reach every table of its server.
 */
#include "postgres.h"

#include "foreign/foreign.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "exec/shard/cascade_guard.h"
#include "exec/shard/remote_keys.h"
#include "exec/shard/remote_query.h"
#include "metadata/hold.h"
#include "metadata/locks.h"
#include "metadata/private.h"
#include "plan/other_policies.h"

#define DETAIL_UNSEEN                                                                              \
	"A pass cannot see which rows a cascade, trigger or rule changes on another server."

static char *
cascade_danger(const RemoteEffects *effects, const Cascade *cascade, Oid relid)
{
	return psprintf("foreign key \"%s\" on server \"%s\" could %s rows of %s", cascade->key,
					GetForeignServer(effects->server)->servername,
					cascade->deletes ? "delete" : "change", sql_relation(relid));
}

/* Is this another name for the remote table of one of the policy's foreign tables? */
static char *
alias_danger(const RemoteEffects *effects, Oid relid)
{
	ListCell *cell;

	foreach(cell, list_member_oid(effects->heaps, relid) ? NIL : effects->heaps)
	{
		Oid heap = lfirst_oid(cell);

		if (remote_server_of(heap) == effects->server &&
			strcmp(remote_table_name(heap), remote_table_name(relid)) == 0)
			return psprintf("%s has the same remote rows as %s", sql_relation(heap),
							sql_relation(relid));
	}
	return NULL;
}

/* Describe how the pass could change rows of this table unseen.  NULL if it could not. */
static char *
danger(const List *all, Oid relid)
{
	/* The table is not locked.  If it has been dropped, it has no server. */
	const RemoteEffects *effects = remote_effects_on(all, remote_server_of(relid));
	const Cascade *cascade = effects != NULL ? remote_cascade_to(effects, relid) : NULL;

	if (cascade != NULL)
		return cascade_danger(effects, cascade, relid);
	if (effects == NULL)
		return NULL;
	if (effects->triggers == NIL)
		return alias_danger(effects, relid);
	return psprintf("%s could change rows of %s",
					((RemoteTrigger *) linitial(effects->triggers))->label, sql_relation(relid));
}

static List *
all_foreign_tables(void)
{
	return rows_oids(catalog_query("SELECT ftrelid FROM pg_foreign_table", ""), 0);
}

static void
check_other_policies(const Rule *rule, const List *all)
{
	ListCell *cell;

	foreach(cell, all_foreign_tables())
	{
		Oid heap = lfirst_oid(cell);
		const RemoteEffects *effects = remote_effects_on(all, remote_server_of(heap));
		const Cascade *cascade = effects != NULL ? remote_cascade_to(effects, heap) : NULL;
		const char *policy =
			cascade != NULL && cascade->deletes ? other_policy_of(rule, heap) : NULL;

		if (policy != NULL)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("%s, which has the policy \"%s\"",
						   cascade_danger(effects, cascade, heap), policy),
					errdetail(DETAIL_UNSEEN),
					errhint("Add both policies on the server that has the rows."));
	}
}

/*
 * Read the RemoteEffects of each of the policy's servers, and fail if a key could cascade into a
 * table that has a policy, this one or another.  Call this as the owner, after remote_reach().
 */
List *
remote_cascades(const Rule *rule)
{
	List *all = NIL;
	ListCell *cell;

	foreach(cell, remote_one_per_server(rule->heaps))
		all = lappend(all, remote_effects_read(rule, lfirst_oid(cell)));
	foreach(cell, heaps_foreign(rule->heaps))
	{
		Oid heap = lfirst_oid(cell);
		const RemoteEffects *effects = remote_effects_on(all, remote_server_of(heap));
		const Cascade *cascade = remote_cascade_to(effects, heap);

		if (cascade != NULL && cascade->deletes)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("%s that must stay", cascade_danger(effects, cascade, heap)),
					errdetail(DETAIL_UNSEEN),
					errhint("Add the policy on the server that has the rows."));
	}
	check_other_policies(rule, all);
	return all;
}

/*
 * Has a server gained or changed a foreign key, trigger, rule or partition since it was asked?  Its
 * catalogs are read under the batch's snapshot, so what commits during a batch shows in the next.
 */
bool
remote_cascades_outdated(const List *effects)
{
	ListCell *cell;

	foreach(cell, effects)
	{
		if (remote_effects_outdated(lfirst(cell)))
			return true;
	}
	return false;
}

/* The names of the tables whose rows a purge may delete through foreign keys. */
List *
remote_cascade_targets(const List *effects)
{
	List *names = NIL;
	ListCell *server;
	ListCell *cell;

	foreach(server, effects)
	{
		foreach(cell, ((RemoteEffects *) lfirst(server))->targets)
			names = lappend(names, ((CascadeTarget *) lfirst(cell))->name);
	}
	return names;
}

/*
 * Keep new holds off the foreign tables that the pass could affect.  Each batch must call this
 * before it reads the holds, since a foreign table may have been created after the last batch.
 */
void
remote_cascades_lock(const List *effects)
{
	List *roots = NIL;
	ListCell *cell;

	foreach(cell, all_foreign_tables())
	{
		if (danger(effects, lfirst_oid(cell)) != NULL)
			roots = lock_roots(roots, lfirst_oid(cell));
	}
	list_sort(roots, list_oid_cmp);
	lock_against_holds(roots);
}

/* Refuse the pass if what it sets off could touch a table that has one of these holds. */
void
remote_cascades_check(const List *effects, const List *holds)
{
	ListCell *cell;
	ListCell *heap;

	foreach(cell, holds)
	{
		const Hold *hold = lfirst(cell);

		foreach(heap, heaps_foreign(relation_heaps(hold->relid)))
		{
			const char *why = danger(effects, lfirst_oid(heap));

			if (why != NULL)
				ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("%s, which is under hold " INT64_FORMAT, why, hold->id),
						errdetail(DETAIL_UNSEEN),
						errhint("Put the policy and the hold on the server that has the rows."));
		}
	}
}
