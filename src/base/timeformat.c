/*
 * How a value holds a time: the option time_format.
 *
 * Reading never fails.  A value that does not match its format, or is a placeholder, is undated,
 * and stays.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "catalog/pg_type.h"
#include "common/int.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"

#include "base/sqltext.h"
#include "base/timeformat.h"

const EpochUnit epoch_units[EPOCH_UNIT_COUNT] = {
	{"epoch", "seconds", INT64CONST(1)},
	{"epoch_ms", "milliseconds", INT64CONST(1000)},
	{"epoch_us", "microseconds", INT64CONST(1000000)},
	{"epoch_ns", "nanoseconds", INT64CONST(1000000000)},
};

/* The year 9999 in seconds, with a day to spare for zones. */
#define YEAR_9999_START 253370678400.0
#define YEAR_9999_END 253402387200.0

PG_FUNCTION_INFO_V1(retention_time_of);

bool
time_type_is_native(Oid type)
{
	type = getBaseType(type);
	return type == TIMESTAMPTZOID || type == TIMESTAMPOID || type == DATEOID;
}

bool
time_type_is_number(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID || type == NUMERICOID ||
		   type == FLOAT4OID || type == FLOAT8OID;
}

static void
read_name(TimeFormat *format, const char *typed)
{
	char *name = string_trim(typed);

	for (int i = 0; i < EPOCH_UNIT_COUNT; i++)
	{
		if (pg_strcasecmp(name, epoch_units[i].name) == 0)
			format->unit = &epoch_units[i];
	}
	if (format->unit != NULL)
	{
		format->kind = TIME_EPOCH;
		format->name = format->unit->name;
	}
	else if (pg_strcasecmp(name, "iso") == 0)
	{
		format->kind = TIME_ISO;
		format->name = "iso";
	}
	else if (pg_strcasecmp(name, "uuidv7") == 0)
	{
		format->kind = TIME_UUIDV7;
		format->name = "uuidv7";
	}
	else
	{
		format->kind = TIME_PATTERN;
		format->name = name;
		format->pattern = time_pattern_parse(name);
	}
}

/* What to say if the format does not suit the type; NULL if it does. */
static const char *
misfit_hint(const TimeFormat *format)
{
	if (time_type_is_native(format->type))
		return format->kind == TIME_NATIVE ? NULL : "Leave out time_format.";
	if (format->type == UUIDOID)
		return format->kind == TIME_UUIDV7 ? NULL : "Use time_format => 'uuidv7'.";
	if (format->is_number)
	{
		if (format->kind == TIME_EPOCH ||
			(format->kind == TIME_PATTERN && time_pattern_is_numeric(format->pattern)))
			return NULL;
		return "Use time_format => 'epoch', 'epoch_ms', 'epoch_us' or 'epoch_ns', or a pattern of "
			   "digits such as 'YYYYMMDD'.";
	}
	if (format->kind == TIME_UUIDV7)
		return "Cast it in time_column, as in time_column => 'id::uuid'.";
	return NULL;
}

/* Check "typed" (NULL for the default) against the type.  "source" names the values in errors. */
TimeFormat *
time_format_make(const char *typed, Oid type, const char *source)
{
	TimeFormat *format = palloc0(sizeof(TimeFormat));
	bool is_text;
	const char *hint;

	format->type = getBaseType(type);
	format->is_number = time_type_is_number(format->type);
	is_text = TypeCategory(format->type) == TYPCATEGORY_STRING;
	if (!time_type_is_native(type) && !format->is_number && !is_text && format->type != UUIDOID)
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("time_column %s has type %s, which holds no date", source, format_type_be(type)),
			errhint("Use a timestamp or date, or a number, text or uuid with time_format."));
	if (typed != NULL || is_text)
		read_name(format, typed != NULL ? typed : "iso");

	hint = misfit_hint(format);
	if (hint != NULL)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				typed == NULL ? errmsg("time_column %s has type %s, so it needs time_format",
									   source, format_type_be(type))
							  : errmsg("time_format '%s' does not suit %s, which has type %s",
									   typed, source, format_type_be(type)),
				errhint("%s", hint));
	return format;
}

static bool
set_instant(TimeSpan *span, TimestampTz time)
{
	span->start = span->end = time;
	return true;
}

static TimestampTz
from_date(DateADT date)
{
	int overflow;

	return date2timestamptz_opt_overflow(date, &overflow);
}

/*
 * "whole" units plus "nanos" billionths of one, rounded up to a microsecond so that no value
 * seems older than it is.
 */
static bool
from_epoch(const EpochUnit *unit, int64 whole, int64 nanos, TimeSpan *span)
{
	int64 micros;
	bool inexact;
	TimestampTz time;

	if (whole < 0 || (whole == 0 && nanos == 0))
		return false;
	if (unit->per_second > USECS_PER_SEC)
	{
		micros = whole / 1000;
		inexact = whole % 1000 != 0 || nanos != 0;
	}
	else
	{
		int64 scale = USECS_PER_SEC / unit->per_second;

		if (pg_mul_s64_overflow(whole, scale, &micros) || micros > END_TIMESTAMP)
			return set_instant(span, DT_NOEND);
		micros += nanos * scale / 1000000000;
		inexact = nanos * scale % 1000000000 != 0;
	}

	/* Round up, so that nothing expires early, but not into or out of the range of an epoch. */
	time = UNIX_EPOCH_TIME + micros;
	return set_instant(
		span, time + (inexact && time + 1 != EPOCH_RANGE_START && time + 1 != EPOCH_RANGE_END));
}

/* Digits with an optional fraction. */
static bool
from_epoch_text(const EpochUnit *unit, const char *text, TimeSpan *span)
{
	const char *c = text;
	int64 whole = 0;
	int64 nanos = 0;
	bool huge = false;

	for (; isdigit((unsigned char) *c); c++)
		huge = huge || pg_mul_s64_overflow(whole, 10, &whole) ||
			   pg_add_s64_overflow(whole, *c - '0', &whole);
	if (c == text)
		return false;
	if (*c == '.' && isdigit((unsigned char) c[1]))
	{
		c++;
		nanos = time_read_fraction(&c, 1000000000);
	}
	if (*c != '\0')
		return false;
	return huge ? set_instant(span, DT_NOEND) : from_epoch(unit, whole, nanos, span);
}

static bool
from_epoch_float(const EpochUnit *unit, double value, TimeSpan *span)
{
	double whole = floor(value);

	if (isnan(value) || value <= 0)
		return false;
	if (value >= 9e18)
		return set_instant(span, DT_NOEND);
	return from_epoch(unit, (int64) whole, (int64) ceil((value - whole) * 1e9), span);
}

/* The value as trimmed text.  A whole number has no fraction. */
static char *
value_text(const TimeFormat *format, Datum value)
{
	char *digits;
	char *point;

	if (format->type == TEXTOID || format->type == VARCHAROID || format->type == BPCHAROID)
		return string_trim(TextDatumGetCString(value));
	digits = string_trim(datum_to_text(value, format->type));
	point = strchr(digits, '.');
	if (format->is_number && point != NULL && point[1 + strspn(point + 1, "0")] == '\0')
		*point = '\0';
	return digits;
}

static bool
read_epoch(const TimeFormat *format, Datum value, TimeSpan *span)
{
	char *text;

	switch (format->type)
	{
		case INT2OID:
			return from_epoch(format->unit, DatumGetInt16(value), 0, span);
		case INT4OID:
			return from_epoch(format->unit, DatumGetInt32(value), 0, span);
		case INT8OID:
			return from_epoch(format->unit, DatumGetInt64(value), 0, span);
		case FLOAT4OID:
			return from_epoch_float(format->unit, DatumGetFloat4(value), span);
		case FLOAT8OID:
			return from_epoch_float(format->unit, DatumGetFloat8(value), span);
		default:
			text = value_text(format, value);
			if (format->is_number && strcmp(text, "Infinity") == 0)
				return set_instant(span, DT_NOEND);
			return from_epoch_text(format->unit, text, span);
	}
}

static bool
read_native(Oid type, Datum value, TimeSpan *span)
{
	int overflow;
	DateADT date;

	if (type == TIMESTAMPTZOID)
		return set_instant(span, DatumGetTimestampTz(value));
	if (type == TIMESTAMPOID)
		return set_instant(span,
						   timestamp2timestamptz_opt_overflow(DatumGetTimestamp(value), &overflow));
	date = DatumGetDateADT(value);
	span->start = from_date(date);
	span->end = DATE_NOT_FINITE(date) ? span->start : from_date(date + 1);
	return true;
}

static bool
is_uuidv7(const pg_uuid_t *uuid)
{
	return uuid->data[6] >> 4 == 7 && uuid->data[8] >> 6 == 2;
}

static bool
read_uuid(const pg_uuid_t *uuid, TimeSpan *span)
{
	int64 milliseconds = 0;

	for (int i = 0; i < 6; i++)
		milliseconds = milliseconds << 8 | uuid->data[i];
	return from_epoch(&epoch_units[1], milliseconds, 0, span);
}

static bool
read_value(const TimeFormat *format, Datum value, TimeSpan *span)
{
	switch (format->kind)
	{
		case TIME_NATIVE:
			return read_native(format->type, value, span);
		case TIME_EPOCH:
			return read_epoch(format, value, span);
		case TIME_ISO:
			return time_read_iso(value_text(format, value), span);
		case TIME_PATTERN:
			return time_pattern_read(format->pattern, value_text(format, value), format->is_number,
									 span);
		case TIME_UUIDV7:
			return is_uuidv7(DatumGetUUIDP(value)) && read_uuid(DatumGetUUIDP(value), span);
	}
	return false;
}

/*
 * One of the times that programs write for "no time": the zero of Go and .NET, of SQL Server (which
 * has two), of OLE or of Unix.  With "local" it is in the zone in force, else in UTC.
 */
TimestampTz
time_placeholder(int number, bool local)
{
	static const int days[PLACEHOLDER_COUNT][3] = {
		{1, 1, 1}, {1753, 1, 1}, {1900, 1, 1}, {1899, 12, 30}, {1970, 1, 1}};
	DateADT date = date2j(days[number][0], days[number][1], days[number][2]) - POSTGRES_EPOCH_JDATE;

	return local ? from_date(date) : date * USECS_PER_DAY;
}

/*
 * Does the span start at a placeholder, in the zone in force or in UTC?  A date has no zone, so
 * only the first is tried for it.
 */
static bool
starts_at_placeholder(const TimeFormat *format, const TimeSpan *span)
{
	for (int i = 0; i < PLACEHOLDER_COUNT && span->start <= AFTER_PLACEHOLDERS; i++)
	{
		if (span->start == time_placeholder(i, true) ||
			(format->type != DATEOID && span->start == time_placeholder(i, false)))
			return true;
	}
	return false;
}

static bool
is_placeholder_number(Oid type, double number)
{
	double maximum = type == INT2OID	 ? PG_INT16_MAX
					 : type == INT4OID	 ? PG_INT32_MAX
					 : type == FLOAT4OID ? FLT_MAX
					 : type == FLOAT8OID ? DBL_MAX
										 : (double) PG_INT64_MAX;

	for (int i = 0; i < EPOCH_UNIT_COUNT; i++)
	{
		double seconds = number / (double) epoch_units[i].per_second;

		if (seconds >= YEAR_9999_START && seconds < YEAR_9999_END)
			return true;
	}
	return number <= 0 || !isfinite(number) || number == maximum;
}

/* False unless all of the value is a number. */
static bool
read_number(const TimeFormat *format, Datum value, double *number)
{
	char *text = value_text(format, value);
	char *end;

	*number = strtod(text, &end);
	if (format->type == FLOAT4OID)
		*number = DatumGetFloat4(value);
	return end != text && *end == '\0';
}

/* Read an epoch as a number; false if it is not one, or is a placeholder. */
bool
time_format_read_number(const TimeFormat *format, Datum value, double *number)
{
	return read_number(format, value, number) && !is_placeholder_number(format->type, *number);
}

/* Does a value that names no time say so on purpose, as empty text, zero and the nil UUID do? */
static bool
is_blank(const TimeFormat *format, Datum value)
{
	char *text = value_text(format, value);
	double number;

	return text[strspn(text, "0-: ")] == '\0' ||
		   (format->kind == TIME_EPOCH && read_number(format, value, &number) &&
			is_placeholder_number(format->type, number));
}

/* The time that a value names, in the time zone in force; false if the value is undated. */
bool
time_format_read(const TimeFormat *format, Datum value, TimeSpan *span)
{
	if (!read_value(format, value, span))
		return false;
	if (format->kind != TIME_EPOCH)
		return !starts_at_placeholder(format, span);
	return span->start >= EPOCH_RANGE_START && span->start < EPOCH_RANGE_END &&
		   (format->type != INT4OID || DatumGetInt32(value) != PG_INT32_MAX);
}

/* The same, with why a value is undated. */
TimeClass
time_format_classify(const TimeFormat *format, Datum value, TimeSpan *span)
{
	if (time_format_read(format, value, span))
		return TIME_DATED;
	if (format->kind != TIME_EPOCH && read_value(format, value, span))
		return TIME_PLACEHOLDER;
	return is_blank(format, value) ? TIME_PLACEHOLDER : TIME_UNREADABLE;
}

/*
 * Read a bound between values, such as a partition's, as a time.  Unlike a value, a bound is never
 * a placeholder or out of range.  A uuid's version is not checked, since such a bound is often a
 * time followed by zeros.
 */
bool
time_format_read_bound(const TimeFormat *format, Datum value, TimeSpan *span)
{
	return format->kind == TIME_UUIDV7 ? read_uuid(DatumGetUUIDP(value), span)
									   : read_value(format, value, span);
}

/* _retention.time_of(value, format): the end of the value's span, or NULL.  '' is no format. */
Datum
retention_time_of(PG_FUNCTION_ARGS)
{
	TimeFormat *format = fcinfo->flinfo->fn_extra;
	TimeSpan span;

	if (format == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
		char *typed = text_to_cstring(PG_GETARG_TEXT_PP(1));

		if (!get_fn_expr_arg_stable(fcinfo->flinfo, 1))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("the time format must be a constant"));
		format = time_format_make(typed[0] != '\0' ? typed : NULL,
								  get_fn_expr_argtype(fcinfo->flinfo, 0), "the value");
		fcinfo->flinfo->fn_extra = format;
		MemoryContextSwitchTo(caller);
	}
	if (!time_format_read(format, PG_GETARG_DATUM(0), &span))
		PG_RETURN_NULL();
	PG_RETURN_TIMESTAMPTZ(span.end);
}
