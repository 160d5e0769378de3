/*
 * Removing a whole leaf.
 *
 * Its rows are judged and counted under a SHARE lock on the leaf alone, so that inserts into the
 * other leaves go on.  Only the drop itself needs the parent, and gives way if it has to wait.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "action/feed.h"
#include "action/leafdrop.h"
#include "action/rejudge.h"
#include "base/attempt.h"
#include "base/quiet.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "catalog/hold.h"
#include "catalog/run.h"
#include "plan/terms.h"

#define AUDIT_CHUNK 1000

typedef struct Removal
{
	Work *work;
	const Leaf *leaf;
	const PassPlan *plan; /* NULL if a row's own columns decide */
	int64 unit_base;
	char *name;
	List *heaps;

	int64 rows;
	int64 partitions;
	bool dropping;
	bool removed;
	bool over_limit;
	bool splits; /* a partition has rows in other leaves too */
} Removal;

bool
leaves_are_detached(const Rule *rule)
{
	return strcmp(policy_text(rule->policy, OPT_LEAVES), "detach") == 0;
}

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
		!list_member_oid(ancestors, removal->work->rule->relid))
		return false;
	(void) find_all_inheritors(leaf->relid, ShareLock, NULL);
	removal->name = sql_relation(leaf->relid);
	removal->heaps = relation_heaps(leaf->relid);
	return true;
}

static void
audit_rows(const Removal *removal, Reason reason)
{
	const Work *work = removal->work;

	audit_write(work->record, list_make1(work_audit_entry(graph_root(work->rule->graph), 0, reason,
														  removal->rows)));
}

/* The bounds of a date or timestamp prove the age of every row. */
static bool
judge_by_itself(Removal *removal)
{
	const Rule *rule = removal->work->rule;
	bool bounded = rule->time_format->kind == TIME_NATIVE && rule->only_where == NULL &&
				   rule->keep_if == NULL && terms_held(rule) == NULL;
	Rows *counts = statement_rows(
		NULL,
		psprintf("SELECT count(*), count(*)%s FROM %s t",
				 bounded ? "" : psprintf(" FILTER (WHERE %s)", terms_goes(rule)), removal->name));

	removal->rows = rows_int(counts, 0, 0);
	if (rows_int(counts, 0, 1) < removal->rows)
		return false;
	audit_rows(removal, REASON_EXPIRE_AFTER);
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
	char *list = psprintf("u.number, %s AS here, %s AS flags", here, feed_flags_sql(rule));
	char *rows = units_join_sql(rule, plan->patterns, list, units, removal->name,
								sql_and(units_due_sql(), terms_scope(rule)));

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
audit_partitions(Removal *removal, Store *units)
{
	const Rule *rule = removal->work->rule;
	Statement *statement = statement_create();
	Store *keyed = statement_store(
		statement,
		psprintf("SELECT u.number, u.reason, u.here, u.elsewhere = 0, u.run, "
				 "dataset_key::text, partition_key::text FROM %s u, LATERAL (SELECT %s) k",
				 statement_source(statement, units), units_keys_sql(rule)));
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "retention leaf", ALLOCSET_DEFAULT_SIZES);
	MemoryContext step = MemoryContextSwitchTo(scratch);

	for (bool more = true; more; MemoryContextReset(scratch))
	{
		List *entries = NIL;
		List *runs = NIL;

		while (list_length(entries) < AUDIT_CHUNK && (more = store_next(keyed)))
		{
			const Datum *values = keyed->row->tts_values;
			AuditEntry *entry = work_audit_entry(
				graph_root(rule->graph), removal->unit_base + DatumGetInt64(values[0]),
				DatumGetInt32(values[1]), DatumGetInt64(values[2]));

			entry->key = (RunKey){keyed->row->tts_isnull[5] ? NULL : TextDatumGetCString(values[5]),
								  TextDatumGetCString(values[6])};
			entries = lappend(entries, entry);
			removal->partitions += DatumGetBool(values[3]);
			removal->splits |= !DatumGetBool(values[3]);
			if (DatumGetBool(values[3]) && !keyed->row->tts_isnull[4])
				runs = lappend(runs, psprintf(INT64_FORMAT, DatumGetInt64(values[4])));
		}
		audit_write(removal->work->record, entries);
		runs_delete(runs);
	}
	MemoryContextSwitchTo(step);
	store_close(keyed);
}

/* Does every row of the leaf belong to a unit that the plan takes, and that may still go? */
static bool
judge_by_plan(Removal *removal)
{
	const Rule *rule = removal->work->rule;
	Store *units = find_units(removal);
	Statement *statement = statement_create();
	char *source = statement_source(statement, units);
	char *datasets = psprintf("dataset IN (SELECT dataset FROM %s WHERE NOT started)", source);
	Rows *counts = statement_rows(
		statement,
		psprintf("SELECT (SELECT count(*) FROM %s), sum(here)::bigint, min(reason) FROM %s",
				 removal->name, source));
	uint64 stamp = removal->plan->stamp;
	bool quiet = work_is_quiet(removal->work, stamp) && quiet_stamp() == stamp;
	bool goes;

	removal->rows = rows_int(counts, 0, 0);
	goes = rows_int(counts, 0, 1) == removal->rows &&
		   (quiet || removal->plan->keepers->count == 0 ||
			rejudge_short_datasets(rule, removal->plan, datasets, statement)->count == 0);
	if (goes && rule->partition != NIL)
		audit_partitions(removal, units);
	else if (goes)
		audit_rows(removal,
				   removal->rows > 0 ? (Reason) rows_int(counts, 0, 2) : REASON_EXPIRE_AFTER);
	store_close(units);
	return goes;
}

/* A hold without a condition is on the table itself, so it keeps even a leaf that has no rows. */
static bool
is_held_whole(Oid relid)
{
	ListCell *cell;

	foreach(cell, holds_on(holds_in_force(), relid))
	{
		if (((Hold *) lfirst(cell))->condition == NULL)
			return true;
	}
	return false;
}

static void
remove_leaf(void *arg)
{
	Removal *removal = arg;
	bool goes;

	if (!lock_leaf(removal))
		return;
	PushActiveSnapshot(GetTransactionSnapshot());
	goes = removal->plan == NULL ? judge_by_itself(removal) : judge_by_plan(removal);
	if (goes && removal->rows == 0)
		goes = !is_held_whole(removal->leaf->relid);
	removal->over_limit = goes && removal->rows > work_rows_allowed(removal->work);

	/* The limit could end the pass before the rest of such a partition has gone. */
	if (removal->splits && removal->work->row_limit != NO_LIMIT &&
		!leaves_are_detached(removal->work->rule))
		goes = false;
	if (goes && !removal->over_limit)
	{
		removal->dropping = true;
		statement_utility(leaves_are_detached(removal->work->rule)
							  ? psprintf("ALTER TABLE %s DETACH PARTITION %s",
										 sql_relation(removal->leaf->parent), removal->name)
							  : psprintf("DROP TABLE %s", removal->name));
		removal->removed = true;
	}
	PopActiveSnapshot();
}

/* "plan" is NULL for a row policy that does not rank its rows, and has no overrides. */
LeafOutcome
leaf_remove(Work *work, const Leaf *leaf, const PassPlan *plan, int64 unit_base)
{
	Removal removal = {.work = work, .leaf = leaf, .plan = plan, .unit_base = unit_base};
	ErrorData *error = attempt_if(remove_leaf, &removal, &removal.removed);
	Counts *counts = &work->record->counts;
	bool detaches = leaves_are_detached(work->rule);

	if (error != NULL && error_is_lock_conflict(error))
	{
		work_note(work, psprintf("a leaf was not removed, because %s is locked",
								 sql_relation(removal.dropping ? leaf->parent : leaf->relid)));
		return removal.dropping ? LEAF_PARENT_IN_USE : LEAF_LATER;
	}
	if (error != NULL && (detaches || (error->sqlerrcode != ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST &&
									   error->sqlerrcode != ERRCODE_OBJECT_IN_USE)))
		ReThrowError(error);
	if (error != NULL)
		work_note(work, error->message);

	/* Deleting rows up to the limit would take them out of the table that is to be left behind. */
	if (removal.over_limit && detaches)
	{
		work_note(work, psprintf("leaf %s has more rows than row_limit allows", removal.name));
		return LEAF_LATER;
	}
	if (error != NULL || !removal.removed)
		return LEAF_STAYS;
	counts->rows += removal.rows;
	counts->partitions += removal.partitions;
	counts->batches++;
	return LEAF_REMOVED;
}
