/*
 * Noting the names that policies' tables give up.  A table that takes such a name later breaks the
 * policy: see plan/swap.c.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "ddl/renamed.h"
#include "metadata/private.h"
#include "plan/swap.h"

/* A FROM item with each table that a policy uses. */
#define USES                                                                                       \
	"(SELECT name, relation::oid FROM _retention.policy "                                          \
	"UNION ALL SELECT name, move_to::oid FROM _retention.policy WHERE move_to IS NOT NULL "        \
	"UNION ALL SELECT policy, relation::oid FROM _retention.related "                              \
	"UNION ALL SELECT policy, move_to::oid FROM _retention.related) u (policy, relid)"

static void
note_name(const char *name, Oid relid, const char *old_schema, const char *old_name)
{
	const Policy *policy = policy_find(name);

	if (policy != NULL)
		catalog_query("UPDATE _retention.policy_binding SET fingerprint = $2 "
					  "WHERE policy = $1 AND fingerprint <> $2",
					  "tT", name,
					  swap_names_after_rename(policy, relid,
											  quote_qualified_identifier(old_schema, old_name)));
}

/* After a table was renamed, or moved to another schema. */
void
renamed_table(Oid relid, const char *old_schema, const char *old_name)
{
	Rows *uses = catalog_query("SELECT DISTINCT policy FROM " USES " WHERE relid = $1 ORDER BY 1",
							   "o", relid);

	for (int i = 0; i < uses->count; i++)
		note_name(rows_text(uses, i, 0), relid, old_schema, old_name);
}

void
renamed_schema(Oid schema, const char *old_schema)
{
	Rows *uses =
		catalog_query("SELECT DISTINCT policy, relid FROM " USES
					  " JOIN pg_class c ON c.oid = relid WHERE relnamespace = $1 ORDER BY 1, 2",
					  "o", schema);

	for (int i = 0; i < uses->count; i++)
		note_name(rows_text(uses, i, 0), rows_oid(uses, i, 1), old_schema,
				  get_rel_name(rows_oid(uses, i, 1)));
}
