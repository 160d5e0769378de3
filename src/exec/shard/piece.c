/*
 * Judging and changing one piece of a table that has rows on other servers.
 *
 * A piece is named by values, never by the places of its rows.  It is read again, then each heap
 * that has rows of it gets one statement with the whole rule as its condition.  postgres_fdw does
 * both under one remote snapshot, so a row that is written in between fails the statement.
 *
 * postgres_fdw commits its servers one after the other, and one that refuses cannot undo those
 * before it.  So a batch that commits writes to one foreign server only.  A partition that spans
 * several is rehearsed on all of them, then judged and taken once for each.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/sqltext.h"
#include "exec/rejudge.h"
#include "exec/shard/piece.h"
#include "exec/shard/remote_change.h"
#include "exec/shard/remote_query.h"
#include "exec/shard/remote_sql.h"
#include "plan/exports.h"
#include "plan/rule_archive.h"
#include "plan/rule_sql.h"

/* Changing rows may take this many times as long as reading them, and this long for each. */
#define WRITE_FACTOR 4
#define ROW_MICROSECONDS 100

/* The columns of a look, which has a row for each heap. */
enum
{
	LOOK_HEAP,
	LOOK_ROWS,
	LOOK_PENDING,
	LOOK_HELD,
	LOOK_FLAGS,
	LOOK_REFRESHED,
	LOOK_TIMES,
	LOOK_TARGET,
	LOOK_DIGEST
};

typedef struct Change
{
	PieceContext *context;
	Piece *piece;
	char *selection; /* a condition on "t" for the piece's rows */
	Rows *heaps;	 /* the look */
	int64 reading;	 /* the microseconds that it took */
	char *target;	 /* an archive's new key */
	List *servers;	 /* those to change, with InvalidOid for this one */
	int64 digest;	 /* of their rows */
	bool keep;
} Change;

static char *
scope_sql(const Rule *rule)
{
	return sql_and(rule->only_where != NULL ? remote_expression_sql(rule, rule->only_where) : NULL,
				   rule->terms.supersede);
}

/*
 * After planned rows were not found: fail if the foreign table rounds the values that its server
 * holds, since no pass would ever find those rows.  Otherwise they have just changed.  This is
 * checked once for a plan.
 */
static void
check_values_match(PieceContext *context, const char *condition)
{
	const Rule *rule = context->work->rule;

	if (context->values_match)
		return;
	if (statement_int(
			NULL, psprintf("SELECT (SELECT count(*) FROM %s WHERE %s) - (SELECT count(*) FROM %s)",
						   rule_sql_fetched_rows(rule, scope_sql(rule)), condition,
						   rule_sql_fetched_rows(rule, sql_and(condition, scope_sql(rule))))) > 0)
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("the server of %s does not find its rows by the times or keys that it has sent",
				   rule->table),
			errhint("Give the foreign table's columns the types that they have on its server."));
	context->values_match = true;
}

/* The rows that a keeper of the plan stands for. */
static char *
keeper_sql(const Rule *rule, const TupleTableSlot *keeper)
{
	const OrderKey *order = rule->partition == NIL ? linitial(rule->order) : NULL;

	if (order == NULL)
		return units_constant_key_sql(rule->keys, keeper, UNIT_KEYS);
	return sql_and(
		sql_and(units_constant_key_sql(rule->dataset, keeper, UNIT_KEYS), rule_sql_ranked(rule)),
		psprintf("%s >= %s", order->sql,
				 sql_literal(keeper->tts_values[UNIT_KEYS + list_length(rule->dataset)],
							 order->column->type)));
}

/*
 * Do at least "count" rows meet the condition?  From a single foreign table, only one is fetched.
 */
static bool
has_rows(const Rule *rule, const char *condition, int64 count)
{
	char *sql = psprintf("SELECT FROM %s t WHERE %s OFFSET " INT64_FORMAT " LIMIT 1", rule->table,
						 sql_and(condition, scope_sql(rule)), count - 1);

	return statement_run(NULL, sql, NULL, NULL) > 0;
}

/*
 * Does the dataset still have the units that keep_last counted?  The keepers are in order of
 * dataset, and the store is read on from where the last call left it.
 */
bool
piece_keepers_exist(PieceContext *context, int64 dataset)
{
	const Rule *rule = context->work->rule;
	Store *keepers = context->plan->keepers;
	bool more = !TTS_EMPTY(keepers->row) &&
				DatumGetInt64(keepers->row->tts_values[UNIT_DATASET]) <= dataset;

	if (!more)
	{
		store_rewind(keepers);
		more = store_next(keepers);
	}
	for (; more; more = store_next(keepers))
	{
		Unit keeper;
		int64 wanted;

		units_read(keepers->row, &keeper);
		if (keeper.dataset > dataset)
			break;
		wanted = rule->partition == NIL ? keeper.rows : 1;
		if (keeper.dataset == dataset && !has_rows(rule, keeper_sql(rule, keepers->row), wanted))
		{
			check_values_match(context, keeper_sql(rule, keepers->row));
			ExecClearTuple(keepers->row);
			return false;
		}
	}
	return true;
}

/* What expire_if must say of the piece's rows, or NULL.  Age takes a row whatever it says. */
static char *
condition_sql(const Rule *rule, const Piece *piece)
{
	char *met = rule->expire_if != NULL ? remote_expression_sql(rule, rule->expire_if) : NULL;

	if (met == NULL || piece->unit.reason == REASON_EXPIRE_IF)
		return met;
	if (rule->partition == NIL && piece->unit.reason == REASON_MAX_TOTAL_ROWS)
		return psprintf("(NOT %s OR %s IS NULL)", met, met);
	return NULL;
}

/* A condition that the row has the time value of one of the piece's ties. */
static char *
ties_sql(const Rule *rule, const Piece *piece)
{
	List *values = NIL;
	char *is_null = NULL;
	ListCell *cell;

	if (rule->time == NULL)
		return NULL;
	foreach(cell, piece->ties)
	{
		if (strcmp(((Tie *) lfirst(cell))->value, TIE_NULL) != 0)
			values = lappend(values, ((Tie *) lfirst(cell))->value);
		else
			is_null = psprintf("%s IS NULL", remote_expression_sql(rule, rule->time));
	}
	if (values == NIL)
		return is_null;
	return sql_or(remote_time_in_sql(rule, psprintf("ARRAY[%s]", strings_join(values, ", "))),
				  is_null);
}

static char *
selection_sql(const Rule *rule, const Piece *piece)
{
	if (rule->partition != NIL)
		return piece->key;
	return sql_and(sql_and(piece->key, ties_sql(rule, piece)), condition_sql(rule, piece));
}

/* Can the partition grow newer while its key stays the same? */
static bool
has_own_time(const Rule *rule, const Piece *piece)
{
	return rule->partition != NIL && piece->unit.dated && !rule_goes_by_condition(rule) &&
		   !expression_reads_only(rule->time, rule->keys);
}

/*
 * Read the piece as it is now, with a result row for each heap.  OFFSET keeps the aggregates on
 * this server, under the policy's settings.
 */
static Rows *
look(const Rule *rule, const Piece *piece, const char *selection)
{
	const char *unmet = piece->unit.reason == REASON_EXPIRE_IF ? rule_sql_unmet(rule) : NULL;
	const char *flags =
		sql_or_else(rule_sql_flag(rule_sql_keep_flags(rule), unmet, FLAG_UNMET), "0");
	const char *pending = sql_or_else(remote_pending_sql(rule), "true");
	const char *goes = psprintf("CASE WHEN %s = 0 THEN %s END", flags, pending);
	const char *held =
		psprintf("(%s) & %d = %d AND %s", flags, FLAG_KEPT | FLAG_HELD, FLAG_HELD, pending);
	const char *refreshed = "false";
	const char *times = "NULL";
	const char *target = "NULL";

	if (has_own_time(rule, piece))
	{
		refreshed = psprintf("bool_or((%s <= %s) IS NOT TRUE)", rule_sql_time(rule),
							 sql_time(piece->unit.time));
		times = psprintf(rule_sql_time_is_ordered(rule) ? "max(%s)" : "array_agg(DISTINCT %s)",
						 rule->time->sql);
	}
	if (rule_archives_keys(rule))
		target = psprintf("min(%s::text) FILTER (WHERE %s)", rule_target_key_sql(rule), goes);
	return statement_rows(
		NULL, psprintf("SELECT t.tableoid, count(*) FILTER (WHERE %s), count(*) FILTER (WHERE %s), "
					   "count(*) FILTER (WHERE %s), %s, %s, %s::text, %s::text, sum(%s) "
					   "FROM %s GROUP BY 1 ORDER BY 1",
					   goes, pending, held, rule_sql_merge_flags(flags), refreshed, times, target,
					   exports_digest_sql(rule),
					   rule_sql_fetched_rows(rule, sql_and(selection, scope_sql(rule)))));
}

static Oid
server_at(const Change *change, int place)
{
	return remote_server_of(rows_oid(change->heaps, place, LOOK_HEAP));
}

/* Is this heap of the look one that the piece has yet to take rows from? */
static bool
is_ahead(const Change *change, int place)
{
	const Piece *piece = change->piece;

	return piece->ties != NIL ? server_at(change, place) == piece->server
							  : !list_member_oid(piece->served, server_at(change, place));
}

/* Is this heap of the look in a leaf that an event trigger keeps?  Its rows were counted then. */
static bool
is_refused(const Change *change, int place)
{
	return list_member_oid(change->context->work->refused.heaps,
						   rows_oid(change->heaps, place, LOOK_HEAP));
}

/* Has a server that is done with the partition been given more rows of it? */
static bool
is_refilled(const Change *change)
{
	for (int i = 0; i < change->heaps->count && !change->context->work->rule->repeats; i++)
	{
		if (!is_ahead(change, i) && rows_int(change->heaps, i, LOOK_PENDING) > 0)
			return true;
	}
	return false;
}

/* The digest of the rows that the piece has yet to take, or only of those it is "changing" now. */
static int64
digest_of(const Change *change, bool changing)
{
	int64 digest = 0;

	for (int i = 0; i < change->heaps->count; i++)
	{
		if (is_ahead(change, i) &&
			(!changing || list_member_oid(change->servers, server_at(change, i))))
			digest += rows_int(change->heaps, i, LOOK_DIGEST);
	}
	return digest;
}

/* Combine two sets of flags, as rule_sql_merge_flags() does in SQL. */
static int64
merge_flags(int64 a, int64 b)
{
	return ((a | b) & ((1 << FLAG_BITS) - 1)) | Max(a, b);
}

/* Count what the look has found of the piece, and note on which servers.  Returns its flags. */
static int64
add_up(Change *change, bool *refreshed)
{
	const Rows *heaps = change->heaps;
	int64 flags = 0;

	for (int i = 0; i < heaps->count; i++)
	{
		if (!is_ahead(change, i))
			continue;
		change->piece->found += rows_int(heaps, i, LOOK_ROWS);
		change->piece->held += rows_int(heaps, i, LOOK_HELD);
		flags = merge_flags(flags, rows_int(heaps, i, LOOK_FLAGS));
		*refreshed |= rows_bool(heaps, i, LOOK_REFRESHED);
		if (change->target == NULL)
			change->target = rows_text(heaps, i, LOOK_TARGET);
		if (rows_int(heaps, i, LOOK_ROWS) > 0 && !is_refused(change, i))
			change->servers = list_append_unique_oid(change->servers, server_at(change, i));
	}
	return flags;
}

/*
 * The verdict on a piece of rows.  Its statement leaves out kept and held rows by itself, so only a
 * changed override keeps the whole piece.
 */
static Reason
judge_rows(Work *work, const Piece *piece, int64 flags)
{
	if ((flags & FLAG_OVERRIDDEN) != 0)
	{
		/* A plan that was made without overrides mixes the datasets.  The next one will not. */
		if (piece->found > 0)
			ledger_give_way(work->ledger, "an override was set during the pass");
		return REASON_CHANGED;
	}

	/* This names the hold. */
	if (piece->held > 0)
		(void) rejudge_flags(work, flags & ~FLAG_KEPT);
	return REASON_NONE;
}

/*
 * Why the piece stays, or REASON_NONE.  Rows are judged one by one; a partition stays if any row
 * does.
 */
static Reason
judge(Change *change)
{
	Work *work = change->context->work;
	const Piece *piece = change->piece;
	Pending recorded = {.unit = piece->unit,
						.digest = piece->taken_digest + digest_of(change, false)};
	bool refreshed = false;
	int64 flags = add_up(change, &refreshed);

	/* The extra rows may be ones that this pass has archived. */
	if (work->rule->repeats && piece->taken + piece->found > piece->unit.rows)
		return REASON_CHANGED;
	if (work->rule->partition == NIL)
		return judge_rows(work, piece, flags);
	if (refreshed || is_refilled(change) ||
		(piece->found == 0 && piece->unit.rows > 0 && flags == 0) ||
		(piece->unit.rows == 0 && change->heaps->count > 0))
		return REASON_CHANGED;
	if (flags != 0)
		return rejudge_flags(work, flags);
	rejudge(work, change->context->plan, list_make1(&recorded));
	return reason_is_due(recorded.unit.reason) ? REASON_NONE : recorded.unit.reason;
}

/* May the current step change rows of this server, given those that it has changed? */
bool
piece_may_write(const PieceContext *context, Oid server)
{
	return !context->work->batched || !OidIsValid(server) || context->written == NIL ||
		   list_member_oid(context->written, server);
}

/* Narrow the servers to those that this attempt changes.  Local rows go with the last server's. */
static Extent
choose_servers(Change *change)
{
	const PieceContext *context = change->context;
	List *foreign = list_delete_oid(list_copy(change->servers), InvalidOid);
	Oid next;

	if (!context->work->batched || foreign == NIL)
		return EXTENT_REST;
	next = linitial_oid(context->written != NIL ? context->written : foreign);
	if (!list_member_oid(foreign, next))
		return EXTENT_POSTPONED;
	if (list_length(foreign) == 1)
		return EXTENT_REST;
	if (!change->piece->rehearsed)
		return EXTENT_REHEARSED;
	change->servers = list_make1_oid(next);
	return EXTENT_PART;
}

/*
 * A condition that the row is dated, and is no newer than the partition's rows that were just
 * judged.  NULL if the key gives the time.
 */
static char *
not_refreshed_sql(const Rule *rule, const Piece *piece, const char *times)
{
	if (!has_own_time(rule, piece))
		return NULL;
	if (!rule_sql_time_is_ordered(rule))
		return remote_time_in_sql(rule, quote_literal_cstr(times));
	return sql_and(psprintf("%s <= %s::%s", remote_expression_sql(rule, rule->time),
							quote_literal_cstr(times), sql_type(rule->time_format->type, -1)),
				   rule_sql_value_is_dated(rule, remote_expression_sql(rule, rule->time)));
}

static LedgerEntry
entry_for(const Change *change, int64 rows)
{
	const Piece *piece = change->piece;
	const Rule *rule = change->context->work->rule;

	return (LedgerEntry){
		.path = PATH_SHARD,
		.table = graph_root(rule->graph),
		.rows = rows,
		.reason = piece->unit.reason,
		.unit = rule->partition != NIL ? change->context->unit_base + piece->unit.number : 0,
		.key = piece->audit_key};
}

/*
 * Enter the piece in the ledger.  The parts of a partition add up to one audit row, and the last
 * part counts the partition.
 */
static void
record(const Change *change)
{
	const Piece *piece = change->piece;
	const Rule *rule = change->context->work->rule;
	LedgerEntry entry = entry_for(change, piece->changed);

	entry.target = change->target;
	entry.completes = rule->partition != NIL && piece->extent == EXTENT_REST;
	entry.ended_run = entry.completes && rule_ends_runs(rule) ? piece->unit.run : 0;
	if (entry.rows > 0 || entry.completes)
		ledger_record(change->context->work->ledger, &entry);
}

/*
 * Change the piece's rows on one server.  False unless exactly the rows that were judged have gone;
 * the caller must then undo it.
 */
static bool
change_server(const Change *change, Oid server)
{
	const PieceContext *context = change->context;
	const Rows *heaps = change->heaps;
	LedgerEntry entry = entry_for(change, 0);
	ServerChange target = {.work = context->work,
						   .holds = context->holds,
						   .effects = remote_effects_on(context->effects, server)};

	remote_change_begin(&target, !list_member_oid(context->written, server));
	for (int i = 0; i < heaps->count; i++)
	{
		int64 rows = rows_int(heaps, i, LOOK_ROWS);
		char *condition;

		if (rows == 0 || server_at(change, i) != server || is_refused(change, i))
			continue;
		condition = sql_and(change->selection, not_refreshed_sql(context->work->rule, change->piece,
																 rows_text(heaps, i, LOOK_TIMES)));
		if (context->work->rule->partition != NIL)
			condition = sql_and(condition, condition_sql(context->work->rule, change->piece));
		if (!remote_change_heap(&target, rows_oid(heaps, i, LOOK_HEAP), condition, rows,
								change->reading * WRITE_FACTOR + rows * ROW_MICROSECONDS))
			return false;
		change->piece->changed += rows;
	}
	remote_change_end(&target, &entry);
	return true;
}

static void
run(void *arg)
{
	Change *change = arg;
	const Rule *rule = change->context->work->rule;
	Piece *piece = change->piece;
	TimestampTz start = GetCurrentTimestamp();
	ListCell *cell;

	change->selection = selection_sql(rule, piece);
	change->heaps = look(rule, piece, change->selection);
	change->reading = GetCurrentTimestamp() - start;
	piece->verdict = judge(change);
	if (piece->taken + piece->found < piece->unit.rows)
		check_values_match(change->context, change->selection);
	if (piece->verdict != REASON_NONE)
		return;
	piece->extent = choose_servers(change);
	if (piece->extent == EXTENT_POSTPONED)
		return;
	foreach(cell, change->servers)
	{
		if (!change_server(change, lfirst_oid(cell)))
		{
			piece->verdict = REASON_REFUSED;
			return;
		}
	}
	change->keep = piece->extent != EXTENT_REHEARSED;
	change->digest = digest_of(change, true);
	if (change->keep)
		record(change);
}

/*
 * Judge the piece again, and change its rows.  Nothing has changed if this returns an error, or
 * gives the piece a verdict.  Otherwise its "extent" says how much was taken.
 *
 * The servers that it has changed are added to context->written, in the current memory context.
 */
ErrorData *
piece_attempt(PieceContext *context, Piece *piece)
{
	Change change = {.context = context, .piece = piece};
	ErrorData *error;

	piece->found = piece->held = piece->changed = 0;
	error = ledger_attempt(context->work->ledger, run, &change, &change.keep);
	if (error == NULL && change.keep)
	{
		piece->taken_digest += change.digest;
		context->written =
			list_concat_unique_oid(context->written, list_delete_oid(change.servers, InvalidOid));
	}
	Assert(!context->work->batched || list_length(context->written) <= 1);
	return error;
}
