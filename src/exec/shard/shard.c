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
#include "exec/refusal.h"
#include "exec/shard/cascade_guard.h"
#include "exec/shard/piece.h"
#include "exec/shard/remote_sql.h"
#include "exec/shard/shard.h"
#include "metadata/hold.h"
#include "metadata/run.h"
#include "plan/rule_archive.h"

#define MAX_PIECES 50 /* in a batch: each is a subtransaction, and a server caches 64 */
#define MAX_TIES 10000
#define SPLIT_WAYS 8
#define MAX_CONFLICTS 12 /* in a row, before the pass gives way */

struct ShardPass
{
	Work *work;
	Store *due;			   /* units, then their keys for the audit */
	bool unread;		   /* due->row is yet to be taken */
	List *pieces;		   /* taken from "due", and not finished with */
	MemoryContext context; /* theirs */
	List *cascades;		   /* from remote_cascades() */
	int conflicts;
	PieceContext piece_context;
};

/* What one step has done. */
typedef struct ShardBatch
{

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
	ShardPass *shard = palloc0(sizeof(ShardPass));
	Statement *statement = statement_create();

	shard->work = work;

	shard->piece_context = (PieceContext){.work = work, .plan = plan, .unit_base = unit_base};
	shard->cascades = remote_cascades(rule);
	shard->context =
		AllocSetContextCreate(CurrentMemoryContext, "retention pieces", ALLOCSET_DEFAULT_SIZES);
	if (rule->partition == NIL)
		group_ties(plan);
	shard->due =
		rule->partition == NIL
			? plan->units
			: statement_store(statement,
							  psprintf("SELECT u.*, dataset_key::text, partition_key::text "
									   "FROM %s u, LATERAL (SELECT %s) k WHERE %s ORDER BY 1",
									   statement_source(statement, plan->units),
									   units_keys_sql(rule), units_due_sql()));
	shard->unread = store_next(shard->due);
	return shard;
}

static char *
text_at(const TupleTableSlot *row, int column)
{
	return row->tts_isnull[column] ? NULL : TextDatumGetCString(row->tts_values[column]);
}

static void
read_partition(ShardPass *shard, Piece *piece)
{
	const TupleTableSlot *row = shard->due->row;
	int width = shard->due->desc->natts;

	piece->key = remote_key_sql(shard->work->rule->keys, row);
	piece->audit_key = (RunKey){text_at(row, width - 2), text_at(row, width - 1)};
	shard->unread = store_next(shard->due);
}

/* The first tie, and as many more of its dataset as "wanted" rows allow. */
static void
read_ties(ShardPass *shard, Piece *piece, int64 wanted)
{
	const Rule *rule = shard->work->rule;
	TupleTableSlot *row = shard->due->row;
	int last = shard->due->desc->natts - 1;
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
		shard->unread = store_next(shard->due);
		if (shard->unread)
			units_read(row, &unit);
	} while (shard->unread && unit.dataset == piece->unit.dataset &&
			 unit.reason == piece->unit.reason && piece->unit.rows + unit.rows <= wanted &&
			 list_length(piece->ties) < MAX_TIES);
}

/* The next piece, or NULL if none is left that the batch and row_limit have room for. */
static Piece *
next_piece(ShardPass *shard, const ShardBatch *batch)
{
	const Work *work = shard->work;
	int64 allowed = ledger_rows_allowed(work->ledger);
	int64 room = work->budget - batch->rows;
	MemoryContext step;
	Piece *piece;
	Unit unit;

	if (shard->pieces != NIL)
		return linitial(shard->pieces);
	if (!shard->unread)
		return NULL;
	units_read(shard->due->row, &unit);
	if ((work->rule->partition != NIL ? allowed <= 0 : unit.rows > allowed) ||
		(batch->rows > 0 && unit.rows > room))
		return NULL;

	MemoryContextReset(shard->context);
	step = MemoryContextSwitchTo(shard->context);
	piece = palloc0(sizeof(Piece));
	piece->unit = unit;
	if (work->rule->partition != NIL)
		read_partition(shard, piece);
	else
		read_ties(shard, piece, Min(room, allowed));
	shard->pieces = list_make1(piece);
	MemoryContextSwitchTo(step);
	return piece;
}

/* Put the parts of the first piece in its place. */
static void
split(ShardPass *shard)
{
	MemoryContext step = MemoryContextSwitchTo(shard->context);
	const Piece *whole = linitial(shard->pieces);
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
	shard->pieces = list_concat(parts, list_delete_first(shard->pieces));
	MemoryContextSwitchTo(step);
}

static void
skip_rows(Work *work, const Piece *piece, Reason reason, int64 rows)
{
	const Unit *unit = &piece->unit;

	if (rows > 0)
		ledger_skip(work->ledger, work->rule, reason,
					&(Tally){1, rows, unit->dated, unit->time, unit->time});
}

static void
accept_piece(ShardPass *shard, ShardBatch *batch, const Piece *piece)
{
	Work *work = shard->work;

	batch->rows += piece->changed;
	shard->conflicts = 0;
	if (work->rule->partition != NIL)
		return;
	if (piece->changed < piece->found)
		ledger_note(work->ledger, "a trigger or rule kept rows");
	skip_rows(work, piece, REASON_REFUSED, piece->found - piece->changed);
	skip_rows(work, piece, REASON_CHANGED, piece->unit.rows - piece->found);
}

/* Is the first piece worth another attempt?  A new transaction brings a new remote snapshot. */
static bool
recover(ShardPass *shard, Piece *piece, ErrorData *error)
{
	piece->verdict = refusal_reason(shard->work->rule, error);
	shard->conflicts += piece->verdict == REASON_LOCKED;
	if (list_length(piece->ties) > 1)
	{
		split(shard);
		return true;
	}
	if (error->sqlerrcode == ERRCODE_T_R_SERIALIZATION_FAILURE && shard->work->batched &&
		!piece->retried)
		return piece->retried = true;
	refusal_record(shard->work, piece->verdict, error);
	return false;
}

/* Deal with the first piece.  False after a lock conflict, when the batch should end. */
static bool
take_piece(ShardPass *shard, ShardBatch *batch, Piece *piece)
{
	Work *work = shard->work;
	ErrorData *error = NULL;

	if (piece->unit.dataset != batch->dataset)
		batch->keepers_exist = piece_keepers_exist(&shard->piece_context, piece->unit.dataset);
	batch->dataset = piece->unit.dataset;
	if (batch->keepers_exist)
		error = piece_attempt(&shard->piece_context, piece);
	else
		piece->verdict = REASON_KEEP_LAST;

	if (error == NULL || !recover(shard, piece, error))
	{
		if (error == NULL && piece->verdict == REASON_REFUSED)
			ledger_note(work->ledger, "rows changed during the batch, or a trigger kept them");
		if (piece->verdict == REASON_NONE)
			accept_piece(shard, batch, piece);
		else
			skip_rows(work, piece, piece->verdict, piece->unit.rows);
		shard->pieces = list_delete_first(shard->pieces);
	}
	return error == NULL || !error_is_lock_conflict(error);
}

static bool
give_way(ShardPass *shard, const char *why)
{
	ledger_give_way(shard->work->ledger, why);
	shard_abandon(shard);
	return false;
}

/* One batch, after remote_reach().  False when the pass has nothing more to do. */
bool
shard_step(ShardPass *shard)
{
	Work *work = shard->work;

	ShardBatch batch = {0};
	TimestampTz start = GetCurrentTimestamp();
	Piece *piece;
	int taken = 0;

	remote_cascades_lock(shard->cascades);
	shard->piece_context.holds = holds_in_force();
	remote_cascades_check(shard->cascades, shard->piece_context.holds);
	while (taken < MAX_PIECES && batch.rows < work->budget &&
		   (piece = next_piece(shard, &batch)) != NULL)
	{
		taken++;
		if (!take_piece(shard, &batch, piece))
		{
			start = GetCurrentTimestamp();
			break;
		}
	}
	ledger_spend(work->ledger, start, batch.rows);

	if (shard->pieces == NIL && !shard->unread)
		return false;
	if (taken == 0)
	{
		ledger_reach_limit(work->ledger);
		if (ledger_rows_allowed(work->ledger) > 0)
			ledger_note(work->ledger, "the next rows have one time, and go together");
		shard_abandon(shard);
		return false;
	}
	if (shard->conflicts >= MAX_CONFLICTS)
		return give_way(shard, "rows are locked, or their server is slow to change them");
	return true;
}

/* Note how overdue the rest is. */
void
shard_abandon(ShardPass *shard)
{
	Tally rest = {0};
	ListCell *cell;

	foreach(cell, shard->pieces)
		tally_add(&rest, &((Piece *) lfirst(cell))->unit);
	for (; shard->unread; shard->unread = store_next(shard->due))
	{
		Unit unit;

		units_read(shard->due->row, &unit);
		tally_add(&rest, &unit);
	}
	ledger_overdue(shard->work->ledger, shard->work->rule, &rest);
}
