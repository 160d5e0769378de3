/*
 * Carrying out the plan of a table that has rows on other servers.
 *
 * We cannot name a foreign row by its ctid, so rows are named by their values.  Under a row policy,
 * the rows that share a dataset and a time form a "tie", and stay or go together.  A "piece" is
 * what one statement changes: some ties on one server, or one partition.  A batch is a few pieces.
 *
 * A piece of ties that fails is split until the tie at fault is isolated.  A partition is never
 * split.  Pieces that a foreign key protects are tried again at the end, for as long as each round
 * removes some rows.
 */
#include "postgres.h"

#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/sqltext.h"
#include "exec/refusal.h"
#include "exec/shard/cascade_guard.h"
#include "exec/shard/piece.h"
#include "exec/shard/remote_change.h"
#include "exec/shard/remote_query.h"
#include "exec/shard/remote_sql.h"
#include "exec/shard/shard.h"
#include "metadata/hold.h"
#include "metadata/run.h"
#include "plan/rule_archive.h"

#define MAX_PIECES 50 /* in a batch: each is a subtransaction, and a server caches 64 */
#define MAX_TIES 10000
#define SPLIT_WAYS 8
#define MAX_CONFLICTS 12 /* in a row, before the pass gives way */

/* The last columns of a store of ties, counted from its end. */
#define TIE_VALUE 3
#define TIE_HEAPS 2
#define TIE_HEAP_ROWS 1

struct ShardPass
{
	Work *work;
	Store *due;			   /* ties; or partitions, then their keys for the audit */
	bool unread;		   /* due->row is yet to be taken */
	List *pieces;		   /* begun, and not finished with */
	MemoryContext context; /* theirs */
	MemoryContext lasting; /* the plan's, and that of the next two lists */
	List *referenced;	   /* pieces for the next round of retries */
	List *retries;		   /* those of this round, which takes the last first */
	Oid first_written;	   /* the first foreign server that the pass has changed */
	bool by_dataset; /* the plan has the datasets' keys; a new override does not change that */
	int conflicts;
	PieceContext piece_context;
	MemoryContext effects_context; /* holds piece_context.effects */
};

/* What one step has done. */
typedef struct ShardBatch
{
	int64 rows;
	int64 waited;  /* microseconds, for a lock */
	int64 dataset; /* the last whose keepers were looked for */
	bool keepers_exist;
} ShardBatch;

/*
 * Make one unit of the due rows that share a dataset and a time, with arrays of its heaps and of
 * their rows after its keys.  Other units are only counted.
 */
static void
group_ties(PassPlan *plan)
{
	Statement *statement = statement_create();
	int count = plan->units->desc->natts - UNIT_KEYS;
	char *keys = strings_join(units_key_values("u", 0, count), ", ");
	char *tie = psprintf("dataset, time, reason, nulls, %s", keys);
	char *by_heap = psprintf("SELECT min(number) AS number, count(*) AS rows, heap, %s FROM %s u "
							 "WHERE %s GROUP BY %s, heap",
							 tie, statement_source(statement, plan->units), units_due_sql(), tie);
	Store *ties = statement_store(
		statement,
		psprintf("SELECT min(number) AS number, reason, 0 AS kept_by, sum(rows)::bigint AS rows, "
				 "time, dataset, false AS newest, nulls, NULL::bigint AS run, false AS started, "
				 "NULL::oid AS heap, NULL::xid AS version, NULL::tid AS tid, %s, "
				 "array_agg(heap) AS heaps, array_agg(rows) AS heap_rows FROM (%s) u "
				 "GROUP BY %s ORDER BY dataset, time, 1",
				 keys, by_heap, tie));

	store_close(plan->units);
	plan->units = ties;
	memcpy(plan->passed_over, plan->tally, sizeof(Tally) * REASON_FIRST_DUE);
}

static void
read_effects(ShardPass *shard)
{
	MemoryContext caller;

	shard->piece_context.effects = NIL;
	MemoryContextReset(shard->effects_context);
	caller = MemoryContextSwitchTo(shard->effects_context);
	shard->piece_context.effects = remote_cascades(shard->work->rule);
	MemoryContextSwitchTo(caller);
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

/*
 * Begin to carry out a plan that has due units.  Call this in a memory context that lasts as long
 * as the plan.
 */
ShardPass *
shard_open(Work *work, PassPlan *plan, int64 unit_base)
{
	const Rule *rule = work->rule;
	ShardPass *shard = palloc0(sizeof(ShardPass));
	Statement *statement = statement_create();

	shard->work = work;
	shard->by_dataset = rule_judged_dataset(rule) != NIL;
	shard->lasting = CurrentMemoryContext;
	shard->piece_context = (PieceContext){.work = work, .plan = plan, .unit_base = unit_base};
	shard->effects_context =
		AllocSetContextCreate(CurrentMemoryContext, "retention effects", ALLOCSET_SMALL_SIZES);
	read_effects(shard);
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
read_partition(ShardPass *shard, const Unit *unit)
{
	const TupleTableSlot *row = shard->due->row;
	int width = shard->due->desc->natts;
	Piece *piece = palloc(sizeof(Piece));

	*piece = (Piece){.unit = *unit,
					 .key = units_constant_key_sql(shard->work->rule->keys, row, UNIT_KEYS),
					 .audit_key = {text_at(row, width - 2), text_at(row, width - 1)}};
	shard->pieces = list_make1(piece);
	shard->unread = store_next(shard->due);
}

/* The piece for the rows that this server has of the unit's dataset.  It is begun if need be. */
static Piece *
piece_on(ShardPass *shard, Oid server, const Unit *unit)
{
	Piece *piece;
	ListCell *cell;

	foreach(cell, shard->pieces)
	{
		if (((Piece *) lfirst(cell))->server == server)
			return lfirst(cell);
	}
	piece = palloc(sizeof(Piece));
	*piece =
		(Piece){.unit = *unit,
				.key = units_constant_key_sql(shard->by_dataset ? shard->work->rule->dataset : NIL,
											  shard->due->row, UNIT_KEYS),
				.server = server};
	piece->unit.rows = 0;
	shard->pieces = lappend(shard->pieces, piece);
	return piece;
}

/* Add the current tie to the piece of each server that has rows of it. */
static void
deal_tie(ShardPass *shard, const Unit *unit)
{
	const Datum *end = shard->due->row->tts_values + shard->due->desc->natts;
	char *value = shard->due->row->tts_isnull[shard->due->desc->natts - TIE_VALUE]
					  ? pstrdup(TIE_NULL)
					  : sql_literal(end[-TIE_VALUE], shard->work->rule->time_format->type);
	ArrayType *heaps = DatumGetArrayTypeP(end[-TIE_HEAPS]);
	const int64 *rows = (int64 *) ARR_DATA_PTR(DatumGetArrayTypeP(end[-TIE_HEAP_ROWS]));

	for (int i = 0; i < ARR_DIMS(heaps)[0]; i++)
	{
		Piece *piece = piece_on(shard, remote_server_of(((Oid *) ARR_DATA_PTR(heaps))[i]), unit);

		if (piece->ties == NIL || ((Tie *) llast(piece->ties))->value != value)
		{
			Tie *tie = palloc(sizeof(Tie));

			*tie = (Tie){value, unit->time, 0};
			piece->ties = lappend(piece->ties, tie);
		}
		((Tie *) llast(piece->ties))->rows += rows[i];
		piece->unit.rows += rows[i];
	}
}

/*
 * Read the tie "first" into pieces, and then more ties of its dataset, up to "wanted" rows in all.
 */
static void
read_ties(ShardPass *shard, const Unit *first, int64 wanted)
{
	Unit unit = *first;
	int64 rows = 0;
	int ties = 0;

	do
	{
		deal_tie(shard, &unit);
		rows += unit.rows;
		shard->unread = store_next(shard->due);
		if (shard->unread)
			units_read(shard->due->row, &unit);
	} while (shard->unread && unit.dataset == first->dataset && unit.reason == first->reason &&
			 rows + unit.rows <= wanted && ++ties < MAX_TIES);
}

/* Do the batch and row_limit have room for the unit? */
static bool
has_room(const Work *work, const ShardBatch *batch, const Unit *unit)
{
	int64 allowed = ledger_rows_allowed(work->ledger);

	return (work->rule->partition != NIL ? allowed > 0 : unit->rows <= allowed) &&
		   (batch->rows == 0 || unit->rows <= work->budget - batch->rows);
}

/* Begin the plan's next pieces, if there is room for them. */
static void
read_pieces(ShardPass *shard, const ShardBatch *batch)
{
	const Work *work = shard->work;
	MemoryContext step;
	Unit unit;

	Assert(shard->pieces == NIL && shard->unread);
	units_read(shard->due->row, &unit);
	if (!has_room(work, batch, &unit))
		return;
	MemoryContextReset(shard->context);
	step = MemoryContextSwitchTo(shard->context);
	if (work->rule->partition != NIL)
		read_partition(shard, &unit);
	else
		read_ties(shard, &unit, Min(work->budget - batch->rows, ledger_rows_allowed(work->ledger)));
	MemoryContextSwitchTo(step);
}

static void
skip_rows(Work *work, const Piece *piece, Reason reason, int64 rows)
{
	const Unit *unit = &piece->unit;

	if (reason == REASON_KEEP_LAST)
		tally_add(&work->engine.unranked, unit);
	else if (rows > 0)
		ledger_skip(work->ledger, work->rule, reason,
					&(Tally){1, rows, unit->dated, unit->time, unit->time});
}

/* Count the piece's remaining rows as skipped. */
static void
skip_piece(Work *work, const Piece *piece, Reason reason)
{
	skip_rows(work, piece, reason, piece->unit.rows - piece->taken);
	if (piece->taken > 0)
		ledger_note(work->ledger, "a partition has gone from some of its servers only");
}

static char *
copy_text(const char *text)
{
	return text != NULL ? pstrdup(text) : NULL;
}

/* Set a referenced piece aside, since the rows that reference it may be due too. */
static void
defer_piece(ShardPass *shard, const Piece *piece)
{
	MemoryContext step = MemoryContextSwitchTo(shard->lasting);
	Piece *copy = palloc(sizeof(Piece));

	Assert(list_length(piece->ties) <= 1);
	*copy = *piece;
	copy->key = copy_text(piece->key);
	copy->audit_key =
		(RunKey){copy_text(piece->audit_key.dataset), copy_text(piece->audit_key.partition)};
	copy->served = list_copy(piece->served);
	copy->refused_at = shard->work->ledger->record->counts.rows;
	if (piece->ties != NIL)
	{
		Tie *tie = palloc(sizeof(Tie));

		*tie = *(Tie *) linitial(piece->ties);
		tie->value = pstrdup(tie->value);
		copy->ties = list_make1(tie);
	}
	shard->referenced = lappend(shard->referenced, copy);
	MemoryContextSwitchTo(step);
}

/* Have rows gone since the earliest of the referenced pieces was tried? */
static bool
retry_may_help(const ShardPass *shard)
{
	return shard->referenced != NIL && ((Piece *) linitial(shard->referenced))->refused_at <
										   shard->work->ledger->record->counts.rows;
}

static bool
is_finished(const ShardPass *shard)
{
	return shard->pieces == NIL && !shard->unread && shard->retries == NIL &&
		   !retry_may_help(shard);
}

/*
 * Retry a referenced piece, if there is room for it.  Each round goes through the pieces in the
 * reverse order of the round before, so a chain whose newer rows reference its older ones needs
 * only one round.
 */
static void
retry_piece(ShardPass *shard, const ShardBatch *batch)
{
	MemoryContext step;

	if (shard->retries == NIL)
	{
		shard->retries = shard->referenced;
		shard->referenced = NIL;
	}
	if (!has_room(shard->work, batch, &((Piece *) llast(shard->retries))->unit))
		return;
	MemoryContextReset(shard->context);
	step = MemoryContextSwitchTo(shard->context);
	shard->pieces = list_make1(llast(shard->retries));
	shard->retries = list_delete_last(shard->retries);
	MemoryContextSwitchTo(step);
}

/*
 * The next piece to attempt.  NULL if no piece both fits into the batch and is on a server that
 * this batch may change.
 */
static Piece *
next_piece(ShardPass *shard, const ShardBatch *batch)
{
	ListCell *cell;

	if (shard->pieces == NIL && shard->unread)
		read_pieces(shard, batch);
	else if (shard->pieces == NIL && !is_finished(shard))
		retry_piece(shard, batch);
	foreach(cell, shard->pieces)
	{
		if (piece_may_write(&shard->piece_context, ((Piece *) lfirst(cell))->server))
			return lfirst(cell);
	}
	return NULL;
}

/* Replace a piece of rows by its parts, which come next. */
static void
split(ShardPass *shard, Piece *whole)
{
	MemoryContext step = MemoryContextSwitchTo(shard->context);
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
			*part = (Piece){
				.unit = whole->unit, .key = whole->key, .server = whole->server, .retried = true};
			part->unit.rows = 0;
			part->unit.time = tie->time;
			parts = lappend(parts, part);
		}
		part = llast(parts);
		part->ties = lappend(part->ties, tie);
		part->unit.rows += tie->rows;
	}
	shard->pieces = list_concat(parts, list_delete_ptr(shard->pieces, whole));
	MemoryContextSwitchTo(step);
}

/*
 * Note that a partition is gone from some of its servers.  The next batch goes on with the others.
 */
static void
accept_part(ShardPass *shard, Piece *piece)
{
	MemoryContext step = MemoryContextSwitchTo(shard->context);

	piece->served = list_concat_copy(piece->served, shard->piece_context.written);
	piece->taken += piece->changed;
	piece->retried = false;
	MemoryContextSwitchTo(step);
}

static void
accept_rest(ShardPass *shard, Piece *piece)
{
	if (piece->ties != NIL)
	{
		int64 missing = Max(piece->unit.rows - piece->found, 0);

		skip_rows(shard->work, piece, REASON_HOLD, Min(piece->held, missing));
		skip_rows(shard->work, piece, REASON_CHANGED, missing - piece->held);
	}
	shard->pieces = list_delete_ptr(shard->pieces, piece);
}

/*
 * Account for an attempt that found no reason to keep the piece.  False if the piece needs another
 * batch.
 */
static bool
accept_piece(ShardPass *shard, ShardBatch *batch, Piece *piece)
{
	if (piece->extent == EXTENT_POSTPONED)
		return false;
	if (piece->extent == EXTENT_REHEARSED)
	{
		piece->rehearsed = true;
		return true;
	}
	batch->rows += piece->changed;
	shard->conflicts = 0;
	if (piece->extent == EXTENT_PART)
		accept_part(shard, piece);
	else
		accept_rest(shard, piece);
	return piece->extent == EXTENT_REST;
}

/*
 * Handle a piece that could not be taken: split it, try it again, or let it stay.  "error" is NULL
 * if its verdict did not come from an error.
 */
static void
reject_piece(ShardPass *shard, Piece *piece, ErrorData *error)
{
	Work *work = shard->work;

	if (list_length(piece->ties) > 1 && (error != NULL || piece->verdict == REASON_REFUSED))
	{
		split(shard, piece);
		return;
	}

	/* A new transaction brings a new remote snapshot. */
	if (error != NULL && error->sqlerrcode == ERRCODE_T_R_SERIALIZATION_FAILURE && work->batched &&
		!piece->retried)
	{
		piece->retried = true;
		return;
	}
	if (error != NULL)
	{
		remote_name_raisers(work, shard->piece_context.effects, error);
		refusal_record(work, piece->verdict, error);
	}
	if (piece->verdict == REASON_REFERENCED)
		defer_piece(shard, piece);
	else
		skip_piece(work, piece, piece->verdict);
	shard->pieces = list_delete_ptr(shard->pieces, piece);
}

/* Deal with one of the begun pieces.  False when the batch should end. */
static bool
take_piece(ShardPass *shard, ShardBatch *batch, Piece *piece)
{
	TimestampTz start = GetCurrentTimestamp();
	ErrorData *error = NULL;

	if (piece->unit.dataset != batch->dataset)
		batch->keepers_exist = piece_keepers_exist(&shard->piece_context, piece->unit.dataset);
	batch->dataset = piece->unit.dataset;
	if (batch->keepers_exist)
		error = piece_attempt(&shard->piece_context, piece);
	else
		piece->verdict = REASON_KEEP_LAST;
	if (error != NULL)
		piece->verdict = refusal_reason(shard->work->rule, error);
	if (piece->verdict == REASON_NONE)
		return accept_piece(shard, batch, piece);

	reject_piece(shard, piece, error);
	if (piece->verdict != REASON_LOCKED)
		return true;
	shard->conflicts++;
	batch->waited = GetCurrentTimestamp() - start;
	return false;
}

static bool
give_way(ShardPass *shard, const char *why)
{
	ledger_give_way(shard->work->ledger, why);
	shard_abandon(shard);
	return false;
}

/*
 * Note in the pass's method if it has changed several servers in one transaction.  Only a pass that
 * runs in its caller's transaction does that.
 */
static void
note_shared_commit(ShardPass *shard)
{
	ListCell *cell;

	foreach(cell, shard->work->batched ? NIL : shard->piece_context.written)
	{
		if (!OidIsValid(shard->first_written))
			shard->first_written = lfirst_oid(cell);
		if (shard->first_written != lfirst_oid(cell))
			ledger_note_method(shard->work->ledger,
							   "several shards share the caller's commit, which is not atomic");
	}
}

/* Take pieces until the batch is full or must end.  Returns how many were attempted. */
static int
run_batch(ShardPass *shard)
{
	ShardBatch batch = {0};
	TimestampTz start = GetCurrentTimestamp();
	Piece *piece;
	int attempts = 0;

	while (attempts < MAX_PIECES && batch.rows < shard->work->budget &&
		   (piece = next_piece(shard, &batch)) != NULL)
	{
		attempts++;
		if (!take_piece(shard, &batch, piece))
			break;
	}
	ledger_spend(shard->work->ledger, start + batch.waited, batch.rows);
	return attempts;
}

/* One batch, after remote_reach().  False when the pass has nothing more to do. */
bool
shard_step(ShardPass *shard)
{
	Work *work = shard->work;
	PieceContext *context = &shard->piece_context;
	int attempts;

	if (context->effects == NIL || remote_cascades_outdated(context->effects))
		read_effects(shard);
	remote_cascades_lock(context->effects);
	context->holds = holds_in_force();
	context->written = NIL;
	remote_cascades_check(context->effects, context->holds);
	attempts = run_batch(shard);
	note_shared_commit(shard);

	if (is_finished(shard))
	{
		shard_abandon(shard);
		return false;
	}
	if (attempts == 0)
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

/* The pass ends: count the pieces that are still referenced, and note how overdue the rest is. */
void
shard_abandon(ShardPass *shard)
{
	Tally rest = {0};
	ListCell *cell;

	foreach(cell, list_concat_copy(shard->referenced, shard->retries))
		skip_piece(shard->work, lfirst(cell), REASON_REFERENCED);
	shard->referenced = shard->retries = NIL;
	work_note_widened_holds(shard->work);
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
