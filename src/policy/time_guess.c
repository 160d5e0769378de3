/*
 * Finding the column that best tells the age of a table's rows, by its type, name and statistics.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_attribute.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/sqltext.h"
#include "policy/time_guess.h"
#include "policy/time_names.h"

#define SCORE_OWN_UUID 66 /* below a time of creation, above one of the last change */
#define SCORE_OTHER_UUID 20
#define BONUS_INDEX 7
#define BONUS_RANGE_KEY 100

/* What is assumed of a column that has no statistics and allows NULL. */
#define LIKELY_DATED_SHARE 0.85

static bool
may_hold_time(Oid type)
{
	return (time_type_is_number(type) && type != INT2OID) || type == UUIDOID || type == TEXTOID ||
		   type == VARCHAROID || type == BPCHAROID;
}

static bool
is_recent(TimestampTz time)
{
	TimestampTz now = GetCurrentStatementStartTimestamp();

	return time > now - 366 * USECS_PER_DAY && time < now + 2 * USECS_PER_DAY;
}

/*
 * Is it believable that the column holds times?  Any large number is a date in some unit, so a
 * number is believed only if its name suggests a time or its newest value is about now.  For
 * nanoseconds the name is not enough, because .NET ticks and snowflake ids look the same.
 */
static bool
is_credible(const TimeGuess *guess, const TimeName *name)
{
	const TimeSpread *spread = &guess->spread;
	const TimeFormat *format = guess->format;

	if (format->kind == TIME_NATIVE)
		return true;
	if (spread->dated <= 4 * spread->unreadable)
		return false;
	if (format->kind == TIME_UUIDV7 || (format->kind == TIME_ISO && !name->names_other))
		return true;
	if (format->kind != TIME_EPOCH)
		return name->names_time || (!name->names_other && is_recent(spread->newest));
	if (name->names_other)
		return false;
	return (name->names_time && format->unit->per_second <= USECS_PER_SEC) ||
		   (is_recent(spread->newest) && spread->ancient == 0);
}

/*
 * The highest score that the column can get, before its statistics are read.  A UUID that is not
 * the row's own key scores low, since it tells the age of some other row.
 */
static double
best_score(const FormData_pg_attribute *column, Oid type, const TimeGuess *guess,
		   const TimeName *name)
{
	bool own = column->attnum == 1 || pg_strcasecmp(guess->column, "id") == 0;
	int score = type != UUIDOID ? name->score : own ? SCORE_OWN_UUID : SCORE_OTHER_UUID;

	if (name->score == 0 || (time_type_is_number(type) && name->names_other && !name->names_time))
		return 0;
	return score + (guess->indexed ? BONUS_INDEX : 0);
}

/* From 0.1 to 1: how much of the table the column dates. */
static double
coverage(const FormData_pg_attribute *column, const TimeSpread *spread)
{
	double share = column->attnotnull ? 1 : LIKELY_DATED_SHARE;

	if (spread->rows > 0)
		share = (spread->dated - spread->ancient) / spread->rows;
	return 0.1 + 0.9 * share;
}

/*
 * Score one column; 0 means that it is no time to purge by.  Reading statistics is the slowest
 * part, so it is skipped for a column that cannot score more than "to_beat".
 */
static TimeGuess
judge_column(const GuessTable *table, const FormData_pg_attribute *column, double to_beat)
{
	Oid type = getBaseType(column->atttypid);
	TimeGuess guess = {.column = pstrdup(NameStr(column->attname))};
	int bonus = column->attnum == table->range_key ? BONUS_RANGE_KEY : 0;
	TimeName name;
	double score;

	if (!time_type_is_native(type) && !may_hold_time(type))
		return guess;
	name = time_name_judge(guess.column, table->name);
	guess.indexed = strings_contain(table->indexed, guess.column);
	score = best_score(column, type, &guess, &name);
	if (score == 0 || score + bonus <= to_beat)
		return guess;
	guess.format = time_type_is_native(type)
					   ? time_format_make(NULL, type, "")
					   : time_spread_find_format(table->heaps, guess.column, type);
	if (guess.format == NULL)
		return guess;
	guess.spread = time_spread_read(table->heaps, guess.column, guess.format, table->cutoff);
	if (is_credible(&guess, &name))
		guess.score = score * coverage(column, &guess.spread) + bonus;
	return guess;
}

/* The table's best time column.  Of two with the same score, the earlier wins. */
TimeGuess
time_guess(const GuessTable *table)
{
	TimeGuess best = {0};

	for (int number = 1; number <= table->column_count; number++)
	{
		HeapTuple tuple = SearchSysCacheAttNum(table->relid, (AttrNumber) number);
		TimeGuess guess;

		if (!HeapTupleIsValid(tuple))
			continue;
		guess = judge_column(table, (Form_pg_attribute) GETSTRUCT(tuple), best.score);
		ReleaseSysCache(tuple);
		if (guess.score > best.score * 1.001)
			best = guess;
	}
	return best;
}
