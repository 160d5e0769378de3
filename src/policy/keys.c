/*
 * The keys by which users name a dataset or a partition.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"

#include "base/attempt.h"
#include "base/sqltext.h"
#include "base/statement.h"
#include "metadata/locks.h"
#include "metadata/stored_keys.h"
#include "plan/key_record.h"
#include "plan/rule_sql.h"
#include "policy/keys.h"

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
key_spell(const Rule *rule, Datum key, bool with_partition)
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
		NULL, psprintf("SELECT %s, %s", rule_sql_key_object(rule->dataset, values),
					   rule_sql_key_object(with_partition ? rule->partition : NIL,
										   list_copy_tail(values, list_length(rule->dataset)))));
	role_leave(&role);
	return (RunKey){rows_text(rows, 0, 0), rows_text(rows, 0, 1)};
}

/* The values in a canonical key, as typed constants that mean the same under any settings. */
List *
key_values(const List *columns, const char *key)
{
	List *constants = NIL;
	List *values;
	char *record;
	Rows *rows;

	if (columns == NIL)
		return NIL;
	record = key_record_sql(psprintf("%s::jsonb", quote_literal_cstr(key)), columns, &values);
	rows = statement_rows(NULL, psprintf("SELECT k.* FROM %s", record));
	for (int i = 0; i < list_length(columns); i++)
	{
		bool isnull;
		Datum value = rows_datum(rows, 0, i, &isnull);

		constants = lappend(
			constants, isnull ? NULL : sql_literal(value, ((Column *) list_nth(columns, i))->type));
	}
	return constants;
}

/* The row "t" has these values, of key_values().  NULL without columns. */
char *
key_match_sql(const List *columns, const List *values)
{
	char *match = NULL;
	ListCell *column;
	ListCell *value;

	forboth(column, columns, value, values)
		match = sql_and(match, column_has_sql(lfirst(column), lfirst(value)));
	return match;
}

/* Make it the stored key that it equals, if there is one. */
static bool
adopt_spelling(const Rule *rule, RunKey *key, bool with_partition)
{
	const List *columns = with_partition ? rule->keys : rule->dataset;
	Statement *statement = statement_create();
	Store *stored = keys_store(rule->policy->name);
	List *values;
	char *record = key_record_sql("s.dataset_key || s.partition_key", columns, &values);
	char *match = key_match_sql(
		columns, list_concat(key_values(rule->dataset, key->dataset),
							 key_values(with_partition ? rule->partition : NIL, key->partition)));
	List *named = NIL;
	Rows *found;

	for (int i = 0; i < list_length(columns); i++)
		named = lappend(named, psprintf("%s AS %s", (char *) list_nth(values, i),
										((Column *) list_nth(columns, i))->quoted));
	found = statement_rows(
		statement,
		psprintf("SELECT nullif(s.dataset_key, '{}'), nullif(s.partition_key, '{}') FROM %s s, %s, "
				 "LATERAL (SELECT %s) t WHERE (s.kind = %d) = %s AND %s ORDER BY s.id LIMIT 1",
				 statement_source(statement, stored), record, strings_join(named, ", "), KEY_OF_RUN,
				 with_partition ? "true" : "false", match));
	if (found->count > 0)
		*key = (RunKey){rows_text(found, 0, 0), rows_text(found, 0, 1)};
	store_close(stored);
	return found->count > 0;
}

/* The same, but where an equal key is stored, in that one's spelling. */
RunKey
key_canonical(const Rule *rule, Datum key, bool with_partition)
{
	RunKey canonical = key_spell(rule, key, with_partition);
	StoreMark stores = store_mark();
	RoleSwitch role;

	if (columns_have_one_spelling(with_partition ? rule->keys : rule->dataset))
		return canonical;
	policy_enter(rule->policy, &role);
	PG_TRY();
	{
		if (!adopt_spelling(rule, &canonical, with_partition) && !with_partition)
		{
			lock_new_datasets(rule->policy->name);
			(void) adopt_spelling(rule, &canonical, false);
		}
	}
	PG_FINALLY();
	{
		store_close_since(stores);
	}
	PG_END_TRY();
	role_leave(&role);
	return canonical;
}
