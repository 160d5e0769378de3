/*
 * Gathering holds that differ only in their constants.
 *
 * Thousands of holds such as "id = 97" would each be parsed in every pass, and tested on every row.
 * Here one of them is parsed.  If it only compares columns with its constants, the others are known
 * to do the same, and a row is looked up in a hash of them all.
 */
#include "postgres.h"

#include <ctype.h>

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/lsyscache.h"

#include "base/sqltext.h"
#include "plan/hold_sets.h"
#include "plan/rule_sql.h"

/* Smaller sets are left as single conditions, so that an index can serve them. */
#define MIN_SET 8
#define MAX_DIGITS 18

typedef struct Shape
{
	Hold *hold;
	char *key; /* all that must agree; NULL if the condition is not plain enough */
} Shape;

static bool
is_word_char(char c)
{
	return isalnum((unsigned char) c) || IS_HIGHBIT_SET(c) || c == '_' || c == '.' || c == '"';
}

/*
 * The condition with a mark in the place of each integer and string, which go to "constants".  NULL
 * if it has anything that could change how those are read, such as a sign, an escape or a comment.
 */
static char *
cut_constants(const char *condition, List **constants)
{
	StringInfoData shape;

	initStringInfo(&shape);
	for (const char *c = condition; *c != '\0';)
	{
		bool starts = c == condition || !is_word_char(c[-1]);
		size_t length = *c == '\'' ? strcspn(c + 1, "'\\") : starts ? strspn(c, "0123456789") : 0;

		if (*c == '\'' && starts && c[length + 1] == '\'' && c[length + 2] != '\'')
		{
			*constants = lappend(*constants, pnstrdup(c + 1, length));
			appendStringInfoString(&shape, "''");
			c += length + 2;
		}
		else if (*c != '\'' && length > 0 && length <= MAX_DIGITS && !is_word_char(c[length]))
		{
			*constants = lappend(*constants, pnstrdup(c, length));
			appendStringInfoChar(&shape, '#');
			c += length;
		}
		else if (is_word_char(*c) || strchr(" \t\r\n=():", *c) != NULL)
			appendStringInfoChar(&shape, *c++);
		else
			return NULL;
	}
	return shape.data;
}

static char *
shape_key(const Hold *hold)
{
	char *shape = hold->condition != NULL ? cut_constants(hold->condition, &(List *){NIL}) : NULL;
	char *key = shape == NULL
					? NULL
					: psprintf("%u %u %s\n%s\n%s\n%s", hold->relid, hold->owner, hold->search_path,
							   hold->table_name, sql_or_else(hold->fingerprint, ""), shape);

	if (shape != NULL)
		pfree(shape);
	return key;
}

static int
compare_shapes(const ListCell *left, const ListCell *right)
{
	const Shape *a = lfirst(left);
	const Shape *b = lfirst(right);
	int order = strcmp(sql_or_else(a->key, ""), sql_or_else(b->key, ""));

	return order != 0 ? order : (a->hold->id > b->hold->id) - (a->hold->id < b->hold->id);
}

/*
 * Group the holds into lists of Hold.  The conditions in one list have the same text but for their
 * constants, and their names mean the same.
 */
List *
hold_sets_gather(const List *holds)
{
	List *shapes = NIL;
	List *sets = NIL;
	const char *previous = NULL;
	ListCell *cell;

	foreach(cell, holds)
	{
		Shape *shape = palloc(sizeof(Shape));

		*shape =
			(Shape){lfirst(cell), list_length(holds) >= MIN_SET ? shape_key(lfirst(cell)) : NULL};
		shapes = lappend(shapes, shape);
	}
	list_sort(shapes, compare_shapes);
	foreach(cell, shapes)
	{
		const Shape *shape = lfirst(cell);

		if (shape->key == NULL || previous == NULL || strcmp(shape->key, previous) != 0)
			sets = lappend(sets, NIL);
		llast(sets) = lappend(llast(sets), shape->hold);
		previous = shape->key;
	}
	return sets;
}

static bool
is_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

/*
 * If "node" is "column = constant", with a built-in equality and this very constant, return the
 * column as SQL and set "type" to the type that it is compared as.  Otherwise return NULL.
 */
static char *
compared_column(Node *node, Oid relid, const char *constant, Oid *type)
{
	const OpExpr *test = (OpExpr *) node;
	Node *left;
	const Const *value;
	Oid input;

	if (!IsA(node, OpExpr) || list_length(test->args) != 2 || !IsA(lsecond(test->args), Const) ||
		test->opno >= FirstNormalObjectId || strcmp(get_opname(test->opno), "=") != 0)
		return NULL;
	left = linitial(test->args);
	value = lsecond(test->args);
	*type = is_integer(exprType(left)) && is_integer(value->consttype) ? INT8OID : value->consttype;
	if (value->constisnull || (*type != INT8OID && exprType(left) != *type) ||
		(*type == INT8OID && !is_integer(exprType(left))))
		return NULL;

	/* Another hold's text could otherwise mean something else under its own settings. */
	getTypeInputInfo(*type, &input, &(Oid){InvalidOid});
	if (func_volatile(input) != PROVOLATILE_IMMUTABLE ||
		strcmp(datum_to_text(value->constvalue, value->consttype),
			   datum_to_text(datum_from_text(constant, *type), *type)) != 0)
		return NULL;
	while (IsA(left, RelabelType))
		left = (Node *) ((RelabelType *) left)->arg;
	if (!IsA(left, Var) || ((Var *) left)->varattno <= 0)
		return NULL;
	return psprintf("%s::%s", column_sql("t", column_by_number(relid, ((Var *) left)->varattno)),
					sql_type(*type, -1));
}

/* The constants at one place of each hold, as the type prints them. */
static List *
constants_at(const List *set, int place, Oid type)
{
	List *values = NIL;
	ListCell *cell;

	foreach(cell, set)
	{
		List *constants = NIL;

		pfree(cut_constants(((Hold *) lfirst(cell))->condition, &constants));
		values =
			lappend(values, datum_to_text(datum_from_text(list_nth(constants, place), type), type));
		list_free_deep(constants);
	}
	return values;
}

static char *
array_sql(const List *values, Oid type)
{
	StringInfoData array;
	ListCell *cell;

	initStringInfo(&array);
	foreach(cell, values)
	{
		appendStringInfoString(&array, array.len == 0 ? "{\"" : "\",\"");
		for (const char *c = lfirst(cell); *c != '\0'; c++)
		{
			if (*c == '"' || *c == '\\')
				appendStringInfoChar(&array, '\\');
			appendStringInfoChar(&array, *c);
		}
	}
	appendStringInfoString(&array, "\"}");
	return psprintf("%s::%s[]", quote_literal_cstr(array.data), sql_type(type, -1));
}

/*
 * An expression for the id of the hold that covers a held row.  It looks the row's values up in a
 * jsonb object, which is a binary search.  "values" has a list for each column.
 */
static char *
held_by_sql(const List *set, const List *columns, const List *values)
{
	StringInfoData ids;
	ListCell *cell;

	initStringInfo(&ids);
	foreach(cell, set)
	{
		int64 id = ((Hold *) lfirst(cell))->id;
		List *key = NIL;
		char *joined;

		for (int i = 0; i < list_length(values); i++)
			key = lappend(key,
						  string_trim(list_nth(list_nth(values, i), foreach_current_index(cell))));
		joined = strings_join(key, " ");
		appendStringInfoChar(&ids, ids.len == 0 ? '{' : ',');
		escape_json(&ids, joined);
		appendStringInfo(&ids, ":%d", id <= MAX_NAMED_HOLD ? (int) id : 0);
		pfree(joined);
	}
	appendStringInfoChar(&ids, '}');
	return psprintf("coalesce((%s::jsonb -> concat_ws(' ', btrim(%s::text)))::integer, 0)",
					quote_literal_cstr(ids.data), strings_join(columns, "::text), btrim("));
}

/*
 * A condition that is true of the rows "t" that any hold of the set covers, or NULL if the holds
 * must be tested one by one.  "condition" is the bound condition of the first hold.
 *
 * The COALESCE keeps the planner from making an estimate for each constant.
 */
char *
hold_set_sql(const List *set, const Expression *condition, char **held_by)
{
	const Hold *first = linitial(set);
	Node *node = condition->node;
	List *tests = node != NULL && is_andclause(node) ? ((BoolExpr *) node)->args : list_make1(node);
	List *constants = NIL;
	List *columns = NIL;
	List *values = NIL;
	List *arrays = NIL;

	if (list_length(set) < MIN_SET || node == NULL ||
		cut_constants(first->condition, &constants) == NULL ||
		list_length(constants) != list_length(tests))
		return NULL;
	for (int i = 0; i < list_length(tests); i++)
	{
		Oid type;
		char *column =
			compared_column(list_nth(tests, i), first->relid, list_nth(constants, i), &type);

		if (column == NULL || !OidIsValid(get_array_type(type)))
			return NULL;
		columns = lappend(columns, column);
		values = lappend(values, constants_at(set, i, type));
		arrays = lappend(arrays, array_sql(llast(values), type));
	}
	*held_by = held_by_sql(set, columns, values);
	if (list_length(columns) == 1)
		return psprintf("coalesce(%s = ANY (%s), false)", (char *) linitial(columns),
						(char *) linitial(arrays));
	return psprintf("(((%s) IN (SELECT * FROM unnest(%s))) IS TRUE)", strings_join(columns, ", "),
					strings_join(arrays, ", "));
}
