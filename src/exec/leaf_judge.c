/*
 * Deciding whether a leaf may go whole, and counting its rows.
 *
 * That happens under a SHARE lock on the leaf alone, so that inserts into the other leaves go on.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "base/quiet.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "exec/batch/unit_queue.h"
#include "exec/leaf_judge.h"
#include "exec/leaf_sinks.h"
#include "exec/partman.h"
#include "exec/rejudge.h"
#include "metadata/hold.h"
#include "metadata/run.h"
#include "plan/rule_sql.h"

#define AUDIT_BYTES (1024 * 1024) /* of entries that are written at once */
#define UNITS_PER_LEAF (INT64CONST(1) << 40)

/*
 * Lock the leaf against writers.  False unless it still has the parent and bound that it was chosen
 * for.
 */
bool
leaf_lock(Removal *removal)
{
	const Leaf *leaf = removal->leaf;
	List *ancestors;
	char *bound;

	LockRelationOid(leaf->parent, AccessShareLock);
	relation_lock_yielding(leaf->relid, ShareLock);
	bound = leaf_bound(leaf->relid);
	ancestors = relation_ancestors(leaf->relid);
	if (bound == NULL || strcmp(bound, leaf->bound) != 0 ||
		linitial_oid(ancestors) != leaf->parent ||
		!relation_is_attached(leaf->relid, removal->work->rule->relid))
		return false;
	(void) find_all_inheritors(leaf->relid, ShareLock, NULL);
	removal->name = sql_relation(leaf->relid);
	removal->heaps = relation_heaps(leaf->relid);
	return true;
}

/*
 * Enter rows of the leaf in the ledger.  A detached leaf gets audit rows of its own, which name it.
 */
static void
record(const Removal *removal, LedgerEntry *entry)
{
	if (leaves_are_detached(removal->work->rule))
	{
		entry->detached = true;
		entry->target = string_as_json(removal->name);
		entry->unit += removal->number * UNITS_PER_LEAF;
	}
	ledger_record(removal->work->ledger, entry);
}

static void
record_rows(const Removal *removal, Reason reason)
{
	const Work *work = removal->work;

	record(removal, &(LedgerEntry){.path = PATH_LEAF,
								   .table = graph_root(work->rule->graph),
								   .rows = removal->rows,
								   .reason = reason});
}

/*
 * Count the leaf's rows.  A plain scan beats the executor, unless the table is so large that an
 * index or parallel workers pay.
 */
static int64
count_rows_of(Oid relid)
{
	Relation table = table_open(relid, NoLock);
	int64 count = 0;

	if (table->rd_tableam == GetHeapamTableAmRoutine() &&
		RelationGetNumberOfBlocks(table) <= MAX_SCANNED_BLOCKS)
	{
		TableScanDesc scan = table_beginscan(table, GetActiveSnapshot(), 0, NULL);

		while (heap_getnext(scan, ForwardScanDirection) != NULL)
			count++;
		table_endscan(scan);
	}
	else
		count = statement_int(NULL, psprintf("SELECT count(*) FROM %s", sql_relation(relid)));
	table_close(table, NoLock);
	return count;
}

/*
 * Judge and count a leaf without a plan.  True if all its rows go.  The bounds of a date or
 * timestamp prove the age of every row, if no placeholder lies within them.
 */
static bool
judge_by_itself(Removal *removal)
{
	const Rule *rule = removal->work->rule;
	bool bounded = rule->time_format->kind == TIME_NATIVE &&
				   removal->leaf->range.lower > AFTER_PLACEHOLDERS && rule->only_where == NULL &&
				   rule->keep_if == NULL && rule_sql_held(rule) == NULL;

	if (bounded)
		removal->rows = count_rows_of(removal->leaf->relid);
	else
	{
		Rows *counts =
			statement_rows(NULL, psprintf("SELECT count(*), count(*) FILTER (WHERE %s) FROM %s t",
										  rule_sql_goes(rule), removal->name));

		removal->rows = rows_int(counts, 0, 0);
		if (rows_int(counts, 0, 1) < removal->rows)
			return false;
	}
	record_rows(removal, REASON_EXPIRE_AFTER);
	return true;
}

/* The due units with rows in the leaf that may still go, with their rows "here" and "elsewhere". */
static Store *
find_units(const Removal *removal)
{
	const Rule *rule = removal->work->rule;
	const PassPlan *plan = removal->plan;
	Statement *statement = statement_create();
	char *units = statement_source(statement, plan->units);
	char *here = sql_oid_in("t.tableoid", removal->heaps);
	char *list = psprintf("u.number, %s AS here, %s AS flags", here, unit_queue_flags_sql(rule));
	char *rows =
		units_join_sql(rule, plan->patterns, list, units, removal->name,
					   sql_and(sql_and(units_due_sql(), rule_sql_scope(rule)), removal->only));

	/*
	 * A partition lies in one leaf only if its keys give its time, and time alone picks its leaf.
	 */
	if (rule->partition != NIL &&
		(!expression_reads_only(rule->time, rule->keys) || removal->leaf->parent != rule->relid))
		rows = units_join_sql(
			rule, plan->patterns, list,
			psprintf("(SELECT * FROM %s WHERE number IN (SELECT number FROM (%s) r))", units, rows),
			rule->table, NULL);
	return statement_store(
		statement,
		psprintf(
			"SELECT u.*, r.here, r.elsewhere FROM %s u JOIN (SELECT number, "
			"count(*) FILTER (WHERE here) AS here, count(*) FILTER (WHERE NOT here) AS elsewhere "
			"FROM (%s) r GROUP BY 1 HAVING bit_or(flags) = 0) r USING (number)",
			units, rows));
}

static void
record_partitions(Removal *removal, Store *units)
{
	const Work *work = removal->work;
	Statement *statement = statement_create();
	Store *keyed = statement_store(
		statement,
		psprintf("SELECT u.number, u.reason, u.here, u.elsewhere = 0, coalesce(u.run, 0), "
				 "dataset_key::text, partition_key::text FROM %s u, LATERAL (SELECT %s) k",
				 statement_source(statement, units), units_keys_sql(work->rule)));
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "retention leaf", ALLOCSET_DEFAULT_SIZES);
	MemoryContext step = MemoryContextSwitchTo(scratch);

	while (store_next(keyed))
	{
		const Datum *values = keyed->row->tts_values;
		bool whole = DatumGetBool(values[3]);

		record(removal,
			   &(LedgerEntry){
				   .path = PATH_LEAF,
				   .table = graph_root(work->rule->graph),
				   .rows = DatumGetInt64(values[2]),
				   .reason = DatumGetInt32(values[1]),
				   .unit = removal->unit_base + DatumGetInt64(values[0]),
				   .key = {keyed->row->tts_isnull[5] ? NULL : TextDatumGetCString(values[5]),
						   TextDatumGetCString(values[6])},
				   .completes = whole,
				   .ended_run = whole ? DatumGetInt64(values[4]) : 0});
		removal->splits |= !whole;
		MemoryContextSwitchTo(step);
		if (whole && DatumGetInt64(values[0]) <= PG_INT32_MAX)
			removal->whole = bms_add_member(removal->whole, (int) DatumGetInt64(values[0]));
		MemoryContextSwitchTo(scratch);
		if (MemoryContextMemAllocated(scratch, false) < AUDIT_BYTES)
			continue;
		ledger_write(work->ledger);
		MemoryContextReset(scratch);
	}
	ledger_write(work->ledger);
	MemoryContextSwitchTo(step);
	MemoryContextDelete(scratch);
	store_close(keyed);
}

/*
 * Judge a leaf whose rows are counted.  True if each row belongs to a unit that the plan takes, and
 * that may still go.
 */
static bool
judge_by_plan(Removal *removal)
{
	const Rule *rule = removal->work->rule;
	Store *units = find_units(removal);
	Statement *statement = statement_create();
	char *source = statement_source(statement, units);
	char *datasets = psprintf("dataset IN (SELECT dataset FROM %s WHERE NOT started)", source);
	Rows *counts = statement_rows(
		statement, psprintf("SELECT sum(here)::bigint, min(reason) FROM %s", source));
	uint64 stamp = removal->plan->stamp;
	bool quiet = work_is_quiet(removal->work, stamp) && quiet_stamp() == stamp;
	bool goes;

	goes = rows_int(counts, 0, 0) == removal->rows &&
		   (quiet || removal->plan->keepers->count == 0 ||
			rejudge_short_datasets(rule, removal->plan, datasets, statement)->count == 0);
	if (goes && rule->partition != NIL && (removal->rows > 0 || !leaves_are_detached(rule)))
		record_partitions(removal, units);
	else if (goes)
		record_rows(removal,
					removal->rows > 0 ? (Reason) rows_int(counts, 0, 1) : REASON_EXPIRE_AFTER);
	store_close(units);
	return goes;
}

/*
 * Does a hold keep the leaf even if it has no rows?  One without a condition does, since it is on
 * the table itself.  So does an enforced one on the leaf.
 */
static bool
is_held_whole(Oid relid)
{
	ListCell *cell;

	foreach(cell, holds_on(holds_in_force(), relid))
	{
		const Hold *hold = lfirst(cell);

		if (hold->condition == NULL || (hold->enforce && relation_is_within(hold->relid, relid)))
			return true;
	}
	return false;
}

/*
 * Decide whether the leaf of "arg", a Removal, goes.  That records its rows in the ledger, feeds
 * the sinks and takes it out of pg_partman's care, so the caller must undo it unless the leaf goes.
 */
void
leaf_judge(void *arg)
{
	Removal *removal = arg;
	bool goes;

	if (!leaf_lock(removal))
		return;
	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	if (removal->plan != NULL)
		removal->rows = count_rows_of(removal->leaf->relid);
	goes = removal->plan == NULL ? judge_by_itself(removal) : judge_by_plan(removal);
	PopActiveSnapshot();
	if (goes && removal->rows == 0)
		goes = !is_held_whole(removal->leaf->relid);
	removal->over_limit = goes && ledger_rows_allowed(removal->work->ledger) < 0;
	/* The limit could end the pass before the rest of such a partition has gone. */
	if (removal->splits && removal->work->ledger->row_limit != NO_LIMIT &&
		!leaves_are_detached(removal->work->rule))
		goes = false;
	removal->goes = goes && !removal->over_limit &&
					leaf_sinks_feed(removal->work->rule, removal->name, removal->rows);
	if (removal->goes)
		partman_forget(removal->leaf->relid);
}

/*
 * Like leaf_judge(), for all the locked "members" or none.  Judging by a plan reads that plan, and
 * may read the whole table, so it must not be done for each of many leaves.
 */
bool
leaf_judge_together(Removal *first, const List *members)
{
	Removal all = *first;
	List *relids = NIL;
	bool goes = true;
	ListCell *cell;

	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	foreach(cell, members)
	{
		Removal *member = lfirst(cell);

		member->rows = count_rows_of(member->leaf->relid);
		goes &= member->rows > 0 || !is_held_whole(member->leaf->relid);
		all.rows += member->rows;
		all.heaps = list_concat(all.heaps, member->heaps);
		relids = lappend_oid(relids, member->leaf->relid);
	}
	all.name = all.work->rule->table;
	all.only = leaves_bounds_sql(relids);
	goes = goes && judge_by_plan(&all);
	first->whole = all.whole;
	PopActiveSnapshot();
	ledger_count_batch(all.work->ledger, PATH_LEAF);
	foreach(cell, goes ? members : NIL)
	{
		const Removal *member = lfirst(cell);

		if (!leaf_sinks_feed(all.work->rule, member->name, member->rows))
			return false;
		partman_forget(member->leaf->relid);
	}
	return goes;
}
