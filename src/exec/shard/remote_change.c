/*
 * Changing judged rows on one server, and finding out what that did.
 *
 * A server reports one count for a statement.  That leaves out what its foreign keys took, and a
 * rule or trigger there can make it count rows that are still in place.
 */
#include "postgres.h"

#include "foreign/foreign.h"

#include "action/archive.h"
#include "base/sqltext.h"
#include "exec/refusal.h"
#include "exec/shard/remote_change.h"
#include "exec/shard/remote_query.h"
#include "exec/shard/remote_sql.h"
#include "exec/shard/remote_wait.h"
#include "exec/shard/rule_check.h"

/*
 * Prepare the server for a piece's statements.  "first" says that the step has kept no change there
 * yet.
 */
void
remote_change_begin(ServerChange *change, bool first)
{
	const RemoteEffects *effects = change->effects;

	if (effects != NULL && first)
		remote_commit_durably(effects->heap);
	if (effects != NULL && effects->targets != NIL)
		change->deleted_before = remote_count_deleted(effects);
}

static List *
triggers_of(const ServerChange *change)
{
	return change->effects != NULL ? change->effects->triggers : NIL;
}

/*
 * Must the rows be looked for after their statement?  An archive's trigger may adjust the new
 * values, and rows of an archive that repeats look the same afterwards.
 */
static bool
count_is_in_doubt(const ServerChange *change)
{
	const Rule *rule = change->work->rule;
	ListCell *cell;

	foreach(cell, rule->repeats ? NIL : triggers_of(change))
	{
		if (rule->assignments == NIL || ((RemoteTrigger *) lfirst(cell))->is_rule)
			return true;
	}
	return false;
}

static bool
has_row(Oid heap, const char *condition)
{
	char *sql =
		psprintf("SELECT FROM ONLY %s t%s LIMIT 1", sql_relation(heap), sql_where(condition));

	return statement_run(NULL, sql, NULL, NULL) > 0;
}

/* Name each trigger or rule that could have kept a row, since the server does not say which did. */
static void
name_culprits(const ServerChange *change)
{
	bool named = false;
	ListCell *cell;

	foreach(cell, triggers_of(change))
	{
		const RemoteTrigger *trigger = lfirst(cell);

		if (trigger->may_skip)
			ledger_name_cause(change->work->ledger, REASON_REFUSED, trigger->label);
		named |= trigger->may_skip;
	}
	if (!named)
		ledger_note(change->work->ledger, "rows changed during the batch, or a trigger kept them");
}

static int64
run_change(const Rule *rule, Oid heap, const char *condition, int64 microseconds)
{
	Statement *statement = statement_create();
	char *sql = remote_change_sql(heap, archive_set_list(rule, remote_expression_sql), condition);

	if (!OidIsValid(remote_server_of(heap)))
		return (int64) statement_run(statement, sql, NULL, NULL);
	statement->check_plan = remote_require_direct;
	return remote_run(statement, sql, microseconds);
}

/*
 * Change the heap's rows that meet the condition and the rule, which should take no more than
 * "microseconds".  False unless exactly "rows" have gone; the caller must then undo it.
 */
bool
remote_change_heap(ServerChange *change, Oid heap, char *condition, int64 rows, int64 microseconds)
{
	const Rule *rule = change->work->rule;
	ListCell *cell;

	change->microseconds += microseconds;
	foreach(cell, remote_guards(rule, change->holds, heap))
		condition = sql_and(condition, ((Guard *) lfirst(cell))->sql);
	condition = sql_and(condition, rule->terms.supersede);
	if (run_change(rule, heap, condition, microseconds) == rows &&
		!(count_is_in_doubt(change) && has_row(heap, condition)))
		return true;
	if (change->effects != NULL)
		name_culprits(change);
	else
		refusal_record_skip(change->work, graph_root(rule->graph));
	return false;
}

/*
 * Check the server's deferred constraints now, where a refusal only keeps the piece.  A server that
 * refused its commit would fail every pass, and could not undo the commits of other servers.
 */
static void
check_deferred(const ServerChange *change)
{
	const RemoteEffects *effects = change->effects;

	if (effects == NULL || effects->deferred == NULL)
		return;
	remote_command(effects->heap, psprintf("SET CONSTRAINTS %s IMMEDIATE", effects->deferred),
				   change->microseconds);
	remote_command(effects->heap, psprintf("SET CONSTRAINTS %s DEFERRED", effects->deferred),
				   change->microseconds);
}

static void
record_cascades(const ServerChange *change, const LedgerEntry *unit)
{
	Ledger *ledger = change->work->ledger;
	LedgerEntry entry = *unit;
	Rows *deleted;

	if (change->deleted_before == NULL)
		return;
	if (rows_null(change->deleted_before, 0, 0))
	{
		ledger_note(ledger, psprintf("cascades on server \"%s\" are not audited, since its "
									 "track_counts is off",
									 GetForeignServer(change->effects->server)->servername));
		return;
	}
	deleted = remote_count_deleted(change->effects);
	entry.cascaded = true;
	for (int i = 0; i < deleted->count; i++)
	{
		entry.relation = ((CascadeTarget *) list_nth(change->effects->targets, i))->name;
		entry.rows = rows_int(deleted, i, 0) - rows_int(change->deleted_before, i, 0);
		if (entry.rows > 0)
			ledger_record(ledger, &entry);
	}
}

/* After the last statement.  What the server's keys have deleted is recorded under "unit". */
void
remote_change_end(const ServerChange *change, const LedgerEntry *unit)
{
	check_deferred(change);
	record_cascades(change, unit);
}

/* Name the triggers whose function is in the error's context.  "effects" is of RemoteEffects. */
void
remote_name_raisers(Work *work, const List *effects, const ErrorData *error)
{
	ListCell *server;
	ListCell *cell;

	foreach(server, error->context != NULL && !error_is_lock_conflict(error) ? effects : NIL)
	{
		foreach(cell, ((RemoteEffects *) lfirst(server))->triggers)
		{
			const RemoteTrigger *trigger = lfirst(cell);

			if (!trigger->is_rule && strstr(error->context, trigger->function) != NULL)
				ledger_name_cause(work->ledger, REASON_REFUSED, trigger->label);
		}
	}
}
