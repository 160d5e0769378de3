/*
 * The one statement that purges, archives or moves a batch's rows.
 *
 * Foreign keys are checked when a statement ends, so changing all tables in one statement works
 * whatever the keys between them are, cycles included.  Only triggers can make it take a statement
 * for each.
 */
#include "postgres.h"

#include "base/sqltext.h"
#include "exec/change.h"
#include "plan/rule_archive.h"
#include "plan/rule_sql.h"

static char *
table_sql(Statement *statement, const Rule *rule, const Table *table, RowSet *picks,
		  const RelatedRows *reach)
{
	RowsSql rows = row_set_sql(statement, picks, rule, table);

	if (rule->graph->updates && table->number > 0)
		rows.new_values = statement_source(statement, reach->sets[table->number]);
	return rule->policy->action->change_sql(rule, table, &rows);
}

/* Run the statements, each of which is for the table at its place in "tables", as one. */
static int64
run_together(Statement *statement, const List *tables, const List *changes)
{
	List *parts = NIL;
	List *counts = NIL;
	int64 total = 0;
	int column = 0;
	Rows *result;
	ListCell *cell;

	foreach(cell, tables)
	{
		const Table *table = lfirst(cell);
		int i = foreach_current_index(cell);
		char *columns = table->move_to != NULL ? strings_join(table->move_columns, ", ") : "1";

		parts = lappend(parts, psprintf("changed%d AS (%s RETURNING %s)", i,
										(char *) list_nth(changes, i), columns));
		if (table->move_to != NULL)
		{
			parts =
				lappend(parts, psprintf("moved%d AS (INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE "
										"SELECT * FROM changed%d RETURNING 1)",
										i, table->move_to, columns, i));
			counts = lappend(counts, psprintf("(SELECT count(*) FROM moved%d)", i));
		}
		counts = lappend(counts, psprintf("(SELECT count(*) FROM changed%d)", i));
	}
	result = statement_rows(statement, psprintf("WITH %s SELECT %s", strings_join(parts, ", "),
												strings_join(counts, ", ")));

	foreach(cell, tables)
	{
		const Table *table = lfirst(cell);
		int64 arrived = table->move_to != NULL ? rows_int(result, 0, column++) : 0;
		int64 changed = rows_int(result, 0, column++);

		if (table->move_to != NULL && arrived != changed)
			ereport(ERROR, errcode(ERRCODE_TRIGGERED_ACTION_EXCEPTION),
					errmsg("move_to table %s took " INT64_FORMAT " of %s", table->move_to, arrived,
						   count_text(changed, "row", "rows")),
					errdetail("A trigger on it skips rows, which would be lost."),
					errhint("Move to a table that keeps what is inserted."));
		total += changed;
	}
	return total;
}

/* Run a change of "table", and move its rows if the table has a target.  Returns their number. */
int64
change_by(Statement *statement, Table *table, char *sql)
{
	if (table->move_to == NULL)
		return (int64) statement_run(statement, sql, NULL, NULL);
	return run_together(statement, list_make1(table), list_make1(sql));
}

/*
 * "picks" has an entry for the policy's table and for each related one.  Returns how many rows were
 * changed: fewer than were picked if a trigger swallowed one, or another transaction came first.
 */
int64
change_rows(const Rule *rule, RowSet *picks, const RelatedRows *reach)
{
	Statement *statement = row_set_statement(rule->assignments != NIL ? rule : NULL);
	List *tables = NIL;
	List *changes = NIL;

	/* Children first, so that a parent's trigger that deletes them by hand finds none. */
	for (int i = rule->graph->related_count; i >= 0; i--)
	{
		Table *table = graph_table(rule->graph, i);

		if (picks[i].count == 0)
			continue;
		tables = lappend(tables, table);
		changes = lappend(changes, table_sql(statement, rule, table, &picks[i], reach));
	}
	if (tables == NIL)
		return 0;
	if (list_length(tables) == 1)
		return change_by(statement, linitial(tables), linitial(changes));
	return run_together(statement, tables, changes);
}

static void
check_still_free(const Rule *rule, const Table *table, RowSet *picks)
{
	char *kept = sql_or(table->held, table->number == 0 ? rule_sql_kept(rule) : NULL);
	Statement *statement = row_set_statement(rule);
	RowsSql pick;

	if (kept == NULL || picks->count == 0)
		return;
	pick = row_set_sql(statement, picks, rule, table);
	if (statement_run(
			statement,
			psprintf("SELECT FROM %s t WHERE %s AND %s LIMIT 1", pick.table, pick.condition, kept),
			NULL, NULL) > 0)
		ereport(
			ERROR, errcode(ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION),
			errmsg("a trigger of its related rows makes a row of %s held or kept", table->name));
}

/*
 * The same, with a statement for each table, children first.  A BEFORE trigger that updates the
 * row's parent, say to count its children, fails a statement that takes the parent too.  The caller
 * has locked the rows, which are of one unit: a trigger may also refresh another.
 */
int64
change_rows_in_turn(const Rule *rule, RowSet *picks, const RelatedRows *reach)
{
	int count = rule->graph->related_count + 1;
	int64 changed = 0;

	for (int i = count - 1; i >= 0; i--)
	{
		RowSet *one = palloc0(sizeof(RowSet) * count);

		row_set_follow_updates(&picks[i]);
		check_still_free(rule, graph_table(rule->graph, i), &picks[i]);
		one[i] = picks[i];
		changed += change_rows(rule, one, reach);
	}
	return changed;
}

/* A query for the updated rows that lack their new values. */
static char *
strays_sql(Statement *statement, const Rule *rule, const Table *table, RowSet *updated,
		   const RelatedRows *reach)
{
	RowsSql pick = row_set_sql(statement, updated, rule, table);
	List *wanted = NIL;
	ListCell *cell;

	if (table->number == 0)
		return psprintf("SELECT FROM %s t WHERE %s AND NOT %s", pick.table, pick.condition,
						rule_arrived_sql(rule));
	foreach(cell, table->changed)
		wanted =
			lappend(wanted, column_cast_sql(lfirst(cell),
											psprintf("s.n%d", foreach_current_index(cell) + 1)));
	return psprintf("SELECT %s FROM %s t WHERE %s EXCEPT SELECT %s FROM %s s",
					strings_join(columns_sql("t", table->changed), ", "), pick.table,
					pick.condition, strings_join(wanted, ", "),
					statement_source(statement, reach->sets[table->number]));
}

/* After an archive: a trigger that overrules a key would falsify the audit, or orphan rows. */
void
change_check_arrival(const Rule *rule, const RowSet *picks, const RelatedRows *reach)
{
	for (int i = rule_arrived_sql(rule) != NULL ? 0 : 1; i <= rule->graph->related_count; i++)
	{
		const Table *table = graph_table(rule->graph, i);
		Statement *statement = row_set_statement(rule);
		RowSet updated = {0};

		if (picks[i].count == 0)
			continue;
		for (int j = 0; j < picks[i].count; j++)
			row_set_add(&updated, &picks[i].rows[j], 0);
		row_set_follow_updates(&updated);
		if (statement_run(
				statement,
				psprintf("%s LIMIT 1", strays_sql(statement, rule, table, &updated, reach)), NULL,
				NULL) > 0)
			ereport(ERROR, errcode(ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION),
					errmsg("a trigger keeps rows of %s from their new key", table->name));
	}
}

/* Is the error one that change_rows_in_turn() avoids? */
bool
change_needs_turns(const Rule *rule, const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION &&
		   rule->assignments == NIL && rule->graph->related_count > 0 &&
		   !(rule->policy->action->copies && (rule->graph->ordered || rule->graph->in_order));
}
