/*
 * Policies that only label a relation which no pass could change: a view, a materialized view, or a
 * foreign table of another wrapper than postgres_fdw.  Such a relation is never read.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_class.h"
#include "foreign/foreign.h"
#include "utils/lsyscache.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "metadata/override.h"
#include "metadata/related.h"
#include "plan/label.h"

static bool
is_view(Oid relid)
{
	char kind = get_rel_relkind(relid);

	return kind == RELKIND_VIEW || kind == RELKIND_MATVIEW;
}

/* Refuse what can have no policy at all. */
void
label_require_relation(Oid relid)
{
	if (!is_view(relid) || relid < FirstNormalObjectId ||
		get_rel_persistence(relid) == RELPERSISTENCE_TEMP)
		relation_require_table(relid, "relation");
}

/* The first part of the policy that is about rows, or NULL. */
static const char *
part_about_rows(const Policy *policy)
{
	for (OptionId id = 0; id < OPTION_COUNT; id++)
	{
		if (policy_has(policy, id) && (options[id].flags & OPTION_FOR_TTL) == 0)
			return options[id].name;
	}
	if (related_load(policy->name) != NIL)
		return "a related table";
	return overrides_in_use(policy->name).any ? "an override" : NULL;
}

/* Does the policy only label its relation?  Fails if a view's policy tries to do more. */
bool
label_check(const Policy *policy)
{
	Oid relid = policy->relid;
	const char *part;

	if (!is_view(relid))
		return get_rel_relkind(relid) == RELKIND_FOREIGN_TABLE && !policy_is_ttl(policy) &&
			   !server_uses_postgres_fdw(GetForeignTable(relid)->serverid) &&
			   part_about_rows(policy) == NULL;
	part = part_about_rows(policy);
	if (part != NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("relation %s is a %sview, not a table", sql_relation(relid),
					   get_rel_relkind(relid) == RELKIND_MATVIEW ? "materialized " : ""),
				errdetail("A policy can label it with artifact_type, but cannot have %s.", part),
				errhint("Name the table that holds the rows."));
	return true;
}
