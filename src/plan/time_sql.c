/*
 * A rule's conditions on its time as SQL, over a row "t" of the policy's table.
 *
 * Where the time's type allows it, an instant is turned into that type, and not the column into a
 * time, so that indexes and the pruning of leaves work, and other servers can test the condition.
 * Such a condition must agree with time_format_read().
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/sqltext.h"
#include "plan/rule_sql.h"

/* A timestamptz, NULL if the row is undated.  The rule has a time column. */
char *
rule_sql_time(const Rule *rule)
{
	return psprintf("_retention.time_of(%s, %s)", rule->time->sql,
					quote_literal_cstr(sql_or_else(rule->time_format->name, "")));
}

/* The same for a row that is known to be dated.  Another server may be able to compute this one. */
char *
rule_sql_known_time(const Rule *rule)
{
	return rule->time_format->type == TIMESTAMPTZOID ? psprintf("%s::timestamptz", rule->time->sql)
													 : rule_sql_time(rule);
}

/* Do dated values sort as their times do, and tie where those do? */
bool
rule_sql_time_is_ordered(const Rule *rule)
{
	const TimeFormat *format = rule->time_format;

	return format->kind == TIME_NATIVE || (format->kind == TIME_EPOCH && format->is_number);
}

/* Can an index on the values find the expired rows? */
bool
rule_sql_time_is_indexable(const Rule *rule)
{
	return rule_sql_time_is_ordered(rule) || rule->time_format->kind == TIME_UUIDV7;
}

static Timestamp
local_time(TimestampTz time)
{
	return DatumGetTimestamp(DirectFunctionCall1(timestamptz_timestamp, TimestampTzGetDatum(time)));
}

/* How far the zone's offset moves in the days around the cutoff. */
static int64
zone_shift(TimestampTz cutoff)
{
	return i64abs(local_time(cutoff + 2 * USECS_PER_DAY) - local_time(cutoff - 2 * USECS_PER_DAY) -
				  4 * USECS_PER_DAY);
}

/* The value that a date or timestamp column has at this instant. */
static Datum
native_value(Oid type, TimestampTz time)
{
	if (type == TIMESTAMPTZOID)
		return TimestampTzGetDatum(time);
	return type == DATEOID
			   ? DirectFunctionCall1(timestamp_date, TimestampGetDatum(local_time(time)))
			   : TimestampGetDatum(local_time(time));
}

static char *
native_literal(Oid type, TimestampTz time)
{
	return sql_literal(native_value(type, time), type);
}

/* The placeholders, as an array of a date or timestamp type. */
static char *
placeholders_sql(Oid type)
{
	List *values = NIL;

	for (int i = 0; i < PLACEHOLDER_COUNT; i++)
	{
		TimestampTz local = time_placeholder(i, true);
		TimestampTz utc = time_placeholder(i, false);

		/* The zone may have skipped that midnight, so a value without a zone is spelt as in UTC. */
		Datum midnight = type == TIMESTAMPTZOID ? TimestampTzGetDatum(local)
						 : type == DATEOID		? DateADTGetDatum((DateADT) (utc / USECS_PER_DAY))
												: TimestampGetDatum(utc);

		values = lappend(values, datum_to_text(midnight, type));
		if (type != DATEOID && utc != local)
			values = lappend(values, datum_to_text(native_value(type, utc), type));
	}
	return psprintf("'{%s}'::%s[]", strings_join(values, ","), sql_type(type, -1));
}

/* The greatest number that is not after this instant, in a type that the column's index takes. */
static char *
epoch_literal(const TimeFormat *format, TimestampTz time)
{
	char *number = psprintf("(" INT64_FORMAT "::numeric * " INT64_FORMAT " * 0.000001)",
							Max(time - UNIX_EPOCH_TIME, 0), format->unit->per_second);

	if (format->type == NUMERICOID)
		return number;
	if (format->type == FLOAT4OID || format->type == FLOAT8OID)
		return psprintf("%s::float8", number);
	return psprintf("least(floor%s, " INT64_FORMAT ")::bigint", number, PG_INT64_MAX);
}

/* The least UUID whose time is after this instant. */
static char *
uuid_after(TimestampTz time)
{
	uint64 milliseconds = Min(Max(time - UNIX_EPOCH_TIME, 0) / 1000 + 1, (INT64CONST(1) << 48) - 1);

	return psprintf("'%012llx00000000000000000000'::uuid", (unsigned long long) milliseconds);
}

/*
 * The condition "value >= least", raised to the start of the sweep's current range, if there is
 * one.  To estimate a bound at the start of an index, the planner reads the index there, which is
 * where a sweep has left its dead entries.
 */
static char *
lower_bound_sql(const Rule *rule, const char *value, const char *least)
{
	return rule->terms.earliest != NULL
			   ? psprintf("%s >= greatest(%s, %s)", value, least, rule->terms.earliest)
			   : psprintf("%s >= %s", value, least);
}

/*
 * True if a native value is no placeholder.  Most values pass by the first comparison.  That is
 * spelt as a function, so that the planner does not read the start of an index to estimate it.  A
 * shard's column may have a type that the function does not take.
 */
static char *
no_placeholder_sql(const Rule *rule, const char *value)
{
	Oid type = rule->time_format->type;
	const char *name = type == DATEOID		  ? "date"
					   : type == TIMESTAMPOID ? "timestamp"
											  : "timestamptz";
	char *later = psprintf("%s_gt(%s, %s)", name, value, native_literal(type, AFTER_PLACEHOLDERS));

	return sql_or(rule->foreign ? NULL : later,
				  psprintf("(%s <> ALL (%s))", value, placeholders_sql(type)));
}

/*
 * Would the type's maximum, a placeholder, pass for a valid epoch?  Only that of integer seconds
 * would.
 */
static bool
maximum_is_in_range(const TimeFormat *format)
{
	return format->type == INT4OID && format->unit->per_second == 1;
}

/* For a time that is ordered: true if "value", its SQL, is dated. */
char *
rule_sql_value_is_dated(const Rule *rule, const char *value)
{
	const TimeFormat *format = rule->time_format;

	Assert(rule_sql_time_is_ordered(rule));

	if (format->kind == TIME_NATIVE)
		return no_placeholder_sql(rule, value);
	return psprintf("(%s AND %s < %s)",
					lower_bound_sql(rule, value, epoch_literal(format, EPOCH_RANGE_START)), value,
					maximum_is_in_range(format) ? psprintf("%d", PG_INT32_MAX)
												: epoch_literal(format, EPOCH_RANGE_END));
}

char *
rule_sql_dated(const Rule *rule)
{
	return rule_sql_time_is_ordered(rule) ? rule_sql_value_is_dated(rule, rule->time->sql)
										  : psprintf("(%s IS NOT NULL)", rule_sql_time(rule));
}

/* A condition for undated rows, which never evaluates to NULL.  NULL without a time column. */
char *
rule_sql_undated(const Rule *rule)
{
	const TimeFormat *format = rule->time_format;
	const char *value;
	char *null;

	if (rule->time == NULL)
		return NULL;
	if (!rule_sql_time_is_ordered(rule))
		return psprintf("(%s IS NULL)", rule_sql_time(rule));
	value = rule->time->sql;
	null = psprintf("(%s IS NULL)", value);

	/* An inheritance child may lack its parent's NOT NULL. */
	if (rule->time->column != NULL && rule->time->column->not_null &&
		list_length(rule->heaps) == 1 && !rule->foreign)
		null = NULL;
	if (format->kind == TIME_NATIVE)
		return sql_or(null, psprintf("(%s <= %s AND %s = ANY (%s))", value,
									 native_literal(format->type, AFTER_PLACEHOLDERS), value,
									 placeholders_sql(format->type)));

	/* The planner turns this into two ranges.  NaN sorts after all numbers. */
	return sql_or(null, psprintf("(NOT %s)", rule_sql_dated(rule)));
}

/* True if the row's time is after this instant, and is not infinity. */
char *
rule_sql_after(const Rule *rule, TimestampTz time)
{
	const TimeFormat *format = rule->time_format;
	const char *value = rule->time->sql;

	if (!rule_sql_time_is_ordered(rule))
		return psprintf("(%s > %s)", rule_sql_time(rule), sql_time(time));
	if (format->kind == TIME_EPOCH)
		return sql_and(psprintf("%s > %s", value, epoch_literal(format, time)),
					   rule_sql_dated(rule));
	return psprintf("(%s %s %s AND %s < 'infinity')", value, format->type == DATEOID ? ">=" : ">",
					native_literal(format->type, time), value);
}

/*
 * A condition for rows beyond the horizon.  Infinity counts only if the rule ranks its units; where
 * only age matters, it is simply a time that has not expired.
 */
char *
rule_sql_far_future(const Rule *rule)
{
	bool infinity = rule_ranks(rule) && rule->time_format->kind == TIME_NATIVE;

	return sql_or(rule_sql_after(rule, rule->horizon),
				  infinity ? psprintf("%s = 'infinity'", rule->time->sql) : NULL);
}

/*
 * A condition that the UUID, of whatever version, sorts up to this instant; or with "after", beyond
 * it.
 */
char *
rule_sql_uuid_side(const Rule *rule, TimestampTz time, bool after)
{
	return psprintf("%s %s %s", rule->time->sql, after ? ">=" : "<", uuid_after(time));
}

/* A condition that an index can serve, that every expired row meets and no undated one; or NULL. */
char *
rule_sql_time_bound(const Rule *rule, TimestampTz cutoff)
{
	const TimeFormat *format = rule->time_format;
	const char *value = rule->time->sql;
	char *bound;

	if (!rule_sql_time_is_indexable(rule))
		return NULL;
	if (format->kind == TIME_UUIDV7)
		bound = sql_and(lower_bound_sql(rule, value, uuid_after(UNIX_EPOCH_TIME)),
						rule_sql_uuid_side(rule, cutoff, false));
	else if (format->kind == TIME_EPOCH)
		bound = psprintf("%s <= %s", value, epoch_literal(format, cutoff));
	else if (format->type == TIMESTAMPTZOID)
		bound = psprintf("%s <= %s", value, sql_time(cutoff));
	else
	{
		Datum local = TimestampGetDatum(local_time(cutoff) + zone_shift(cutoff));

		bound = format->type == DATEOID
					? psprintf("%s < %s", value,
							   sql_literal(DirectFunctionCall1(timestamp_date, local), DATEOID))
					: psprintf("%s <= %s", value, sql_literal(local, TIMESTAMPOID));
	}
	return sql_and(bound, rule_sql_dated(rule));
}

/* True if the row is dated, at or before the cutoff. */
char *
rule_sql_expired(const Rule *rule, TimestampTz cutoff)
{
	char *bound = rule_sql_time_bound(rule, cutoff);
	Oid type = rule->time_format->type;

	/* Around a change of offset, local times do not sort as their instants do. */
	if (bound != NULL && ((type != TIMESTAMPOID && type != DATEOID) || zone_shift(cutoff) == 0))
		return bound;
	return sql_and(bound, psprintf("%s <= %s", rule_sql_time(rule), sql_time(cutoff)));
}

/* True if the row takes a place among the newest N.  NULL if every row does. */
char *
rule_sql_ranked(const Rule *rule)
{
	return rule->time != NULL ? rule_sql_expired(rule, rule->horizon) : NULL;
}
