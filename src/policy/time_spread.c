/*
 * The times in a column, as its statistics give them.  No table is opened or locked.
 *
 * Each heap's own statistics are read, because autovacuum gathers none for a partitioned table.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "catalog/pg_statistic.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "policy/time_spread.h"

#define USECS_PER_YEAR ((int64) SECS_PER_YEAR * USECS_PER_SEC)
#define ANCIENT_BEFORE (-5 * USECS_PER_YEAR)
#define EARLIEST_DIGITS (-30 * USECS_PER_YEAR)
#define FAR_FUTURE (10 * USECS_PER_YEAR)
#define WIDEST_TIME 64

typedef struct ColumnStats
{
	double rows;
	double null_share;
	AttStatsSlot common;
	AttStatsSlot bounds;
} ColumnStats;

/* As of the last VACUUM or ANALYZE; negative if there has been none. */
double
heap_row_estimate(Oid heap)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(heap));
	double rows = -1;

	if (HeapTupleIsValid(tuple))
	{
		rows = ((Form_pg_class) GETSTRUCT(tuple))->reltuples;
		ReleaseSysCache(tuple);
	}
	return rows;
}

/* False if there are none.  The values are copies, in the current memory context. */
static bool
load_stats(Oid heap, const char *column, Oid type, ColumnStats *stats)
{
	HeapTuple tuple;
	Form_pg_statistic form;

	*stats = (ColumnStats){.rows = heap_row_estimate(heap)};
	if (stats->rows <= 0)
		return false;
	tuple = SearchSysCache3(STATRELATTINH, ObjectIdGetDatum(heap),
							Int16GetDatum(get_attnum(heap, column)), BoolGetDatum(false));
	if (!HeapTupleIsValid(tuple))
		return false;
	form = (Form_pg_statistic) GETSTRUCT(tuple);
	stats->null_share = form->stanullfrac;
	if (form->stawidth <= WIDEST_TIME)
	{
		(void) get_attstatsslot(&stats->common, tuple, STATISTIC_KIND_MCV, InvalidOid,
								ATTSTATSSLOT_VALUES | ATTSTATSSLOT_NUMBERS);
		(void) get_attstatsslot(&stats->bounds, tuple, STATISTIC_KIND_HISTOGRAM, InvalidOid,
								ATTSTATSSLOT_VALUES);
	}
	ReleaseSysCache(tuple);

	/* Without a lock, the column's type may have changed since the caller read it. */
	return (stats->common.nvalues == 0 || getBaseType(stats->common.valuetype) == type) &&
		   (stats->bounds.nvalues == 0 || getBaseType(stats->bounds.valuetype) == type);
}

/* Count "rows" rows of this value.  True, with its time, if it is dated. */
static bool
count_value(TimeSpread *spread, const TimeFormat *format, Datum value, double rows,
			TimestampTz *time)
{
	TimeSpan span;
	TimeClass class = time_format_classify(format, value, &span);

	if (class == TIME_UNREADABLE)
		spread->unreadable += rows;
	if (class != TIME_DATED || span.end > GetCurrentStatementStartTimestamp() + FAR_FUTURE)
		return false;
	spread->dated += rows;
	spread->ancient += span.end < ANCIENT_BEFORE ? rows : 0;
	spread->oldest = Min(spread->oldest, span.start);
	spread->newest = Max(spread->newest, span.start);
	*time = span.end;
	return true;
}

/* The share of the rows between two bounds that is due. */
static double
due_share(TimestampTz a, TimestampTz b, TimestampTz cutoff)
{
	double low = (double) Min(a, b);
	double high = (double) Max(a, b);

	if (high <= (double) cutoff)
		return 1;
	return low >= (double) cutoff || TIMESTAMP_IS_NOBEGIN(Min(a, b))
			   ? 0
			   : ((double) cutoff - low) / (high - low);
}

/* Equally many of the "rows" lie between each two bounds. */
static void
count_histogram(TimeSpread *spread, const TimeFormat *format, const AttStatsSlot *bounds,
				double rows, TimestampTz cutoff)
{
	double bucket = rows / Max(bounds->nvalues - 1, 1);
	TimestampTz previous = 0;
	bool previous_dated = false;

	for (int i = 0; i < bounds->nvalues; i++)
	{
		bool outer = i == 0 || i == bounds->nvalues - 1;
		TimestampTz time = 0;
		bool dated =
			count_value(spread, format, bounds->values[i], outer ? bucket / 2 : bucket, &time);

		if (dated && previous_dated)
			spread->due += bucket * due_share(previous, time, cutoff);
		else if (i > 0 && (dated || previous_dated) && (dated ? time : previous) <= cutoff)
			spread->due += bucket / 2;
		previous = time;
		previous_dated = dated;
	}
}

TimeSpread
time_spread_read(const List *heaps, const char *column, const TimeFormat *format,
				 TimestampTz cutoff)
{
	TimeSpread spread = {.oldest = DT_NOEND, .newest = DT_NOBEGIN};
	ListCell *cell;

	foreach(cell, heaps)
	{
		ColumnStats stats;
		double rest;

		if (!load_stats(lfirst_oid(cell), column, format->type, &stats))
			continue;
		spread.rows += stats.rows;
		rest = stats.rows * (1 - stats.null_share);
		for (int i = 0; i < stats.common.nvalues; i++)
		{
			double rows = stats.rows * stats.common.numbers[i];
			TimestampTz time;

			rest -= rows;
			if (count_value(&spread, format, stats.common.values[i], rows, &time) && time <= cutoff)
				spread.due += rows;
		}
		count_histogram(&spread, format, &stats.bounds, Max(rest, 0), cutoff);
		free_attstatsslot(&stats.common);
		free_attstatsslot(&stats.bounds);
	}
	return spread;
}

/*
 * Of TimeFormat: those that values of this type may have.  Patterns come before epochs, since every
 * YYYYMMDDHH is also an epoch in the 2030s, while few epochs spell a date.
 */
static List *
formats_of_type(Oid type)
{
	static const char *const patterns[] = {"YYYYMMDD", "YYYYMMDDHH24", "YYYYMMDDHH24MI",
										   "YYYYMMDDHH24MISS"};
	List *formats = NIL;

	if (type == UUIDOID)
		return list_make1(time_format_make("uuidv7", type, ""));
	if (!time_type_is_number(type))
		formats = list_make1(time_format_make("iso", type, ""));
	for (size_t i = 0; i < lengthof(patterns); i++)
		formats = lappend(formats, time_format_make(patterns[i], type, ""));
	for (int i = 0; i < EPOCH_UNIT_COUNT; i++)
		formats = lappend(formats, time_format_make(epoch_units[i].name, type, ""));
	return formats;
}

/* The epoch 1712120000 is no hour of the year 1712. */
static bool
dates_value(const TimeFormat *format, Datum value)
{
	TimeSpan span;

	return time_format_read(format, value, &span) &&
		   (format->kind != TIME_PATTERN || span.start >= EARLIEST_DIGITS);
}

static bool
dates_middle_value(const TimeFormat *format, const AttStatsSlot *slot)
{
	return slot->nvalues > 0 && (dates_value(format, slot->values[slot->nvalues / 2]) ||
								 dates_value(format, slot->values[(slot->nvalues - 1) / 2]));
}

/*
 * For a column of numbers, texts or UUIDs: a format that dates a typical value, or NULL.  The first
 * heap that has values decides.
 */
const TimeFormat *
time_spread_find_format(const List *heaps, const char *column, Oid type)
{
	ListCell *heap;
	ListCell *cell;

	foreach(heap, heaps)
	{
		ColumnStats stats;

		if (!load_stats(lfirst_oid(heap), column, type, &stats) ||
			stats.common.nvalues + stats.bounds.nvalues == 0)
			continue;
		foreach(cell, formats_of_type(type))
		{
			if (dates_middle_value(lfirst(cell), &stats.bounds) ||
				dates_middle_value(lfirst(cell), &stats.common))
				return lfirst(cell);
		}
		break;
	}
	return NULL;
}
