/*
 * The keys by which users name a dataset or a partition.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"

#include "api/keys.h"
#include "base/attempt.h"
#include "base/sqltext.h"
#include "base/statement.h"
#include "plan/overrides.h"
#include "plan/terms.h"

static char *
example(const List *columns)
{
	List *pairs = NIL;
	ListCell *cell;

	foreach(cell, columns)
		pairs =
			lappend(pairs, psprintf("%s: ...", string_as_json(((Column *) lfirst(cell))->name)));
	return psprintf("Give a key like '{%s}'.", strings_join(pairs, ", "));
}

/* The value of each column, as a jsonb object of its own. */
static Jsonb **
split_key(const Rule *rule, Jsonb *key, const List *columns)
{
	Jsonb **parts = palloc0(sizeof(Jsonb *) * list_length(columns));
	JsonbIterator *iterator = JsonbIteratorInit(&key->root);
	JsonbIteratorToken token;
	JsonbValue name;

	if (!JB_ROOT_IS_OBJECT(key))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a key must be a JSON object"), errhint("%s", example(columns)));
	while ((token = JsonbIteratorNext(&iterator, &name, true)) != WJB_DONE)
	{
		char *typed = token == WJB_KEY ? pnstrdup(name.val.string.val, name.val.string.len) : NULL;
		const Column *column = typed != NULL ? column_find(rule->relid, typed) : NULL;
		int place = column != NULL ? columns_position(columns, column->name) : -1;
		JsonbParseState *state = NULL;
		JsonbValue value;

		if (typed == NULL)
			continue;
		if (place < 0 || parts[place] != NULL)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					place < 0
						? errmsg("unknown key \"%s\" for policy \"%s\"", typed, rule->policy->name)
						: errmsg("key \"%s\" is given twice", column->name),
					errhint("%s", example(columns)));
		(void) JsonbIteratorNext(&iterator, &value, true);
		name.val.string.val = column->name;
		name.val.string.len = (int) strlen(column->name);
		(void) pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
		(void) pushJsonbValue(&state, WJB_KEY, &name);
		(void) pushJsonbValue(&state, WJB_VALUE, &value);
		parts[place] = JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL));
	}
	return parts;
}

/* The value as a constant of the column's type. */
static char *
cast_part(Column *column, Jsonb *part)
{
	MemoryContext context = CurrentMemoryContext;
	Statement *statement = statement_create();
	List *values;
	char *record = key_record_sql(statement_bind(statement, JSONBOID, JsonbPGetDatum(part)),
								  list_make1(column), &values);
	Rows *volatile rows = NULL;
	bool isnull;
	Datum value;

	PG_TRY();
	{
		rows = statement_rows(statement, psprintf("SELECT k.* FROM %s", record));
	}
	PG_CATCH();
	{
		error_rethrow_within(
			context,
			psprintf("key \"%s\" does not fit type %s", column->name, format_type_be(column->type)),
			NULL);
	}
	PG_END_TRY();
	value = rows_datum(rows, 0, 0, &isnull);
	return isnull ? "NULL" : sql_literal(value, column->type);
}

/*
 * Check a jsonb object with the dataset_by columns, and the partition_by columns if
 * "with_partition", and spell it as a pass would.
 */
RunKey
key_canonical(const Rule *rule, Datum key, bool with_partition)
{
	const List *columns = with_partition ? rule->keys : rule->dataset;
	Jsonb **parts = split_key(rule, DatumGetJsonbP(key), columns);
	List *values = NIL;
	RoleSwitch role;
	Rows *rows;
	ListCell *cell;

	policy_enter(rule->policy, &role);
	foreach(cell, columns)
	{
		if (parts[foreach_current_index(cell)] == NULL)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("key \"%s\" is missing for policy \"%s\"",
						   ((Column *) lfirst(cell))->name, rule->policy->name),
					errhint("%s", example(columns)));
		values = lappend(values, cast_part(lfirst(cell), parts[foreach_current_index(cell)]));
	}
	rows = statement_rows(
		NULL, psprintf("SELECT %s, %s", terms_key_object(rule->dataset, values),
					   terms_key_object(with_partition ? rule->partition : NIL,
										list_copy_tail(values, list_length(rule->dataset)))));
	role_leave(&role);
	return (RunKey){rows_text(rows, 0, 0), rows_text(rows, 0, 1)};
}
