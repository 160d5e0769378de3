/*
 * What a pass's driver shares with the code that does its work.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/period.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "exec/work.h"
#include "metadata/private.h"

#define MAX_NOTES 5

/* Does what was read after "stamp" still hold, but for the rows that the pass has taken? */
bool
work_is_quiet(const Work *work, uint64 stamp)
{
	const Rule *rule = work->rule;

	return stamp == work->stamp_after && !rule->reads_other_rows && !rule->graph->side_effects &&
		   !rule->graph->loops && !rule->foreign;
}

/* How many more rows of the policy's table row_limit allows. */
int64
work_rows_allowed(const Work *work)
{
	return work->row_limit == NO_LIMIT ? PG_INT64_MAX : work->row_limit - work->record->counts.rows;
}

/* These units were due, and are left.  One that no age expired has been due since this pass. */
void
work_note_overdue(Work *work, const Tally *tally)
{
	const Interval *period = policy_period(work->rule->policy, OPT_EXPIRE_AFTER);
	PassRecord *record = work->record;
	TimestampTz since = record->as_of;

	if (tally->units == 0)
		return;
	if (period != NULL && tally->dated && tally->oldest != DT_NOBEGIN &&
		tally->oldest <= work->rule->cutoff)
		since = period_after(tally->oldest, period);
	if (record->overdue_since == NO_TIME || since < record->overdue_since)
		record->overdue_since = since;
}

/* Units stay for this reason; count them if it is one that a DBA must hear of. */
void
work_skip(Work *work, Reason reason, const Tally *tally)
{
	if (!reason_is_skip(reason) && reason != REASON_CHANGED)
		return;
	work->skipped[reason] += tally->rows;
	if (reason != REASON_UNDATED && reason != REASON_UNREADABLE && reason != REASON_CHANGED)
		work_note_overdue(work, tally);
}

/* Add to the pass's detail, once. */
void
work_note(Work *work, const char *note)
{
	MemoryContext step = MemoryContextSwitchTo(work->context);

	if (list_length(work->notes) < MAX_NOTES && !strings_contain(work->notes, note))
		work->notes = lappend(work->notes, pstrdup(note));
	MemoryContextSwitchTo(step);
}

void
work_spend(Work *work, TimestampTz since, int64 rows)
{
	work->spent_rows = rows;
	work->spent_microseconds = GetCurrentTimestamp() - since;
}

/* The pass leaves this locked heap to the next. */
void
work_give_up_heap(Work *work, Oid heap)
{
	MemoryContext step = MemoryContextSwitchTo(work->context);

	work->locked_heaps = list_append_unique_oid(work->locked_heaps, heap);
	MemoryContextSwitchTo(step);
	work_note(work, psprintf("%s is locked", sql_relation(heap)));
	work->more = true;
}

static void
wait_for_heap(void *heap)
{
	relation_lock_yielding(*(Oid *) heap, RowExclusiveLock);
}

/* Lock a leaf before any row is locked, since a batch then waits for nothing.  Tries each once. */
bool
work_lock_heap(Work *work, Oid heap)
{
	if (list_member_oid(work->locked_heaps, heap))
		return false;
	if (ConditionalLockRelationOid(heap, RowExclusiveLock) || attempt(wait_for_heap, &heap) == NULL)
		return true;
	work_give_up_heap(work, heap);
	return false;
}

/* What was skipped and why, and the notes; or NULL. */
char *
work_detail(const Work *work)
{
	static const char *const words[REASON_COUNT] = {
		[REASON_UNDATED] = "undated",	  [REASON_UNREADABLE] = "with an unreadable override",
		[REASON_HOLD] = "held by a hold", [REASON_REFERENCED] = "referenced",
		[REASON_REFUSED] = "refused",	  [REASON_LOCKED] = "locked"};
	List *skipped = NIL;
	List *parts = NIL;

	for (Reason reason = REASON_NONE; reason < REASON_COUNT; reason++)
	{
		int64 rows = work->skipped[reason];

		if (words[reason] != NULL && rows > 0)
			skipped =
				lappend(skipped, psprintf("%s %s", count_text(rows, "row", "rows"), words[reason]));
	}
	if (skipped != NIL)
		parts = lappend(parts, psprintf("skipped %s", strings_join(skipped, ", ")));
	if (work->skipped[REASON_CHANGED] > 0)
		parts =
			lappend(parts, psprintf("%s changed during the pass, and will be judged by the next",
									count_text(work->skipped[REASON_CHANGED], "row", "rows")));
	parts = list_concat(parts, work->notes);
	return parts != NIL ? strings_join(parts, "; ") : NULL;
}

/* An entry without keys. */
AuditEntry *
work_audit_entry(const Table *table, int64 unit, Reason reason, int64 rows)
{
	AuditEntry *entry = palloc(sizeof(AuditEntry));

	*entry = (AuditEntry){
		.unit = unit, .relation = table->name, .reason = reason_names[reason], .rows = rows};
	if (table->move_to != NULL)
		entry->target = string_as_json(table->move_to);
	return entry;
}
