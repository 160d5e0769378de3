/*
 * What other policies ask of a pass.
 *
 * A "forever" override of a purge binds all that would delete its rows, much as a hold does.  And a
 * table that has a policy of its own loses no rows to a cascade that nobody has declared.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "base/attempt.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "base/statement.h"
#include "metadata/private.h"
#include "plan/key_record.h"
#include "plan/other_policies.h"
#include "plan/rule_sql.h"

typedef struct Forever
{
	const Policy *policy;
	Oid relid; /* the table whose rows are tested */
	char *sql;
} Forever;

/*
 * A condition that the row "t" has this dataset key.  It is never NULL, and is simple enough to be
 * sent to another server.
 */
static char *
dataset_sql(const List *columns, const TupleTableSlot *key)
{
	char *match = NULL;
	ListCell *cell;

	foreach(cell, columns)
	{
		const Column *column = lfirst(cell);
		int i = foreach_current_index(cell);

		if (key->tts_isnull[i])
			match = sql_and(match, column_has_sql(column, NULL));
		else
			match = sql_and(
				match,
				psprintf("%s IS DISTINCT FROM NULL AND %s", column_sql("t", column),
						 column_has_sql(column, sql_literal(key->tts_values[i], column->type))));
	}
	return psprintf("(%s)", match);
}

static void
read_datasets(void *arg)
{
	Forever *forever = arg;
	List *columns =
		columns_parse(forever->relid, policy_text(forever->policy, OPT_DATASET_BY), "dataset_by");
	Statement *statement = statement_create();
	Store *overrides = overrides_store(forever->policy->name);
	List *datasets = NIL;
	List *values;
	char *record = key_record_sql("o.dataset_key", columns, &values);
	Store *keys = statement_store(
		statement,
		psprintf("SELECT %s FROM %s o, %s WHERE o.forever ORDER BY o.dataset_key",
				 strings_join(values, ", "), statement_source(statement, overrides), record));

	while (store_next(keys))
		datasets = lappend(datasets, dataset_sql(columns, keys->row));
	forever->sql = datasets != NIL ? psprintf("(%s)", strings_join(datasets, " OR ")) : "false";
	store_close(keys);
	store_close(overrides);
}

/*
 * A condition for the rows of "relid" that the policy's forever overrides keep.  If their keys no
 * longer fit the columns, it covers all rows of that policy's table.
 */
static char *
forever_sql(const Policy *policy, Oid relid)
{
	Forever forever = {policy, relid, "true"};

	(void) attempt_unless_locked(read_datasets, &forever);
	if (relation_is_within(relid, policy->relid))
		return forever.sql;
	return sql_and(psprintf("(%s)", sql_oid_in("t.tableoid", relation_heaps(policy->relid))),
				   forever.sql);
}

/* Add the rows that other policies' forever overrides keep to the table's held rows. */
void
other_policies_bind_forever(const Rule *rule, Table *table)
{
	Rows *names = catalog_query(
		"SELECT name FROM _retention.policy p WHERE relation::oid = ANY ($1) AND action = 'purge' AND "
		"name <> $2 AND EXISTS (SELECT FROM _retention.override WHERE policy = p.name AND forever) "
		"ORDER BY 1",
		"Ot", relation_line(table->relid), rule->policy->name);
	ListCell *cell;

	/* An erasure overrules every rule, and an override is part of one. */
	foreach(cell, rule->terms.erases ? NIL : rows_texts(names, 0))
	{
		const Policy *policy = policy_find(lfirst(cell));

		if (policy != NULL)
			table->forever = sql_or(table->forever, forever_sql(policy, table->relid));
	}
	if (table->forever == NULL)
		return;
	table->forever = psprintf("(%s)", table->forever);
	table->held_by = psprintf("CASE WHEN %s THEN %d ELSE %s END", table->forever, FOREVER_AS_HOLD,
							  table->held != NULL ? table->held_by : "NULL");
	table->held = psprintf("(%s)", sql_or(table->forever, table->held));
}

/* The name of another policy that purges or moves rows of this table, or NULL. */
char *
other_policy_of(const Rule *rule, Oid relid)
{
	return rows_text(catalog_query("SELECT min(name) FROM _retention.policy WHERE relation::oid = "
								   "ANY ($1) AND action IN ('purge', 'move') AND name <> $2",
								   "Ot", relation_line(relid), rule->policy->name),
					 0, 0);
}

/* The calls that declare the key's child as related, after the tables that lead to it. */
static char *
declaration_sql(const Rule *rule, const Graph *graph, const Link *key)
{
	Related related = {.columns = key->key->child_columns,
					   .parent_columns = key->key->parent_columns};
	const Table *parent = key->parent;
	char *call = psprintf(
		"SELECT retention_add_related(%s, %s, join_on => %s%s)",
		quote_literal_cstr(rule->policy->name), quote_literal_cstr(key->child->name),
		quote_literal_cstr(related_join_text(&related)),
		parent->number > 0 ? psprintf(", via => %s", quote_literal_cstr(parent->name)) : "");
	ListCell *cell;

	foreach(cell, parent->number > graph->related_count ? graph->keys : NIL)
	{
		const Link *above = lfirst(cell);

		if (above->child == parent && above->kind == LINK_CASCADE)
			return psprintf("%s; %s", declaration_sql(rule, graph, above), call);
	}
	return call;
}

/* For a pass's detail: why the rows of this cascade keep their units. */
char *
other_policy_cause(const Rule *rule, const Graph *graph, const Link *key, const char *policy)
{
	return psprintf("foreign key \"%s\" would delete rows of %s, which has the policy \"%s\"; to "
					"let them go, run %s",
					key->key->name, key->child->name, policy, declaration_sql(rule, graph, key));
}
