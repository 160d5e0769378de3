/*
 * Changing the rows of a batch that has been judged, and making sure that exactly those changed.
 *
 * A unit goes whole or not at all.  If any row stays, the batch gets a verdict on its unit, and the
 * caller undoes it.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/relation.h"
#include "base/role.h"
#include "base/sqltext.h"
#include "exec/batch/attempt.h"
#include "exec/batch/unlisted.h"
#include "exec/change.h"
#include "exec/refusal.h"
#include "exec/shard/remote_wait.h"
#include "plan/rule_archive.h"
#include "plan/rule_sql.h"

/* A unit may have any number of related rows, so memory holds only so many at a time. */
#define ROWS_AT_ONCE 50000

typedef struct Application
{
	Batch *batch;
	const Rule *rule;
	Change *change;
	int64 *listed; /* by Table.number: rows of the batch that triggers and keys have deleted */
	bool begun;	   /* a statement has run, and so may triggers */
} Application;

/* Gets some rows of a table, each tagged with its item. */
typedef void (*RowsStep)(Application *application, const Table *table, RowSet *rows);

/* Reduce the table's set to the rows of the items that are taken, with each row only once. */
static void
settle_set(const Batch *batch, const Table *table)
{
	Statement *statement = statement_create();
	Store **set = &batch->reach->sets[table->number];
	Store *all = *set;

	if (all == NULL || !table_is_reached_twice(table) || table->number == 0)
		return;
	*set = statement_store(
		statement,
		psprintf(
			"SELECT DISTINCT ON (heap, tid) * FROM %s WHERE unit < %d ORDER BY heap, tid, own DESC, unit",
			statement_source(statement, all), batch->taken));
	store_close(all);
}

/* Give "step" the rows that the pass takes itself, or else those that the server's keys take. */
static void
each_rows(Application *application, const Table *table, bool own, RowsStep step)
{
	const Batch *batch = application->batch;
	Store *set = table->number > 0 && !table->terminal && batch->reach != NULL
					 ? batch->reach->sets[table->number]
					 : NULL;
	RowSet rows = table->number == 0 && own ? batch_row_set(batch, batch->taken) : (RowSet){0};

	if (set != NULL)
		store_rewind(set);
	for (bool more = true; more && batch->outcome == BATCH_APPLIED; rows.count = 0)
	{
		while ((more = set != NULL) && rows.count < ROWS_AT_ONCE && (more = store_next(set)))
		{
			const Datum *values = set->row->tts_values;
			RowId row = row_id_read(values + RELATED_HEAP);

			if (DatumGetBool(values[RELATED_OWN]) == own &&
				DatumGetInt64(values[RELATED_UNIT]) < batch->taken)
				row_set_add(&rows, &row, (int32) DatumGetInt64(values[RELATED_UNIT]));
		}
		if (rows.count > 0)
			step(application, table, &rows);
	}
}

/*
 * Call each_rows() for every table.  Children come first, so that a parent's trigger that deletes
 * them by hand finds none.
 */
static void
each_table(Application *application, bool own, RowsStep step)
{
	const Graph *graph = application->rule->graph;

	for (int i = own ? graph->related_count : list_length(graph->tables) - 1; i >= 0; i--)
		each_rows(application, graph_table(graph, i), own, step);
}

/*
 * Pass the rows to change_list_rows().  An undeclared table is read as its owner, as by a key's
 * query.
 */
static void
list_rows(Application *application, const Table *table, RowSet *rows)
{
	Statement *statement = row_set_statement(NULL);
	RowsSql sql = row_set_sql(statement, rows, application->rule, table);
	bool other = table->related == NULL && relation_owner(table->relid) != GetUserId();
	RoleSwitch role;

	if (other)
		role_enter(&role, relation_owner(table->relid), NULL, NULL);
	change_list_rows(application->change, table, statement, &sql);
	if (other)
		role_leave(&role);
}

/* Give a verdict to each item that still has one of these rows.  False if none does. */
static bool
blame_survivors(Application *application, const Table *table, RowSet *rows)
{
	const Graph *graph = application->rule->graph;
	bool locked = change_lists_rows_first(graph);
	RowSet left;

	if (locked && !graph->updates)
		(void) row_set_follow_updates(rows);
	left = row_set_filter(rows, true);
	for (int i = 0; i < left.count; i++)
		batch_give_verdict(application->batch, left.rows[i].tag,
						   locked ? REASON_REFUSED : REASON_CHANGED);
	return left.count > 0;
}

static void
count_rows(Application *application, const Table *table, const RowSet *rows, bool own)
{
	for (int i = 0; i < rows->count; i++)
		change_count(application->change, table, rows->rows[i].tag, own, 1);
}

/* Fail if a trigger's update has made one of these rows held, or kept by keep_if. */
static void
check_still_free(const Rule *rule, const Table *table, RowSet *rows)
{
	char *kept = sql_or(table->held, table->number == 0 ? rule_sql_kept(rule) : NULL);
	Statement *statement = row_set_statement(rule);
	RowsSql sql = row_set_sql(statement, rows, rule, table);

	if (kept != NULL && statement_run(statement,
									  psprintf("SELECT FROM %s t WHERE %s AND %s LIMIT 1",
											   sql.table, sql.condition, kept),
									  NULL, NULL) > 0)
		ereport(
			ERROR, errcode(ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION),
			errmsg("a trigger of its related rows makes a row of %s held or kept", table->name));
}

/*
 * Replace the rows by their latest versions.  A BEFORE trigger may have updated them, say to count
 * a parent's children, and if their own unit's removal did that, they still go.
 *
 * If the batch has several units, another unit's removal may have done it.  Then this fails the
 * batch, asks for one unit at a time, and returns false.
 */
static bool
follow_updates(Application *application, const Table *table, RowSet *rows)
{
	const Graph *graph = application->rule->graph;
	Batch *batch = application->batch;

	if (!application->begun || !graph->side_effects || (graph->updates && table->number > 0) ||
		!row_set_follow_updates(rows))
		return true;
	if (batch->taken > batch_first_unit(batch))
	{
		batch->one_unit = true;
		batch->outcome = BATCH_FAILED;
		return false;
	}
	check_still_free(application->rule, table, rows);
	return true;
}

/*
 * Count the rows that another table's trigger has deleted already, and take them out.  Where a
 * table has leaves, such a row may only have moved to another, and then keeps its unit.
 */
static void
count_preempted(Application *application, const Table *table, RowSet *rows)
{
	RowSet gone;

	if (!application->begun || application->rule->graph->updates ||
		get_rel_relkind(table->relid) == RELKIND_PARTITIONED_TABLE ||
		!unlisted_may_be_gone(table->relid, 0))
		return;
	gone = row_set_filter(rows, false);
	count_rows(application, table, &gone, true);
	application->listed[table->number] += gone.count;
	*rows = row_set_filter(rows, true);
}

/* Apply the action to these rows, and give a verdict on the items whose rows did not all go. */
static void
take_rows(Application *application, const Table *table, RowSet *rows)
{
	const Rule *rule = application->rule;
	Batch *batch = application->batch;
	Statement *statement = row_set_statement(rule->graph->updates ? rule : NULL);
	bool locked = change_lists_rows_first(rule->graph);
	RowsSql sql;
	int64 changed;

	if (!follow_updates(application, table, rows))
		return;
	count_preempted(application, table, rows);
	if (rows->count == 0)
		return;
	sql = row_set_sql(statement, rows, rule, table);
	if (rule->graph->updates && table->number > 0)
		sql.new_values = statement_source(statement, batch->reach->sets[table->number]);
	changed = change_rows(application->change, table, statement, &sql);
	attempt_check_lock_timeout();
	if (changed == rows->count)
		count_rows(application, table, rows, true);
	else if (rule->partition == NIL && table->number == 0 && !application->begun && !locked)
	{
		/*
		 * Others have changed some rows.  No related row has gone yet, so the rest of the batch can
		 * stand.
		 */
		batch->shortfall = rows->count - changed;
		change_count(application->change, table, 0, true, changed);
	}
	else
	{
		if (!blame_survivors(application, table, rows))
			batch->outcome = BATCH_FAILED;
		if (locked)
			refusal_record_skip(batch->work, table);
	}
	application->begun = true;
}

/*
 * Count the rows that the server's cascades have taken.  One that a trigger has skipped would be an
 * orphan, so it keeps its unit.
 */
static void
count_cascaded(Application *application, const Table *table, RowSet *rows)
{
	if (blame_survivors(application, table, rows))
		refusal_record_skip(application->batch->work, table);
	else
		count_rows(application, table, rows, false);
	application->listed[table->number] += rows->count;
}

/* A query for the updated rows that lack their new values. */
static char *
strays_sql(const Application *application, Statement *statement, const Table *table,
		   RowSet *updated)
{
	RowsSql sql = row_set_sql(statement, updated, application->rule, table);
	List *wanted = NIL;
	ListCell *cell;

	if (table->number == 0)
		return psprintf("SELECT FROM %s t WHERE %s AND NOT %s", sql.table, sql.condition,
						rule_arrived_sql(application->rule));
	foreach(cell, table->changed)
		wanted =
			lappend(wanted, column_cast_sql(lfirst(cell),
											psprintf("s.n%d", foreach_current_index(cell) + 1)));
	return psprintf("SELECT %s FROM %s t WHERE %s EXCEPT SELECT %s FROM %s s",
					strings_join(columns_sql("t", table->changed), ", "), sql.table, sql.condition,
					strings_join(wanted, ", "),
					statement_source(statement, application->batch->reach->sets[table->number]));
}

/*
 * After an archive: fail if a trigger has overruled a new value, which would falsify the audit or
 * orphan related rows.
 */
static void
check_new_values(Application *application, const Table *table, RowSet *rows)
{
	Statement *statement = row_set_statement(application->rule);

	if (table->number == 0 && rule_arrived_sql(application->rule) == NULL)
		return;
	(void) row_set_follow_updates(rows);
	if (statement_run(statement,
					  psprintf("%s LIMIT 1", strays_sql(application, statement, table, rows)), NULL,
					  NULL) > 0)
		ereport(ERROR, errcode(ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION),
				errmsg("a trigger keeps rows of %s from their new values", table->name));
}

static void
change_tables(void *arg)
{
	Application *application = arg;
	const Graph *graph = application->rule->graph;

	settings_set_lock_timeout(1);
	if (change_lists_rows_first(graph))
		each_table(application, true, list_rows);
	if (graph->cascades_by_server)
		each_table(application, false, list_rows);
	each_table(application, true, take_rows);
	if (application->batch->outcome != BATCH_APPLIED)
		return;
	change_finish(application->change);
	if (graph->cascades_by_server)
		each_table(application, false, count_cascaded);
	if (graph->side_effects && !graph->updates && application->batch->outcome == BATCH_APPLIED)
		unlisted_check(application->change, application->listed);
	if (graph->updates && graph->side_effects)
		each_table(application, true, check_new_values);
}

static Rows *
select_from_set(const Batch *batch, const Table *table, RowSet *set, const char *list)
{
	Statement *statement = row_set_statement(NULL);
	RowsSql sql = row_set_sql(statement, set, batch->work->rule, table);

	return statement_rows(statement, psprintf("SELECT %s, %s FROM %s t WHERE %s", sql.tag, list,
											  sql.table, sql.condition));
}

/*
 * In an archive: each item's new key, as its first row will have it.  NULL if keys do not change.
 */
static char **
find_targets(const Batch *batch)
{
	const Rule *rule = batch->work->rule;
	RowSet firsts = {0};
	char **targets;
	Rows *rows;

	if (!rule_archives_keys(rule))
		return NULL;
	for (int i = 0; i < batch->taken; i++)
	{
		if (batch->items[i].count > 0 &&
			(i == 0 || batch->items[i].pending != batch->items[i - 1].pending))
			row_set_add(&firsts, batch->items[i].rows, i);
	}
	rows = select_from_set(batch, graph_root(rule->graph), &firsts, rule_target_key_sql(rule));
	targets = palloc0(sizeof(char *) * batch->count);
	for (int i = 0; i < rows->count; i++)
		targets[rows_int(rows, i, 0)] = rows_text(rows, i, 1);
	return targets;
}

static void
record_unit(const Application *application, int unit, const char *target)
{
	const Rule *rule = application->rule;
	Batch *batch = application->batch;
	const Pending *pending = batch->items[unit].pending;
	int64 rows = change_counted(application->change, graph_root(rule->graph), unit, true);
	LedgerEntry entry = {.path = PATH_BATCH, .reason = pending->unit.reason};

	if (rule->partition != NIL)
	{
		entry.unit = batch->unit_base + pending->unit.number;
		entry.key = pending->key;
		entry.target = target;
		entry.completes = rows == pending->unit.rows;
		entry.ended_run = entry.completes && rule_ends_runs(rule) ? pending->unit.run : 0;
	}
	change_record(application->change, batch->work->ledger, unit, &entry);
	batch->rows += rows;
}

static int64
rows_known(const Batch *batch)
{
	int64 rows = 0;

	for (int i = 0; i < batch->taken; i++)
		rows += batch->items[i].count;
	for (int i = 1; batch->reach != NULL && i < batch->reach->count; i++)
		rows += batch->reach->sets[i] != NULL ? batch->reach->sets[i]->count : 0;
	return rows;
}

/* Take the first "taken" items.  The caller must undo that unless the outcome is BATCH_APPLIED. */
void
batch_apply(Batch *batch)
{
	const Rule *rule = batch->work->rule;
	Application application = {.batch = batch,
							   .rule = rule,
							   .listed = palloc0(sizeof(int64) * list_length(rule->graph->tables))};
	char **targets = find_targets(batch);
	TimestampTz start;
	ListCell *cell;

	Assert(batch->outcome == BATCH_APPLIED && batch->taken > 0);
	foreach(cell, batch->reach != NULL ? rule->graph->tables : NIL)
		settle_set(batch, lfirst(cell));
	/* lock_timeout does not bound a wait on the target's server. */
	if (rule->graph->target_is_foreign)
		batch->deadline = remote_move_deadline(rule, rows_known(batch));

	start = GetCurrentTimestamp();
	application.change = change_begin(
		rule, rule->partition == NIL || batch->items[0].pending->chunked ? 1 : batch->taken);
	if (batch->deadline != 0)
		run_until(batch->deadline, change_tables, &application);
	else
		change_tables(&application);
	batch->total_rows = application.change->total_rows;
	ledger_spend(batch->work->ledger, start, Max(batch->total_rows, batch->taken));
	for (int i = 0; batch->outcome == BATCH_APPLIED && i < application.change->units; i++)
		record_unit(&application, i, targets != NULL ? targets[i] : NULL);
	if (batch->outcome == BATCH_APPLIED && rule->graph->side_effects && !rule->graph->updates)
		unlisted_record(application.change, application.listed, batch->work->ledger);
}
