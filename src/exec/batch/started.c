/*
 * Rows whose related rows have begun to go ahead of them.
 *
 * Such a row is stored as a partly purged run, so that the views show it if it comes to stay.  Its
 * key is its joined columns.  Unlike a partition, it is judged afresh by each pass.
 */
#include "postgres.h"

#include "base/attempt.h"
#include "base/sqltext.h"
#include "exec/batch/started.h"
#include "exec/row_set.h"
#include "metadata/run.h"
#include "plan/overrides.h"
#include "plan/rule_sql.h"

/* Returns the run's id.  The batch has the row locked. */
int64
started_record_row(const Work *work, const Unit *unit)
{
	const Rule *rule = work->rule;
	const Table *root = graph_root(rule->graph);
	Statement *statement = row_set_statement(NULL);
	RowSet picks = {0};
	RowSetSql pick;
	Rows *key;

	row_set_add(&picks, &unit->row, 0);
	pick = row_set_sql(statement, &picks, rule, root);
	key = statement_rows(
		statement, psprintf("SELECT %s FROM %s t WHERE %s",
							rule_sql_key_object(root->columns, columns_sql("t", root->columns)),
							pick.table, pick.condition));
	if (key->count == 0)
		return 0;
	return run_start_purge(rule->policy->name, &(RunKey){NULL, rows_text(key, 0, 0)},
						   reason_names[unit->reason], 0);
}

static void
forget_gone(void *arg)
{
	const Rule *rule = ((const Work *) arg)->rule;
	const List *columns = graph_root(rule->graph)->columns;
	Statement *statement = statement_create();
	Store *runs = runs_store(rule->policy->name);
	char *sql = psprintf("SELECT r.id FROM %s r", statement_source(statement, runs));
	char *match = NULL;
	List *values;
	char *record = key_record_sql("r.key", columns, &values);
	Store *gone;

	for (int i = 0; i < list_length(columns); i++)
	{
		const Column *column = list_nth(columns, i);

		match = sql_and(match, sql_or(column_has_sql(column, list_nth(values, i)),
									  sql_and(psprintf("%s IS NULL", (char *) list_nth(values, i)),
											  column_has_sql(column, NULL))));
	}
	if (match != NULL)
		sql = psprintf("%s, %s WHERE NOT EXISTS (SELECT FROM %s t WHERE %s)", sql, record,
					   rule->table, match);
	gone = statement_store(statement, sql);
	runs_forget(gone);
	store_close(gone);
	store_close(runs);
}

/* Call it at the end of a pass.  What only the views show is not worth failing for. */
void
started_forget_gone(const Work *work)
{
	if (work->rule->partition == NIL && runs_in_use(work->rule->policy->name).any)
		(void) attempt(forget_gone, unconstify(Work *, work));
}
