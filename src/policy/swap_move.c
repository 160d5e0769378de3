/*
 * Moving a policy to the table that has taken its table's name.
 */
#include "postgres.h"

#include "base/relation.h"
#include "metadata/private.h"
#include "metadata/related.h"
#include "metadata/run.h"
#include "metadata/undo_follow.h"
#include "metadata/write_triggers.h"
#include "plan/swap.h"
#include "policy/swap_move.h"

/* The table that has the name in a fingerprint's "entry" now. */
#define ENTRY_TABLE "to_regclass(substr(entry, strpos(entry, '=') + 1))"

/* Give a related table's stored rows to the table that has its name, if the caller owns both. */
void
swap_move_stored(const Policy *policy, Oid related)
{
	Oid to = swap_successor(policy, related);

	if (OidIsValid(to) && relation_is_callers(to) && relation_is_callers(related))
		undo_follow_swap(policy->name, related, to);
}

static void
move_related(const Policy *policy, Oid from)
{
	Oid to = swap_successor(policy, from);

	if (OidIsValid(to))
		catalog_query("UPDATE _retention.related SET "
					  "relation = CASE relation::oid WHEN $2 THEN $3 ELSE relation::oid END, "
					  "via = CASE via::oid WHEN $2 THEN $3 ELSE via::oid END, "
					  "move_to = CASE move_to::oid WHEN $2 THEN $3 ELSE move_to::oid END "
					  "WHERE policy = $1",
					  "too", policy->name, from, to);
}

/*
 * Its related tables follow their names too.  The caller holds lock_policy_name(), and goes on to
 * approve and store the policy.
 */
void
swap_move_policy(Policy *policy, Oid relid)
{
	Oid old = policy->relid;
	ListCell *cell;

	relation_require_owner(old);
	foreach(cell, related_load(policy->name))
	{
		swap_move_stored(policy, ((Related *) lfirst(cell))->relid);
		move_related(policy, ((Related *) lfirst(cell))->relid);
		move_related(policy, ((Related *) lfirst(cell))->move_to);
	}
	undo_follow_swap(policy->name, old, relid);
	policy->relid = relid;
	policy->owner = relation_owner(relid);
	policy->revision++;
	runs_stop_purges(policy->name, NULL);
	catalog_query("UPDATE _retention.policy SET relation = $2 WHERE name = $1", "to", policy->name,
				  relid);
	write_triggers_remove(old);
}

/*
 * Dropping the backup after a swap must not silently end the retention of the table in use.  Its
 * policies pass to that table, unless it has one already, and stay broken there until someone
 * confirms them.
 */
void
swap_keep_policies(const List *dropped)
{
	Rows *kept = catalog_query(
		"UPDATE _retention.policy SET relation = s.successor FROM ("
		"SELECT DISTINCT ON (1) b.policy, c.oid FROM _retention.policy p, _retention.policy_binding b, "
		"unnest(b.fingerprint) WITH ORDINALITY e (entry, place), pg_class c "
		"WHERE p.relation::oid = ANY ($1) AND p.action <> 'drop' AND b.policy = p.name AND "
		"c.oid = CASE WHEN starts_with(entry, '" OWN_NAME_LABEL "#') THEN " ENTRY_TABLE " END AND "
		"c.relkind IN ('r', 'p', 'f') AND c.relowner = p.owner::oid AND "
		"NOT EXISTS (SELECT FROM _retention.policy own WHERE own.relation::oid = c.oid) "
		"ORDER BY 1, place) s (policy, successor) WHERE name = s.policy "
		"RETURNING name, s.successor::regclass::text",
		"O", dropped);

	for (int i = 0; i < kept->count; i++)
		ereport(WARNING,
				errmsg("retention policy \"%s\" is now on %s, which has taken its table's name",
					   rows_text(kept, i, 0), rows_text(kept, i, 1)),
				errhint("It is broken until you add it again, or remove it."));
	if (kept->count > 0)
		catalog_announce_change();
}
