/*
 * Weekly windows of wall-clock time, as run_between gives them.
 *
 * An instant is inside if the zone's clock shows a time in some window.  So an hour that daylight
 * saving skips is never inside, and one that it repeats is inside twice.
 */
#include "postgres.h"

#include "fmgr.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/sqltext.h"
#include "base/window.h"

#define WEEK_DAYS 7
#define WEEK_SECONDS (WEEK_DAYS * SECS_PER_DAY)
#define EPOCH_WEEKDAY 3 /* 1970-01-01 was a Thursday */
#define EN_DASH "\xe2\x80\x93"

typedef struct Window
{
	int start; /* in seconds since Monday began */
	int length;
} Window;

typedef struct Windows
{
	List *list;
	pg_tz *zone;	/* NULL if none is named */
	const char *at; /* the text that is not yet read */
} Windows;

static const char *const day_names[WEEK_DAYS] = {"monday", "tuesday",  "wednesday", "thursday",
												 "friday", "saturday", "sunday"};

PG_FUNCTION_INFO_V1(retention_window_opens);

static bool
accept_text(Windows *windows, const char *text)
{
	while (isspace((unsigned char) *windows->at))
		windows->at++;
	if (strncmp(windows->at, text, strlen(text)) != 0)
		return false;
	windows->at += strlen(text);
	return true;
}

static bool
accept_dash(Windows *windows)
{
	return accept_text(windows, "-") || accept_text(windows, EN_DASH);
}

/* Monday is 0.  -1 if no day comes next. */
static int
read_day(Windows *windows)
{
	size_t length = 0;

	(void) accept_text(windows, "");
	while (isalpha((unsigned char) windows->at[length]))
		length++;
	for (int day = 0; day < WEEK_DAYS && length >= 3; day++)
	{
		if (pg_strncasecmp(windows->at, day_names[day], length) == 0)
		{
			windows->at += length;
			return day;
		}
	}
	return -1;
}

/* 'Mon-Wed, Sat' as a bit for each day, or all if none is named.  0 if a range has no end. */
static int
read_days(Windows *windows)
{
	int days = 0;
	int first;

	while ((first = read_day(windows)) >= 0)
	{
		int last = accept_dash(windows) ? read_day(windows) : first;

		if (last < 0)
			return 0;
		for (int day = first; day != last; day = (day + 1) % WEEK_DAYS)
			days |= 1 << day;
		days |= 1 << last;
		(void) accept_text(windows, ",");
	}
	return days != 0 ? days : (1 << WEEK_DAYS) - 1;
}

/* H:MM or H:MM:SS, in seconds.  -1, with nothing read, if that is not what comes next. */
static int
read_time(Windows *windows)
{
	int parts[3] = {0};
	int count = 0;
	int seconds;
	const char *c;

	(void) accept_text(windows, "");
	for (c = windows->at;; c++)
	{
		size_t digits = strspn(c, "0123456789");

		if (digits != 2 && (digits != 1 || count > 0))
			return -1;
		for (; digits > 0; digits--)
			parts[count] = parts[count] * 10 + (*c++ - '0');
		if (++count == lengthof(parts) || *c != ':')
			break;
	}
	seconds = parts[0] * SECS_PER_HOUR + parts[1] * SECS_PER_MINUTE + parts[2];
	if (count < 2 || parts[1] >= MINS_PER_HOUR || parts[2] >= SECS_PER_MINUTE ||
		seconds > SECS_PER_DAY)
		return -1;
	windows->at = c;
	return seconds;
}

/* Read one window.  This and the next two functions return what is wrong, or NULL. */
static const char *
read_window(Windows *windows)
{
	const char *text = windows->at;
	int days = read_days(windows);
	int start = days != 0 ? read_time(windows) : -1;
	int end = start >= 0 && accept_dash(windows) ? read_time(windows) : -1;

	if (end < 0 || start == SECS_PER_DAY)
		return psprintf("\"%s\" is not a window between 00:00 and 24:00", string_trim(text));
	if (start == end)
		return "a window ends when it starts; a whole day is 00:00-24:00";
	for (int day = 0; day < WEEK_DAYS; day++)
	{
		Window *window;

		if ((days & (1 << day)) == 0)
			continue;
		window = palloc(sizeof(Window));
		window->start = day * SECS_PER_DAY + start;
		window->length = end - start + (end < start ? SECS_PER_DAY : 0);
		windows->list = lappend(windows->list, window);
	}
	return NULL;
}

/*
 * Read the time zone, if there is one.  A name with digits and no slash is refused, because the
 * server would read 'UTC+2' as two hours behind UTC, and 'any5' as five.
 */
static const char *
read_zone(Windows *windows)
{
	char *name = string_trim(windows->at);

	if (name[0] == '\0')
		return NULL;
	if (strchr(name, ',') != NULL)
		return "the time zone comes once, after the last window";
	if (strchr(name, '/') != NULL || strpbrk(name, "0123456789") == NULL)
		windows->zone = pg_tzset(name);
	return windows->zone == NULL ? psprintf("\"%s\" is not the name of a time zone", name) : NULL;
}

static const char *
read_windows(Windows *windows, const char *text)
{
	const char *problem;

	*windows = (Windows){.at = text};
	do
		problem = read_window(windows);
	while (problem == NULL && accept_text(windows, ","));
	return problem != NULL ? problem : read_zone(windows);
}

/* What is wrong with the text, or NULL.  Raises no error, so a setting's check may call it. */
const char *
window_problem(const char *text)
{
	return read_windows(&(Windows){0}, text);
}

/* Is "time" inside?  "next" gets the first later time at which that might change. */
static bool
is_inside(const Windows *windows, pg_time_t time, pg_time_t *next)
{
	long offset = 0;
	long later_offset;
	int dst;
	pg_time_t boundary;
	bool shifts = pg_next_dst_boundary(&time, &offset, &dst, &boundary, &later_offset, &dst,
									   windows->zone) == 1;
	int64 local = time + offset + (int64) EPOCH_WEEKDAY * SECS_PER_DAY;
	bool inside = false;
	ListCell *cell;

	*next = shifts ? boundary : PG_INT64_MAX;
	foreach(cell, windows->list)
	{
		const Window *window = lfirst(cell);
		int64 since = ((local - window->start) % WEEK_SECONDS + WEEK_SECONDS) % WEEK_SECONDS;

		inside |= since < window->length;
		*next = Min(*next, time - since + (since < window->length ? window->length : WEEK_SECONDS));
	}
	return inside;
}

/*
 * The first instant since "from" that is inside, or that is outside; DT_NOEND if there is none.
 * With a zone that this server does not know, none is inside.
 */
static TimestampTz
find_instant(const char *text, const char *zone, TimestampTz from, bool inside)
{
	Windows windows;
	pg_time_t start = timestamptz_to_time_t(from);
	pg_time_t next;

	if (read_windows(&windows, text) != NULL ||
		(windows.zone == NULL && (windows.zone = pg_tzset(zone)) == NULL))
		return inside ? DT_NOEND : from;
	for (pg_time_t time = start; time < start + (int64) 3 * WEEK_SECONDS; time = next)
	{
		if (is_inside(&windows, time, &next) == inside)
			return time == start ? from : time_t_to_timestamptz(time);
	}
	return DT_NOEND;
}

/*
 * The first instant since "from" that is outside the windows; DT_NOEND if there is none.  "zone"
 * applies unless the text names one.
 */
TimestampTz
window_closes(const char *text, const char *zone, TimestampTz from)
{
	return find_instant(text, zone, from, false);
}

/* _retention.window_opens(windows, zone, since) */
Datum
retention_window_opens(PG_FUNCTION_ARGS)
{
	TimestampTz from = PG_GETARG_TIMESTAMPTZ(2);

	if (!TIMESTAMP_NOT_FINITE(from))
		from = find_instant(text_to_cstring(PG_GETARG_TEXT_PP(0)),
							text_to_cstring(PG_GETARG_TEXT_PP(1)), from, true);
	if (TIMESTAMP_NOT_FINITE(from))
		PG_RETURN_NULL();
	PG_RETURN_TIMESTAMPTZ(from);
}
