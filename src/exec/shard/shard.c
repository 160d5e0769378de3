/*
 * Working through the plan of a table that has rows on other servers.
 *
 * A foreign row has no identity, so the plan's rows are grouped by dataset and time, and a batch is
 * a few pieces, each named by values.  A piece of rows that fails is split until the time at fault
 * stands alone.  A partition is never split.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/sqltext.h"
#include "exec/change.h"
#include "exec/shard/cascade_guard.h"
#include "exec/shard/piece.h"
#include "exec/shard/remote_sql.h"
#include "exec/shard/shard.h"
#include "metadata/hold.h"
#include "metadata/run.h"

#define MAX_PIECES 50 /* in a batch: each is a subtransaction, and a server caches 64 */
#define MAX_TIES 10000
#define SPLIT_WAYS 8
#define MAX_CONFLICTS 12 /* in a row, before the pass gives way */

#define NOTE_TIE_LIMIT "row_limit was reached: the next rows have one time, and go together"

struct ShardPass
{
	Work *work;
	PassPlan *plan;
	int64 unit_base;
	Store *due;			   /* units, then their keys for the audit */
	bool unread;		   /* due->row is yet to be taken */
	List *pieces;		   /* taken from "due", and not finished with */
	MemoryContext context; /* theirs */
	List *cascades;		   /* from remote_cascades() */
	int conflicts;
};

/* What one step has done. */
typedef struct ShardBatch
{
	List *holds;
	List *entries;
	List *finished_runs;
	int64 rows;
	int64 dataset; /* the last whose keepers were looked for */
	bool keepers_exist;
} ShardBatch;

/* Make one unit of the due rows that share a dataset and a time.  Other units are only counted. */
static void
group_ties(PassPlan *plan)
{
	Statement *statement = statement_create();
	int count = plan->units->desc->natts - UNIT_KEYS;
	char *keys = strings_join(units_key_values("u", 0, count), ", ");
	Store *ties = statement_store(
		statement,
		psprintf("SELECT min(number) AS number, reason, 0 AS kept_by, count(*) AS rows, time, "
				 "dataset, false AS newest, nulls, NULL::bigint AS run, false AS started, "
				 "NULL::oid AS heap, NULL::xid AS version, NULL::tid AS tid, %s FROM %s u WHERE %s "
				 "GROUP BY dataset, time, reason, nulls, %s ORDER BY dataset, time, 1",
				 keys, statement_source(statement, plan->units), units_due_sql(), keys));

	store_close(plan->units);
	plan->units = ties;
	memcpy(plan->passed_over, plan->tally, sizeof(Tally) * REASON_FIRST_DUE);
}

/* For a dry run: take out the due units that a pass with this limit would leave. */
void
shard_limit(const Rule *rule, PassPlan *plan, int64 row_limit)
{
	int64 rows = 0;

	if (rule->partition == NIL && plan_due(plan).units > 0)
	{
		group_ties(plan);
		while (store_next(plan->units) &&
			   rows + DatumGetInt64(plan->units->row->tts_values[UNIT_ROWS]) <= row_limit)
			rows += DatumGetInt64(plan->units->row->tts_values[UNIT_ROWS]);
		row_limit = rows;
	}
	plan_limit(plan, row_limit);
}

/* Call it in a context that lasts as long as the plan, which has due units. */
ShardPass *
shard_open(Work *work, PassPlan *plan, int64 unit_base)
{
	const Rule *rule = work->rule;
	ShardPass *remote = palloc0(sizeof(ShardPass));
	Statement *statement = statement_create();

	remote->work = work;
	remote->plan = plan;
	remote->unit_base = unit_base;
	remote->cascades = remote_cascades(rule);
	remote->context =
		AllocSetContextCreate(CurrentMemoryContext, "retention pieces", ALLOCSET_DEFAULT_SIZES);
	if (rule->partition == NIL)
		group_ties(plan);
	remote->due =
		rule->partition == NIL
			? plan->units
			: statement_store(statement,
							  psprintf("SELECT u.*, dataset_key::text, partition_key::text "
									   "FROM %s u, LATERAL (SELECT %s) k WHERE %s ORDER BY 1",
									   statement_source(statement, plan->units),
									   units_keys_sql(rule), units_due_sql()));
	remote->unread = store_next(remote->due);
	return remote;
}

static char *
text_at(const TupleTableSlot *row, int column)
{
	return row->tts_isnull[column] ? NULL : TextDatumGetCString(row->tts_values[column]);
}

static void
read_partition(ShardPass *remote, Piece *piece)
{
	const TupleTableSlot *row = remote->due->row;
	int width = remote->due->desc->natts;

	piece->key = remote_key_sql(remote->work->rule->keys, row);
	piece->audit_key = (RunKey){text_at(row, width - 2), text_at(row, width - 1)};
	remote->unread = store_next(remote->due);
}

/* The first tie, and as many more of its dataset as "wanted" rows allow. */
static void
read_ties(ShardPass *remote, Piece *piece, int64 wanted)
{
	const Rule *rule = remote->work->rule;
	TupleTableSlot *row = remote->due->row;
	int last = remote->due->desc->natts - 1;
	Unit unit = piece->unit;

	piece->key = remote_key_sql(rule_judged_dataset(rule), row);
	piece->unit.rows = 0;
	do
	{
		Tie *tie = palloc(sizeof(Tie));

		*tie = (Tie){sql_literal(row->tts_values[last], rule->time_format->type), unit.time,
					 unit.rows};
		piece->ties = lappend(piece->ties, tie);
		piece->unit.rows += unit.rows;
		remote->unread = store_next(remote->due);
		if (remote->unread)
			units_read(row, &unit);
	} while (remote->unread && unit.dataset == piece->unit.dataset &&
			 unit.reason == piece->unit.reason && piece->unit.rows + unit.rows <= wanted &&
			 list_length(piece->ties) < MAX_TIES);
}

/* The next piece, or NULL if none is left that the batch and row_limit have room for. */
static Piece *
next_piece(ShardPass *remote, const ShardBatch *batch)
{
	const Work *work = remote->work;
	int64 allowed = work_rows_allowed(work) - batch->rows;
	int64 room = work->budget - batch->rows;
	MemoryContext step;
	Piece *piece;
	Unit unit;

	if (remote->pieces != NIL)
		return linitial(remote->pieces);
	if (!remote->unread)
		return NULL;
	units_read(remote->due->row, &unit);
	if ((work->rule->partition != NIL ? allowed <= 0 : unit.rows > allowed) ||
		(batch->rows > 0 && unit.rows > room))
		return NULL;

	MemoryContextReset(remote->context);
	step = MemoryContextSwitchTo(remote->context);
	piece = palloc0(sizeof(Piece));
	piece->unit = unit;
	if (work->rule->partition != NIL)
		read_partition(remote, piece);
	else
		read_ties(remote, piece, Min(room, allowed));
	remote->pieces = list_make1(piece);
	MemoryContextSwitchTo(step);
	return piece;
}

/* Put the parts of the first piece in its place. */
static void
split(ShardPass *remote)
{
	MemoryContext step = MemoryContextSwitchTo(remote->context);
	const Piece *whole = linitial(remote->pieces);
	int size = (list_length(whole->ties) + SPLIT_WAYS - 1) / SPLIT_WAYS;
	List *parts = NIL;
	ListCell *cell;

	foreach(cell, whole->ties)
	{
		Tie *tie = lfirst(cell);
		Piece *part;

		if (foreach_current_index(cell) % size == 0)
		{
			part = palloc(sizeof(Piece));
			*part = (Piece){.unit = whole->unit, .key = whole->key, .retried = true};
			part->unit.rows = 0;
			part->unit.time = tie->time;
			parts = lappend(parts, part);
		}
		part = llast(parts);
		part->ties = lappend(part->ties, tie);
		part->unit.rows += tie->rows;
	}
	remote->pieces = list_concat(parts, list_delete_first(remote->pieces));
	MemoryContextSwitchTo(step);
}

static void
skip_rows(Work *work, const Piece *piece, Reason reason, int64 rows)
{
	const Unit *unit = &piece->unit;

	if (rows > 0)
		work_skip(work, reason, &(Tally){1, rows, unit->dated, unit->time, unit->time});
}

static void
accept_piece(ShardPass *remote, ShardBatch *batch, const Piece *piece)
{
	Work *work = remote->work;
	const Rule *rule = work->rule;
	bool whole = rule->partition != NIL;
	AuditEntry *entry = work_audit_entry(graph_root(rule->graph),
										 whole ? remote->unit_base + piece->unit.number : 0,
										 piece->unit.reason, piece->changed);

	batch->rows += piece->changed;
	remote->conflicts = 0;
	if (!whole)
	{
		if (piece->changed < piece->found)
			work_note(work, NOTE_SWALLOWED);
		skip_rows(work, piece, REASON_REFUSED, piece->found - piece->changed);
		skip_rows(work, piece, REASON_CHANGED, piece->unit.rows - piece->found);
		if (batch->entries != NIL)
			((AuditEntry *) linitial(batch->entries))->rows += piece->changed;
		else if (piece->changed > 0)
			batch->entries = list_make1(entry);
		return;
	}
	entry->key.dataset =
		piece->audit_key.dataset != NULL ? pstrdup(piece->audit_key.dataset) : NULL;
	entry->key.partition = pstrdup(piece->audit_key.partition);
	entry->target = piece->target;
	batch->entries = lappend(batch->entries, entry);
	work->record->counts.partitions++;
	if (piece->unit.run != 0 && (rule->assignments == NIL || rule_archives_keys(rule)))
		batch->finished_runs =
			lappend(batch->finished_runs, psprintf(INT64_FORMAT, piece->unit.run));
}

/* Why the error keeps the piece, or part of it.  Raises one that any piece would meet. */
static Reason
blame(const Rule *rule, ErrorData *error)
{
	if (error_is_lock_conflict(error))
		return REASON_LOCKED;
	if (error->sqlerrcode == ERRCODE_FOREIGN_KEY_VIOLATION && rule->assignments == NIL)
		return REASON_REFERENCED;
	if (!change_was_refused(rule, error))
		ReThrowError(error);
	return REASON_REFUSED;
}

/* Is the first piece worth another attempt?  A new transaction brings a new remote snapshot. */
static bool
recover(ShardPass *remote, Piece *piece, ErrorData *error)
{
	piece->verdict = blame(remote->work->rule, error);
	remote->conflicts += piece->verdict == REASON_LOCKED;
	if (list_length(piece->ties) > 1)
	{
		split(remote);
		return true;
	}
	if (error->sqlerrcode == ERRCODE_T_R_SERIALIZATION_FAILURE && remote->work->batched &&
		!piece->retried)
		return piece->retried = true;
	if (piece->verdict == REASON_REFUSED)
		work_note(remote->work, error->message);
	return false;
}

/* Deal with the first piece.  False after a lock conflict, when the batch should end. */
static bool
take_piece(ShardPass *remote, ShardBatch *batch, Piece *piece)
{
	Work *work = remote->work;
	ErrorData *error = NULL;

	if (piece->unit.dataset != batch->dataset)
		batch->keepers_exist = piece_keepers_exist(work, remote->plan, piece->unit.dataset);
	batch->dataset = piece->unit.dataset;
	if (batch->keepers_exist)
		error = piece_attempt(work, remote->plan, batch->holds, piece);
	else
		piece->verdict = REASON_KEEP_LAST;

	if (error == NULL || !recover(remote, piece, error))
	{
		if (error == NULL && piece->verdict == REASON_REFUSED)
			work_note(work, "rows changed during the batch, or a trigger kept them");
		if (piece->verdict == REASON_NONE)
			accept_piece(remote, batch, piece);
		else
			skip_rows(work, piece, piece->verdict, piece->unit.rows);
		remote->pieces = list_delete_first(remote->pieces);
	}
	return error == NULL || !error_is_lock_conflict(error);
}

static bool
give_way(ShardPass *remote, const char *why)
{
	work_note(remote->work, why);
	remote->work->more = true;
	shard_abandon(remote);
	return false;
}

/* One batch, after remote_reach().  False when the pass has nothing more to do. */
bool
shard_step(ShardPass *remote)
{
	Work *work = remote->work;
	Counts *counts = &work->record->counts;
	ShardBatch batch = {0};
	TimestampTz start = GetCurrentTimestamp();
	Piece *piece;
	int taken = 0;

	remote_cascades_lock(remote->cascades);
	batch.holds = holds_in_force();
	remote_cascades_check(remote->cascades, batch.holds);
	while (taken < MAX_PIECES && batch.rows < work->budget &&
		   (piece = next_piece(remote, &batch)) != NULL)
	{
		taken++;
		if (!take_piece(remote, &batch, piece))
		{
			start = GetCurrentTimestamp();
			break;
		}
	}
	work_spend(work, start, batch.rows);
	audit_write(work->record, batch.entries);
	runs_delete(batch.finished_runs);
	counts->rows += batch.rows;
	counts->batches += batch.entries != NIL;

	if (remote->pieces == NIL && !remote->unread)
		return false;
	if (taken == 0)
		return give_way(remote, work_rows_allowed(work) > 0 ? NOTE_TIE_LIMIT : NOTE_ROW_LIMIT);
	if (remote->conflicts >= MAX_CONFLICTS)
		return give_way(remote, "rows are locked, or their server is slow to change them");
	return true;
}

/* Note how overdue the rest is. */
void
shard_abandon(ShardPass *remote)
{
	Tally rest = {0};
	ListCell *cell;

	foreach(cell, remote->pieces)
		tally_add(&rest, &((Piece *) lfirst(cell))->unit);
	for (; remote->unread; remote->unread = store_next(remote->due))
	{
		Unit unit;

		units_read(remote->due->row, &unit);
		tally_add(&rest, &unit);
	}
	work_note_overdue(remote->work, &rest);
}
