/*
 * Noticing that another table has taken the name of one that a policy uses.
 *
 * After a copy and a swap by rename, the policy would go on purging the backup.  So its fingerprint
 * has the names that its tables had when it was approved, and those that they have given up since.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/sqltext.h"
#include "metadata/private.h"
#include "metadata/related.h"
#include "plan/swap.h"

/* The OIDs of the policy's table, which is first, its related tables and the targets of a move. */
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

static char *
make_entry(const Policy *policy, Oid relid, const char *name)
{
	return psprintf("%s#%u=%s", relid == policy->relid ? OWN_NAME_LABEL : OTHER_NAME_LABEL, relid,
					name);
}

/* The table's entries, oldest first. */
static List *
find_entries(const Policy *policy, const List *fingerprint, Oid relid)
{
	char *label =
		relid == policy->relid ? OWN_NAME_LABEL "#" : psprintf(OTHER_NAME_LABEL "#%u=", relid);
	List *entries = NIL;
	ListCell *cell;

	foreach(cell, fingerprint)
	{
		if (strncmp(lfirst(cell), label, strlen(label)) == 0)
			entries = lappend(entries, lfirst(cell));
	}
	return entries;
}

/* Entries for the policy's fingerprint: those among "known", and else the names as they are now. */
List *
swap_names(const Policy *policy, const List *known)
{
	List *all = NIL;
	ListCell *cell;

	foreach(cell, tables_in_use(policy))
	{
		Oid relid = lfirst_oid(cell);
		List *entries = find_entries(policy, known, relid);

		if (entries == NIL && get_rel_name(relid) != NULL)
			entries = list_make1(make_entry(policy, relid, sql_relation(relid)));
		all = list_concat(all, entries);
	}
	return all;
}

/*
 * The policy's fingerprint once the table has given up "old_name".  A table that takes an earlier
 * name back, as when a swap is undone, forgets the names that it had in between.
 */
List *
swap_names_after_rename(const Policy *policy, Oid relid, const char *old_name)
{
	List *entries = find_entries(policy, policy->fingerprint, relid);
	char *current = make_entry(policy, relid, sql_relation(relid));
	char *old = make_entry(policy, relid, old_name);
	ListCell *cell;

	foreach(cell, entries)
	{
		if (strcmp(lfirst(cell), current) == 0)
			return list_difference_ptr(policy->fingerprint,
									   list_copy_tail(entries, foreach_current_index(cell) + 1));
	}
	/* A TTL that a schema gave has no entry: a table that takes the name gets one of its own. */
	if (strings_contain(entries, old) || (entries == NIL && policy_is_ttl(policy)))
		return policy->fingerprint;
	return lappend(list_copy(policy->fingerprint), old);
}

/* The table that has the entry's name now, unless that is the table which the entry is about. */
static Oid
table_with_name(const char *entry, Oid relid)
{
	const char *name = strchr(entry, '=') + 1;
	Oid named = atooid(strchr(entry, '#') + 1);

	if (named == relid && strcmp(name, sql_relation(relid)) == 0)
		return InvalidOid;
	return rows_oid(catalog_query("SELECT min(oid) FROM pg_class WHERE oid = to_regclass($1) AND "
								  "oid <> $2 AND relkind IN ('r', 'p', 'f')",
								  "to", name, named),
					0, 0);
}

/*
 * The table that has taken a name of "relid", or InvalidOid.  Where the policy's table was
 * dropped after that, the policy is on the new table already, and this is that table.
 */
Oid
swap_successor(const Policy *policy, Oid relid)
{
	List *entries = find_entries(policy, policy->fingerprint, relid);
	ListCell *cell;

	if (get_rel_name(relid) == NULL)
		return InvalidOid;

	/* A policy of version 1.0, or from a dump, knows only its table's name without the schema. */
	if (entries == NIL && relid == policy->relid && !policy_is_ttl(policy))
		entries = list_make1(
			make_entry(policy, relid,
					   quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)),
												  policy->table_name)));
	foreach(cell, entries)
	{
		Oid successor = table_with_name(lfirst(cell), relid);

		if (OidIsValid(successor))
			return successor;
	}
	return InvalidOid;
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
