/*
 * Reading times from text: to_timestamp patterns and ISO 8601.
 */
#ifndef RETENTION_TIMEPATTERN_H
#define RETENTION_TIMEPATTERN_H

#include "datatype/timestamp.h"

/* An instant (start = end), or a span such as a day; "end" is the start of the next one. */
typedef struct TimeSpan
{
	TimestampTz start;
	TimestampTz end;
} TimeSpan;

typedef struct TimePattern TimePattern;

extern TimePattern *time_pattern_parse(const char *typed);
extern bool time_pattern_is_numeric(const TimePattern *pattern);
extern bool time_pattern_sorts(const TimePattern *pattern);
extern bool time_pattern_read(const TimePattern *pattern, const char *text, bool is_number,
							  TimeSpan *span);

extern bool time_read_iso(const char *text, TimeSpan *span);
extern int64 time_read_fraction(const char **cursor, int64 scale);

#endif
