/*
 * Columns, and the lists in which users name them.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_attribute.h"
#include "catalog/pg_class.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_index.h"
#include "catalog/pg_type.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "base/column.h"
#include "base/sqltext.h"

/* From PostgreSQL 18 on, a NOT NULL constraint may be NOT VALID, and older rows may break it. */
static bool
not_null_is_valid(Oid relid, AttrNumber number)
{
#if PG_VERSION_NUM >= 180000
	HeapTuple tuple = findNotNullConstraintAttnum(relid, number);

	return HeapTupleIsValid(tuple) && ((Form_pg_constraint) GETSTRUCT(tuple))->convalidated;
#else
	return true;
#endif
}

/* NULL for a dropped or absent column. */
Column *
column_by_number(Oid relid, AttrNumber number)
{
	HeapTuple tuple = SearchSysCacheAttNum(relid, number);
	Form_pg_attribute form;
	Column *column;

	if (!HeapTupleIsValid(tuple))
		return NULL;
	form = (Form_pg_attribute) GETSTRUCT(tuple);
	column = palloc0(sizeof(Column));
	column->name = pstrdup(NameStr(form->attname));
	column->quoted = quote_identifier(column->name);
	column->number = number;
	column->type = form->atttypid;
	column->typmod = form->atttypmod;
	column->collation = form->attcollation;
	column->rejects_null = form->attnotnull;
	column->not_null = form->attnotnull && not_null_is_valid(relid, number);
	column->generated = form->attgenerated != '\0';
	column->always_identity = form->attidentity == ATTRIBUTE_IDENTITY_ALWAYS;
	ReleaseSysCache(tuple);
	return column;
}

/* The user column of exactly this name, or NULL. */
Column *
column_by_name(Oid relid, const char *name)
{
	AttrNumber number = strlen(name) < NAMEDATALEN ? get_attnum(relid, name) : InvalidAttrNumber;

	if (number <= 0)
		return NULL;
	return column_by_number(relid, number);
}

/* The column that "typed" names, exactly or as SQL would spell it; or NULL. */
Column *
column_find(Oid relid, const char *typed)
{
	char *trimmed = string_trim(typed);
	Column *column = column_by_name(relid, trimmed);
	char *name = column == NULL ? string_as_identifier(trimmed) : NULL;

	return name != NULL ? column_by_name(relid, name) : column;
}

/*
 * The columns that "typed" names but for letter case and the kind of blank, as 'created at' names
 * "Created At".  NIL if it is an identifier, whose case means what it does in SQL.
 */
List *
columns_resembling(Oid relid, const char *typed)
{
	char *plain = string_trim(string_with_plain_blanks(typed));
	List *columns = NIL;
	ListCell *cell;

	if (strcmp(plain, string_trim(typed)) == 0 && string_as_identifier(plain) != NULL)
		return NIL;
	foreach(cell, columns_of(relid))
	{
		if (pg_strcasecmp(string_with_plain_blanks(((Column *) lfirst(cell))->name), plain) == 0)
			columns = lappend(columns, lfirst(cell));
	}
	return columns;
}

/* Return the one column in "resembling", or NULL if it is empty.  Several are an error. */
Column *
column_choose(const List *resembling, const char *typed, const char *option)
{
	if (list_length(resembling) > 1)
		ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_COLUMN),
				errmsg("column \"%s\" named in %s is ambiguous", string_trim(typed), option),
				errhint("Write one of these exactly: %s.", columns_spelling(resembling)));
	return resembling != NIL ? linitial(resembling) : NULL;
}

Column *
column_require(Oid relid, const char *typed, const char *option)
{
	Column *column = column_find(relid, typed);

	if (column == NULL)
		column = column_choose(columns_resembling(relid, typed), typed, option);
	if (column == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" named in %s does not exist in table %s", string_trim(typed),
					   option, sql_relation(relid)),
				errhint("The table's columns are: %s.", columns_spelling(columns_of(relid))));
	return column;
}

/* The plainest text that column_find() and list_split() read back as this name. */
char *
column_spelling(const char *name)
{
	for (const char *c = name; *c != '\0'; c++)
	{
		if (!isalnum((unsigned char) *c) && *c != '_')
			return pstrdup(quote_identifier(name));
	}
	return pstrdup(name);
}

/* The operators that GROUP BY and ORDER BY use for the column; InvalidOid if it has none. */
Oid
column_equality(const Column *column)
{
	return lookup_type_cache(column->type, TYPECACHE_EQ_OPR)->eq_opr;
}

Oid
column_less_than(const Column *column)
{
	return lookup_type_cache(column->type, TYPECACHE_LT_OPR)->lt_opr;
}

char *
column_sql(const char *alias, const Column *column)
{
	Assert(column->computed == NULL || strcmp(alias, "t") == 0);
	if (column->computed != NULL)
		return pstrdup(column->computed);
	return psprintf("%s.%s", alias, column->quoted);
}

/* The value as the column would store it.  A domain's constraints are left to the statement. */
char *
column_cast_sql(const Column *column, const char *value)
{
	int32 typmod = column->typmod;
	Oid type = getBaseTypeAndTypmod(column->type, &typmod);

	return psprintf("CAST(%s AS %s)", value, sql_type(type, typmod));
}

/* Equality of two values of the column's type. */
char *
column_equals_sql(const Column *column, const char *left, const char *right)
{
	return sql_operator(left, column->type, column_equality(column), right, column->type);
}

/*
 * A condition that the column of row "t" equals "value".  If "value" is NULL, it tests that the
 * column is NULL, in a way that a composite value whose fields are all NULL does not pass.
 */
char *
column_has_sql(const Column *column, const char *value)
{
	if (value == NULL)
		return psprintf("%s IS NOT DISTINCT FROM NULL", column_sql("t", column));
	return column_equals_sql(column, column_sql("t", column), value);
}

List *
columns_of(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	List *columns = NIL;
	AttrNumber count;

	if (!HeapTupleIsValid(tuple))
		return NIL;
	count = ((Form_pg_class) GETSTRUCT(tuple))->relnatts;
	ReleaseSysCache(tuple);
	for (AttrNumber number = 1; number <= count; number++)
	{
		Column *column = column_by_number(relid, number);

		if (column != NULL)
			columns = lappend(columns, column);
	}
	return columns;
}

/* Is the column one of "columns", or generated from one of them? */
bool
column_follows(Oid relid, const Column *column, const List *columns)
{
	bool follows = columns_position(columns, column->name) >= 0;
	Bitmapset *read = NULL;
	Relation table;
	ListCell *cell;

	if (follows || !column->generated)
		return follows;
	table = table_open(relid, AccessShareLock);
	pull_varattnos(build_column_default(table, column->number), 1, &read);
	table_close(table, NoLock);
	foreach(cell, columns)
		follows |= bms_is_member(get_attnum(relid, ((Column *) lfirst(cell))->name) -
									 FirstLowInvalidHeapAttributeNumber,
								 read);
	return follows;
}

/* The columns of the primary key, in its order; NIL if the table has none. */
List *
columns_primary_key(Oid relid)
{
	Relation table = table_open(relid, AccessShareLock);
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, RelationGetIndexList(table))
	{
		HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(lfirst_oid(cell)));
		Form_pg_index index;

		if (!HeapTupleIsValid(tuple))
			continue;
		index = (Form_pg_index) GETSTRUCT(tuple);
		for (int i = 0; index->indisprimary && i < index->indnkeyatts; i++)
			columns = lappend(columns, column_by_number(relid, index->indkey.values[i]));
		ReleaseSysCache(tuple);
	}
	table_close(table, NoLock);
	return columns;
}

/* Split at each separator outside double quotes.  The items are trimmed, and none is empty. */
List *
list_split(const char *typed, char separator, const char *option)
{
	List *items = NIL;
	const char *start = typed;
	bool quoted = false;

	for (const char *c = typed;; c++)
	{
		if (*c == '"')
			quoted = !quoted;
		else if (*c == '\0' || (*c == separator && !quoted))
		{
			char *item = string_trim(pnstrdup(start, c - start));

			if (quoted || item[0] == '\0')
				ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
						quoted ? errmsg("%s has an unclosed quote: %s", option, typed)
							   : errmsg("%s has an empty name: \"%s\"", option, typed),
						errhint("Separate names by commas, as in 'year, month'."));
			items = lappend(items, item);
			if (*c == '\0')
				return items;
			start = c + 1;
		}
	}
}

/* A list of distinct columns that can be grouped and sorted.  NULL gives NIL. */
List *
columns_parse(Oid relid, const char *typed, const char *option)
{
	List *columns = NIL;
	List *items;
	ListCell *cell;

	if (typed == NULL)
		return NIL;
	items = column_by_name(relid, typed) != NULL ? list_make1(pstrdup(quote_identifier(typed)))
												 : list_split(typed, ',', option);
	if (list_length(items) > MAX_KEY_COLUMNS)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
				errmsg("%s has %d columns, but the limit is %d key columns", option,
					   list_length(items), MAX_KEY_COLUMNS));
	foreach(cell, items)
	{
		Column *column = column_require(relid, lfirst(cell), option);

		if (columns_position(columns, column->name) >= 0)
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("%s names column \"%s\" twice", option, column->name));
		if (!OidIsValid(column_equality(column)) || !OidIsValid(column_less_than(column)))
			ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("column \"%s\" named in %s has type %s, which cannot be sorted",
						   column->name, option, format_type_be(column->type)),
					errhint("Name a column that GROUP BY and ORDER BY accept."));
		columns = lappend(columns, column);
	}
	return columns;
}

List *
columns_sql(const char *alias, const List *columns)
{
	List *values = NIL;
	ListCell *cell;

	foreach(cell, columns)
		values = lappend(values, column_sql(alias, lfirst(cell)));
	return values;
}

/* The position of the named column in the list, from 0; -1 if it is absent. */
int
columns_position(const List *columns, const char *name)
{
	ListCell *cell;

	foreach(cell, columns)
	{
		if (strcmp(((Column *) lfirst(cell))->name, name) == 0)
			return foreach_current_index(cell);
	}
	return -1;
}

/*
 * Do equal values of these columns always print the same?  That is false for numeric, where 1.0
 * equals 1, and for citext, where 'Acme' equals 'acme'.
 */
bool
columns_have_one_spelling(const List *columns)
{
	ListCell *cell;

	foreach(cell, columns)
	{
		const Column *column = lfirst(cell);
		Oid type = getBaseType(column->type);

		if (type == TEXTOID || type == VARCHAROID
				? !get_collation_isdeterministic(column->collation)
			: !get_typbyval(type) ? type != UUIDOID
								  : type == FLOAT4OID || type == FLOAT8OID)
			return false;
	}
	return true;
}

char *
columns_spelling(const List *columns)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, columns)
		names = lappend(names, column_spelling(((Column *) lfirst(cell))->name));
	return strings_join(names, ", ");
}
