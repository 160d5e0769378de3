/*
 * Removing whole leaves.
 *
 * leaf_judge.c decides under a lock on the leaf alone.  Only the drop itself needs the parent, and
 * gives way if it has to wait.  Leaves that are quickly judged are dropped together, which takes
 * the parent, and searches the buffers, once for all.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "action/on_purge.h"
#include "base/attempt.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "exec/hold_guard.h"
#include "exec/leaf.h"
#include "exec/leaf_judge.h"
#include "exec/leaf_sinks.h"
#include "exec/refusal.h"
#include "plan/rule_sql.h"

#define MAX_TOGETHER 16
#define MAX_JUDGED_AT_ONCE 64
#define TOGETHER_MILLISECONDS 100

typedef enum LeafOutcome
{
	LEAF_REMOVED,
	LEAF_STAYS,		   /* its expired rows are to be deleted, unless leaves are detached */
	LEAF_REFUSED,	   /* an event trigger keeps it, and so its rows */
	LEAF_LATER,		   /* it is to be left as it is by this pass */
	LEAF_PARENT_IN_USE /* all leaves are left as they are by this pass */
} LeafOutcome;

typedef struct LeafGroup
{
	Removal first;
	const List *candidates; /* of Leaf; the first is "first" */
	List *names;			/* of those that go */
	int most;				/* the most leaves to judge at once by a plan */
	List *members;			/* of Removal: the leaves judged at once, if they are several */
	bool singly;
	bool locking_parent;
	bool dropping;
	bool removed;
} LeafGroup;

/*
 * Judge the next leaves one by one, and add them to the group.  It stops at the first that is
 * locked or does not go, which is later tried by itself.
 */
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
			ledger_attempt(first->work->ledger, leaf_judge, &next, &next.goes) != NULL ||
			!next.goes)
			return;
		group->names = lappend(group->names, next.name);
	}
}

/* Lock the first leaves, as far as they are small and free.  Returns them, as Removal. */
static List *
lock_members(const LeafGroup *group)
{
	List *members = NIL;
	int64 blocks = 0;
	ListCell *cell;
	ListCell *heap;

	foreach(cell, group->candidates)
	{
		Removal *member = palloc(sizeof(Removal));

		*member = group->first;
		member->leaf = lfirst(cell);
		if (list_length(members) == group->most || blocks >= MAX_SCANNED_BLOCKS ||
			member->leaf->parent != group->first.leaf->parent ||
			(members != NIL && !ConditionalLockRelationOid(member->leaf->relid, ShareLock)) ||
			!leaf_lock(member))
			break;
		foreach(heap, member->heaps)
			blocks += relation_blocks(lfirst_oid(heap));
		if (blocks > MAX_SCANNED_BLOCKS || heaps_foreign(member->heaps) != NIL)
			break;
		members = lappend(members, member);
	}
	return members;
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
	ListCell *cell;

	if (list_length(members) > 1)
	{
		group->members = members;
		foreach(cell, members)
			group->names = lappend(group->names, ((Removal *) lfirst(cell))->name);
		return leaf_judge_together(&group->first, members);
	}
	leaf_judge(&group->first);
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

/* Note why a leaf stays.  The view _retention.pass_trouble looks for these words. */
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

/*
 * Decide what becomes of a leaf that was not removed, and note why.  "error" may be NULL; one that
 * is no reason to skip a leaf is raised again.
 */
static LeafOutcome
excuse(Work *work, const LeafGroup *group, ErrorData *error)
{
	const Leaf *leaf = group->first.leaf;
	bool detaches = leaves_are_detached(work->rule);
	const char *refusal;

	if (error != NULL && on_purge_raised(error))
		ReThrowError(error);
	if (error != NULL && group->dropping && (refusal = refusal_of_drop(work, error)) != NULL)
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
 * Tell the plan which partitions have gone with their leaves.  Batches would otherwise look for
 * each of them in every leaf that is left.
 */
static void
note_gone(PassPlan *plan, const Bitmapset *units)
{
	MemoryContext step = MemoryContextSwitchTo(GetMemoryChunkContext(plan));

	plan->gone = bms_add_members(plan->gone, units);
	MemoryContextSwitchTo(step);
}

/*
 * Deal with the first of the expired leaves, and maybe more, and take them off that list.  "plan"
 * is NULL for a row policy that does not rank its rows, and has no overrides.
 */
void
leaves_remove_next(Work *work, LeafProgress *progress, Leaves *leaves, PassPlan *plan,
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
	if (outcome == LEAF_REMOVED && plan != NULL)
		note_gone(plan, group.first.whole);
	if (outcome == LEAF_REMOVED)
		ledger_note_method(work->ledger, "leaf");
	if (leaves->expired == NIL && progress->removed > 0)
		ledger_note(work->ledger,
					psprintf("%s %s", leaves_are_detached(work->rule) ? "detached" : "dropped",
							 count_text(progress->removed, "leaf", "leaves")));
}
