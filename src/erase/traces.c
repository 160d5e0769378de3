/*
 * Erasing what the extension itself has kept of a person: stored rows, and keys in the audit.
 */
#include "postgres.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "metadata/private.h"
#include "erase/erasure.h"
#include "plan/causes.h"
#include "plan/rule_sql.h"
#include "undo/erase.h"

static UndoChoice
choose(const Chunk *chunk, int number, void *erasure)
{
	FoundKey key = place_stored_id(chunk->id, number);
	const Found *row = hash_search(((Erasure *) erasure)->found, &key, HASH_FIND, NULL);

	if (row == NULL)
		return UNDO_UNCHOSEN;
	return row->cause == NULL ? UNDO_ERASE : UNDO_KEEP;
}

static void
count(Oid relid, int64 rows, int64 hold, void *erasure)
{
	receipt_add(erasure, relid, hold == 0 ? FATE_ERASE : FATE_KEEP, rows,
				hold == 0 ? NULL : cause_of_hold(hold));
}

void
traces_erase_stored(Erasure *erasure)
{
	List *chunks = NIL;
	ListCell *cell;

	foreach(cell, erasure->places)
	{
		const Place *place = lfirst(cell);

		if (place->rows != NULL)
			chunks = list_concat(chunks, place->chunks);
	}
	undo_erase(chunks, &(UndoErasure){choose, count, erasure, erasure->request->dry_run});
}

/*
 * Blank the detail of the audit's entries for overrides on these keys.  The detail has the key as
 * text, perhaps inside an SQL literal.
 */
static void
blank_overrides(const List *names, Store *keys)
{
	catalog_query_source(
		keys,
		"UPDATE _retention.audit a SET detail = NULL WHERE action = 'policy' AND relation = ANY ($1) "
		"AND reason IN ('override set', 'override removed') AND EXISTS (SELECT FROM source, "
		"translate(a.detail, $2, ',') d (detail) WHERE true = ALL (SELECT strpos(d.detail, "
		"translate(format('%s: %s,', to_jsonb(key), value), $2, ',')) > 0 FROM jsonb_each(k)))",
		"Tt", names, "}'\\");
}

/*
 * Blank the audit's keys that contain one of "keys", and close that store.  Its column "k" has
 * jsonb objects, by the table's column names.  An entry's keys are columns of its policy's table.
 * If that policy is gone, we take any pass that removed rows from this table to be about it.
 */
static void
blank_keys(const Table *table, Store *keys)
{
	List *line = relation_line(table->relid);
	List *names = NIL;
	ListCell *cell;

	foreach(cell, line)
		names = lappend(names, sql_relation(lfirst_oid(cell)));
	blank_overrides(names, keys);
	catalog_query_source(
		keys,
		"UPDATE _retention.audit a SET dataset_key = NULL, partition_key = NULL, "
		"target = CASE WHEN jsonb_typeof(target) <> 'object' THEN target END "
		"WHERE (dataset_key IS NOT NULL OR partition_key IS NOT NULL) AND coalesce("
		"(SELECT p.relation::oid = ANY ($1) FROM _retention.policy p "
		"WHERE p.name = a.policy AND p.created_at <= a.at), "
		"EXISTS (SELECT FROM _retention.audit b WHERE b.pass_id = a.pass_id AND b.relation = ANY ($2))) "
		"AND (coalesce(dataset_key, '{}') || coalesce(partition_key, '{}') @> ANY (ARRAY(TABLE source)) "
		"OR target @> ANY (ARRAY(TABLE source)))",
		"OT", line, names);
	store_close(keys);
}

static Store *
keys_of(Store *rows, const List *columns, const List *values)
{
	Statement *statement = statement_create();

	return statement_store(statement, psprintf("SELECT %s AS k FROM %s p",
											   rule_sql_key_object(columns, values),
											   statement_source(statement, rows)));
}

/* Blank the audit's keys that have this link's join values, which identify the person too. */
static void
blank_join_values(const Erasure *erasure, const Link *link)
{
	ListCell *cell;

	foreach(cell, erasure->places)
	{
		Store *rows = reach_own_values(erasure, link, lfirst(cell));
		List *values;

		if (rows == NULL)
			continue;
		values = reach_values_sql(link, lfirst(cell));
		blank_keys(link->parent, keys_of(rows, link->parent_columns, values));
		blank_keys(link->child, keys_of(rows, link->child_columns, values));
		store_close(rows);
	}
}

/*
 * Blank the person's keys in the audit.  Call this before the rows are deleted, since it reads
 * them.
 */
void
traces_blank_audit(const Erasure *erasure)
{
	const Graph *graph = erasure->rule->graph;
	ListCell *cell;

	blank_keys(graph_root(graph),
			   statement_store(
				   NULL, psprintf("SELECT %s AS k",
								  rule_sql_key_object(erasure->key_columns, erasure->key_values))));
	foreach(cell, erasure->links)
	{
		const Link *link = lfirst(cell);

		if (reach_gathers(link) && !link->child->terminal)
			blank_join_values(erasure, link);
	}
}
