/*
 * Stored related tables.
 */
#include "postgres.h"

#include "base/column.h"
#include "base/sqltext.h"
#include "metadata/private.h"
#include "metadata/related.h"

/* Is a parent of these links still among "waiting"? */
static bool
waits(const List *links, const List *waiting)
{
	ListCell *cell;

	foreach(cell, links)
	{
		Oid via = ((Related *) lfirst(cell))->via;

		if (OidIsValid(via) && related_links_of(waiting, via) != NIL)
			return true;
	}
	return false;
}

/*
 * Sort links so that each follows those of its parents.  Only a damaged policy has a cycle, whose
 * links are left at the end.
 */
static List *
parents_first(List *waiting)
{
	List *ordered = NIL;

	for (int i = 0; i < list_length(waiting); i++)
	{
		List *links = related_links_of(waiting, ((Related *) list_nth(waiting, i))->relid);

		if (waits(links, waiting))
			continue;
		ordered = list_concat(ordered, links);
		waiting = list_difference_ptr(waiting, links);
		i = -1;
	}
	return list_concat(ordered, waiting);
}

/* The policy's list of Related.  A table's links stand together, after those of its parents. */
List *
related_load(const char *policy)
{
	Rows *rows =
		catalog_query("SELECT relation, via, columns, parent_columns, only_where, table_name, "
					  "move_to, discard, on_purge, link, expressions, parent_expressions "
					  "FROM _retention.related WHERE policy = $1 "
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
		related->number = rows_null(rows, i, 9) ? 0 : (int) rows_int(rows, i, 9);
		related->expressions = rows_text_list(rows, i, 10);
		related->parent_expressions = rows_text_list(rows, i, 11);
		list = lappend(list, related);
	}
	return parents_first(list);
}

List *
related_links_of(const List *related, Oid relid)
{
	List *links = NIL;
	ListCell *cell;

	foreach(cell, related)
	{
		if (((Related *) lfirst(cell))->relid == relid)
			links = lappend(links, lfirst(cell));
	}
	return links;
}

#define THE_LINK "policy = $1 AND relation = $2 AND coalesce(link, 0) = $3"

/*
 * Append a link, or replace the one with its number.  The table's other links get its move_to,
 * discard and on_purge too.
 */
void
related_save(const char *policy, const Related *related)
{
	catalog_query(
		"INSERT INTO _retention.related (policy, relation, link, position, via, columns, parent_columns, "
		"only_where, table_name, discard, expressions, parent_expressions) "
		"SELECT $1, $2, $3, coalesce(min(position) FILTER (WHERE " THE_LINK
		"), max(position) + 1, 1), "
		"$4, $5, $6, $7, $8, false, $9, $10 FROM _retention.related WHERE policy = $1 "
		"ON CONFLICT (policy, position) DO UPDATE SET "
		"(columns, parent_columns, only_where, table_name, expressions, parent_expressions) = "
		"($5, $6, $7, $8, $9, $10)",
		"tonoTTttTT", policy, related->relid, related->number, related->via, related->columns,
		related->parent_columns, related->only_where, related->table_name, related->expressions,
		related->parent_expressions);
	catalog_query(
		"UPDATE _retention.related SET (move_to, discard, on_purge) = "
		"(CASE WHEN $3 THEN coalesce($4, 0::oid) END, $5, $6) WHERE policy = $1 AND relation = $2",
		"tobobt", policy, related->relid, related->moves, related->move_to, related->discard,
		related->on_purge);
}

void
related_delete(const char *policy, const Related *related)
{
	catalog_query("DELETE FROM _retention.related WHERE " THE_LINK, "ton", policy, related->relid,
				  related->number);
}

/*
 * Take these tables out of the policy, or with NULL out of all policies.  Links that are left
 * without a parent go too.
 */
void
related_forget_tables(const char *policy, const List *relids)
{
	Rows *gone = catalog_query("DELETE FROM _retention.related WHERE relation = ANY ($1) AND "
							   "(policy = $2) IS NOT FALSE RETURNING policy",
							   "Ot", relids, policy);

	while (gone->count > 0)
		gone = catalog_query(
			"DELETE FROM _retention.related r WHERE via IS NOT NULL AND (policy = $1) IS NOT FALSE AND NOT EXISTS "
			"(SELECT FROM _retention.related p WHERE p.policy = r.policy AND p.relation = r.via) RETURNING policy",
			"t", policy);
}

/* The expression on one side of the pair at this place, or NULL if that is a column. */
const char *
related_expression(const List *expressions, int place)
{
	const char *text = place < list_length(expressions) ? list_nth(expressions, place) : "";

	return text[0] != '\0' ? text : NULL;
}

/* Does it have names that a search_path resolves? */
bool
related_has_sql(const Related *related)
{
	return related->only_where != NULL || related->on_purge != NULL ||
		   strings_contain(related->columns, "") || strings_contain(related->parent_columns, "");
}

/* What one of its options is called in the policy's fingerprint. */
char *
related_label(const Related *related, const char *option)
{
	char *label = psprintf("%s of a related table#%u", option, related->relid);

	return related->number > 0 ? psprintf("%s#%d", label, related->number) : label;
}

static const char *
side_text(const List *columns, const List *expressions, int place)
{
	return sql_or_else(related_expression(expressions, place),
					   column_spelling(list_nth(columns, place)));
}

/* The join as join_on would give it. */
char *
related_join_text(const Related *related)
{
	List *pairs = NIL;

	for (int i = 0; i < list_length(related->columns); i++)
	{
		const char *own = side_text(related->columns, related->expressions, i);
		const char *parent = side_text(related->parent_columns, related->parent_expressions, i);

		pairs = lappend(pairs,
						strcmp(own, parent) == 0 ? pstrdup(own) : psprintf("%s = %s", own, parent));
	}
	return strings_join(pairs, ", ");
}
