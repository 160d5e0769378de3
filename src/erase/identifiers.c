/*
 * The values that identify the person in each table: the key, the unique keys of the rows that
 * match it, and the values that tie their rows together.  A value that somebody else has too is
 * left out.
 */
#include "postgres.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "metadata/private.h"
#include "erase/erasure.h"
#include "plan/rule_sql.h"

static Link *
link_from(Table *root, List *columns)
{
	Link *link = palloc(sizeof(Link));

	*link = (Link){.parent = root, .parent_columns = columns};
	return link;
}

/*
 * The unique keys of the policy's table, each as a Link without a child.  The erasure's key is
 * among them if the rows may spell it otherwise than the caller did.
 */
List *
identifiers_own_keys(const Erasure *erasure)
{
	Table *root = graph_root(erasure->rule->graph);
	Rows *indexes = catalog_query(
		"SELECT ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = indrelid AND "
		"attnum = ANY (indkey[0:indnkeyatts - 1]) ORDER BY array_position(indkey::int2[], attnum)) FROM pg_index "
		"WHERE indrelid = $1 AND indisunique AND indisvalid AND indexprs IS NULL AND indpred IS NULL",
		"o", root->relid);
	List *keys = NIL;
	ListCell *cell;

	for (int i = 0; i < indexes->count; i++)
	{
		List *columns = NIL;

		foreach(cell, rows_text_list(indexes, i, 0))
			columns = lappend(columns, column_by_name(root->relid, lfirst(cell)));
		keys = lappend(keys, link_from(root, columns));
	}
	if (!columns_have_one_spelling(erasure->key_columns))
		keys = lappend(keys, link_from(root, erasure->key_columns));
	return keys;
}

/* "values" are those of "columns" in a row "p" of "rows", or constants if that is NULL. */
static Identifier *
identifier_of(const Erasure *erasure, const Table *table, List *columns, const List *values,
			  Store *rows)
{
	Identifier *identifier = palloc(sizeof(Identifier));
	Statement *statement = statement_create();
	ListCell *cell;

	*identifier = (Identifier){.columns = columns};
	identifier->keys = statement_store(
		statement, psprintf("SELECT %s AS k FROM %s p WHERE num_nulls(%s) = 0",
							rule_sql_key_object(columns, values),
							rows != NULL ? statement_source(statement, rows) : "(SELECT)",
							strings_join(values, ", ")));
	foreach(cell, erasure->places)
	{
		const Place *place = lfirst(cell);

		if (place->table == table)
			identifier->relids =
				list_concat_unique_oid(identifier->relids, relation_line(place->relid));
	}
	foreach(cell, identifier->relids)
		identifier->names = lappend(identifier->names, sql_relation(lfirst_oid(cell)));
	return identifier;
}

/* A live row's own key needs no proof that it is nobody else's. */
static List *
identifiers_in(const Erasure *erasure, const Link *link, const Place *place)
{
	bool is_own = link->child == NULL && place->kind == PLACE_LIVE && place->table == link->parent;
	Store *rows = is_own ? place->rows : reach_own_values(erasure, link, place);
	List *found = NIL;
	List *values;

	if (rows == NULL)
		return NIL;
	values = reach_values_sql(link, place);
	if (rows->count > 0)
		found =
			list_make1(identifier_of(erasure, link->parent, link->parent_columns, values, rows));
	if (rows->count > 0 && link->child != NULL)
	{
		Identifier *in_child =
			identifier_of(erasure, link->child, link->child_columns, values, rows);

		in_child->only_where = link->only_where;
		found = lappend(found, in_child);
	}
	if (!is_own)
		store_close(rows);
	return found;
}

/* Of Identifier.  Call it while the rows are still there. */
List *
identifiers_find(const Erasure *erasure)
{
	List *found = list_make1(identifier_of(erasure, graph_root(erasure->rule->graph),
										   erasure->key_columns, erasure->key_values, NULL));
	ListCell *cell;
	ListCell *place;

	foreach(cell, list_concat_copy(erasure->own_keys, erasure->links))
	{
		const Link *link = lfirst(cell);

		if (link->child != NULL && (!reach_gathers(link) || link->child->terminal))
			continue;
		foreach(place, erasure->places)
			found = list_concat(found, identifiers_in(erasure, link, lfirst(place)));
	}
	return found;
}
