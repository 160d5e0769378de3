/*
 * Building SQL text.
 *
 * Generated SQL is parsed with pg_catalog alone on the search path (see statement.c), so built-in
 * names stand bare and everything else is qualified.  A NULL condition means "no condition".
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

#include "base/sqltext.h"

char *
strings_join(const List *strings, const char *separator)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach(cell, strings)
	{
		if (foreach_current_index(cell) > 0)
			appendStringInfoString(&text, separator);
		appendStringInfoString(&text, lfirst(cell));
	}
	return text.data;
}

bool
strings_contain(const List *strings, const char *string)
{
	ListCell *cell;

	foreach(cell, strings)
	{
		if (strcmp(lfirst(cell), string) == 0)
			return true;
	}
	return false;
}

/* A copy without the surrounding blanks. */
char *
string_trim(const char *string)
{
	size_t length;

	while (scanner_isspace(*string))
		string++;
	length = strlen(string);
	while (length > 0 && scanner_isspace(string[length - 1]))
		length--;
	return pnstrdup(string, length);
}

/* Is this character, of "length" bytes, a blank outside ASCII, such as a no-break space? */
static bool
is_typographic_blank(const char *c, int length)
{
	int encoding = GetDatabaseEncoding();
	pg_wchar code;

	if (encoding != PG_UTF8)
		return length == 1 && (unsigned char) *c == 0xA0 && encoding != PG_SQL_ASCII &&
			   encoding != PG_KOI8R && encoding != PG_KOI8U && encoding != PG_WIN866;
	code = utf8_to_unicode((const unsigned char *) c);
	return code == 0x00A0 || (code >= 0x2000 && code <= 0x200B) || code == 0x202F ||
		   code == 0x205F || code == 0x3000 || code == 0xFEFF;
}

/* A copy with a space for each of the blanks that come with text pasted from a document. */
char *
string_with_plain_blanks(const char *string)
{
	StringInfoData plain;

	initStringInfo(&plain);
	while (*string != '\0')
	{
		int length = pg_encoding_mblen_bounded(GetDatabaseEncoding(), string);

		if (is_typographic_blank(string, length))
			appendStringInfoChar(&plain, ' ');
		else
			appendBinaryStringInfo(&plain, string, length);
		string += length;
	}
	return plain.data;
}

/* The one name that the text spells in SQL: folded, or without its quotes.  Otherwise NULL. */
char *
string_as_identifier(const char *typed)
{
	List *names;

	if (!SplitIdentifierString(pstrdup(typed), ',', &names) || list_length(names) != 1)
		return NULL;
	return linitial(names);
}

char *
string_as_json(const char *string)
{
	StringInfoData json;

	initStringInfo(&json);
	escape_json(&json, string);
	return json.data;
}

/* As its type prints it under the settings in force. */
char *
datum_to_text(Datum value, Oid type)
{
	Oid output;
	bool varlena;

	getTypeOutputInfo(type, &output, &varlena);
	return OidOutputFunctionCall(output, value);
}

Datum
datum_from_text(const char *text, Oid type)
{
	Oid input;
	Oid parameter;

	getTypeInputInfo(type, &input, &parameter);
	return OidInputFunctionCall(input, pstrdup(text), parameter, -1);
}

/* "1 row", "2 rows" */
char *
count_text(int64 count, const char *one, const char *many)
{
	return psprintf(INT64_FORMAT " %s", count, count == 1 ? one : many);
}

static char *
combine(const char *left, const char *word, const char *right)
{
	if (left != NULL && right != NULL)
		return psprintf("(%s %s %s)", left, word, right);
	if (left == NULL && right == NULL)
		return NULL;
	return pstrdup(left != NULL ? left : right);
}

char *
sql_and(const char *left, const char *right)
{
	return combine(left, "AND", right);
}

char *
sql_or(const char *left, const char *right)
{
	return combine(left, "OR", right);
}

const char *
sql_or_else(const char *sql, const char *otherwise)
{
	return sql != NULL ? sql : otherwise;
}

/* A WHERE clause with its leading blank, or nothing. */
char *
sql_where(const char *condition)
{
	return condition != NULL ? psprintf(" WHERE %s", condition) : pstrdup("");
}

/* "schema.table", quoted as needed.  Also the form in which results and the audit name a table. */
char *
sql_relation(Oid relid)
{
	char *name = get_rel_name(relid);

	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relid));
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)), name);
}

/* Like sql_relation(), but "-" for a dropped table, which regclass reads as no table. */
char *
sql_relation_or_none(Oid relid)
{
	return get_rel_name(relid) != NULL ? sql_relation(relid) : pstrdup("-");
}

char *
sql_type(Oid type, int32 typmod)
{
	return format_type_extended(type, typmod,
								FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY);
}

char *
sql_collate(const char *value, Oid collation)
{
	HeapTuple tuple;
	Form_pg_collation form;
	char *name;

	if (!OidIsValid(collation))
		return pstrdup(value);
	tuple = SearchSysCache1(COLLOID, ObjectIdGetDatum(collation));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for collation %u", collation);
	form = (Form_pg_collation) GETSTRUCT(tuple);
	name = quote_qualified_identifier(get_namespace_name(form->collnamespace),
									  NameStr(form->collname));
	ReleaseSysCache(tuple);
	return psprintf("(%s COLLATE %s)", value, name);
}

/* A typed constant.  Call it between role_enter() and role_leave(), where output is exact. */
char *
sql_literal(Datum value, Oid type)
{
	return psprintf("%s::%s", quote_literal_cstr(datum_to_text(value, type)), sql_type(type, -1));
}

char *
sql_time(int64 time)
{
	return sql_literal(TimestampTzGetDatum(time), TIMESTAMPTZOID);
}

char *
sql_oid_in(const char *value, const List *oids)
{
	List *items = NIL;
	ListCell *cell;

	foreach(cell, oids)
		items = lappend(items, psprintf("%u", lfirst_oid(cell)));
	return psprintf("%s = ANY ('{%s}'::oid[])", value, strings_join(items, ","));
}

/* "left op right", spelt so that it resolves to exactly that operator. */
char *
sql_operator(const char *left, Oid left_type, Oid operator, const char * right, Oid right_type)
{
	StringInfoData text;

	initStringInfo(&text);
	generate_operator_clause(&text, left, left_type, operator, right, right_type);
	return text.data;
}
