/*
 * Units that can go only if others do.
 *
 * A recursive query would read all needs once for each link of a chain.  So they are walked in
 * memory, in linear time, which takes about 25 bytes for each unit.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"

#include "plan/dependencies.h"
#include "plan/units.h"

#define CASCADE_BIT ((uint32) 1 << 31)
#define ORDERED PG_UINT32_MAX

/* The edges of unit u are those from first[u] up to first[u + 1]. */
typedef struct Edges
{
	uint32 units; /* one more than the greatest number */
	uint32 *first;
	uint32 *targets; /* each with CASCADE_BIT if it is a cascade's */
} Edges;

/* Tarjan's search for cycles, without recursion. */
typedef struct Ordering
{
	Edges edges;
	uint32 *lowest; /* the least place on "open" that a unit leads to, from 1; or 0, or ORDERED */
	uint32 *next_edge;
	uint32 *path;
	uint32 *open; /* units whose cycle is not complete */
	uint32 open_count;
	Store *order;
	Bitmapset *tied;
} Ordering;

static uint32 *
allocate(int64 count)
{
	if (count >= CASCADE_BIT)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("too many rows reference each other for one pass"),
				errhint("Take the oldest first, with an earlier as_of."));
	return palloc_extended(sizeof(uint32) * count, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
}

static uint32
number_at(const Store *store, int column)
{
	return (uint32) DatumGetInt64(store->row->tts_values[column]);
}

/* Move to the next need that names another unit.  False at the end of the store. */
static bool
next_need(Store *needs)
{
	while (store_next(needs))
	{
		if (!needs->row->tts_isnull[NEED_OTHER])
			return true;
	}
	return false;
}

/* The greatest unit that waits for another or is waited for, or -1. */
static int64
greatest_unit(Store *needs)
{
	int64 greatest = -1;

	for (store_rewind(needs); next_need(needs);)
		greatest =
			Max(greatest, (int64) Max(number_at(needs, NEED_UNIT), number_at(needs, NEED_OTHER)));
	return greatest;
}

/* Read the needs into adjacency lists, with an edge from the column "from" to the column "to". */
static Edges
read_edges(Store *needs, int64 greatest, int from, int to)
{
	Edges edges = {(uint32) greatest + 1, allocate(greatest + 3), allocate(needs->count)};

	for (store_rewind(needs); next_need(needs);)
		edges.first[number_at(needs, from) + 2]++;
	for (uint32 unit = 0; unit < edges.units; unit++)
		edges.first[unit + 2] += edges.first[unit + 1];
	for (store_rewind(needs); next_need(needs);)
		edges.targets[edges.first[number_at(needs, from) + 1]++] =
			number_at(needs, to) |
			(DatumGetBool(needs->row->tts_values[NEED_CASCADES]) ? CASCADE_BIT : 0);
	return edges;
}

static void
free_edges(const Edges *edges)
{
	pfree(edges->first);
	pfree(edges->targets);
}

/*
 * Give "reason" to each unit that waits, directly or not, for a unit that stays for this reason or
 * a stronger one.  REASON_HOLD is passed on only along cascades.
 */
static void
spread(const Edges *waiting, uint8 *reasons, Reason reason)
{
	uint32 *stack = allocate(waiting->units);
	uint32 count = 0;

	for (uint32 unit = 0; unit < waiting->units; unit++)
	{
		if (reasons[unit] != REASON_NONE && reasons[unit] <= reason)
			stack[count++] = unit;
	}
	while (count > 0)
	{
		uint32 unit = stack[--count];

		for (uint32 i = waiting->first[unit]; i < waiting->first[unit + 1]; i++)
		{
			uint32 other = waiting->targets[i] & ~CASCADE_BIT;

			if ((reasons[other] != REASON_NONE && reasons[other] <= reason) ||
				(reason == REASON_HOLD && other == waiting->targets[i]))
				continue;
			reasons[other] = reason;
			stack[count++] = other;
		}
	}
	pfree(stack);
}

/*
 * Add to "kept" the units that must stay because they wait for a kept one.  "kept" has marks (unit,
 * reason, NULL), in order.  Returns "kept" itself, or closes it and returns a new store.
 */
Store *
dependencies_spread(Store *kept, Store *needs)
{
	int64 greatest = kept->count > 0 ? greatest_unit(needs) : -1;
	Edges waiting;
	uint8 *reasons;
	Store *all;

	if (greatest < 0)
		return kept;
	while (store_next(kept))
		greatest = Max(greatest, (int64) number_at(kept, 0));
	waiting = read_edges(needs, greatest, NEED_OTHER, NEED_UNIT);
	reasons = palloc_extended(waiting.units, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	for (store_rewind(kept); store_next(kept);)
		reasons[number_at(kept, 0)] = (uint8) DatumGetInt32(kept->row->tts_values[1]);
	spread(&waiting, reasons, REASON_HOLD);
	spread(&waiting, reasons, REASON_REFERENCED);

	all = store_open(kept->desc);
	for (int64 unit = 0; unit <= greatest; unit++)
	{
		if (reasons[unit] != REASON_NONE)
			store_put(all, (Datum[]){Int64GetDatum(unit), Int32GetDatum(reasons[unit]), 0},
					  (bool[]){false, false, true});
	}
	pfree(reasons);
	free_edges(&waiting);
	store_close(kept);
	return all;
}

static void
open_unit(Ordering *ordering, uint32 unit)
{
	ordering->open[ordering->open_count++] = unit;
	ordering->lowest[unit] = ordering->open_count;
	ordering->next_edge[unit] = ordering->edges.first[unit];
}

/*
 * Finish a unit once all that it waits for has been visited.  If it is the first unit of its cycle,
 * or is in no cycle, give the units of that cycle their new numbers.
 */
static void
close_unit(Ordering *ordering, uint32 unit)
{
	uint32 start = ordering->lowest[unit] - 1;

	if (ordering->open[start] != unit)
		return;
	for (uint32 i = start; i < ordering->open_count; i++)
	{
		int64 number = ordering->order->count + 1;

		store_put(ordering->order,
				  (Datum[]){Int64GetDatum(ordering->open[i]), Int64GetDatum(number)},
				  (bool[]){false, false});
		ordering->lowest[ordering->open[i]] = ORDERED;
		if (i + 1 < ordering->open_count)
			ordering->tied = bms_add_member(ordering->tied, (int) number);
	}
	ordering->open_count = start;
}

static void
order_from(Ordering *ordering, uint32 start)
{
	const Edges *edges = &ordering->edges;
	uint32 depth = 0;

	open_unit(ordering, start);
	ordering->path[depth++] = start;
	while (depth > 0)
	{
		uint32 unit = ordering->path[depth - 1];
		uint32 other;

		CHECK_FOR_INTERRUPTS();
		if (ordering->next_edge[unit] == edges->first[unit + 1])
		{
			close_unit(ordering, unit);
			depth--;
			continue;
		}
		other = edges->targets[ordering->next_edge[unit]] & ~CASCADE_BIT;
		if (ordering->lowest[other] == 0)
		{
			open_unit(ordering, other);
			ordering->path[depth++] = other;
			continue;
		}
		ordering->lowest[unit] = Min(ordering->lowest[unit], ordering->lowest[other]);
		ordering->next_edge[unit]++;
	}
}

/*
 * Order the units 1 to "units" so that each comes after those that it waits for.  Returns rows (old
 * number, new number), or NULL if no unit waits.
 *
 * The units of a cycle get consecutive numbers, and all but the last of these are put in "tied".
 */
Store *
dependencies_order(Store *needs, int64 units, Bitmapset **tied)
{
	TupleDesc desc = CreateTemplateTupleDesc(2);
	Ordering ordering;

	if (greatest_unit(needs) < 0)
		return NULL;
	TupleDescInitEntry(desc, 1, "old", INT8OID, -1, 0);
	TupleDescInitEntry(desc, 2, "new", INT8OID, -1, 0);
	ordering = (Ordering){.edges = read_edges(needs, units, NEED_UNIT, NEED_OTHER),
						  .lowest = allocate(units + 1),
						  .next_edge = allocate(units + 1),
						  .path = allocate(units + 1),
						  .open = allocate(units + 1),
						  .order = store_open(desc)};
	for (uint32 unit = 1; unit <= units; unit++)
	{
		if (ordering.lowest[unit] == 0)
			order_from(&ordering, unit);
	}
	free_edges(&ordering.edges);
	pfree(ordering.lowest);
	pfree(ordering.next_edge);
	pfree(ordering.path);
	pfree(ordering.open);
	*tied = ordering.tied;
	return ordering.order;
}
