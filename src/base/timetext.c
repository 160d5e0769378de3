/*
 * Reading a time from text, by a pattern or as ISO 8601.  Text matches exactly, or not at all.
 */
#include "postgres.h"

#include "pgtime.h"
#include "utils/datetime.h"
#include "utils/timestamp.h"

#include "base/timefields.h"
#include "base/timepattern.h"

#define MAX_ZONE_HOUR 15

static const char *const month_names[] = {"January",   "February", "March",	   "April",
										  "May",	   "June",	   "July",	   "August",
										  "September", "October",  "November", "December"};
static const char *const day_names[] = {"Sunday",	"Monday", "Tuesday", "Wednesday",
										"Thursday", "Friday", "Saturday"};

typedef struct Reading
{
	int value[FIELD_COUNT]; /* the fraction in microseconds */
	TimeField finest;
	bool zoned;
	int zone_sign;
	int zone_second;
} Reading;

static bool
skip(const char **cursor, char wanted)
{
	if (pg_ascii_toupper(**cursor) != (unsigned char) wanted)
		return false;
	(*cursor)++;
	return true;
}

static bool
read_digits(const char **cursor, int least, int most, int *value)
{
	int count = 0;

	*value = 0;
	for (; count < most && isdigit((unsigned char) **cursor); count++)
		*value = *value * 10 + (*(*cursor)++ - '0');
	return count >= least;
}

/* Read the digits after a decimal point as parts of "scale", a power of ten, rounding up. */
int64
time_read_fraction(const char **cursor, int64 scale)
{
	int64 parts = 0;
	bool more = false;

	for (; isdigit((unsigned char) **cursor); (*cursor)++)
	{
		scale /= 10;
		parts += (**cursor - '0') * scale;
		more = more || (scale == 0 && **cursor != '0');
	}
	return parts + more;
}

/* Read an English name, whole or its first three letters, as its position from 1. */
static bool
read_name(const char **cursor, const char *const *names, int count, bool whole, int *value)
{
	for (int i = 0; i < count; i++)
	{
		size_t length = whole ? strlen(names[i]) : 3;

		if (pg_strncasecmp(*cursor, names[i], length) == 0)
		{
			*cursor += length;
			*value = i + 1;
			return true;
		}
	}
	return false;
}

static bool
read_zone_hour(const char **cursor, Reading *reading)
{
	reading->zoned = true;
	reading->zone_sign = **cursor == '-' ? -1 : 1;
	return (skip(cursor, '+') || skip(cursor, '-')) &&
		   read_digits(cursor, 2, 2, &reading->value[FIELD_ZONE_HOUR]);
}

/* Z, +02, +0200, +02:00 or +02:00:00 */
static bool
read_offset(const char **cursor, Reading *reading)
{
	reading->zoned = true;
	if (skip(cursor, 'Z'))
		return true;
	if (!read_zone_hour(cursor, reading))
		return false;
	if (!skip(cursor, ':') && !isdigit((unsigned char) **cursor))
		return true;
	return read_digits(cursor, 2, 2, &reading->value[FIELD_ZONE_MINUTE]) &&
		   (!skip(cursor, ':') || read_digits(cursor, 2, 2, &reading->zone_second));
}

static bool
read_token(const char **cursor, const TimeToken *token, Reading *reading)
{
	int *value = &reading->value[token->field];
	size_t length = strlen(token->text);

	switch (token->field)
	{
		case FIELD_LITERAL:
			if (strncmp(*cursor, token->text, length) != 0)
				return false;
			*cursor += length;
			return true;
		case FIELD_MERIDIEM:
			*value = skip(cursor, 'P');
			return (*value || skip(cursor, 'A')) && skip(cursor, 'M');
		case FIELD_ZONE_HOUR:
			return read_zone_hour(cursor, reading);
		case FIELD_OFFSET:
			return read_offset(cursor, reading);
		case FIELD_WEEKDAY:
			return read_name(cursor, day_names, lengthof(day_names), length > 2, value);
		default:
			break;
	}
	if (token->digits == 0)
		return read_name(cursor, month_names, MONTHS_PER_YEAR, length > 3, value);
	if (!read_digits(cursor, token->unpadded && token->field != FIELD_FRACTION ? 1 : token->digits,
					 token->digits, value))
		return false;
	if (token->field == FIELD_YEAR && token->digits == 2)
		*value += *value < 70 ? 2000 : 1900;
	for (int digits = token->digits; token->field == FIELD_FRACTION && digits < 6; digits++)
		*value *= 10;
	return true;
}

/* The Julian days at which the named year, quarter, month, week or day starts and ends. */
static bool
find_days(const Reading *reading, const bool *has, int *first, int *next)
{
	const int *value = reading->value;
	int year = value[has[FIELD_ISO_YEAR] ? FIELD_ISO_YEAR : FIELD_YEAR];
	int month = has[FIELD_MONTH]	 ? value[FIELD_MONTH]
				: has[FIELD_QUARTER] ? value[FIELD_QUARTER] * 3 - 2
									 : 1;
	int after = month - 1 + (has[FIELD_MONTH] ? 1 : has[FIELD_QUARTER] ? 3 : MONTHS_PER_YEAR);
	int day = value[has[FIELD_DAY] ? FIELD_DAY : FIELD_YEAR_DAY];

	if (year < 1 || month < 1 || month > MONTHS_PER_YEAR)
		return false;
	if (has[FIELD_ISO_WEEK])
	{
		*first = isoweek2j(year, value[FIELD_ISO_WEEK]);
		*next = *first + 7;
		return value[FIELD_ISO_WEEK] >= 1 && *first < isoweek2j(year + 1, 1);
	}
	*first = date2j(year, month, 1);
	*next = date2j(year + after / MONTHS_PER_YEAR, after % MONTHS_PER_YEAR + 1, 1);
	if (!has[FIELD_DAY] && !has[FIELD_YEAR_DAY])
		return true;
	if (day < 1 || day > *next - *first)
		return false;
	*first += day - 1;
	*next = *first + 1;
	return true;
}

static TimestampTz
to_instant(const Reading *reading, int day, int64 time)
{
	Timestamp local = (day - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY + time;
	int overflow;

	if (!reading->zoned)
		return timestamp2timestamptz_opt_overflow(local, &overflow);
	return local - reading->zone_sign * (reading->value[FIELD_ZONE_HOUR] * USECS_PER_HOUR +
										 reading->value[FIELD_ZONE_MINUTE] * USECS_PER_MINUTE +
										 reading->zone_second * USECS_PER_SEC);
}

static bool
to_span(const Reading *reading, const bool *has, TimeSpan *span)
{
	const int *value = reading->value;
	int hour = has[FIELD_HOUR12] ? value[FIELD_HOUR12] % 12 + value[FIELD_MERIDIEM] * 12
								 : value[FIELD_HOUR];
	int64 time = hour * USECS_PER_HOUR + value[FIELD_MINUTE] * USECS_PER_MINUTE +
				 value[FIELD_SECOND] * USECS_PER_SEC + value[FIELD_FRACTION];
	int first;
	int next;

	/* Second 60 is a leap second. */
	if (!find_days(reading, has, &first, &next) || hour >= HOURS_PER_DAY ||
		(has[FIELD_HOUR12] && (value[FIELD_HOUR12] < 1 || value[FIELD_HOUR12] > 12)) ||
		value[FIELD_MINUTE] >= MINS_PER_HOUR || value[FIELD_SECOND] > SECS_PER_MINUTE ||
		value[FIELD_ZONE_HOUR] > MAX_ZONE_HOUR || value[FIELD_ZONE_MINUTE] >= MINS_PER_HOUR ||
		reading->zone_second >= SECS_PER_MINUTE)
		return false;

	span->start = to_instant(reading, first, time);
	if (reading->finest < FIELD_HOUR)
		span->end = to_instant(reading, next, 0);
	else if (reading->finest < FIELD_MINUTE)
		span->end = span->start + USECS_PER_HOUR;
	else
		span->end = span->start + (reading->finest == FIELD_MINUTE ? USECS_PER_MINUTE : 0);
	return true;
}

/* Put back the leading zero that a number has lost, if the pattern starts with, say, DD. */
static const char *
restore_zero(const TimePattern *pattern, const char *text)
{
	size_t width = 0;
	ListCell *cell;

	foreach(cell, pattern->tokens)
		width += ((TimeToken *) lfirst(cell))->digits;
	if (((TimeToken *) linitial(pattern->tokens))->digits == 2 && strlen(text) + 1 == width)
		return psprintf("0%s", text);
	return text;
}

bool
time_pattern_read(const TimePattern *pattern, const char *text, bool is_number, TimeSpan *span)
{
	Reading reading = {.finest = pattern->finest};
	const char *c = is_number ? restore_zero(pattern, text) : text;
	ListCell *cell;

	foreach(cell, pattern->tokens)
	{
		if (!read_token(&c, lfirst(cell), &reading))
			return false;
	}
	return *c == '\0' && to_span(&reading, pattern->has, span);
}

/*
 * Skip what Java and Go put after an offset: "[Europe/Paris]"; or " CET" or " +03", perhaps
 * followed by " m=+0.01".
 */
static void
skip_zone_name(const char **cursor)
{
	const char *c = *cursor;
	size_t length;

	if (*c == '[' && strchr(c, ']') != NULL)
	{
		*cursor = strchr(c, ']') + 1;
		return;
	}
	if (!skip(&c, ' '))
		return;
	length = *c == '+' || *c == '-' ? 1 + strspn(c + 1, "0123456789")
									: strspn(c, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
	if (length < 3 || length > 5)
		return;
	c += length;
	*cursor = strncmp(c, " m=", 3) == 0 ? c + 3 + strspn(c + 3, "+-.0123456789") : c;
}

/* An offset or UTC, maybe after a blank.  Other abbreviations alone are ambiguous. */
static bool
read_iso_zone(const char **cursor, Reading *reading)
{
	(void) skip(cursor, ' ');
	if (pg_strcasecmp(*cursor, "UTC") == 0 || pg_strcasecmp(*cursor, "GMT") == 0)
	{
		*cursor += strlen(*cursor);
		reading->zoned = true;
		return true;
	}
	if (!read_offset(cursor, reading))
		return false;
	skip_zone_name(cursor);
	return true;
}

/* hh:mm[:ss[.f]][zone], without the colons unless "extended" */
static bool
read_iso_time(const char **cursor, bool extended, Reading *reading)
{
	int *value = reading->value;

	reading->finest = FIELD_SECOND;
	if (!read_digits(cursor, 2, 2, &value[FIELD_HOUR]) || (extended && !skip(cursor, ':')) ||
		!read_digits(cursor, 2, 2, &value[FIELD_MINUTE]))
		return false;
	if (extended ? skip(cursor, ':') : isdigit((unsigned char) **cursor))
	{
		if (!read_digits(cursor, 2, 2, &value[FIELD_SECOND]))
			return false;
		if (skip(cursor, '.') || skip(cursor, ','))
		{
			if (!isdigit((unsigned char) **cursor))
				return false;
			value[FIELD_FRACTION] = (int) time_read_fraction(cursor, USECS_PER_SEC);
		}
	}
	return **cursor == '\0' || read_iso_zone(cursor, reading);
}

/* A calendar date, alone or with a time. */
bool
time_read_iso(const char *text, TimeSpan *span)
{
	static const bool has[FIELD_COUNT] = {
		[FIELD_YEAR] = true, [FIELD_MONTH] = true, [FIELD_DAY] = true};
	Reading reading = {.finest = FIELD_DAY};
	const char *c = text;
	char separator;
	bool extended;

	if (!read_digits(&c, 4, 4, &reading.value[FIELD_YEAR]))
		return false;
	separator = *c == '/' ? '/' : '-';
	extended = skip(&c, separator);
	if (!read_digits(&c, 2, 2, &reading.value[FIELD_MONTH]) || (extended && !skip(&c, separator)) ||
		!read_digits(&c, 2, 2, &reading.value[FIELD_DAY]))
		return false;
	if ((skip(&c, 'T') || skip(&c, ' ')) && !read_iso_time(&c, extended, &reading))
		return false;
	return *c == '\0' && to_span(&reading, has, span);
}
