/*
 * A pass that has run out of temporary space.
 *
 * It tours the table in slices, with a round for each, and halves a slice that does not fit either.
 * Where slices may keep more than the whole plan would, it starts again from the whole table, for
 * as long as a tour takes anything.
 */
#include "postgres.h"

#include "storage/fd.h"
#if PG_VERSION_NUM >= 170000
#include "common/file_utils.h"
#endif

#include "exec/shortage.h"
#include "metadata/private.h"
#include "plan/slices.h"

#define MAX_GIVEN_UP 10 /* slices; then the cause is hardly their size */

struct Shortage
{
	char *cause;
	Slice slice;
	List *waiting; /* of Slice; the last is next */
	int failures;  /* since the slice was chosen */
	int given_up;
	bool ended;

	/* Of this tour. */
	bool inexact;
	int64 batches_before;
	int64 skipped[REASON_COUNT]; /* in the slices that are done */
	bool undated_is_problem;	 /* in one of those */
	TimestampTz overdue_since;
};

/*
 * Did temporary space run out?  A table or the WAL that cannot grow does not count, since no
 * smaller plan would help.
 */
bool
shortage_is_cause(const ErrorData *error)
{
	if (error->message == NULL)
		return false;
	if (error->sqlerrcode == ERRCODE_CONFIGURATION_LIMIT_EXCEEDED)
		return strstr(error->message, "temp_file_limit") != NULL;
	return strstr(error->message, PG_TEMP_FILE_PREFIX) != NULL &&
		   (error->saved_errno == ENOSPC || error->saved_errno == EDQUOT ||
			error->saved_errno == EFBIG);
}

static void
start_tour(const Work *work, Shortage *shortage)
{
	*shortage = (Shortage){.cause = shortage->cause,
						   .slice = slice_whole(),
						   .given_up = shortage->given_up,
						   .batches_before = work->ledger->record->counts.batches,
						   .overdue_since = NO_TIME};
}

/*
 * Note that a step has failed for lack of space.  "shortage" is NULL the first time.  Returns the
 * state to go on with, or NULL if the pass must fail.
 */
Shortage *
shortage_note(Work *work, Shortage *shortage, const ErrorData *error)
{
	if (shortage == NULL)
	{
		shortage = MemoryContextAllocZero(work->context, sizeof(Shortage));
		shortage->cause = MemoryContextStrdup(work->context, error->message);
		start_tour(work, shortage);
	}
	return ++shortage->failures <= 2 ? shortage : NULL;
}

static bool
give_up(Work *work, Shortage *shortage)
{
	shortage->ended = true;
	ledger_give_way(work->ledger,
					psprintf("temporary space is short, so rows that are due may be left: %s",
							 shortage->cause));
	return false;
}

/*
 * Move to the next slice, or start another tour if this one took rows.  False if the pass ends
 * here.
 */
static bool
take_next(Work *work, Shortage *shortage)
{
	if (shortage->waiting != NIL)
	{
		shortage->slice = *(Slice *) llast(shortage->waiting);
		pfree(llast(shortage->waiting));
		shortage->waiting = list_delete_last(shortage->waiting);
		return true;
	}
	Assert(shortage->inexact);
	if (work->ledger->record->counts.batches == shortage->batches_before)
		return give_up(work, shortage);
	start_tour(work, shortage);
	return true;
}

static bool
halve(Work *work, Shortage *shortage)
{
	Slice rest;
	MemoryContext step;

	if (!slice_split(work->rule, &shortage->slice, &rest))
		return false;
	step = MemoryContextSwitchTo(work->context);
	shortage->waiting =
		lappend(shortage->waiting, memcpy(palloc(sizeof(Slice)), &rest, sizeof(Slice)));
	MemoryContextSwitchTo(step);
	return true;
}

/* As a round starts: after a failure, take a smaller slice.  False if the pass ends here. */
bool
shortage_choose_slice(Work *work, Shortage *shortage)
{
	if (shortage->failures == 0)
		return true;
	/* After a second failure in a row, it was the search for a smaller slice that failed. */
	if (shortage->failures > 1 ||
		(shortage->waiting == NIL &&
		 !slices_are_possible(work->rule, work->ledger->record->counts.batches > 0)))
		return give_up(work, shortage);
	if (!halve(work, shortage))
	{
		shortage->inexact = true;
		if (++shortage->given_up == MAX_GIVEN_UP)
			return give_up(work, shortage);
		if (!take_next(work, shortage))
			return false;
	}
	shortage->failures = 0;
	ledger_note_method(work->ledger, "in several plans, for lack of temporary space");
	return true;
}

/* The rule to plan this round with. */
const Rule *
shortage_rule(const Work *work, const Shortage *shortage)
{
	return shortage != NULL ? slice_rule(work->rule, &shortage->slice) : work->rule;
}

static bool
undated_is_problem(const Ledger *ledger)
{
	return ledger->totals.skipped[REASON_UNDATED] > 0 && !ledger->undated_is_ordinary;
}

/* Add the skips of the finished slices back to the ledger, where a new plan has replaced them. */
void
shortage_recall_skips(Work *work, const Shortage *shortage)
{
	work->ledger->undated_is_ordinary =
		!shortage->undated_is_problem && !undated_is_problem(work->ledger);
	for (Reason reason = REASON_NONE; reason < REASON_COUNT; reason++)
		work->ledger->totals.skipped[reason] += shortage->skipped[reason];
	if (shortage->overdue_since != NO_TIME)
		ledger_overdue_since(work->ledger, shortage->overdue_since);
}

/* The slice is done.  False if the pass ends here. */
bool
shortage_next_slice(Work *work, Shortage *shortage)
{
	Slice whole = slice_whole();

	if (shortage->ended || work->ledger->stopped ||
		memcmp(&shortage->slice, &whole, sizeof(Slice)) == 0)
		return false;
	shortage->inexact |= !slice_is_exact(work->rule, &shortage->slice);
	memcpy(shortage->skipped, work->ledger->totals.skipped, sizeof(shortage->skipped));
	shortage->undated_is_problem = undated_is_problem(work->ledger);
	shortage->overdue_since = work->ledger->record->overdue_since;
	if (shortage->waiting == NIL && !shortage->inexact)
		return false;
	if (ledger_rows_allowed(work->ledger) <= 0)
		ledger_reach_limit(work->ledger);
	else if (work->rule->repeats && work->ledger->record->counts.batches > 0)
		(void) give_up(work, shortage);
	else
		return take_next(work, shortage);
	return false;
}
