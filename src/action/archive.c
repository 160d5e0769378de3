/*
 * The action "archive": updating rows in place, by archive_set.
 */
#include "postgres.h"

#include "action/archive.h"
#include "base/sqltext.h"
#include "plan/rule_archive.h"

/*
 * The SET list of the archive's UPDATE, or NULL if it assigns nothing.  "value_sql", if given,
 * writes the SQL of each new value; otherwise the bound expressions are used.
 */
char *
archive_set_list(const Rule *rule, char *(*value_sql)(const Rule *, const Expression *) )
{
	List *items = NIL;
	ListCell *cell;

	foreach(cell, rule->assignments)
	{
		const Assignment *assignment = lfirst(cell);

		items = lappend(items, psprintf("%s = %s", assignment->column->quoted,
										value_sql != NULL ? value_sql(rule, assignment->value)
														  : assignment->value->sql));
	}
	return items != NIL ? strings_join(items, ", ") : NULL;
}

/* The UPDATE that gives a related row's join columns the new values of its parent. */
static char *
update_related_sql(const Table *table, const RowsSql *rows)
{
	List *items = NIL;
	ListCell *cell;

	Assert(rows->new_values != NULL);
	foreach(cell, table->changed)
		items = lappend(items, psprintf("%s = s.n%d", ((Column *) lfirst(cell))->quoted,
										foreach_current_index(cell) + 1));
	return psprintf("UPDATE %s t SET %s FROM %s s WHERE s.own AND t.ctid = s.tid AND "
					"t.tableoid = s.heap AND %s IS NOT NULL",
					rows->table, strings_join(items, ", "), rows->new_values, rows->tag);
}

static char *
update_sql(const Rule *rule, const Table *table, const RowsSql *rows)
{
	if (table->number > 0)
		return update_related_sql(table, rows);
	return psprintf("UPDATE %s t SET %s WHERE %s", rows->table, archive_set_list(rule, NULL),
					rows->condition);
}

static bool
is_chosen(const Policy *policy)
{
	return policy_has(policy, OPT_ARCHIVE_SET);
}

static char *
describe(const Policy *policy)
{
	return psprintf("by setting %s", policy_text(policy, OPT_ARCHIVE_SET));
}

const Action archive_action = {
	.name = "archive",
	.verb = "archives",
	.paths = PATH_BATCH | PATH_SHARD,
	.updates = true,
	.is_chosen = is_chosen,
	.bind = rule_bind_archive,
	.change_sql = update_sql,
	.describe = describe,
};
