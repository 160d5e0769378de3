/*
 * What a pass's driver shares with the paths that do its work.
 */
#include "postgres.h"

#include "storage/lmgr.h"

#include "base/attempt.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "exec/work.h"
#include "metadata/hold.h"

/* Does what was read after "stamp" still hold, but for the rows that the pass has taken? */
bool
work_is_quiet(const Work *work, uint64 stamp)
{
	const Rule *rule = work->rule;

	return stamp == work->stamp_after && !rule->reads_other_rows && !rule->graph->side_effects &&
		   !rule->graph->loops && !rule->foreign;
}

/* Leave this locked heap to the next pass. */
void
work_give_up_heap(Work *work, Oid heap)
{
	MemoryContext step = MemoryContextSwitchTo(work->context);

	work->locks.heaps = list_append_unique_oid(work->locks.heaps, heap);
	MemoryContextSwitchTo(step);
	ledger_give_way(work->ledger, psprintf("%s is locked", sql_relation(heap)));
}

static void
wait_for_heap(void *heap)
{
	relation_lock_yielding(*(Oid *) heap, RowExclusiveLock);
}

/*
 * Lock a heap for writing; false if it stays locked by another.  Call it before any row is locked,
 * since a batch then waits for nothing.  The pass waits for each heap only once.
 */
bool
work_lock_heap(Work *work, Oid heap)
{
	if (list_member_oid(work->locks.heaps, heap))
		return false;
	if (ConditionalLockRelationOid(heap, RowExclusiveLock) || attempt(wait_for_heap, &heap) == NULL)
		return true;
	work_give_up_heap(work, heap);
	return false;
}

/*
 * Note the holds that cover their whole table because their conditions were set aside.  Call it
 * once the held rows have been counted.
 */
void
work_note_widened_holds(const Work *work)
{
	ListCell *cell;

	foreach(cell, work->ledger->totals.skipped[REASON_HOLD] > 0 ? work->rule->widened_holds : NIL)
		ledger_note(work->ledger,
					psprintf("hold " INT64_FORMAT
							 " holds its whole table, since its condition cannot be relied on",
							 ((Hold *) lfirst(cell))->id));
}
