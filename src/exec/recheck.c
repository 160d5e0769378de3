/*
 * Sparing a costly second look at the table while nobody else changes its rows.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/relation.h"
#include "base/settings.h"
#include "base/wal_watch.h"
#include "exec/recheck.h"
#include "plan/exports.h"

/* A look that takes less is cheaper than reading the WAL. */
#define COSTLY_MICROSECONDS 3000

/* The watch of a pass, and what it said in the current step. */
struct TableChanges
{
	WalWatch *watch;
	int64 step; /* in which it was last polled */
	WalCounts counts;
};

/* The policy's table, and those that its export marks cover. */
static List *
watched_heaps(const Rule *rule)
{
	List *heaps = list_copy(rule->heaps);
	ListCell *cell;

	foreach(cell, exports_cover_related(rule) ? rule->graph->links : NIL)
	{
		const Link *link = lfirst(cell);

		if (link->kind == LINK_RELATED || link->kind == LINK_CASCADE)
			heaps = list_concat_unique_oid(heaps, relation_heaps(link->child->relid));
	}
	return heaps;
}

static WalCounts
poll_once(Work *work)
{
	struct TableChanges *changes = work->changes;

	if (changes == NULL)
	{
		MemoryContext step = MemoryContextSwitchTo(work->context);

		changes = work->changes = palloc(sizeof(struct TableChanges));
		*changes = (struct TableChanges){.watch = wal_watch_create(), .step = -1};
		MemoryContextSwitchTo(step);
	}
	if (changes->step != work->ledger->steps)
		changes->counts = wal_watch_poll(changes->watch, watched_heaps(work->rule));
	changes->step = work->ledger->steps;
	return changes->counts;
}

/*
 * Start watching the WAL ahead of the first look.  The watch knows nothing of what committed
 * between a snapshot and its own start, so that look would otherwise have to be repeated.  The
 * caller takes a new snapshot before recheck_begin().
 */
void
recheck_start_watch(Work *work)
{
	(void) poll_once(work);
	work->changes->step = -1;
}

/*
 * Must the question be asked again?  If so, the caller looks under the step's snapshot, and then
 * calls recheck_end().  The answer may depend only on the rows of watched_heaps().
 */
bool
recheck_begin(Work *work, Recheck *recheck, bool inserts_matter)
{
	bool watched = recheck->watched;
	uint64 before = recheck->changes;

	if (recheck->microseconds > 0 && work_is_quiet(work, recheck->stamp))
		return false;
	recheck->stamp = work->stamp_before;
	recheck->watched =
		setting_fast_paths && recheck->costly && work_is_quiet(work, work->stamp_after);
	if (recheck->watched)
	{
		WalCounts counts = poll_once(work);

		recheck->changes = inserts_matter ? counts.writes : counts.removals;
		if (watched && recheck->changes == before)
			return false;
	}
	recheck->started_at = GetCurrentTimestamp();
	return true;
}

void
recheck_end(Recheck *recheck)
{
	recheck->microseconds = Max(GetCurrentTimestamp() - recheck->started_at, 1);
	recheck->costly = recheck->microseconds > COSTLY_MICROSECONDS;
}

/*
 * For a question in which inserts do not matter: is it certain that others have deleted or updated
 * at most this many rows since the last look?  That is known without reading the WAL, or not at
 * all.
 */
bool
recheck_removed_at_most(Work *work, const Recheck *recheck, int64 rows)
{
	return recheck->watched && work_is_quiet(work, work->stamp_after) &&
		   recheck->changes == work->changes->counts.removals &&
		   wal_watch_rules_out(work->changes->watch, watched_heaps(work->rule), rows);
}
