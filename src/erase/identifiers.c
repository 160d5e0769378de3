/*
 * The values that identify the person in each table: the key, the unique keys of the rows that
 * match it, and the values that tie their rows together.  A value that somebody else has too is
 * left out.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/attempt.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "metadata/private.h"
#include "erase/erasure.h"
#include "plan/key_record.h"
#include "plan/rule_sql.h"

/* The unique keys of the policy's table, each as a Link without a child. */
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
		Link *key = palloc0(sizeof(Link));

		key->parent = root;
		foreach(cell, rows_text_list(indexes, i, 0))
			key->parent_columns =
				lappend(key->parent_columns, column_by_name(root->relid, lfirst(cell)));
		keys = lappend(keys, key);
	}
	return keys;
}

/* As objects "k": all that the stored keys of the identifier's tables have for its columns. */
static Store *
stored_values(const Identifier *identifier)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, identifier->columns)
		names = lappend(names, ((Column *) lfirst(cell))->name);
	return catalog_store(
		"SELECT DISTINCT (SELECT jsonb_object_agg(name, key -> name) FROM unnest($3) name) AS k FROM ("
		"SELECT policy, relation, coalesce(dataset_key, '{}') || coalesce(partition_key, '{}') FROM _retention.audit "
		"UNION ALL SELECT policy, NULL, dataset_key || partition_key FROM _retention.run "
		"UNION ALL SELECT policy, NULL, dataset_key FROM _retention.override "
		"UNION ALL SELECT policy, NULL, dataset_key FROM _retention.ingest) s (policy, relation, key) "
		"WHERE key ?& $3 AND (relation = ANY ($2) OR "
		"policy IN (SELECT p.name FROM _retention.policy p WHERE p.relation::oid = ANY ($1)))",
		"OTT", identifier->relids, identifier->names, names);
}

/* A condition that the jsonb objects "s.k" and "i.k" have equal values for the column. */
static char *
same_value_sql(Column *column)
{
	char *name = quote_literal_cstr(column->name);
	char *type = sql_type(getBaseType(column->type), -1);

	if (TypeCategory(column->type) != TYPCATEGORY_STRING)
		return psprintf("s.k -> %s = i.k -> %s", name, name);
	return column_equals_sql(
		column, sql_collate(psprintf("(s.k ->> %s)::%s", name, type), column->collation),
		psprintf("(i.k ->> %s)::%s", name, type));
}

/* Under citext, or a collation that ignores case, a stored key may spell the values otherwise. */
static void
add_stored_spellings(Identifier *identifier)
{
	Statement *statement = statement_create();
	Store *given = identifier->keys;
	char *same = NULL;
	char *source = statement_source(statement, given);
	Store *stored = stored_values(identifier);
	ListCell *cell;

	foreach(cell, identifier->columns)
		same = sql_and(same, same_value_sql(lfirst(cell)));
	identifier->keys = statement_store(
		statement, psprintf("SELECT k FROM %s i UNION SELECT s.k FROM %s s JOIN %s i ON %s", source,
							statement_source(statement, stored), source, same));
	store_close(stored);
	store_close(given);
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
	if (!columns_have_one_spelling(columns))
		add_stored_spellings(identifier);
	return identifier;
}

typedef struct Inversion
{
	const Identifier *joined; /* its columns are expressions */
	Identifier *plain;		  /* its columns are those that they read */
} Inversion;

static void
find_inputs(void *arg)
{
	const Inversion *inversion = arg;
	Identifier *plain = inversion->plain;
	Statement *statement = statement_create();
	Store *stored = stored_values(plain);
	List *values;
	char *record = key_record_sql("s.k", plain->columns, &values);

	plain->keys = statement_store(
		statement,
		psprintf(
			"SELECT s.k FROM %s s, %s, LATERAL (SELECT k.*) t WHERE %s IN (SELECT i.k FROM %s i)",
			statement_source(statement, stored), record,
			rule_sql_key_object(inversion->joined->columns,
								columns_sql("t", inversion->joined->columns)),
			statement_source(statement, inversion->joined->keys)));
	store_close(stored);
}

/*
 * Stored keys have columns, and a join may compare an expression such as lower(email).  Returns the
 * identifier, and then one for the stored keys from which its expressions give the person's values.
 */
static List *
with_inputs(const Erasure *erasure, const Table *table, Identifier *joined)
{
	Inversion inversion = {joined, palloc(sizeof(Identifier))};
	ErrorData *error;

	*inversion.plain = *joined;
	inversion.plain->columns = erasure_join_reads(erasure, table->relid, joined->columns);
	if (inversion.plain->columns == NIL ||
		list_difference_ptr(joined->columns, inversion.plain->columns) == NIL)
		return list_make1(joined);
	error = attempt_unless_locked(find_inputs, &inversion);
	if (error == NULL)
		return list_make2(joined, inversion.plain);
	ereport(WARNING, errmsg("the stored keys of %s may still name the erased person", table->name),
			errdetail("Its join_on fails on one of them: %s.", error->message));
	return list_make1(joined);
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
			with_inputs(erasure, link->parent,
						identifier_of(erasure, link->parent, link->parent_columns, values, rows));
	if (rows->count > 0 && link->child != NULL)
	{
		Identifier *in_child =
			identifier_of(erasure, link->child, link->child_columns, values, rows);

		in_child->only_where = link->only_where;
		found = list_concat(found, with_inputs(erasure, link->child, in_child));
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
