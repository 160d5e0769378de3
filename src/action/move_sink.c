/*
 * The sink that inserts a move's rows into their target.
 */
#include "postgres.h"

#include "base/sqltext.h"
#include "base/statement.h"
#include "plan/rule.h"

static bool
reads(const Rule *rule, const Table *table)
{
	return table->move_to != NULL;
}

/*
 * Fail if the target would silently change a value.  The error is a check violation, so that the
 * unit stays and the pass goes on, as for one of the target's own constraints.
 */
static void
check_values(const Table *table, Statement *statement, const char *rows)
{
	Rows *cut = statement_rows(statement, psprintf("SELECT min(CASE %s END) FROM %s r",
												   strings_join(table->move_cuts, " "), rows));

	if (!rows_null(cut, 0, 0))
		ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
				errmsg("column \"%s\" of move_to table %s would cut or change a value",
					   rows_text(cut, 0, 0), table->move_to),
				errhint("Give the two columns the same type."));
}

static void
insert(const Rule *rule, const Table *table, Statement *statement, const char *rows, int64 count)
{
	char *columns = strings_join(table->move_columns, ", ");
	int64 arrived;

	if (table->move_cuts != NIL)
		check_values(table, statement, rows);
	arrived = (int64) statement_run(
		statement,
		psprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM %s r", table->move_to,
				 columns, columns, rows),
		NULL, NULL);

	if (arrived != count)
		ereport(ERROR, errcode(ERRCODE_TRIGGERED_ACTION_EXCEPTION),
				errmsg("move_to table %s took " INT64_FORMAT " of %s", table->move_to, arrived,
					   count_text(count, "row", "rows")),
				errdetail("A trigger or rule on it skips rows, which would be lost."),
				errhint("Move to a table that keeps what is inserted."));
}

const Sink move_sink = {
	.name = "move_to",
	.paths = PATH_SWEEP | PATH_BATCH,
	.reads = reads,
	.consume = insert,
};
