/*
 * Reading the jsonb keys of stored runs and overrides back into their columns' types.
 */
#include "postgres.h"

#include "base/attempt.h"
#include "base/sqltext.h"
#include "plan/key_record.h"

/* A FROM item "k" that reads a jsonb key into the columns' types, and its values. */
char *
key_record_sql(const char *object, const List *columns, List **values)
{
	List *definitions = NIL;
	ListCell *cell;

	*values = NIL;
	foreach(cell, columns)
	{
		const Column *column = lfirst(cell);

		definitions = lappend(
			definitions, psprintf("%s %s", column->quoted, sql_type(column->type, column->typmod)));
		*values = lappend(*values, sql_collate(column_sql("k", column), column->collation));
	}
	return psprintf("jsonb_to_record(%s) k (%s)", object, strings_join(definitions, ", "));
}

/*
 * statement_store() for a query that casts stored keys to their columns' types.  If one no longer
 * fits, the error says so; "what" names the thing that has the key, such as "an override".
 */
Store *
key_query(const Rule *rule, const char *what, Statement *statement, const char *sql)
{
	MemoryContext context = CurrentMemoryContext;
	Store *volatile result = NULL;

	PG_TRY();
	{
		result = statement_store(statement, sql);
	}
	PG_CATCH();
	{
		if (ERRCODE_TO_CATEGORY(geterrcode()) != ERRCODE_DATA_EXCEPTION)
			PG_RE_THROW();
		error_rethrow_within(
			context,
			psprintf("%s of policy \"%s\" no longer fits its columns", what, rule->policy->name),
			"Call retention_alter_policy(), which forgets such runs and names such overrides.");
	}
	PG_END_TRY();
	return result;
}
