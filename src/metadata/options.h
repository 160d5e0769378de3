/*
 * The options of a policy, each described once in option_list.h.
 */
#ifndef RETENTION_OPTIONS_H
#define RETENTION_OPTIONS_H

typedef enum OptionId
{
#define POLICY_OPTION(id, ...) id,
#include "metadata/option_list.h"
#undef POLICY_OPTION
	OPTION_COUNT
} OptionId;

#define OPTION_RULE 0x01	/* it bears on which rows go */
#define OPTION_SQL 0x02		/* it may hold an expression or a query */
#define OPTION_COLUMNS 0x04 /* it is a list of columns */
#define OPTION_FOR_TTL 0x08 /* a table TTL may have it too */
#define OPTION_SWEPT 0x10	/* a sweep honours it; any other needs a plan */

typedef struct Option
{
	const char *name;
	Oid type; /* as stored: a period is an interval */
	int flags;
	const char *fallback; /* what applies when it is not set, as input for the type; or NULL */
	int64 least;		  /* for integers */
} Option;

extern const Option options[OPTION_COUNT];

extern int option_find(const char *name);
extern NullableDatum option_effective(OptionId id, NullableDatum value);
extern bool option_equal(OptionId id, NullableDatum a, NullableDatum b);
extern char *option_sql(OptionId id, Datum value);

#endif
