/*
 * Whether storing a column's values in another column can change them without an error.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "action/move_casts.h"
#include "base/compat.h"

/*
 * The digits that a numeric or a time keeps after the point; PG_INT32_MAX where there is no limit.
 */
static int
scale_of(Oid type, int32 typmod)
{
	if (type == NUMERICOID && typmod >= 0)
		return (((typmod - VARHDRSZ) & 0x7ff) ^ 1024) - 1024; /* 11 bits, with a sign */
	if (type == TIMESTAMPTZOID || type == TIMESTAMPOID || type == TIMEOID || type == TIMETZOID)
		return typmod >= 0 ? typmod : MAX_TIMESTAMP_PRECISION;
	return type == INT2OID || type == INT4OID || type == INT8OID ? 0 : PG_INT32_MAX;
}

/*
 * Can a cast between these numeric types lose digits?  Overflow does not count, since it fails the
 * cast.
 */
static bool
number_loses(Oid from, Oid to)
{
	if (to == FLOAT4OID)
		return from != FLOAT4OID && from != INT2OID;
	if (to == FLOAT8OID)
		return from == INT8OID || from == NUMERICOID;
	if (to == MONEYOID)
		return from == NUMERICOID;
	return to == NUMERICOID && (from == FLOAT4OID || from == FLOAT8OID);
}

/* Would assigning a value of one type to the other change it without a word? */
bool
move_cast_loses(Oid from, int32 from_typmod, Oid to, int32 to_typmod)
{
	from = getBaseTypeAndTypmod(from, &from_typmod);
	to = getBaseTypeAndTypmod(to, &to_typmod);
	if (type_is_array(from) && type_is_array(to))
		return move_cast_loses(get_element_type(from), from_typmod, get_element_type(to),
							   to_typmod);
	if (TypeCategory(from) == TypeCategory(to) && from != DATEOID &&
		scale_of(to, to_typmod) < scale_of(from, from_typmod))
		return true;
	if (from == to)
		return to == INTERVALOID && to_typmod >= 0 && to_typmod != from_typmod;
	return number_loses(from, to) || to == DATEOID || to == TIMEOID ||
		   (to == TIMETZOID && from != TIMEOID) || to == NAMEOID || to == CHAROID || to == CIDROID;
}

/* The base type of a type, or of its elements if it is an array. */
static Oid
base_element_type(Oid type, int32 *typmod)
{
	type = getBaseTypeAndTypmod(type, typmod);
	return type_is_array(type) ? base_element_type(get_element_type(type), typmod) : type;
}

/*
 * Would a timestamptz be stored as a local time of a zone other than UTC?  That does not say which
 * zone it is in, and an hour of local times comes twice each autumn.
 */
bool
move_loses_offset(const Column *from, const Column *to)
{
	long offset;

	return base_element_type(from->type, &(int32){-1}) == TIMESTAMPTZOID &&
		   base_element_type(to->type, &(int32){-1}) == TIMESTAMPOID &&
		   !(pg_get_timezone_offset(session_timezone, &offset) && offset == 0);
}

/* The colons of JSON text that are outside its strings: one for each member of an object. */
static char *
json_colons_sql(const char *value, bool is_array)
{
	return psprintf("regexp_replace(%s COLLATE \"C\", %s, '', 'g')",
					psprintf(is_array ? "array_to_string(%s, ' ')" : "%s::text", value),
					quote_literal_cstr("\"(?:[^\"\\\\]|\\\\.)*\"|[^\":]+"));
}

/*
 * A condition for a row "r" whose value the server would change without an error; NULL if there can
 * be none.  It cuts blanks off a text that is too long, keeps only the last of duplicate keys in
 * jsonb, and shifts a local time that the zone has skipped.
 */
char *
move_changes_value_sql(const Column *from, const Column *to)
{
	int32 typmod = to->typmod;
	Oid type = base_element_type(to->type, &typmod);
	Oid from_type = base_element_type(from->type, &(int32){-1});
	bool is_array = type_is_array(getBaseType(to->type));
	const char *array = is_array ? "[]" : "";
	char *value = column_sql("r", from);
	char *text = psprintf("%s::text%s COLLATE \"C\"", value, array);

	if (from_type == JSONOID && type == JSONBOID)
		return psprintf("%s <> %s", json_colons_sql(value, is_array),
						json_colons_sql(psprintf("%s::jsonb%s", value, array), is_array));
	if (from_type == TIMESTAMPOID && type == TIMESTAMPTZOID)
		return psprintf("%s::timestamp%s <> %s::timestamptz%s::timestamp%s", value, array, value,
						array, array);
	if ((type != VARCHAROID && type != BPCHAROID) || typmod < 0 ||
		(from->type == to->type && from->typmod == to->typmod))
		return NULL;
	return psprintf("%s <> (%s)::%s%s::text%s", text, text, format_type_with_typemod(type, typmod),
					array, array);
}

/* Could storing some value of one column in the other change it without an error? */
bool
move_may_change(const Column *from, const Column *to)
{
	return move_cast_loses(from->type, from->typmod, to->type, to->typmod) ||
		   move_loses_offset(from, to) || move_changes_value_sql(from, to) != NULL;
}
