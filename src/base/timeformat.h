/*
 * How a value holds a time: the option time_format.
 */
#ifndef RETENTION_TIMEFORMAT_H
#define RETENTION_TIMEFORMAT_H

#include "datatype/timestamp.h"

#include "base/timepattern.h"

#define UNIX_EPOCH_TIME ((TimestampTz) (UNIX_EPOCH_JDATE - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY)

/* An epoch is a time from the start of 1980 to the end of 2200. */
#define EPOCH_FIRST_SECOND INT64CONST(315532800)
#define EPOCH_END_SECOND INT64CONST(7289654400)
#define EPOCH_RANGE_START (UNIX_EPOCH_TIME + EPOCH_FIRST_SECOND * USECS_PER_SEC)
#define EPOCH_RANGE_END (UNIX_EPOCH_TIME + EPOCH_END_SECOND * USECS_PER_SEC)

#define PLACEHOLDER_COUNT 5
#define AFTER_PLACEHOLDERS (UNIX_EPOCH_TIME + 2 * USECS_PER_DAY) /* in any zone */

typedef enum TimeClass
{
	TIME_DATED,
	TIME_PLACEHOLDER, /* what programs write for "no time" or "never" */
	TIME_UNREADABLE
} TimeClass;

typedef enum TimeKind
{
	TIME_NATIVE,
	TIME_EPOCH,
	TIME_ISO,
	TIME_PATTERN,
	TIME_UUIDV7
} TimeKind;

typedef struct EpochUnit
{
	const char *name;
	const char *words;
	int64 per_second;
} EpochUnit;

#define EPOCH_UNIT_COUNT 4
extern const EpochUnit epoch_units[EPOCH_UNIT_COUNT];

typedef struct TimeFormat
{
	TimeKind kind;
	const char *name; /* as stored; NULL for a date or timestamp */
	Oid type;		  /* of the values, never a domain */
	bool is_number;
	const EpochUnit *unit;
	TimePattern *pattern;
} TimeFormat;

extern bool time_type_is_native(Oid type);
extern bool time_type_is_number(Oid type);
extern TimeFormat *time_format_make(const char *typed, Oid type, const char *source);
extern TimestampTz time_placeholder(int number, bool local);
extern TimeClass time_format_classify(const TimeFormat *format, Datum value, TimeSpan *span);
extern bool time_format_read_number(const TimeFormat *format, Datum value, double *number);
extern bool time_format_read(const TimeFormat *format, Datum value, TimeSpan *span);
extern bool time_format_read_bound(const TimeFormat *format, Datum value, TimeSpan *span);

#endif
