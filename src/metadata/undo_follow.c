/*
 * Keeping the undo store in step with its tables.  It knows columns, fields and labels by name,
 * since their numbers do not survive a dump, so it must follow each rename.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_class.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "metadata/private.h"
#include "metadata/undo_chunk.h"
#include "metadata/undo_fields.h"
#include "metadata/undo_follow.h"
#include "metadata/undo_leaves.h"

/* Apply the rename to the stored descriptions of all columns, since any may hold that type. */
static void
rename_in_forms(const FieldRename *rename)
{
	Rows *columns = catalog_query(
		"SELECT array_agg(id)::text, policy_relation::oid, n, atttypid, substr(form, 5) "
		"FROM _retention.undo, unnest(columns, forms) WITH ORDINALITY c (name, form, n), pg_attribute "
		"WHERE ($1 OR strpos(forms::text, '(') > 0) AND starts_with(form, 'text') AND "
		"attrelid = relation::oid AND attname = c.name::name AND atttypid >= $2 "
		"GROUP BY 2, 3, 4, 5 ORDER BY 2",
		"bo", OidIsValid(rename->enum_type), FirstNormalObjectId);

	for (int i = 0; i < columns->count; i++)
	{
		char *before = rows_text(columns, i, 4);
		char *after = fields_rename(before, rows_oid(columns, i, 3), rename);

		if (strcmp(before, after) == 0)
			continue;
		/* A restore that is under way has read the old description. */
		(void) chunks_lock(rows_oid(columns, i, 1), true);
		catalog_query("UPDATE _retention.undo SET forms[$2] = 'text' || $3 "
					  "WHERE id = ANY ($1::bigint[])",
					  "tnt", rows_text(columns, i, 0), (int) rows_int(columns, i, 2), after);
	}
}

typedef List *(*LeavesRename)(const List *description, const char *from, const char *to);

static void
rename_in_leaves(const List *relids, LeavesRename rename, const char *from, const char *to)
{
	Rows *leaves = catalog_query("SELECT array_agg(id)::text, leaves FROM _retention.undo "
								 "WHERE relation = ANY ($1) AND leaves <> '{}' GROUP BY 2",
								 "O", relids);

	for (int i = 0; i < leaves->count; i++)
		catalog_query(
			"UPDATE _retention.undo SET leaves = $2 WHERE id = ANY ($1::bigint[]) AND leaves <> $2",
			"tT", rows_text(leaves, i, 0), rename(rows_text_list(leaves, i, 1), from, to));
}

/*
 * Follow the rename of a column in these tables or composite types.  A stored column that already
 * had the new name loses it.
 */
void
undo_rename_column(const List *relids, const char *from, const char *to)
{
	catalog_query("UPDATE _retention.undo SET columns = array_replace(array_replace(columns, $3, "
				  "''), $2, $3) WHERE relation = ANY ($1) AND $2 = ANY (columns)",
				  "Ott", relids, from, to);
	rename_in_forms(&(FieldRename){.relids = relids, .from = from, .to = to});
	rename_in_leaves(relids, leaves_rename_column, from, to);
}

/* Take the name from a dropped column's stored values, so that no later column gets them. */
void
undo_drop_column(Oid relid, const char *name)
{
	undo_rename_column(list_make1_oid(relid), name, "");
}

/* The tables with dropped leaves in which a column of this type is a partition key by itself. */
static List *
tables_divided_by(Oid type)
{
	return rows_oids(
		catalog_query(
			"SELECT DISTINCT attrelid FROM (SELECT DISTINCT relation::oid, leaves FROM _retention.undo "
			"WHERE leaves <> '{}') u JOIN pg_attribute ON attrelid = relation AND atttypid = $1 "
			"WHERE EXISTS (SELECT FROM unnest(leaves || ARRAY(SELECT pg_get_partkeydef(relid) FROM "
			"pg_partition_tree(attrelid) WHERE NOT isleaf)) key "
			"WHERE key IN (format('LIST (%I)', attname), format('RANGE (%I)', attname)))",
			"o", type),
		0);
}

void
undo_rename_label(Oid enum_type, const char *from, const char *to)
{
	rename_in_forms(&(FieldRename){.enum_type = enum_type, .from = from, .to = to});
	rename_in_leaves(tables_divided_by(enum_type), leaves_rename_label, from, to);
}

/*
 * Record the name that these tables have just lost.  "schema" or "name" is the part that changed,
 * and the other is NULL.  If a table turns out to be the backup of a swap, its former name tells
 * which table has taken its place.
 */
void
undo_note_former_name(const List *relids, const char *schema, const char *name)
{
	catalog_query(
		"INSERT INTO _retention.former_name (relation, name, owner, ended) "
		"SELECT c.oid, format('%I.%I', coalesce($2, nspname), coalesce($3, relname)), relowner, "
		"nextval('_retention.entry_id') FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
		"WHERE c.oid = ANY ($1) AND (EXISTS (SELECT FROM _retention.undo WHERE relation = c.oid) OR "
		"EXISTS (SELECT FROM _retention.undo WHERE policy_relation = c.oid)) "
		"ON CONFLICT (relation, name) DO UPDATE SET owner = excluded.owner, ended = excluded.ended",
		"Ott", relids, schema, name);
}

/*
 * Give a table's chunks with an id below "before" to its successor: those of one policy, or with
 * NULL all.  A batch that took rows from both tables is skipped, since they were the same rows.
 */
static void
hand_over(const char *policy, Oid from, Oid to, int64 before)
{
	(void) chunks_lock(from, true);
	catalog_query(
		"UPDATE _retention.undo u SET "
		"relation = CASE relation::oid WHEN $2 THEN $3 ELSE relation::oid END, "
		"policy_relation = CASE policy_relation::oid WHEN $2 THEN $3 ELSE policy_relation::oid END "
		"WHERE policy = coalesce($1, policy) AND id < $4 AND (policy_relation = $2 OR relation = $2 "
		"AND (pass_id, batch) NOT IN (SELECT pass_id, batch FROM _retention.undo WHERE relation = $3))",
		"tooi", policy, from, to, before);
}

/* Give what the policy has stored of a table to its successor, whose owner may read it then. */
void
undo_follow_swap(const char *policy, Oid from, Oid to)
{
	if (from != to && get_rel_relkind(to) != RELKIND_FOREIGN_TABLE)
		hand_over(policy, from, to, PG_INT64_MAX);
}

/*
 * The stored rows of dropped tables go with them, except for the backup of a swap: what was purged
 * under a former name passes to the table that has this name now, if it has the same owner.
 */
void
undo_forget_tables(const List *relids)
{
	Rows *swaps = catalog_query(
		"WITH f AS (DELETE FROM _retention.former_name WHERE relation = ANY ($1) RETURNING *) "
		"SELECT DISTINCT ON (f.relation) f.relation, c.oid, f.ended FROM f JOIN pg_class c ON "
		"c.oid = to_regclass(f.name) AND c.relkind IN ('r', 'p') AND c.relowner = f.owner "
		"ORDER BY f.relation, f.ended DESC",
		"O", relids);

	for (int i = 0; i < swaps->count; i++)
		hand_over(NULL, rows_oid(swaps, i, 0), rows_oid(swaps, i, 1), rows_int(swaps, i, 2));
	catalog_query(
		"DELETE FROM _retention.undo WHERE relation = ANY ($1) OR policy_relation = ANY ($1)", "O",
		relids);
}
