/*
 * Restoring the rows that one batch purged.
 *
 * We first try to put all of them back at once.  If that fails, we sort them into units, and halve
 * the set of units again and again until those that fail are isolated.  They stay in the store.
 * Batches must be restored newest first, so that each finds the tables as it left them.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/memutils.h"

#include "base/attempt.h"
#include "base/relation.h"
#include "metadata/undo_leaves.h"
#include "pass/constraints.h"
#include "plan/foreignkeys.h"
#include "undo/put_back.h"
#include "undo/restore.h"
#include "undo/triggers.h"

typedef struct Job
{
	Restore *restore;
	UndoGroup *group;
	bool checked;
	int64 taken;   /* rows of the group */
	char *refusal; /* the last reason for which a single unit has failed */
} Job;

/* Some units of the group. */
typedef struct Subset
{
	Store **rows; /* by part */
	int64 count;
	int least; /* unit */
	int greatest;
	bool unreadable;
} Subset;

static Outcome *
outcome_of(Restore *restore, const Part *part)
{
	TableOutcome *table = NULL;
	ListCell *cell;

	foreach(cell, restore->tables)
	{
		if (((TableOutcome *) lfirst(cell))->relid == part->like->relid)
			table = lfirst(cell);
	}
	if (table == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(restore->context);

		table = palloc0(sizeof(TableOutcome));
		table->relid = part->like->relid;
		restore->tables = lappend(restore->tables, table);
		MemoryContextSwitchTo(caller);
	}
	return chunk_has_references(part->like) ? &table->references : &table->rows;
}

/* Find out whether users' code will run, having first suspended it if that is asked for. */
static void
prepare_triggers(Job *job)
{
	Restore *restore = job->restore;
	ListCell *cell;

	foreach(cell, job->group->parts)
	{
		Oid relid = ((Part *) lfirst(cell))->like->relid;

		relation_lock(relid, RowExclusiveLock);
		if (!restore->fire_triggers && !list_member_oid(restore->silenced, relid) &&
			has_privs_of_role(restore->caller, relation_owner(relid)))
		{
			MemoryContext caller = MemoryContextSwitchTo(restore->context);

			restore->suspended = list_concat(restore->suspended, triggers_suspend(relid));
			restore->silenced = lappend_oid(restore->silenced, relid);
			MemoryContextSwitchTo(caller);
		}
		job->checked |= user_code_on(relation_family(relid), false) != NIL;
	}
}

/*
 * Create the chunk's dropped leaves again, and return true if any was made.  A new leaf copies its
 * parent's triggers along with their state, so suspended triggers are first enabled again.
 */
static bool
make_leaves(Restore *restore, const Chunk *chunk)
{
	bool made;
	MemoryContext caller;

	if (chunk->leaves == NIL || leaves_exist(restore->root, chunk->leaves))
		return false;
	triggers_resume(restore->suspended);
	restore->suspended = restore->silenced = NIL;
	made = leaves_make(restore->root, chunk->leaves);
	restore->leaves_made += made;
	caller = MemoryContextSwitchTo(restore->context);
	if (made && restore->deferred != NIL)
		restore->deferred =
			list_concat(restore->deferred, constraints_hasten(list_make1_oid(restore->root)));
	MemoryContextSwitchTo(caller);
	return made;
}

/*
 * If "error" says that a row has no leaf, create all stored leaves, and return true if any was
 * made.  Rows that were deleted one by one may belong in a leaf that a later pass dropped.
 */
static bool
make_other_leaves(Job *job, const ErrorData *error)
{
	Restore *restore = job->restore;
	bool made = false;
	ListCell *cell;

	if (restore->tried_all_leaves || error->sqlerrcode != ERRCODE_CHECK_VIOLATION ||
		error->constraint_name != NULL)
		return false;
	restore->tried_all_leaves = true;
	foreach(cell, chunks_with_leaves(restore->root))
		made |= make_leaves(restore, lfirst(cell));
	prepare_triggers(job);
	return made;
}

/* Does the error say something about the rows, and not about the server or other sessions? */
static bool
is_conflict(const ErrorData *error)
{
	int class = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	return !error_is_lock_conflict(error) && class != ERRCODE_TRANSACTION_ROLLBACK &&
		   class != ERRCODE_INSUFFICIENT_RESOURCES && class != ERRCODE_OPERATOR_INTERVENTION &&
		   class != ERRCODE_SYSTEM_ERROR && class != ERRCODE_INTERNAL_ERROR;
}

static void
note_taken(Job *job, const PutBack *put)
{
	ListCell *cell;

	foreach(cell, job->group->parts)
	{
		const Part *part = lfirst(cell);
		Store *rows = put->rows[foreach_current_index(cell)];
		int64 written = put->written[foreach_current_index(cell)];

		if (rows->count == 0)
			continue;
		outcome_of(job->restore, part)->restored += written;
		job->restore->references_left += rows->count - written;
		job->taken += rows->count;
		if (rows == part->rows)
			memset(job->group->taken + part->first, true, part->end - part->first);
		else
		{
			for (store_rewind(rows); store_next(rows);)
				job->group->taken[DatumGetInt32(rows->row->tts_values[0])] = true;
		}
	}
}

/* Put all of these rows back, or none.  Returns why not, or NULL. */
static char *
try_rows(Job *job, Store **rows)
{
	PutBack put = {job->group, rows, job->checked,
				   palloc0(sizeof(int64) * list_length(job->group->parts))};
	ErrorData *error = attempt(put_back, &put);

	if (error == NULL)
	{
		note_taken(job, &put);
		return NULL;
	}
	if (!is_conflict(error))
		ReThrowError(error);
	/* The detail may show values of another owner's table. */
	return make_other_leaves(job, error) ? try_rows(job, rows) : error->message;
}

/* Those of "rows" that are still to be restored, and whose units lie between these two. */
static Subset
subset_of(const UndoGroup *group, Store **rows, int least, int greatest)
{
	int parts = list_length(group->parts);
	Subset subset = {.rows = palloc(sizeof(Store *) * parts), .least = greatest, .greatest = least};

	for (int i = 0; i < parts; i++)
	{
		subset.rows[i] = store_open(rows[i]->desc);
		for (store_rewind(rows[i]); store_next(rows[i]);)
		{
			int row = DatumGetInt32(rows[i]->row->tts_values[0]);
			int unit = units_find(group, row);

			if (unit < least || unit > greatest || group->taken[row])
				continue;
			store_put_row(subset.rows[i], rows[i]->row);
			subset.count++;
			subset.least = Min(subset.least, unit);
			subset.greatest = Max(subset.greatest, unit);
			subset.unreadable |= group->unreadable[row];
		}
	}
	return subset;
}

static void
restore_units(Job *job, Store **rows, int least, int greatest)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "retention units", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	StoreMark mark = store_mark();
	Subset subset = subset_of(job->group, rows, least, greatest);
	const char *refusal = subset.count == 0	  ? NULL
						  : subset.unreadable ? job->group->why_unreadable
											  : try_rows(job, subset.rows);

	if (refusal != NULL && subset.least < subset.greatest)
	{
		int middle = subset.least + (subset.greatest - subset.least) / 2;

		restore_units(job, subset.rows, subset.least, middle);
		restore_units(job, subset.rows, middle + 1, subset.greatest);
	}
	else if (refusal != NULL && job->refusal == NULL)
		job->refusal = MemoryContextStrdup(GetMemoryChunkContext(job->group), refusal);
	store_close_since(mark);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

/*
 * Restore the picked units, in as many rounds as make progress: a unit may fail only because
 * another that it references is not back yet.  Finally, try units that reference each other
 * together, in case they form a cycle.
 */
static void
restore_picked(Job *job, Store **rows)
{
	UndoGroup *group = job->group;
	int64 before;

	do
	{
		before = job->taken;
		job->refusal = NULL;
		restore_units(job, rows, 0, group->count);
	} while (job->refusal != NULL && units_refer(group) && job->taken > before);
	if (job->refusal == NULL || !units_refer(group))
		return;
	units_merge_referring(group);
	job->refusal = NULL;
	restore_units(job, rows, 0, group->count);
}

/*
 * Restore the rows that no link connects to a unit any longer.  They could belong to any unit, so
 * they come back only if every unit has.
 */
static void
restore_strays(Job *job, Store **rows)
{
	UndoGroup *group = job->group;
	int first = NOT_PICKED;

	for (int row = 0; row < group->count; row++)
	{
		if (group->units[row] != NOT_PICKED)
			continue;
		first = first == NOT_PICKED ? row : first;
		group->units[row] = first;
	}
	if (first != NOT_PICKED && job->refusal == NULL)
		restore_units(job, rows, first, first);
}

/* A reference may have found no row only because that row's unit came back after its own. */
static void
retry_references(Job *job, Store **rows)
{
	UndoGroup *group = job->group;
	int parts = list_length(group->parts);
	Store **again = palloc(sizeof(Store *) * parts);
	int64 count = 0;

	for (int i = 0; i < parts; i++)
	{
		again[i] = store_open(rows[i]->desc);
		for (store_rewind(rows[i]); store_next(rows[i]);)
		{
			int row = DatumGetInt32(rows[i]->row->tts_values[0]);

			if (group->taken[row] && group->unmatched[row])
				store_put_row(again[i], rows[i]->row);
		}
		count += again[i]->count;
	}

	/* Those that find no row now either have been counted as left a second time. */
	if (count > 0 && try_rows(job, again) == NULL)
		job->restore->references_left -= count;
	for (int i = 0; i < parts; i++)
		store_close(again[i]);
}

static void
pick(const Job *job)
{
	ListCell *cell;

	foreach(cell, job->group->parts)
	{
		Part *part = lfirst(cell);

		if (part->like->number == 0)
			units_pick(job->group, part, job->restore->root, job->restore->condition);
	}
	units_gather(job->group);
}

static int
count_picked(const UndoGroup *group, int first, int end)
{
	int count = 0;

	for (int row = first; row < end; row++)
		count += !group->taken[row] && (group->units == NULL || group->units[row] != NOT_PICKED);
	return count;
}

/*
 * Create the dropped leaves that the picked rows were in.  A restore without a condition also
 * creates the leaves that were empty.
 */
static void
make_own_leaves(const Job *job, const List *chunks)
{
	ListCell *cell;

	foreach(cell, chunks)
	{
		const Chunk *chunk = lfirst(cell);

		if (job->restore->condition != NULL &&
			count_picked(job->group, chunk->first, chunk->first + chunk->count) == 0)
			continue;
		(void) make_leaves(job->restore, chunk);
		if (chunk->count == 0)
			chunk_delete(chunk);
	}
}

static void
count_conflicts(const Job *job)
{
	Restore *restore = job->restore;
	ListCell *cell;

	foreach(cell, job->group->parts)
	{
		const Part *part = lfirst(cell);
		int left = count_picked(job->group, part->first, part->end);

		if (left > 0)
			outcome_of(restore, part)->conflicts += left;
	}
	if (restore->first_conflict == NULL && job->refusal != NULL)
		restore->first_conflict = MemoryContextStrdup(restore->context, job->refusal);
}

static void
restore_group(Job *job, const List *chunks)
{
	UndoGroup *group = job->group;
	bool all = job->restore->condition == NULL;
	Store **rows = palloc(sizeof(Store *) * list_length(group->parts));

	group_read_all(group);
	for (int i = 0; i < list_length(group->parts); i++)
		rows[i] = ((Part *) list_nth(group->parts, i))->rows;
	if (!all)
		pick(job);
	make_own_leaves(job, chunks);
	prepare_triggers(job);
	if (all && group->why_unreadable == NULL && try_rows(job, rows) == NULL)
		return;
	if (all)
		pick(job);
	restore_picked(job, rows);
	if (all)
		restore_strays(job, rows);
	retry_references(job, rows);
	count_conflicts(job);
}

/* Will the store still have rows of this chunk's table that were purged after it was written? */
static bool
has_later_rows(const UndoGroup *group, const List *chunks, const Chunk *references)
{
	List *relids = relation_line(references->relid);
	ListCell *cell;

	foreach(cell, chunks)
	{
		const Chunk *chunk = lfirst(cell);

		if (chunk->id > references->id && !chunk_has_references(chunk) &&
			list_member_oid(relids, chunk->relid) &&
			memchr(group->taken + chunk->first, false, chunk->count) != NULL)
			return true;
	}
	return chunk_has_later_batch(references, relids);
}

/*
 * A row that lost a reference may have been purged itself afterwards.  While it may be in the
 * store, the reference stays there too, or the row would come back without it.
 */
static void
keep_unmatched_references(const Job *job, const List *chunks)
{
	UndoGroup *group = job->group;
	ListCell *cell;

	foreach(cell, chunks)
	{
		const Chunk *chunk = lfirst(cell);

		if (memchr(group->unmatched + chunk->first, true, chunk->count) == NULL ||
			!has_later_rows(group, chunks, chunk))
			continue;
		for (int row = chunk->first; row < chunk->first + chunk->count; row++)
		{
			if (!group->unmatched[row] || !group->taken[row])
				continue;
			group->taken[row] = false;
			job->restore->references_left--;
			job->restore->references_kept++;
		}
	}
}

/*
 * Restore one batch.  The caller acts as the owner of restore->root, holds chunks_lock(), and has
 * made deferrable constraints immediate.
 */
void
restore_batch(Restore *restore, int64 pass_id, int64 batch)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "retention restore", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	List *chunks = chunks_of_batch(pass_id, batch);
	Job job = {.restore = restore, .group = group_open(chunks, restore->surroundings)};

	if (chunks != NIL)
		restore_group(&job, chunks);
	keep_unmatched_references(&job, chunks);
	group_remove_taken(job.group);
	group_close(job.group);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}
