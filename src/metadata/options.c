/*
 * The options of a policy, each described once.  Storing, comparing, resetting and printing a
 * policy all go by this table.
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
	[OPT_PARTITION_BY] = {"partition_by", TEXTOID, OPTION_RULE | OPTION_COLUMNS, NULL, 0},
	[OPT_DATASET_BY] = {"dataset_by", TEXTOID, OPTION_RULE | OPTION_COLUMNS | OPTION_SWEPT, NULL,
						0},
	[OPT_ONLY_WHERE] = {"only_where", TEXTOID, OPTION_RULE | OPTION_SQL | OPTION_SWEPT, NULL, 0},
	[OPT_TIME_COLUMN] = {"time_column", TEXTOID, OPTION_RULE | OPTION_SQL | OPTION_SWEPT, NULL, 0},
	[OPT_TIME_FORMAT] = {"time_format", TEXTOID, OPTION_RULE | OPTION_SWEPT, "iso", 0},
	[OPT_TIME_ZONE] = {"time_zone", TEXTOID, OPTION_RULE | OPTION_FOR_TTL | OPTION_SWEPT, NULL, 0},
	[OPT_BY_ARRIVAL] = {"by_arrival", BOOLOID, OPTION_RULE, "false", 0},
	[OPT_EXPIRE_AFTER] = {"expire_after", INTERVALOID, OPTION_RULE | OPTION_SWEPT, NULL, 0},
	[OPT_MAX_TOTAL_ROWS] = {"max_total_rows", INT8OID, OPTION_RULE, NULL, 0},
	[OPT_SHRINK_TO] = {"shrink_to", INT8OID, OPTION_RULE, NULL, 0},
	[OPT_MIN_DATASET_ROWS] = {"min_dataset_rows", INT8OID, OPTION_RULE, "0", 0},
	[OPT_EXPORT_ONLY] = {"export_only", BOOLOID, OPTION_RULE, "false", 0},
	[OPT_KEEP_LAST] = {"keep_last", INT4OID, OPTION_RULE, NULL, 1},
	[OPT_KEEP_IF] = {"keep_if", TEXTOID, OPTION_RULE | OPTION_SQL | OPTION_SWEPT, NULL, 0},
	[OPT_OVERRIDES_FROM] = {"overrides_from", TEXTOID, OPTION_RULE | OPTION_SQL, NULL, 0},
	[OPT_ARCHIVE_SET] = {"archive_set", TEXTOID, OPTION_RULE | OPTION_SQL, NULL, 0},
	[OPT_MOVE_TO] = {"move_to", REGCLASSOID, OPTION_RULE | OPTION_SWEPT, NULL, 0},
	[OPT_LEAVES] = {"leaves", TEXTOID, OPTION_RULE | OPTION_SWEPT, "drop", 0},
	[OPT_STOP_ABOVE_PERCENT] = {"stop_above_percent", NUMERICOID, OPTION_RULE, NULL, 0},
	[OPT_MASK_FIRST] = {"mask_first", BOOLOID, OPTION_RULE, "false", 0},
	[OPT_RUN_EVERY] = {"run_every", INTERVALOID, OPTION_FOR_TTL | OPTION_SWEPT, "1 hour", 0},
	[OPT_MANUAL] = {"manual", BOOLOID, OPTION_FOR_TTL | OPTION_SWEPT, "false", 0},
	[OPT_AFTER_WRITE] = {"after_write", BOOLOID, OPTION_SWEPT, "false", 0},
	[OPT_BATCH_ROWS] = {"batch_rows", INT4OID, OPTION_SWEPT, "10000", 1},
	[OPT_ROWS_PER_SECOND] = {"rows_per_second", INT4OID, OPTION_SWEPT, NULL, 1},
	[OPT_WORKERS] = {"workers", INT4OID, OPTION_SWEPT, "1", 1},
	[OPT_ARTIFACT_TYPE] = {"artifact_type", TEXTOID, OPTION_FOR_TTL | OPTION_SWEPT, NULL, 0},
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

/* An option that is not set equals one that is set to its default. */
bool
option_equal(OptionId id, NullableDatum a, NullableDatum b)
{
	a = option_effective(id, a);
	b = option_effective(id, b);
	if (a.isnull || b.isnull)
		return a.isnull && b.isnull;
	if (options[id].type == NUMERICOID)
		return DatumGetBool(DirectFunctionCall2(numeric_eq, a.value, b.value));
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
