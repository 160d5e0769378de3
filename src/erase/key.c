/*
 * An erasure's key and when_kept, resolved against the policy's table.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/role.h"
#include "base/sqltext.h"
#include "erase/erasure.h"

#define KEY_HINT "Name the person by columns of the policy's table, as in '{\"id\": 5}'."

/* One value of the key, as text.  NULL and blank are refused, because many people may have them. */
static char *
value_text(const Column *column, const JsonbValue *value)
{
	char *text;

	if (value->type == jbvNumeric)
		return DatumGetCString(
			DirectFunctionCall1(numeric_out, NumericGetDatum(value->val.numeric)));
	if (value->type == jbvBool)
		return value->val.boolean ? "true" : "false";
	if (value->type == jbvNull)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("the key's value for column \"%s\" is NULL", column->name),
				errhint(KEY_HINT));
	if (value->type != jbvString)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the key's value for column \"%s\" is an array or an object", column->name),
				errhint("Give one string, number or boolean, and erase each person by a call."));
	text = pnstrdup(value->val.string.val, value->val.string.len);
	if (string_trim(text)[0] == '\0')
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the key's value for column \"%s\" is empty", column->name),
				errhint(KEY_HINT));
	return text;
}

/* A date would drop the text's time of day, and a timestamp its zone, and match somebody else. */
static void
check_time_fits(const Column *column, const char *text)
{
	char *literal = quote_literal_cstr(text);
	RoleSwitch role;
	Rows *fits;

	role_enter(&role, GetUserId(), NULL, "UTC");
	fits = statement_rows(NULL, psprintf("SELECT %s::%s = %s::timestamptz", literal,
										 sql_type(getBaseType(column->type), -1), literal));
	role_leave(&role);
	if (!rows_bool(fits, 0, 0))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg(
				"the key's value for column \"%s\" has a time or a zone that type %s cannot hold",
				column->name, format_type_be(column->type)),
			errhint("Give the value as the column shows it."));
}

/*
 * Add a column and its value to the key.  The value is read without the column's length or scale,
 * which could cut it down to somebody else's value.
 */
static void
add_to_key(Erasure *erasure, const char *name, const JsonbValue *value)
{
	Column *column = column_by_name(erasure->rule->relid, name);
	Oid type;

	if (column == NULL)
		column = column_require(erasure->rule->relid, name, "key");
	if (columns_position(erasure->key_columns, column->name) >= 0)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
				errmsg("the key names column \"%s\" twice", column->name), errhint(KEY_HINT));
	if (!OidIsValid(column_equality(column)))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("the key's column \"%s\" has type %s, which has no equality", column->name,
					   format_type_be(column->type)),
				errhint(KEY_HINT));
	type = getBaseType(column->type);
	if (type == DATEOID || type == TIMESTAMPOID)
		check_time_fits(column, value_text(column, value));
	erasure->key_columns = lappend(erasure->key_columns, column);
	erasure->key_values = lappend(
		erasure->key_values, sql_literal(datum_from_text(value_text(column, value), type), type));
}

static void
bind_key(Erasure *erasure)
{
	Jsonb *key = erasure->request->key;
	JsonbIterator *iterator = JsonbIteratorInit(&key->root);
	JsonbIteratorToken token;
	JsonbValue item;
	char *name = NULL;

	if (!JB_ROOT_IS_OBJECT(key) || JB_ROOT_COUNT(key) == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				JB_ROOT_IS_OBJECT(key) ? errmsg("the key is empty")
									   : errmsg("the key must be a JSON object"),
				errhint(KEY_HINT));
	while ((token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE)
	{
		if (token == WJB_KEY)
			name = pnstrdup(item.val.string.val, item.val.string.len);
		else if (token == WJB_VALUE)
			add_to_key(erasure, name, &item);
	}
}

void
erasure_bind(Erasure *erasure)
{
	const Rule *rule = erasure->rule;
	Scope scope = {rule->relid, NULL, "when_kept", rule->terms.as_of};

	bind_key(erasure);
	if (erasure->request->when_kept != NULL)
		erasure->assignments = expression_assignments(&scope, erasure->request->when_kept);
}

/* The columns of the table that one side of a join is made of. */
List *
erasure_join_reads(const Erasure *erasure, Oid relid, const List *side)
{
	Scope scope = {relid, "t", "join_on", erasure->rule->terms.as_of};
	List *columns = NIL;
	ListCell *cell;
	ListCell *read;

	foreach(cell, side)
	{
		Column *column = lfirst(cell);

		foreach(read, column->computed != NULL ? expression_value(&scope, column->computed)->columns
											   : list_make1(column))
			columns = graph_add_column(columns, lfirst(read));
	}
	return columns;
}

/* A column that when_kept sets, and on which the link's join depends; or NULL. */
const Column *
erasure_changed_join(const Erasure *erasure, const Link *link)
{
	ListCell *read;
	ListCell *cell;

	if (erasure->assignments == NIL || link->parent->number != 0)
		return NULL;
	foreach(read, erasure_join_reads(erasure, erasure->rule->relid, link->parent_columns))
	{
		foreach(cell, erasure->assignments)
		{
			Column *set = ((Assignment *) lfirst(cell))->column;

			if (column_follows(erasure->rule->relid, lfirst(read), list_make1(set)))
				return set;
		}
	}
	return NULL;
}

/* A condition that a row "t" of the policy's table matches the key. */
char *
erasure_key_sql(const Erasure *erasure)
{
	char *match = NULL;
	ListCell *column;
	ListCell *value;

	Assert(erasure->key_columns != NIL);
	forboth(column, erasure->key_columns, value, erasure->key_values)
		match = sql_and(match, column_has_sql(lfirst(column), lfirst(value)));
	return match;
}
