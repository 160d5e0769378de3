/*
 * The options of a policy, as option_list.h describes them.  Reading, storing, comparing,
 * resetting and printing a policy all go by this table.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "base/period.h"
#include "base/sqltext.h"
#include "metadata/options.h"

const Option options[OPTION_COUNT] = {
#define POLICY_OPTION(id, ...) [id] = {__VA_ARGS__},
#include "metadata/option_list.h"
#undef POLICY_OPTION
};

/* In any letter case; -1 if there is no such option. */
int
option_find(const char *name)
{
	for (int id = 0; id < OPTION_COUNT; id++)
	{
		if (pg_strcasecmp(options[id].name, name) == 0)
			return id;
	}
	return -1;
}

/* The value, or else the option's default. */
NullableDatum
option_effective(OptionId id, NullableDatum value)
{
	if (!value.isnull || options[id].fallback == NULL)
		return value;
	return (NullableDatum){datum_from_text(options[id].fallback, options[id].type), false};
}

/*
 * Round a stored number as an argument is rounded, to double precision.  Version 1.0 stored any
 * number of digits.
 */
static Datum
as_argument(Datum number)
{
	return DirectFunctionCall1(float8_numeric,
							   DirectFunctionCall1(numeric_float8_no_overflow, number));
}

/* An option that is not set equals one that is set to its default. */
bool
option_equal(OptionId id, NullableDatum a, NullableDatum b)
{
	a = option_effective(id, a);
	b = option_effective(id, b);
	if (a.isnull || b.isnull)
		return a.isnull && b.isnull;
	if (options[id].type == NUMERICOID)
		return DatumGetBool(
			DirectFunctionCall2(numeric_eq, as_argument(a.value), as_argument(b.value)));
	return strcmp(option_sql(id, a.value), option_sql(id, b.value)) == 0;
}

/* The value as one would write it in a call. */
char *
option_sql(OptionId id, Datum value)
{
	switch (options[id].type)
	{
		case TEXTOID:
			return quote_literal_cstr(TextDatumGetCString(value));
		case INTERVALOID:
			return quote_literal_cstr(period_text(DatumGetIntervalP(value)));
		case REGCLASSOID:
			return quote_literal_cstr(sql_relation_or_none(DatumGetObjectId(value)));
		case BOOLOID:
			return pstrdup(DatumGetBool(value) ? "true" : "false");
		default:
			return datum_to_text(value, options[id].type);
	}
}
