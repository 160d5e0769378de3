/*
 * Erasing the person from the stored keys of datasets and partitions: those in the audit, and those
 * of overrides, runs and ingests.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "metadata/audit.h"
#include "metadata/private.h"
#include "metadata/stored_keys.h"
#include "erase/erasure.h"
#include "plan/key_record.h"

/*
 * The keys in a pass's audit are those of its policy's table.  If the policy is gone, any pass that
 * took from the table may be meant.
 */
static void
blank_audit(const Identifier *identifier)
{
	catalog_query_source(
		identifier->keys,
		"UPDATE _retention.audit a SET dataset_key = NULL, partition_key = NULL, "
		"target = CASE WHEN jsonb_typeof(target) <> 'object' THEN target END "
		"WHERE (dataset_key IS NOT NULL OR partition_key IS NOT NULL) AND coalesce("
		"(SELECT p.relation::oid = ANY ($1) FROM _retention.policy p "
		"WHERE p.name = a.policy AND p.created_at <= a.at), "
		"EXISTS (SELECT FROM _retention.audit b WHERE b.pass_id = a.pass_id AND b.relation = ANY ($2))) "
		"AND (coalesce(dataset_key, '{}') || coalesce(partition_key, '{}') @> ANY (ARRAY(TABLE source)) "
		"OR target @> ANY (ARRAY(TABLE source)))",
		"OT", identifier->relids, identifier->names);
}

/* Columns: kind, id and key of the policy's stored keys that have the person's values. */
static Store *
keys_with_values(const Policy *policy, const Identifier *identifier)
{
	Statement *statement = statement_create();
	Store *all = keys_store(policy->name);
	Store *found = statement_store(
		statement,
		psprintf(
			"SELECT kind, id, dataset_key || partition_key AS key FROM %s s WHERE dataset_key || partition_key @> ANY (ARRAY(SELECT k FROM %s i))",
			statement_source(statement, all), statement_source(statement, identifier->keys)));

	store_close(all);
	return found;
}

/*
 * A condition on such a key "s": it is the person's, and no row of the table has their values any
 * more.  NULL if that cannot be told.  Under a related table's only_where, the same values may be
 * somebody else's, so the key must meet that too.
 */
static char *
is_unused_sql(Oid relid, const Identifier *identifier)
{
	const Expression *only_where = identifier->only_where;
	List *columns = NIL;
	List *values;
	char *has_columns = NULL;
	char *same = NULL;
	char *record;
	ListCell *cell;

	if ((only_where != NULL && only_where->whole_row) ||
		heaps_foreign(relation_heaps(relid)) != NIL)
		return NULL;
	foreach(cell,
			list_concat_copy(identifier->columns, only_where != NULL ? only_where->columns : NIL))
	{
		Column *column = column_by_name(relid, ((Column *) lfirst(cell))->name);

		if (column == NULL)
			return NULL;
		columns = graph_add_column(columns, column);
		has_columns =
			sql_and(has_columns, psprintf("s.key ? %s", quote_literal_cstr(column->name)));
	}
	record = key_record_sql("s.key", columns, &values);
	foreach(cell, columns)
		same = sql_and(same, column_equals_sql(lfirst(cell), column_sql("t", lfirst(cell)),
											   list_nth(values, foreach_current_index(cell))));
	return psprintf(
		"CASE WHEN %s THEN EXISTS (SELECT FROM %s, LATERAL (SELECT k.*) t WHERE %s AND NOT EXISTS (SELECT FROM %s t WHERE %s)) END",
		has_columns, record, only_where != NULL ? only_where->sql : "true", sql_relation(relid),
		same);
}

/* An override or a run stays as long as rows do that it may govern. */
static void
delete_unused(const Policy *policy, const Identifier *identifier)
{
	Store *keys = keys_with_values(policy, identifier);
	char *is_unused = keys->count > 0 ? is_unused_sql(policy->relid, identifier) : NULL;

	if (is_unused != NULL)
	{
		Statement *statement = statement_create();
		Rows *unused =
			statement_rows(statement, psprintf("SELECT kind, id FROM %s s WHERE %s",
											   statement_source(statement, keys), is_unused));

		for (int i = 0; i < unused->count; i++)
		{
			KeyKind kind = (KeyKind) rows_int(unused, i, KEY_KIND);

			key_delete(kind, rows_int(unused, i, KEY_ID));
			if (kind != KEY_OF_OVERRIDE)
				continue;
			audit_policy_change(policy, "override removed", "its dataset was erased");
			catalog_announce_change();
		}
	}
	store_close(keys);
}

/* Call it once the rows have gone. */
void
stored_keys_erase(const Identifier *identifier)
{
	Rows *names =
		catalog_query("SELECT name FROM _retention.policy WHERE relation::oid = ANY ($1) AND "
					  "num_nonnulls(dataset_by, partition_by) > 0 ORDER BY 1",
					  "O", identifier->relids);
	ListCell *cell;

	blank_audit(identifier);
	foreach(cell, rows_texts(names, 0))
	{
		const Policy *policy = policy_find(lfirst(cell));

		if (policy != NULL && relation_owned_and_usable(policy->relid))
			delete_unused(policy, identifier);
	}
}
