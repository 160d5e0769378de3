/*
 * How a value holds a time: the option time_format.
 */
#ifndef RETENTION_TIMEFORMAT_H
#define RETENTION_TIMEFORMAT_H

#include "datatype/timestamp.h"

#include "base/timepattern.h"

#define UNIX_EPOCH_TIME ((TimestampTz) (UNIX_EPOCH_JDATE - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY)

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
extern bool time_format_read(const TimeFormat *format, Datum value, TimeSpan *span);
extern bool time_format_read_bound(const TimeFormat *format, Datum value, TimeSpan *span);

#endif
