/*
 * Incremental marks: which rows of a source are new, and how far they raise the mark.
 *
 * A date, or a time in whole seconds, is shared by rows that are written before and after an
 * ingest. So a mark counts the rows that were ingested with its value.  When the source has more,
 * the new ones are those that the table lacks.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/relation.h"
#include "base/role.h"
#include "base/sqltext.h"
#include "base/statement.h"
#include "ingest/marks.h"

/*
 * A condition that "value" may become a mark, or NULL if any of this type may.  No later row would
 * be above infinity, NaN or the year 9999.
 */
char *
mark_is_plausible_sql(Oid type, const char *value)
{
	switch (getBaseType(type))
	{
		case DATEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return psprintf("%s < now() + interval '10 years'", value);
		case FLOAT4OID:
		case FLOAT8OID:
		case NUMERICOID:
			return psprintf("%s < 'Infinity'", value);
		default:
			return NULL;
	}
}

/* Version 1.0 let any value become a mark.  "value" is its text, or NULL. */
bool
mark_is_plausible(const SourceColumn *column, const char *value)
{
	char *sql = value == NULL ? NULL
							  : mark_is_plausible_sql(column->type,
													  psprintf("%s::%s", quote_literal_cstr(value),
															   sql_type(column->type, -1)));

	return sql == NULL || rows_bool(statement_rows(NULL, psprintf("SELECT %s", sql)), 0, 0);
}

/*
 * Fail if a row's value may not become the mark.  If we ingested the row without raising the mark,
 * every later ingest would take it again; and we must not leave it out silently.
 */
static void
require_plausible(const SourceColumn *column, Store *rows)
{
	char *plausible = mark_is_plausible_sql(column->type, column_sql("t", column->target));
	char *value = plausible != NULL
					  ? source_greatest(rows, column, psprintf("NOT (%s)", plausible), NULL)
					  : NULL;

	if (value != NULL)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("source has a row whose incremental_column \"%s\" is %s",
					   column->target->name, value),
				errdetail("No later row would be above that mark."),
				errhint("Leave such rows out with WHERE, and ingest them with mode => 'append'."));
}

/* The source's columns in a row "t", as the text of what the table would store. */
static char *
row_text_sql(const Source *source)
{
	List *values = NIL;
	ListCell *cell;

	foreach(cell, source->columns)
	{
		const Column *column = ((SourceColumn *) lfirst(cell))->target;

		values = lappend(values, psprintf("%s::%s", column_sql("t", column),
										  sql_type(column->type, column->typmod)));
	}
	return psprintf("ROW(%s)::text COLLATE \"C\"", strings_join(values, ", "));
}

/*
 * A query for the source's rows that equal the mark and are not in the dataset.  Of identical rows,
 * it returns as many as the dataset lacks.
 */
static char *
missing_sql(const Rule *rule, const char *in_dataset, const Source *source, const Mark *mark,
			const char *rows)
{
	const SourceColumn *column = source_column(source, mark->column);
	const Column *target = column->target;
	char *value = column_sql("t", target);
	char *text = row_text_sql(source);
	char *stored_mark =
		psprintf("%s::%s::%s", quote_literal_cstr(mark->value), sql_type(column->type, -1),
				 sql_type(target->type, target->typmod));
	List *names = NIL;

	for (int i = 1; i <= list_length(source->columns); i++)
		names = lappend(names, psprintf("c%d", i));
	return psprintf(
		"SELECT %s FROM (SELECT %s, row_number() OVER (PARTITION BY %s), t.* FROM %s t WHERE NOT %s) "
		"s (spelling, place, %s) LEFT JOIN (SELECT %s, count(*) FROM %s t WHERE %s GROUP BY 1) "
		"d (spelling, stored) USING (spelling) WHERE place > coalesce(stored, 0)",
		strings_join(names, ", "), text, text, rows,
		source_above_sql(column, value, mark->value, false), strings_join(names, ", "), text,
		rule->table, sql_and(in_dataset, column_equals_sql(target, value, stored_mark)));
}

static void
refuse_ambiguous(const Mark *mark, int64 late, int64 missing)
{
	ereport(
		ERROR, errcode(ERRCODE_CARDINALITY_VIOLATION),
		errmsg("cannot tell which rows with %s = %s are new", quote_identifier(mark->column),
			   mark->value),
		errdetail("The source has gained %s with that value, but the table lacks " INT64_FORMAT
				  "; some were purged or changed since they were ingested.",
				  count_text(late, "row", "rows"), missing),
		errhint(
			"Ingest the new ones with mode => 'append', or use a column that rises with each row."));
}

/*
 * "rows" are the source's from the mark on.  Returns those that are new, and may close "rows".  The
 * table is read as its owner, but in the caller's time zone, in which the rows are stored.
 */
Store *
mark_select_new(const Rule *rule, const char *in_dataset, const Source *source, Mark *mark,
				Store *rows)
{
	const SourceColumn *column = source_column(source, mark->column);
	int64 above = source_count_above(rows, column, mark->value, false);
	int64 ties = rows->count - above;
	Statement *statement = statement_create();
	const char *from = statement_source(statement, rows);
	char *sql =
		psprintf("SELECT * FROM %s t WHERE %s", from,
				 source_above_sql(column, column_sql("t", column->target), mark->value, false));
	RoleSwitch role;
	Store *fresh;
	int64 late;

	require_plausible(column, rows);
	if (ties == 0)
		return rows;
	if (mark->rows == MARK_ROWS_UNKNOWN)
		mark->rows = ties;
	late = Max(ties - mark->rows, 0);
	if (late > 0)
		sql = psprintf("%s UNION ALL %s", sql, missing_sql(rule, in_dataset, source, mark, from));
	role_enter(&role, late > 0 ? relation_owner(rule->relid) : GetUserId(), NULL, NULL);
	fresh = statement_store(statement, sql);
	role_leave(&role);
	if (fresh->count != above + late)
		refuse_ambiguous(mark, late, fresh->count - above);
	store_close(rows);
	return fresh;
}

/*
 * Raise the mark for "rows", which have just been stored.  With "replaces" they take the place of
 * the dataset's earlier rows.
 */
void
mark_advance(Mark *mark, const SourceColumn *column, Store *rows, bool replaces)
{
	char *plausible = mark_is_plausible_sql(column->type, column_sql("t", column->target));
	char *value = source_greatest(rows, column, plausible, mark->value);
	int64 beyond = source_count_above(rows, column, value, false);
	int64 ties = source_count_above(rows, column, value, true) - beyond;
	bool rises = source_count_above(rows, column, mark->value, false) > beyond;

	mark->value = value;
	if (rises)
		mark->rows = ties;
	else if (mark->rows != MARK_ROWS_UNKNOWN)
		mark->rows = replaces ? Max(mark->rows, ties) : mark->rows + ties;
}
