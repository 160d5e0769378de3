/*
 * Checking a new policy's time against its table's values and the caller's zone.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "pgtime.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/sqltext.h"
#include "metadata/private.h"
#include "plan/rule_sql.h"
#include "plan/rule_time.h"
#include "plan/time_census.h"
#include "policy/time_check.h"

#define OTHER_CLOCKS_HINT                                                                          \
	"If they are .NET ticks or snowflake ids, give time_column as an expression, as the manual's " \
	"page on time shows."

/* The numbers of a column, placeholders aside. */
typedef struct Numbers
{
	const TimeFormat *format;
	MemoryContext scratch;
	double least;
	double greatest; /* 0 if there is none */
} Numbers;

typedef struct Sample
{
	const Rule *rule;
	TimeCensus census;
} Sample;

static void
note_number(TupleTableSlot *row, void *arg)
{
	Numbers *numbers = arg;
	MemoryContext caller = MemoryContextSwitchTo(numbers->scratch);
	double number;

	if (time_format_read_number(numbers->format, row->tts_values[0], &number))
	{
		numbers->least = Min(numbers->least, number);
		numbers->greatest = Max(numbers->greatest, number);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(numbers->scratch);
}

static char *
day_text(double seconds)
{
	pg_time_t time = (pg_time_t) seconds;
	struct pg_tm *day = pg_gmtime(&time);

	return psprintf("%04d-%02d-%02d", day->tm_year + 1900, day->tm_mon + 1, day->tm_mday);
}

/* Any large number is a date in some unit, so one is recommended only if it gives a recent date. */
static char *
epoch_hint(const Numbers *numbers)
{
	for (const EpochUnit *unit = epoch_units; unit < epoch_units + EPOCH_UNIT_COUNT; unit++)
	{
		double newest = numbers->greatest / (double) unit->per_second;
		double age = (double) timestamptz_to_time_t(GetCurrentTimestamp()) - newest;

		if (newest < EPOCH_FIRST_SECOND || newest >= EPOCH_END_SECOND)
			continue;

		/* Ticks and snowflake ids look like nanoseconds, so that format is not named lightly. */
		return psprintf("As %s%s, the values would run from %s to %s. %s", unit->words,
						unit->per_second > USECS_PER_SEC ? "" : psprintf(" (%s)", unit->name),
						day_text(numbers->least / (double) unit->per_second), day_text(newest),
						fabs(age) <= SECS_PER_YEAR
							? psprintf("Use time_format => '%s'.", unit->name)
							: "The newest is not within a year of now. " OTHER_CLOCKS_HINT);
	}
	if (numbers->least >= 19000101 && numbers->greatest <= 22001231)
		return "Use time_format => 'YYYYMMDD'.";
	return "No epoch unit fits them. " OTHER_CLOCKS_HINT;
}

/* Refuse an epoch unit that dates none of the table's numbers.  Call it in the policy's role. */
void
time_check_epoch(const Rule *rule)
{
	Numbers numbers = {.format = rule->time_format, .least = HUGE_VAL};

	if (rule->time == NULL || rule->time_format->kind != TIME_EPOCH || census_finds_dated_row(rule))
		return;
	numbers.scratch =
		AllocSetContextCreate(CurrentMemoryContext, "retention epochs", ALLOCSET_SMALL_SIZES);
	statement_run(NULL,
				  psprintf("SELECT %s FROM %s t WHERE %s", rule->time->sql, rule->table,
						   rule_sql_scope_and(rule, psprintf("%s IS NOT NULL", rule->time->sql))),
				  note_number, &numbers);
	MemoryContextDelete(numbers.scratch);
	if (numbers.greatest > 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("time_column \"%s\" does not hold epoch %s", rule_time_name(rule),
					   rule->time_format->unit->words),
				errdetail("None of its values, from %.0f to %.0f, would be between 1980 and 2200.",
						  numbers.least, numbers.greatest),
				errhint("%s", epoch_hint(&numbers)));
}

/*
 * Frameworks store UTC in a timestamp column.  Would the session's zone, at any time of the year,
 * make such values seem older than they are?
 */
bool
time_check_wants_utc(const Rule *rule)
{
	pg_time_t now = timestamptz_to_time_t(GetCurrentTimestamp());

	if (rule->time == NULL || rule->time_format->type != TIMESTAMPOID)
		return false;
	for (int month = 0; month < MONTHS_PER_YEAR; month++)
	{
		pg_time_t time = now + (pg_time_t) month * DAYS_PER_MONTH * SECS_PER_DAY;

		if (pg_localtime(&time, session_timezone)->tm_gmtoff > 0)
			return true;
	}
	return false;
}

static void
take_sample(void *arg)
{
	Sample *sample = arg;

	sample->census = census_of_sample(sample->rule);
}

/* A remark on the values that the format cannot read, or NULL.  Call it in the policy's role. */
char *
time_check_sample(const Rule *rule)
{
	Sample sample = {.rule = rule};

	if (rule->time == NULL || rule->time_format->kind == TIME_NATIVE ||
		attempt(take_sample, &sample) != NULL || sample.census.unreadable == 0)
		return NULL;
	return psprintf(INT64_FORMAT " of %s cannot be read as '%s'; such rows are undated, and stay.",
					sample.census.unreadable,
					count_text(sample.census.rows, "sampled value", "sampled values"),
					rule->time_format->name);
}

/* The type of the time column, if the catalog tells it without a lock on the table. */
static Oid
time_type(const Policy *policy)
{
	const char *name =
		sql_or_else(policy_text(policy, OPT_TIME_COLUMN), policy_text(policy, OPT_PARTITION_BY));
	const Column *column = name != NULL ? column_find(policy->relid, name) : NULL;
	Rows *key;

	if (policy_has(policy, OPT_TIME_COLUMN) ||
		(column != NULL && time_type_is_native(column->type)))
		return column != NULL ? getBaseType(column->type) : UNKNOWNOID;
	key = catalog_query("SELECT atttypid FROM pg_partitioned_table JOIN pg_attribute ON "
						"attrelid = partrelid AND attnum = partattrs[0] "
						"WHERE partrelid = $1 AND partstrat = 'r' AND partnatts = 1",
						"o", policy->relid);
	return key->count > 0 && time_type_is_native(rows_oid(key, 0, 0))
			   ? getBaseType(rows_oid(key, 0, 0))
			   : InvalidOid;
}

/* May the policy's values be without a zone of their own?  Those of an expression may. */
bool
time_lacks_zone(const Policy *policy)
{
	const char *format = policy_text(policy, OPT_TIME_FORMAT);
	Oid type;

	if (policy_has(policy, OPT_BY_ARRIVAL))
		return false;
	if (policy_has(policy, OPT_TIME_FORMAT))
		return strncmp(format, "epoch", strlen("epoch")) != 0 && strcmp(format, "uuidv7") != 0;
	type = time_type(policy);
	return OidIsValid(type) && type != TIMESTAMPTZOID;
}
