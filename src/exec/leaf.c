/*
 * Removing whole leaves.
 *
 * A leaf's rows are judged and counted under a SHARE lock on it alone, so that inserts into the
 * other leaves go on.  Only the drop itself needs the parent, and gives way if it has to wait.
 * Leaves that are quickly judged are dropped together, which takes the parent, and searches the
 * buffers, once for all.
 */
#include "postgres.h"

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

#include "action/on_purge.h"
#include "base/attempt.h"
#include "base/quiet.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "exec/batch/unit_queue.h"
#include "exec/hold_guard.h"
#include "exec/leaf.h"
#include "exec/leaf_sinks.h"
#include "exec/partman.h"
#include "exec/refusal.h"
#include "exec/rejudge.h"
#include "metadata/hold.h"
#include "metadata/run.h"
#include "plan/rule_sql.h"

#define AUDIT_BYTES (1024 * 1024) /* of entries that are written at once */
#define UNITS_PER_LEAF (INT64CONST(1) << 40)
#define MAX_SCANNED_BLOCKS 8192
#define MAX_TOGETHER 16
#define MAX_JUDGED_AT_ONCE 64
#define TOGETHER_MILLISECONDS 100

typedef enum LeafOutcome
{
	LEAF_REMOVED,
	LEAF_STAYS,		   /* its expired rows are to be deleted, unless leaves are detached */
	LEAF_REFUSED,	   /* an event trigger keeps it, and so its rows */
	LEAF_LATER,		   /* it is to be left as it is by this pass */
	LEAF_PARENT_IN_USE /* and so are all the others */
} LeafOutcome;

typedef struct Removal
{
	Work *work;
	const Leaf *leaf;
	const PassPlan *plan; /* NULL if a row's own columns decide */
	int64 unit_base;
	int64 number; /* of the leaves that the pass has removed before it */
	char *name;
	List *heaps;
	const char *only; /* if it stands for several leaves: their rows "t" among those of "name" */

	int64 rows;
	bool goes;
	bool over_limit;
	bool splits; /* a partition has rows in other leaves too */
} Removal;

typedef struct LeafGroup
{
	Removal first;
	const List *candidates; /* of Leaf; the first is "first" */
	List *names;			/* of those that go */
	int most;				/* that a plan may judge at once */
	List *members;			/* of Removal: those, if they are several */
	bool singly;
	bool locking_parent;
	bool dropping;
	bool removed;
} LeafGroup;

/* Has it the same place and bound as when it was chosen? */
static bool
lock_leaf(Removal *removal)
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

/* Each detached leaf has audit rows of its own, which name it. */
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

/* A plain scan beats the executor, unless the table is so large that an index or workers pay. */
static int64
count_rows_of(Oid relid)
{
	Relation table = table_open(relid, NoLock);
	int64 count = 0;

	if (table->rd_rel->relkind == RELKIND_RELATION &&
		RelationGetNumberOfBlocks(table) <= MAX_SCANNED_BLOCKS)
	{
		TableScanDesc scan = table_beginscan(table, GetActiveSnapshot(), 0, NULL);
		TupleTableSlot *row = table_slot_create(table, NULL);

		while (table_scan_getnextslot(scan, ForwardScanDirection, row))
			count++;
		ExecDropSingleTupleTableSlot(row);
		table_endscan(scan);
	}
	else
		count = statement_int(NULL, psprintf("SELECT count(*) FROM %s", sql_relation(relid)));
	table_close(table, NoLock);
	return count;
}

/* The bounds of a date or timestamp prove the age of every row, if no placeholder is within. */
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

/* Is each of its rows, which are counted, of a unit that the plan takes, and that may still go? */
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

/* A hold without a condition is on the table itself, so it keeps even a leaf that has no rows.  So
 * does an enforced one on the leaf. */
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
 * Records its rows in the ledger, feeds the sinks and takes it out of pg_partman's care, so the
 * caller must undo this unless the leaf goes.
 */
static void
judge_leaf(void *arg)
{
	Removal *removal = arg;
	bool goes;

	if (!lock_leaf(removal))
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

/* Add the next leaves, up to one that does not simply go.  That will have a turn of its own. */
static void
add_followers(LeafGroup *group, TimestampTz started)
{
	const Removal *first = &group->first;
	ListCell *cell;

	for_each_from(cell, group->candidates, 1)
	{
		const Leaf *leaf = lfirst(cell);
		Removal next = {
			.work = first->work, .leaf = leaf, .plan = first->plan, .unit_base = first->unit_base};

		if (list_length(group->names) == MAX_TOGETHER || leaf->parent != first->leaf->parent ||
			TimestampDifferenceExceeds(started, GetCurrentTimestamp(), TOGETHER_MILLISECONDS) ||
			!ConditionalLockRelationOid(leaf->relid, ShareLock) ||
			ledger_attempt(first->work->ledger, judge_leaf, &next, &next.goes) != NULL ||
			!next.goes)
			return;
		group->names = lappend(group->names, next.name);
	}
}

static int64
blocks_of(const List *heaps)
{
	int64 blocks = 0;
	ListCell *cell;

	foreach(cell, heaps)
	{
		Relation heap = table_open(lfirst_oid(cell), NoLock);

		blocks += RELKIND_HAS_STORAGE(heap->rd_rel->relkind) ? RelationGetNumberOfBlocks(heap)
															 : MAX_SCANNED_BLOCKS;
		table_close(heap, NoLock);
	}
	return blocks;
}

/* Lock the first leaves, as far as they are small and free.  Returns them, as Removal. */
static List *
lock_members(const LeafGroup *group)
{
	List *members = NIL;
	int64 blocks = 0;
	ListCell *cell;

	foreach(cell, group->candidates)
	{
		Removal *member = palloc(sizeof(Removal));

		*member = group->first;
		member->leaf = lfirst(cell);
		if (list_length(members) == group->most || blocks >= MAX_SCANNED_BLOCKS ||
			member->leaf->parent != group->first.leaf->parent ||
			(members != NIL && !ConditionalLockRelationOid(member->leaf->relid, ShareLock)) ||
			!lock_leaf(member))
			break;
		blocks += blocks_of(member->heaps);
		if (blocks > MAX_SCANNED_BLOCKS)
			break;
		members = lappend(members, member);
	}
	return members;
}

/*
 * Like judge_leaf(), for all the members or none.  Judging by a plan reads that plan, and may read
 * the whole table, so it must not be done for each of many leaves.
 */
static bool
judge_members(LeafGroup *group)
{
	Removal all = group->first;
	List *relids = NIL;
	bool goes = true;
	ListCell *cell;

	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	foreach(cell, group->members)
	{
		Removal *member = lfirst(cell);

		member->rows = count_rows_of(member->leaf->relid);
		goes &= member->rows > 0 || !is_held_whole(member->leaf->relid);
		all.rows += member->rows;
		all.heaps = list_concat(all.heaps, member->heaps);
		relids = lappend_oid(relids, member->leaf->relid);
		group->names = lappend(group->names, member->name);
	}
	all.name = all.work->rule->table;
	all.only = leaves_bounds_sql(relids);
	goes = goes && judge_by_plan(&all);
	PopActiveSnapshot();
	ledger_count_batch(all.work->ledger, PATH_LEAF);
	foreach(cell, goes ? group->members : NIL)
	{
		const Removal *member = lfirst(cell);

		if (!leaf_sinks_feed(all.work->rule, member->name, member->rows))
			return false;
		partman_forget(member->leaf->relid);
	}
	return goes;
}

/* Find the leaves that go in this batch.  False if there is none. */
static bool
judge_group(LeafGroup *group)
{
	const Work *work = group->first.work;
	TimestampTz started = GetCurrentTimestamp();
	bool several = !leaves_are_detached(work->rule) && !group->singly &&
				   work->ledger->row_limit == NO_LIMIT && !leaf_sinks_may_write(work->rule);
	List *members = several && group->first.plan != NULL ? lock_members(group) : NIL;

	if (list_length(members) > 1)
	{
		group->members = members;
		return judge_members(group);
	}
	judge_leaf(&group->first);
	if (!group->first.goes)
		return false;
	ledger_count_batch(work->ledger, PATH_LEAF);
	group->names = list_make1(group->first.name);
	if (several && group->first.plan == NULL)
		add_followers(group, started);
	return true;
}

static void
remove_group(void *arg)
{
	LeafGroup *group = arg;
	const Work *work = group->first.work;
	Oid parent = group->first.leaf->parent;
	bool detaches = leaves_are_detached(work->rule);
	int level;

	if (!judge_group(group))
		return;
	group->locking_parent = true;
	LockRelationOid(parent, AccessExclusiveLock);
	group->locking_parent = false;
	group->dropping = true;
	for (int i = 0; i < list_length(group->names); i++)
		hold_guard_allow_drop(((Leaf *) list_nth(group->candidates, i))->relid);
	/* A wait for a leaf shuts out the whole table, so a pass does that once. */
	level = settings_push();
	if (work->locks.impatient)
		settings_set_lock_timeout(1);
	statement_utility(detaches ? psprintf("ALTER TABLE %s DETACH PARTITION %s",
										  sql_relation(parent), group->first.name)
							   : psprintf("DROP TABLE %s", strings_join(group->names, ", ")));
	settings_pop(level);
	group->removed = true;
}

/* The view _retention.pass_trouble looks for these words. */
static void
note_not_detached(Work *work, Oid relid, const char *cause)
{
	ledger_note(work->ledger,
				psprintf("leaf %s is not detached, because %s", sql_relation(relid), cause));
}

typedef struct StuckSearch
{
	Work *work;
	const StuckLeaf *leaf;
} StuckSearch;

static void
note_if_expired(void *arg)
{
	const StuckSearch *search = arg;
	const Rule *rule = search->work->rule;
	char *expired = sql_and(leaves_bounds_sql(list_make1_oid(search->leaf->relid)),
							rule_sql_scope_and(rule, rule_sql_expired(rule, rule->cutoff)));

	if (statement_rows(NULL, psprintf("SELECT FROM %s t WHERE %s LIMIT 1", rule->table, expired))
			->count > 0)
		note_not_detached(search->work, search->leaf->relid, search->leaf->cause);
}

/* Name the leaves whose expired rows will stay until someone acts. */
void
leaves_note_stuck(Work *work, const Leaves *leaves)
{
	ListCell *cell;

	foreach(cell, leaves->stuck)
		(void) attempt_yielding(note_if_expired, &(StuckSearch){work, lfirst(cell)});
}

/* What becomes of a leaf that was not removed. */
static LeafOutcome
excuse(Work *work, const LeafGroup *group, ErrorData *error)
{
	const Leaf *leaf = group->first.leaf;
	bool detaches = leaves_are_detached(work->rule);
	const char *refusal;

	if (error != NULL && on_purge_raised(error))
		ReThrowError(error);
	/* A pass over shards could not leave the leaf's rows alone, so there a refusal fails it. */
	if (error != NULL && group->dropping && !work->rule->foreign &&
		(refusal = refusal_of_drop(work, error)) != NULL)
	{
		ledger_note(work->ledger,
					psprintf("leaf %s stays, because %s", group->first.name, refusal));
		return LEAF_REFUSED;
	}
	/* A sink or an event trigger would change a held row. */
	if (error != NULL && error_is_held_row(error))
		error = NULL;
	if (error != NULL && error_is_lock_conflict(error))
	{
		ledger_note(work->ledger,
					psprintf("a leaf was not removed, because %s is locked",
							 sql_relation(group->locking_parent ? leaf->parent : leaf->relid)));
		return group->locking_parent ? LEAF_PARENT_IN_USE : LEAF_LATER;
	}
	if (error != NULL && (detaches || (error->sqlerrcode != ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST &&
									   error->sqlerrcode != ERRCODE_OBJECT_IN_USE)))
		ReThrowError(error);
	if (error != NULL)
		ledger_note(work->ledger, error->message);

	if (group->first.over_limit && detaches)
	{
		ledger_note(work->ledger,
					psprintf("leaf %s has more rows than row_limit allows", group->first.name));
		return LEAF_LATER;
	}
	if (detaches && group->first.name != NULL)
		note_not_detached(work, leaf->relid, "some of it is held, kept or not due");
	return LEAF_STAYS;
}

/* Leave this leaf to the next pass, and do not delete its rows one by one. */
static void
postpone(Work *work, const Leaf *leaf)
{
	List *heaps = relation_heaps(leaf->relid);
	MemoryContext step = MemoryContextSwitchTo(work->context);

	work->locks.heaps = list_concat(work->locks.heaps, heaps);
	MemoryContextSwitchTo(step);
	ledger_overdue(work->ledger, work->rule,
				   &(Tally){1, 0, true, leaf->range.upper, leaf->range.upper});
}

/* Count a leaf's rows as refused.  Its own leaves, which come next, stay with it. */
static void
keep_refused(Work *work, const Removal *removal, Leaves *leaves)
{
	MemoryContext step = MemoryContextSwitchTo(work->context);
	ListCell *cell;

	work->refused.heaps = list_concat(work->refused.heaps, removal->heaps);
	MemoryContextSwitchTo(step);
	work->refused.rows += removal->rows;
	ledger_skip(work->ledger, work->rule, REASON_REFUSED, &(Tally){.rows = removal->rows});
	foreach(cell, leaves->expired)
	{
		if (relation_is_within(((Leaf *) lfirst(cell))->relid, removal->leaf->relid))
			leaves->expired = foreach_delete_current(leaves->expired, cell);
	}
}

/*
 * Deal with the first of the expired leaves, and maybe more, and take them off that list.  "plan"
 * is NULL for a row policy that does not rank its rows, and has no overrides.
 */
void
leaves_remove_next(Work *work, LeafProgress *progress, Leaves *leaves, const PassPlan *plan,
				   int64 unit_base)
{
	LeafGroup group = {.first = {.work = work,
								 .leaf = linitial(leaves->expired),
								 .plan = plan,
								 .unit_base = unit_base,
								 .number = progress->removed},
					   .candidates = leaves->expired,
					   .most = MAX_JUDGED_AT_ONCE >> progress->halvings,
					   .singly = progress->singly};
	ErrorData *error = ledger_attempt(work->ledger, remove_group, &group, &group.removed);
	LeafOutcome outcome = LEAF_REMOVED;
	int count = list_length(group.names);

	work->locks.impatient |= error != NULL && group.dropping && error_is_lock_conflict(error);
	if (error != NULL && group.dropping && count > 1)
	{
		progress->singly = true;
		return;
	}
	if (group.members != NIL && !group.removed && !group.locking_parent)
	{
		while (MAX_JUDGED_AT_ONCE >> progress->halvings >= list_length(group.members))
			progress->halvings++;
		return;
	}
	progress->halvings -= group.removed && progress->halvings > 0;
	if (error != NULL || !group.removed)
	{
		outcome = excuse(work, &group, error);
		count = outcome == LEAF_PARENT_IN_USE ? list_length(leaves->expired) : 1;
	}
	for (int i = 0; i < count && outcome >= LEAF_REFUSED; i++)
		postpone(work, list_nth(leaves->expired, i));
	leaves->expired = list_delete_first_n(leaves->expired, count);
	work->ledger->more |= outcome >= LEAF_LATER;
	if (outcome == LEAF_REFUSED)
		keep_refused(work, &group.first, leaves);
	progress->removed += outcome == LEAF_REMOVED ? count : 0;
	if (outcome == LEAF_REMOVED)
		ledger_note_method(work->ledger, "leaf");
	if (leaves->expired == NIL && progress->removed > 0)
		ledger_note(work->ledger,
					psprintf("%s %s", leaves_are_detached(work->rule) ? "detached" : "dropped",
							 count_text(progress->removed, "leaf", "leaves")));
}
