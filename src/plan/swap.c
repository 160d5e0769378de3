/*
 * Noticing that another table has taken the name of one that a policy uses.
 *
 * After a copy and a swap by rename, the policy would go on purging the backup.  So its fingerprint
 * has the names that its tables had when it was approved.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/sqltext.h"
#include "metadata/private.h"
#include "metadata/related.h"
#include "plan/swap.h"

/* Its own table first, then the related ones and the targets of a move. */
static List *
tables_in_use(const Policy *policy)
{
	List *relids = list_make1_oid(policy->relid);
	ListCell *cell;

	if (policy_has(policy, OPT_MOVE_TO))
		relids = lappend_oid(relids, DatumGetObjectId(policy->options[OPT_MOVE_TO].value));
	foreach(cell, related_load(policy->name))
	{
		const Related *related = lfirst(cell);

		relids = list_append_unique_oid(lappend_oid(relids, related->relid), related->move_to);
	}
	return relids;
}

/* NULL if there is none. */
static char *
find_entry(const Policy *policy, const List *fingerprint, Oid relid)
{
	char *label =
		relid == policy->relid ? OWN_NAME_LABEL "#" : psprintf("name of table#%u=", relid);
	ListCell *cell;

	foreach(cell, fingerprint)
	{
		if (strncmp(lfirst(cell), label, strlen(label)) == 0)
			return lfirst(cell);
	}
	return NULL;
}

/* Entries for the policy's fingerprint: those among "known", and else the names as they are now. */
List *
swap_names(const Policy *policy, const List *known)
{
	List *entries = NIL;
	ListCell *cell;

	foreach(cell, tables_in_use(policy))
	{
		Oid relid = lfirst_oid(cell);
		char *entry = find_entry(policy, known, relid);

		if (entry == NULL && get_rel_name(relid) != NULL)
			entry = psprintf("%s#%u=%s", relid == policy->relid ? OWN_NAME_LABEL : "name of table",
							 relid, sql_relation(relid));
		if (entry != NULL)
			entries = lappend(entries, entry);
	}
	return entries;
}

/*
 * The table that has taken the name of "relid", or InvalidOid.  Where the policy's table was
 * dropped after that, the policy is on the new table already, and this is that table.
 */
Oid
swap_successor(const Policy *policy, Oid relid)
{
	const char *entry = find_entry(policy, policy->fingerprint, relid);
	const char *name = entry != NULL ? strchr(entry, '=') + 1 : NULL;
	Oid named = entry != NULL ? atooid(strchr(entry, '#') + 1) : relid;

	/* Version 1.0 stored no schema. */
	if (entry == NULL && relid == policy->relid && !policy->restored && !policy_is_ttl(policy))
		name = quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)),
										  policy->table_name);
	if (name == NULL || get_rel_name(relid) == NULL ||
		(named == relid && strcmp(name, sql_relation(relid)) == 0))
		return InvalidOid;
	return rows_oid(catalog_query("SELECT min(oid) FROM pg_class WHERE oid = to_regclass($1) AND "
								  "oid <> $2 AND relkind IN ('r', 'p', 'f')",
								  "to", name, named),
					0, 0);
}

/* Why the policy is broken, and what to do; or NULL. */
char *
swap_problem(const Policy *policy)
{
	ListCell *cell;

	foreach(cell, tables_in_use(policy))
	{
		Oid relid = lfirst_oid(cell);
		Oid successor = swap_successor(policy, relid);

		if (successor == relid && OidIsValid(relid))
			return psprintf("its table was dropped after %s had taken the name; add the policy "
							"again to confirm the new table",
							sql_relation(relid));
		if (OidIsValid(successor))
			return psprintf("%s has taken the name of its table, which is now %s; %s, or alter the "
							"policy to confirm the old one",
							sql_relation(successor), sql_relation(relid),
							relid == policy->relid && !policy_is_ttl(policy)
								? "add the policy to the new table to move it there"
								: "name the new table instead");
	}
	return NULL;
}
