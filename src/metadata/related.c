/*
 * Stored related tables.
 */
#include "postgres.h"

#include "base/column.h"
#include "base/sqltext.h"
#include "metadata/private.h"
#include "metadata/related.h"

/* Each comes after its parent. */
List *
related_load(const char *policy)
{
	Rows *rows =
		catalog_query("SELECT relation, via, columns, parent_columns, only_where, table_name, "
					  "move_to, discard, on_purge FROM _retention.related WHERE policy = $1 "
					  "ORDER BY position",
					  "t", policy);
	List *list = NIL;

	for (int i = 0; i < rows->count; i++)
	{
		Related *related = palloc(sizeof(Related));

		related->relid = rows_oid(rows, i, 0);
		related->via = rows_oid(rows, i, 1);
		related->columns = rows_text_list(rows, i, 2);
		related->parent_columns = rows_text_list(rows, i, 3);
		related->only_where = rows_text(rows, i, 4);
		related->table_name = rows_text(rows, i, 5);
		related->moves = !rows_null(rows, i, 6);
		related->move_to = rows_oid(rows, i, 6);
		related->discard = rows_bool(rows, i, 7);
		related->on_purge = rows_text(rows, i, 8);
		list = lappend(list, related);
	}
	return list;
}

Related *
related_find(const List *related, Oid relid)
{
	ListCell *cell;

	foreach(cell, related)
	{
		if (((Related *) lfirst(cell))->relid == relid)
			return lfirst(cell);
	}
	return NULL;
}

/* Insert it last, or replace it in its place. */
void
related_save(const char *policy, const Related *related)
{
	catalog_query("INSERT INTO _retention.related SELECT $1, $2, coalesce(max(position), 0) + 1, "
				  "$3, $4, $5, $6, $7, $8, $9, $10 FROM _retention.related WHERE policy = $1 "
				  "ON CONFLICT (policy, relation) DO UPDATE SET "
				  "(columns, parent_columns, only_where, table_name, move_to, discard) = "
				  "($4, $5, $6, $7, $8, $9)",
				  "tooTTttobt", policy, related->relid, related->via, related->columns,
				  related->parent_columns, related->only_where, related->table_name,
				  related->move_to, related->discard, related->on_purge);
}

void
related_delete(const char *policy, Oid relid)
{
	catalog_query("DELETE FROM _retention.related WHERE policy = $1 AND relation = $2", "to",
				  policy, relid);
}

/* Take these tables, and those reached via them, out of the policy; or with NULL, out of all. */
void
related_forget_tables(const char *policy, const List *relids)
{
	catalog_query(
		"WITH RECURSIVE gone AS (SELECT policy, relation FROM _retention.related WHERE relation = ANY ($1) AND (policy = $2) IS NOT FALSE "
		"UNION SELECT r.policy, r.relation FROM gone g JOIN _retention.related r "
		"ON r.policy = g.policy AND r.via = g.relation) "
		"DELETE FROM _retention.related WHERE (policy, relation) IN (TABLE gone)",
		"Ot", relids, policy);
}

/* The join as join_on would give it. */
char *
related_join_text(const Related *related)
{
	List *pairs = NIL;
	ListCell *own;
	ListCell *parent;

	forboth(own, related->columns, parent, related->parent_columns)
	{
		char *name = column_spelling(lfirst(own));

		if (strcmp(lfirst(own), lfirst(parent)) != 0)
			name = psprintf("%s = %s", name, column_spelling(lfirst(parent)));
		pairs = lappend(pairs, name);
	}
	return strings_join(pairs, ", ");
}
