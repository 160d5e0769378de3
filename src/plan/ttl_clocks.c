/*
 * When each table under a TTL expires.
 *
 * This reads catalogs alone and locks no table, so retention_expiry never waits.  Dates and
 * periods are read in the time zone in force, which must be the policy's.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_partitioned_table.h"
#include "miscadmin.h"
#include "nodes/parsenodes.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "base/period.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "metadata/clock.h"
#include "metadata/private.h"
#include "plan/leaves.h"
#include "plan/ttl.h"

/* Adding the longest allowed period to any later time would overflow. */
#define END_OF_TIME (END_TIMESTAMP - USECS_PER_DAY * 366 * 1000)

/* The end of the time range for which a table takes rows, by its own bound or by an ancestor's. */
typedef struct RangeEnd
{
	TimestampTz time;	/* DT_NOEND for ever; NO_TIME if no bound says */
	const char *column; /* of that time range, "" for an expression; or NULL */
} RangeEnd;

typedef struct Listing
{
	const Policy *policy;
	Clocks *clocks;
	TimestampTz now;
	List *tables;
} Listing;

/* The place of the first date or timestamp in the table's range key, or -1. */
static int
time_key_position(Oid relid, const char **column)
{
	HeapTuple tuple = SearchSysCache1(PARTRELID, ObjectIdGetDatum(relid));
	int position = -1;
	oidvector *classes;
	bool isnull;

	if (!HeapTupleIsValid(tuple))
		return -1;
	classes = (oidvector *) DatumGetPointer(
		SysCacheGetAttr(PARTRELID, tuple, Anum_pg_partitioned_table_partclass, &isnull));
	if (((Form_pg_partitioned_table) GETSTRUCT(tuple))->partstrat == PARTITION_STRATEGY_RANGE)
	{
		for (int i = 0; i < classes->dim1 && position < 0; i++)
			position = time_type_is_native(get_opclass_input_type(classes->values[i])) ? i : -1;
	}
	if (position >= 0)
	{
		AttrNumber number =
			((Form_pg_partitioned_table) GETSTRUCT(tuple))->partattrs.values[position];

		*column = number > 0 ? sql_or_else(get_attname(relid, number, true), "") : "";
	}
	ReleaseSysCache(tuple);
	return position;
}

/* Where the bound's time range ends: DT_NOEND if it does not, NO_TIME if it has none. */
static TimestampTz
bound_end(const PartitionBoundSpec *spec, int position)
{
	const PartitionRangeDatum *upper;
	const Const *value;
	TimeSpan span;

	if (position < 0)
		return NO_TIME;

	/* A range over several tenants, say, takes rows of any time. */
	for (int i = 0; i < position; i++)
	{
		if (!equal(list_nth_node(PartitionRangeDatum, spec->lowerdatums, i)->value,
				   list_nth_node(PartitionRangeDatum, spec->upperdatums, i)->value))
			return NO_TIME;
	}
	upper = list_nth(spec->upperdatums, position);
	if (upper->kind != PARTITION_RANGE_DATUM_VALUE)
		return DT_NOEND;
	value = (const Const *) upper->value;
	if (!time_format_read_bound(time_format_make(NULL, value->consttype, "the range key"),
								value->constvalue, &span) ||
		span.end >= END_OF_TIME)
		return DT_NOEND;

	/* A later column of the key lets in rows of the bound's own day. */
	if (position + 1 < list_length(spec->upperdatums) &&
		list_nth_node(PartitionRangeDatum, spec->upperdatums, position + 1)->kind !=
			PARTITION_RANGE_DATUM_MINVALUE)
		return span.end;
	return span.start;
}

/*
 * The range end of a partition of "parent", given its bound and the parent's own range end.  If
 * both levels divide by the same column, the partition's finer range counts.  If they divide by
 * different time columns, the later end counts.
 */
static RangeEnd
range_end(Oid parent, RangeEnd above, const char *bound)
{
	const PartitionBoundSpec *spec = stringToNode(bound);
	RangeEnd own = {DT_NOEND, NULL};
	int position = time_key_position(parent, &own.column);

	if (!spec->is_default)
		own.time = bound_end(spec, position);
	if (own.time == NO_TIME || (above.time > own.time && above.column != NULL &&
								strcmp(above.column, sql_or_else(own.column, "")) != 0))
		return above;
	return own;
}

/*
 * The range end that the table has from its ancestors.  A policy's table may itself be a partition.
 */
static RangeEnd
range_end_from_above(Oid relid)
{
	char *bound = leaf_bound(relid);
	List *ancestors = relation_ancestors(relid);

	if (bound == NULL || ancestors == NIL)
		return (RangeEnd){NO_TIME, NULL};
	return range_end(linitial_oid(ancestors), range_end_from_above(linitial_oid(ancestors)), bound);
}

/*
 * Does the table never expire?  keep_parent is meant for tables that will get new leaves, so it
 * also keeps the partitioned tables below the parent, except those that cover a time range.
 */
static bool
stays_for_ever(const Policy *policy, const TtlTable *table, TimestampTz end)
{
	return end == DT_NOEND ||
		   (policy->keep_parent && table->partitioned && (table->parent == NULL || end == NO_TIME));
}

static TtlTable *
describe(const Listing *listing, Oid relid, TtlTable *parent, TimestampTz end)
{
	TtlTable *table = palloc0(sizeof(TtlTable));

	table->relid = relid;
	table->parent = parent;
	table->bound = leaf_bound(relid);
	table->partitioned = get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE;
	table->clock = clock_started_at(listing->clocks, relid);
	table->started_at = table->clock != NO_TIME ? table->clock : listing->now;
	if (end != DT_NOEND)
		table->started_at = Max(table->started_at, end);
	table->expires_at = stays_for_ever(listing->policy, table, end)
							? DT_NOEND
							: period_after(table->started_at, listing->policy->ttl);
	return table;
}

static void
walk(Listing *listing, Oid relid, TtlTable *parent, RangeEnd end)
{
	TtlTable *table = describe(listing, relid, parent, end.time);
	ListCell *cell;

	CHECK_FOR_INTERRUPTS();
	foreach(cell, table->partitioned ? find_inheritance_children(relid, NoLock) : NIL)
	{
		char *bound = leaf_bound(lfirst_oid(cell));

		if (bound != NULL)
			walk(listing, lfirst_oid(cell), table, range_end(relid, end, bound));
	}
	listing->tables = lappend(listing->tables, table);
}

static int
compare_expiry(const ListCell *left, const ListCell *right)
{
	const TtlTable *a = lfirst(left);
	const TtlTable *b = lfirst(right);

	if (a->expires_at != b->expires_at)
		return a->expires_at < b->expires_at ? -1 : 1;
	return a->relid < b->relid ? -1 : a->relid > b->relid;
}

/* Leaves first, by expiry; then the partitioned tables, each after those below it. */
static List *
in_order_of_dropping(const List *tables)
{
	List *leaves = NIL;
	List *parents = NIL;
	ListCell *cell;

	foreach(cell, tables)
	{
		if (((TtlTable *) lfirst(cell))->partitioned)
			parents = lappend(parents, lfirst(cell));
		else
			leaves = lappend(leaves, lfirst(cell));
	}
	list_sort(leaves, compare_expiry);
	return list_concat(leaves, parents);
}

/* Of TtlTable, not yet judged, in the order in which to drop them.  The policy's table is last. */
List *
ttl_tables(const Policy *policy)
{
	Listing listing = {policy, clocks_load(policy->name, InvalidOid), GetCurrentTimestamp(), NIL};

	walk(&listing, policy->relid, NULL, range_end_from_above(policy->relid));
	return in_order_of_dropping(listing.tables);
}

/*
 * Start the clock of each table that has none: a leaf that was created while event triggers were
 * off, or that came from a dump.  Returns false if there was no such table.
 */
bool
ttl_start_clocks(const Policy *policy, const List *tables)
{
	List *missing = NIL;
	ListCell *cell;

	foreach(cell, tables)
	{
		const TtlTable *table = lfirst(cell);

		if (table->clock == NO_TIME)
			missing = lappend_oid(missing, table->relid);
	}
	clocks_start(policy->name, missing);
	return missing != NIL;
}
