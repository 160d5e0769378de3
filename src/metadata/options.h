/*
 * The options of a policy, each described once.
 */
#ifndef RETENTION_OPTIONS_H
#define RETENTION_OPTIONS_H

/* In the order of the arguments of retention_add_policy and retention_alter_policy. */
typedef enum OptionId
{
	OPT_PARTITION_BY,
	OPT_DATASET_BY,
	OPT_ONLY_WHERE,
	OPT_TIME_COLUMN,
	OPT_TIME_FORMAT,
	OPT_TIME_ZONE,
	OPT_BY_ARRIVAL,
	OPT_EXPIRE_AFTER,
	OPT_MAX_TOTAL_ROWS,
	OPT_SHRINK_TO,
	OPT_MIN_DATASET_ROWS,
	OPT_EXPORT_ONLY,
	OPT_KEEP_LAST,
	OPT_KEEP_IF,
	OPT_OVERRIDES_FROM,
	OPT_ARCHIVE_SET,
	OPT_MOVE_TO,
	OPT_LEAVES,
	OPT_STOP_ABOVE_PERCENT,
	OPT_MASK_FIRST,
	OPT_RUN_EVERY,
	OPT_MANUAL,
	OPT_AFTER_WRITE,
	OPT_BATCH_ROWS,
	OPT_ROWS_PER_SECOND,
	OPT_WORKERS,
	OPT_ARTIFACT_TYPE,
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
