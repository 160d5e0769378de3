/*
 * Judging and changing one piece of a table that has rows on other servers.
 *
 * A piece is named by values, never by the places of its rows.  It is read again, then each heap
 * that has rows of it gets one statement with the whole rule as its condition.  postgres_fdw does
 * both under one remote snapshot, so a row that is written in between fails the statement.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "action/archive.h"
#include "base/attempt.h"
#include "base/sqltext.h"
#include "exec/rejudge.h"
#include "exec/shard/piece.h"
#include "exec/shard/remote_sql.h"
#include "exec/shard/remote_wait.h"
#include "exec/shard/rule_check.h"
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
	LOOK_FLAGS,
	LOOK_REFRESHED,
	LOOK_TIMES,
	LOOK_TARGET
};

typedef struct Change
{
	PieceContext *context;
	Piece *piece;
	bool keep;
} Change;

static char *
scope_sql(const Rule *rule)
{
	return sql_and(rule->only_where != NULL ? remote_expression_sql(rule, rule->only_where) : NULL,
				   rule->terms.supersede);
}

/*
 * Rows that were planned are not found.  Either they have changed, or the foreign table rounds what
 * its server holds, and then no pass would ever find them.  That is looked into once.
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
	char *undated = rule_sql_undated(rule);

	if (order == NULL)
		return remote_key_sql(rule->keys, keeper);
	return sql_and(sql_and(remote_key_sql(rule->dataset, keeper), psprintf("NOT %s", undated)),
				   psprintf("%s >= %s", order->sql,
							sql_literal(keeper->tts_values[UNIT_KEYS + list_length(rule->dataset)],
										order->column->type)));
}

/* For a single foreign table, only the last of them is fetched. */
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

static char *
selection_sql(const Rule *rule, const Piece *piece)
{
	List *values = NIL;
	ListCell *cell;

	if (rule->partition != NIL)
		return piece->key;
	foreach(cell, piece->ties)
		values = lappend(values, ((Tie *) lfirst(cell))->value);
	return sql_and(piece->key,
				   remote_time_in_sql(rule, psprintf("ARRAY[%s]", strings_join(values, ", "))));
}

/* Can a partition grow newer while its key stays the same? */
static bool
has_own_time(const Rule *rule)
{
	return rule->partition != NIL && !expression_reads_only(rule->time, rule->keys);
}

/* The piece as it is now.  OFFSET keeps the aggregates here, under the policy's settings. */
static Rows *
look(const Rule *rule, const Piece *piece, const char *selection)
{
	const char *flags = sql_or_else(rule_sql_keep_flags(rule), "0");
	const char *goes = psprintf("CASE WHEN %s = 0 THEN %s END", flags,
								sql_or_else(remote_pending_sql(rule), "true"));
	const char *refreshed = "false";
	const char *times = "NULL";
	const char *target = "NULL";

	if (has_own_time(rule))
	{
		refreshed = psprintf("bool_or((%s <= %s) IS NOT TRUE)", rule_sql_time(rule),
							 sql_time(piece->unit.time));
		times = psprintf(rule_sql_time_is_ordered(rule) ? "max(%s)" : "array_agg(DISTINCT %s)",
						 rule->time->sql);
	}
	if (rule_archives_keys(rule))
		target = psprintf("min(%s::text) FILTER (WHERE %s)", rule_target_key_sql(rule), goes);
	return statement_rows(
		NULL, psprintf("SELECT t.tableoid, count(*) FILTER (WHERE %s), bit_or(%s), %s, %s::text, "
					   "%s::text FROM %s GROUP BY 1 ORDER BY 1",
					   goes, flags, refreshed, times, target,
					   rule_sql_fetched_rows(rule, sql_and(selection, scope_sql(rule)))));
}

/* Rows are judged one by one, by the statement's condition; a partition stays if any row does. */
static Reason
judge(const Rule *rule, Piece *piece, const Rows *heaps)
{
	bool refreshed = false;
	int64 flags = 0;

	for (int i = 0; i < heaps->count; i++)
	{
		piece->found += rows_int(heaps, i, LOOK_ROWS);
		flags |= rows_int(heaps, i, LOOK_FLAGS);
		refreshed |= rows_bool(heaps, i, LOOK_REFRESHED);
		if (piece->target == NULL)
			piece->target = rows_text(heaps, i, LOOK_TARGET);
	}

	/* The extra rows may be ones that this pass has archived. */
	if (rule->repeats && piece->found > piece->unit.rows)
		return REASON_CHANGED;
	if (rule->partition == NIL)
		return REASON_NONE;
	if (refreshed || (piece->found == 0 && piece->unit.rows > 0 && flags == 0) ||
		(piece->unit.rows == 0 && heaps->count > 0))
		return REASON_CHANGED;
	if (flags != 0)
		return (flags & FLAG_KEPT) != 0 ? REASON_KEEP_IF : REASON_HOLD;
	return REASON_NONE;
}

/* No row of the partition is newer than those that were just judged. */
static char *
not_refreshed_sql(const Rule *rule, const char *times)
{
	if (!has_own_time(rule))
		return NULL;
	if (!rule_sql_time_is_ordered(rule))
		return remote_time_in_sql(rule, quote_literal_cstr(times));
	return psprintf("%s <= %s::%s", remote_expression_sql(rule, rule->time),
					quote_literal_cstr(times), sql_type(rule->time_format->type, -1));
}

static int64
change_heap(const Change *change, Oid heap, char *condition, int64 microseconds)
{
	const Rule *rule = change->context->work->rule;
	Statement *statement = statement_create();
	char *sql;
	ListCell *cell;

	foreach(cell, remote_guards(rule, change->context->holds, heap))
		condition = sql_and(condition, ((Guard *) lfirst(cell))->sql);
	sql = remote_change_sql(heap, archive_set_list(rule, remote_expression_sql),
							sql_and(condition, rule->terms.supersede));
	if (get_rel_relkind(heap) != RELKIND_FOREIGN_TABLE)
		return (int64) statement_run(statement, sql, NULL, NULL);
	statement->check_plan = remote_require_direct;
	return remote_run(statement, sql, microseconds);
}

static void
record(const PieceContext *context, const Piece *piece)
{
	const Rule *rule = context->work->rule;
	LedgerEntry entry = {.path = PATH_SHARD,
						 .table = graph_root(rule->graph),
						 .rows = piece->changed,
						 .reason = piece->unit.reason};

	if (rule->partition != NIL)
	{
		entry.unit = context->unit_base + piece->unit.number;
		entry.key = piece->audit_key;
		entry.target = piece->target;
		entry.completes = true;
		entry.ended_run = rule_ends_runs(rule) ? piece->unit.run : 0;
	}
	if (entry.rows > 0 || entry.completes)
		ledger_record(context->work->ledger, &entry);
}

static void
run(void *arg)
{
	Change *change = arg;
	const Rule *rule = change->context->work->rule;
	Piece *piece = change->piece;
	char *selection = selection_sql(rule, piece);
	TimestampTz start = GetCurrentTimestamp();
	Rows *heaps = look(rule, piece, selection);
	int64 reading = GetCurrentTimestamp() - start;
	Pending recorded = {.unit = piece->unit};

	piece->verdict = judge(rule, piece, heaps);
	if (piece->found < piece->unit.rows)
		check_values_match(change->context, selection);
	if (rule->partition != NIL && piece->verdict == REASON_NONE)
	{
		rejudge(change->context->work, change->context->plan, true, list_make1(&recorded));
		if (!reason_is_due(recorded.unit.reason))
			piece->verdict = recorded.unit.reason;
	}
	for (int i = 0; i < heaps->count && piece->verdict == REASON_NONE; i++)
	{
		Oid heap = rows_oid(heaps, i, LOOK_HEAP);
		int64 rows = rows_int(heaps, i, LOOK_ROWS);
		int64 changed = 0;

		if (rows > 0)
			changed = change_heap(
				change, heap,
				sql_and(selection, not_refreshed_sql(rule, rows_text(heaps, i, LOOK_TIMES))),
				reading * WRITE_FACTOR + rows * ROW_MICROSECONDS);
		piece->changed += changed;

		/* A partition goes whole or not at all, and no statement takes what was not judged. */
		if (changed > rows || (changed < rows && rule->partition != NIL))
			piece->verdict = REASON_REFUSED;
	}
	change->keep = piece->verdict == REASON_NONE;
	if (change->keep)
		record(change->context, piece);
}

/* Nothing of the piece has changed if this returns an error, or gives it a verdict. */
ErrorData *
piece_attempt(PieceContext *context, Piece *piece)
{
	Change change = {context, piece, false};

	piece->found = piece->changed = 0;
	piece->target = NULL;
	return ledger_attempt(context->work->ledger, run, &change, &change.keep);
}
