/*
 * The type retention_period: an interval that is safe to purge by.
 *
 * The server's interval code does the arithmetic.  What is checked here is the text that it would
 * accept with a surprising meaning, such as '90' (seconds) and '6m' (minutes).
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/period.h"
#include "base/sqltext.h"

#define MAX_YEARS 1000
#define DIGITS "0123456789"
#define USUAL_FORMS "Write a period such as '90 days', '12 hours', '1 year 6 months' or 'P7D'."

PG_FUNCTION_INFO_V1(retention_period_in);
PG_FUNCTION_INFO_V1(retention_period_out);
PG_FUNCTION_INFO_V1(retention_period_recv);
PG_FUNCTION_INFO_V1(retention_period_from_interval);
PG_FUNCTION_INFO_V1(retention_period_from_text);
PG_FUNCTION_INFO_V1(retention_period_from_integer);

static void refuse(const char *typed, const char *cause, const char *hint)
	__attribute__((noreturn));

static void
refuse(const char *typed, const char *cause, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_DATETIME_FORMAT),
			errmsg("invalid period \"%s\": %s", typed, cause), errhint("%s", hint));
}

/* Read digits with an optional fraction, and return them; NULL if there are none. */
static char *
read_number(const char **cursor)
{
	const char *start = *cursor;
	size_t length = strspn(start, DIGITS);

	if (start[length] == '.' && isdigit((unsigned char) start[length + 1]))
		length += 1 + strspn(start + length + 1, DIGITS);
	*cursor += length;
	return length > 0 ? pnstrdup(start, length) : NULL;
}

static void
refuse_too_long(const char *typed)
{
	refuse(typed, "it is more than 1,000 years", "To keep data for ever, set no period.");
}

/* PostgreSQL 14 multiplies these units unchecked, so a huge period would wrap to a short one. */
static void
check_multiple(const char *typed, const char *number, int field)
{
	if ((field == DTK_WEEK || field == DTK_DECADE || field == DTK_CENTURY ||
		 field == DTK_MILLENNIUM) &&
		strtod(number, NULL) > MAX_YEARS * DAYS_PER_YEAR)
		refuse_too_long(typed);
}

/* "text" is in upper case, and starts with P. */
static void
check_iso(const char *typed, const char *text)
{
	const char *units = "YMWD"; /* those of this half */
	const char *allowed = units;
	const char *c = text + 1;
	bool in_time = false;

	do
	{
		const char *number;
		const char *unit;

		if (*c == 'T' && !in_time)
		{
			allowed = units = "HMS";
			in_time = true;
			c++;
		}
		if (*c == '\0')
			refuse(typed, "it has an empty part", USUAL_FORMS);
		number = read_number(&c);
		if (number == NULL)
			refuse(typed, "a unit has no number", USUAL_FORMS);
		if (*c == 'W')
			check_multiple(typed, number, DTK_WEEK);
		if (*c == '\0' || *c == 'T')
			refuse(typed, "a number has no unit", "Add one, as in 'P3D' or 'PT3H'.");
		unit = strchr(units, *c);
		if (unit == NULL && strchr("YWDHS", *c) == NULL)
			refuse(typed, "it has an unknown unit",
				   "ISO 8601 periods read like 'P1Y2M3W4DT5H6M7S'.");
		if (unit == NULL || unit < allowed)
			refuse(typed, "its fields are out of order", "The order is 'P1Y2M3W4DT5H6M7S'.");
		allowed = unit + 1;
		c++;
	} while (*c != '\0');
}

/* Copy ":mm" or ":mm:ss.f", whose hours have been read. */
static void
read_clock(const char *typed, const char **cursor, StringInfo plain)
{
	const char *c = *cursor + 1;
	size_t minutes = strspn(c, DIGITS);

	c += minutes;
	if (minutes > 0 && *c == ':')
	{
		c++;
		if (read_number(&c) == NULL)
			minutes = 0;
	}
	if (minutes == 0 || (*c != '\0' && !scanner_isspace(*c)))
		refuse(typed, "its time is not hours:minutes:seconds", USUAL_FORMS);
	appendBinaryStringInfo(plain, *cursor, (int) (c - *cursor));
	*cursor = c;
}

static const char *
read_unit(const char *typed, const char **cursor, const char *number)
{
	const char *start = *cursor + strspn(*cursor, " \t\r\n");
	size_t length = strspn(start, "abcdefghijklmnopqrstuvwxyz");
	char *unit = pnstrdup(start, length);
	int field;

	*cursor = start + length;
	if (length == 0)
		refuse(typed, "a number has no unit", psprintf("Add one, as in '%s days'.", number));
	if (strcmp(unit, "m") == 0)
		refuse(typed, "the unit \"m\" may mean minutes or months",
			   psprintf("Write '%s minutes' or '%s months'.", number, number));
	if (strcmp(unit, "mo") == 0 || strcmp(unit, "mos") == 0)
		return "months";
	if (strcmp(unit, "wk") == 0 || strcmp(unit, "wks") == 0)
		unit = pstrdup("weeks");
	if (DecodeUnits(0, unit, &field) != UNITS)
		refuse(typed, psprintf("\"%s\" is an unknown unit", unit), USUAL_FORMS);
	check_multiple(typed, number, field);
	return unit;
}

/* "text" is in lower case.  Returns it as "number unit" pairs and clock times. */
static char *
check_words(const char *typed, const char *text)
{
	const char *c = text;
	StringInfoData plain;

	initStringInfo(&plain);
	for (;;)
	{
		char *number;

		c += strspn(c, " \t\r\n,+@");
		if (plain.len > 0 && strncmp(c, "and ", 4) == 0)
			c += 3 + strspn(c + 3, " ");
		if (*c == '\0' && plain.len > 0)
			return plain.data;
		if (strcmp(c, "ago") == 0)
			refuse(typed, "\"ago\" makes it negative", "Leave out \"ago\".");
		number = read_number(&c);
		if (number == NULL)
			refuse(typed, "expected a number and its unit", USUAL_FORMS);
		appendStringInfo(&plain, " %s", number);
		if (*c == ':')
			read_clock(typed, &c, &plain);
		else
			appendStringInfo(&plain, " %s", read_unit(typed, &c, number));
	}
}

static void
check_range(const Interval *period, const char *typed)
{
	double days = period->day + (double) period->time / USECS_PER_DAY;

	if (period->month < 0 || period->day < 0 || period->time < 0)
		refuse(typed, "it has a negative part", "Give how long data lives, as in '90 days'.");
	if ((double) period->month / MONTHS_PER_YEAR + days / DAYS_PER_YEAR > MAX_YEARS)
		refuse_too_long(typed);
}

/* Is it a schedule of cron's, such as '0 2 * * *' or '@daily'? */
static bool
is_cron_schedule(const char *text)
{
	int fields = 1;

	if (text[0] == '@')
		return isalpha((unsigned char) text[1]);
	for (const char *c = text; *c != '\0'; c++)
		fields += scanner_isspace(*c) && !scanner_isspace(c[1]);
	return fields >= 5 &&
		   (strchr(text, '*') != NULL || text[strspn(text, DIGITS " \t,/-")] == '\0');
}

Interval *
period_parse(const char *typed)
{
	MemoryContext context = CurrentMemoryContext;
	char *volatile text = string_trim(string_with_plain_blanks(typed));
	bool iso = text[0] == 'p' || text[0] == 'P';
	Interval *volatile period = NULL;

	if (text[0] == '\0')
		refuse(typed, "it is empty", USUAL_FORMS);
	if (is_cron_schedule(text))
		refuse(
			typed, "it is a cron schedule, not a length of time",
			"Write a period such as '1 day'.  For passes at set times, give manual => true, and have pg_cron call retention_apply_batched() with the policy's name.");
	for (char *c = text; *c != '\0'; c++)
	{
		*c = (char) (iso ? pg_ascii_toupper(*c) : pg_ascii_tolower(*c));
		if (*c == '-' && (c == text || !isdigit((unsigned char) c[-1])))
			refuse(typed, "it has a negative part", "Give how long data lives, as in '90 days'.");
	}
	if (iso)
		check_iso(typed, text);
	else
		text = check_words(typed, text);

	PG_TRY();
	{
		period = DatumGetIntervalP(DirectFunctionCall3(
			interval_in, CStringGetDatum(text), ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
	}
	PG_CATCH();
	{
		error_rethrow_within(context, psprintf("invalid period \"%s\"", typed),
							 "Give each unit once, and at most 1,000 years in all.");
	}
	PG_END_TRY();
	check_range(period, typed);
	return period;
}

void
period_check(const Interval *period)
{
	check_range(period, period_text(period));
}

static void
add_part(List **parts, int64 count, const char *unit)
{
	if (count != 0)
		*parts = lappend(*parts, count_text(count, unit, psprintf("%ss", unit)));
}

/* In words that period_parse() reads back, whatever IntervalStyle is: "1 year 6 months". */
char *
period_text(const Interval *period)
{
	int64 rest = period->time % USECS_PER_MINUTE;
	List *parts = NIL;

	add_part(&parts, period->month / MONTHS_PER_YEAR, "year");
	add_part(&parts, period->month % MONTHS_PER_YEAR, "month");
	add_part(&parts, period->day, "day");
	add_part(&parts, period->time / USECS_PER_HOUR, "hour");
	add_part(&parts, period->time % USECS_PER_HOUR / USECS_PER_MINUTE, "minute");
	add_part(&parts, rest / USECS_PER_SEC, "second");
	if (rest % 1000 == 0)
		add_part(&parts, rest % USECS_PER_SEC / 1000, "millisecond");
	else
		add_part(&parts, rest % USECS_PER_SEC, "microsecond");
	return parts != NIL ? strings_join(parts, " ") : pstrdup("0 seconds");
}

/* Compare field by field, because a day is not always 24 hours, nor a month 30 days. */
bool
period_equal(const Interval *a, const Interval *b)
{
	return a->month == b->month && a->day == b->day && a->time == b->time;
}

/* Subtract the period.  Days and months are those of the time zone in force. */
TimestampTz
period_before(TimestampTz time, const Interval *period)
{
	return DatumGetTimestampTz(DirectFunctionCall2(
		timestamptz_mi_interval, TimestampTzGetDatum(time), PointerGetDatum(period)));
}

TimestampTz
period_after(TimestampTz time, const Interval *period)
{
	return DatumGetTimestampTz(DirectFunctionCall2(
		timestamptz_pl_interval, TimestampTzGetDatum(time), PointerGetDatum(period)));
}

Datum
retention_period_in(PG_FUNCTION_ARGS)
{
	PG_RETURN_INTERVAL_P(period_parse(PG_GETARG_CSTRING(0)));
}

Datum
retention_period_out(PG_FUNCTION_ARGS)
{
	PG_RETURN_CSTRING(period_text(PG_GETARG_INTERVAL_P(0)));
}

Datum
retention_period_recv(PG_FUNCTION_ARGS)
{
	Datum period = DirectFunctionCall3(interval_recv, PG_GETARG_DATUM(0),
									   ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));

	period_check(DatumGetIntervalP(period));
	return period;
}

Datum
retention_period_from_interval(PG_FUNCTION_ARGS)
{
	period_check(PG_GETARG_INTERVAL_P(0));
	return PG_GETARG_DATUM(0);
}

Datum
retention_period_from_text(PG_FUNCTION_ARGS)
{
	PG_RETURN_INTERVAL_P(period_parse(text_to_cstring(PG_GETARG_TEXT_PP(0))));
}

/*
 * The cast from integer, which always fails.  It exists so that the error says that the unit is
 * missing, and not that no function matches.
 */
Datum
retention_period_from_integer(PG_FUNCTION_ARGS)
{
	PG_RETURN_INTERVAL_P(period_parse(psprintf("%d", PG_GETARG_INT32(0))));
}
