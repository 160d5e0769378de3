/*
 * What timepattern.c, which checks a pattern, shares with timetext.c, which reads values by it.
 */
#ifndef RETENTION_TIMEFIELDS_H
#define RETENTION_TIMEFIELDS_H

#include "nodes/pg_list.h"

/* Up to FIELD_FRACTION, from coarse to fine. */
typedef enum TimeField
{
	FIELD_YEAR,
	FIELD_ISO_YEAR,
	FIELD_QUARTER,
	FIELD_MONTH,
	FIELD_ISO_WEEK,
	FIELD_DAY,
	FIELD_YEAR_DAY,
	FIELD_HOUR,
	FIELD_HOUR12,
	FIELD_MINUTE,
	FIELD_SECOND,
	FIELD_FRACTION,
	FIELD_MERIDIEM,
	FIELD_ZONE_HOUR,
	FIELD_ZONE_MINUTE,
	FIELD_OFFSET,
	FIELD_WEEKDAY,
	FIELD_LITERAL,
	FIELD_COUNT
} TimeField;

typedef struct TimeToken
{
	const char *text; /* the keyword, or the literal */
	TimeField field;
	int digits; /* 0 if it is not a fixed number of digits */
	bool unpadded;
} TimeToken;

struct TimePattern
{
	List *tokens;
	bool has[FIELD_COUNT];
	TimeField finest;
};

#endif
