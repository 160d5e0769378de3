/*
 * Keeping the undo store in step with its tables.  It knows columns and fields by name, since their
 * numbers do not survive a dump, so a name must change or go when its column does.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "metadata/private.h"
#include "metadata/undo_chunk.h"
#include "metadata/undo_fields.h"
#include "metadata/undo_follow.h"
#include "metadata/undo_leaves.h"

/* A column of any table may hold the relations' row types. */
static void
rename_in_forms(const List *relids, const char *from, const char *to)
{
	Rows *columns = catalog_query(
		"SELECT DISTINCT attrelid, attname::text, atttypid, substr(form, 5) FROM _retention.undo, "
		"unnest(columns, forms) c (name, form), pg_attribute WHERE strpos(forms::text, '(') > 0 AND "
		"starts_with(form, 'text(') AND attrelid = relation::oid AND attname = c.name::name",
		"");

	for (int i = 0; i < columns->count; i++)
	{
		char *before = rows_text(columns, i, 3);
		char *after = fields_rename(before, rows_oid(columns, i, 2), relids, from, to);

		if (strcmp(before, after) != 0)
			catalog_query(
				"UPDATE _retention.undo SET forms = ARRAY(SELECT CASE name WHEN $2 THEN "
				"replace(form, 'text' || $3, 'text' || $4) ELSE form END FROM unnest(columns, forms) "
				"WITH ORDINALITY c (name, form, n) ORDER BY n) WHERE relation = $1 AND "
				"'text' || $3 = forms[array_position(columns, $2)]",
				"ottt", rows_oid(columns, i, 0), rows_text(columns, i, 1), before, after);
	}
}

static void
rename_in_leaves(const List *relids, const char *from, const char *to)
{
	Rows *leaves = catalog_query(
		"SELECT DISTINCT leaves FROM _retention.undo WHERE relation = ANY ($1) AND leaves <> '{}'",
		"O", relids);

	for (int i = 0; i < leaves->count; i++)
	{
		List *before = rows_text_list(leaves, i, 0);

		catalog_query("UPDATE _retention.undo SET leaves = $3 WHERE relation = ANY ($1) AND "
					  "leaves = $2 AND $2 <> $3",
					  "OTT", relids, before, leaves_rename_column(before, from, to));
	}
}

/* For tables and composite types.  A stored column that had the new name loses it. */
void
undo_rename_column(const List *relids, const char *from, const char *to)
{
	catalog_query("UPDATE _retention.undo SET columns = array_replace(array_replace(columns, $3, "
				  "''), $2, $3) WHERE relation = ANY ($1) AND $2 = ANY (columns)",
				  "Ott", relids, from, to);
	rename_in_forms(relids, from, to);
	rename_in_leaves(relids, from, to);
}

/* Its stored values lose their name, so that no later column gets them. */
void
undo_drop_column(Oid relid, const char *name)
{
	undo_rename_column(list_make1_oid(relid), name, "");
}

/* It may be the parent of a dropped leaf. */
void
undo_rename_partition(Oid relid, const char *from)
{
	catalog_query("UPDATE _retention.undo SET leaves = array_replace(leaves, $2, $3) "
				  "WHERE relation = ANY ($1) AND $2 = ANY (leaves)",
				  "Ott", relation_ancestors(relid),
				  quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)), from),
				  sql_relation(relid));
}

/* Give what the policy has stored of a table to its successor, whose owner may read it then. */
void
undo_follow_swap(const char *policy, Oid from, Oid to)
{
	if (from == to || get_rel_relkind(to) == RELKIND_FOREIGN_TABLE)
		return;
	(void) chunks_lock(from, true);
	catalog_query(
		"UPDATE _retention.undo SET "
		"relation = CASE relation::oid WHEN $2 THEN $3 ELSE relation::oid END, "
		"policy_relation = CASE policy_relation::oid WHEN $2 THEN $3 ELSE policy_relation::oid END "
		"WHERE policy = $1 AND $2 IN (relation::oid, policy_relation::oid)",
		"too", policy, from, to);
}

void
undo_forget_tables(const List *relids)
{
	catalog_query(
		"DELETE FROM _retention.undo WHERE relation = ANY ($1) OR policy_relation = ANY ($1)", "O",
		relids);
}
