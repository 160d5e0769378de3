/*
 * The statements that change a batch's rows, and all that must follow them.
 *
 * Each table gets its own statement, but their AFTER triggers fire together at the end, as those
 * of one statement would.  So foreign keys are checked when all tables have changed, and cycles
 * need no order.  Between change_begin() and change_finish(), the caller may give up only by
 * undoing its subtransaction.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "utils/snapmgr.h"

#include "base/settings.h"
#include "base/sqltext.h"
#include "exec/change.h"
#include "exec/key_sets.h"

/*
 * Must the caller lock every row beforehand, and pass it to change_list_rows()?  It must where
 * triggers, rules or the server's cascades act, since RETURNING does not show all that they take.
 */
bool
change_lists_rows_first(const Graph *graph)
{
	return graph->side_effects || graph->cascades_by_server;
}

Change *
change_begin(const Rule *rule, int units)
{
	int tables = list_length(rule->graph->tables);
	Change *change = palloc0(sizeof(Change));

	Assert(units > 0);
	change->rule = rule;
	change->units = units;
	change->removed = palloc0(sizeof(Store *) * tables);
	change->fresh = palloc0(sizeof(Store *) * tables);
	change->counts = palloc0(sizeof(int64 *) * tables * 2);
	AfterTriggerBeginQuery();
	return change;
}

void
change_count(Change *change, const Table *table, int unit, bool own, int64 rows)
{
	int64 **counts = &change->counts[table->number * 2 + !own];

	if (*counts == NULL)
		*counts = palloc0(sizeof(int64) * change->units);
	(*counts)[change->units > 1 ? unit : 0] += rows;
	change->own_rows += own ? rows : 0;
	change->total_rows += rows;
}

int64
change_counted(const Change *change, const Table *table, int unit, bool own)
{
	const int64 *counts = change->counts[table->number * 2 + !own];

	return counts != NULL ? counts[unit] : 0;
}

static bool
rows_are_read(const Rule *rule, const Table *table)
{
	return key_sets_read(rule->graph, table) || sinks_of(rule, table) != NIL;
}

/* What to select of a row "t" for a store of removed rows. */
static char *
removed_list(const Change *change, const Table *table, const char *unit, const char *own)
{
	char *fixed = psprintf("%s::integer AS unit, t.tableoid AS heap, %s AS own",
						   change->units > 1 ? unit : "0", own);
	List *items = list_make1(table_add_link_columns(fixed, table));
	List *sinks = sinks_of(change->rule, table);
	ListCell *cell;

	foreach(cell, sinks != NIL ? columns_of(table->relid) : NIL)
	{
		if (sinks_read_column(sinks, table, lfirst(cell)))
			items = lappend(items, psprintf("%s AS v%d", column_sql("t", lfirst(cell)),
											foreach_current_index(cell) + 1));
	}
	foreach(cell, table->computed)
		items = lappend(items, psprintf("%s AS x%d", column_sql("t", lfirst(cell)),
										foreach_current_index(cell) + 1));
	return strings_join(items, ", ");
}

/*
 * Read these rows for the keys and sinks that need them, before they go.  The caller has locked
 * them.
 */
void
change_list_rows(Change *change, const Table *table, Statement *statement, const RowsSql *rows)
{
	Assert(change_lists_rows_first(change->rule->graph));
	if (rows_are_read(change->rule, table))
		related_rows_add(
			&change->removed[table->number],
			statement_store(statement, psprintf("SELECT %s FROM %s t WHERE %s",
												removed_list(change, table, rows->tag, "true"),
												rows->table, rows->condition)));
}

static void
prepare(const Change *change, Statement *statement)
{
	statement->defers_triggers = true;
	statement->started = key_sets_disable_triggers;
	statement->started_arg = change->rule->graph;
}

/* Run the statement through a sink that needs no store of its rows.  False if there is none. */
static bool
run_through_sink(const Rule *rule, Statement *statement, const char *sql, int64 *count)
{
	List *sinks = sinks_of(rule, graph_root(rule->graph));
	const Sink *sink = list_length(sinks) == 1 ? linitial(sinks) : NULL;

	return setting_fast_paths && rule->graph->all_links == NIL && sink != NULL &&
		   sink->consume_returned != NULL && sink->consume_returned(rule, statement, sql, count);
}

/* Apply the action to these rows.  Returns their number, which the caller counts. */
int64
change_rows(Change *change, const Table *table, Statement *statement, const RowsSql *rows)
{
	const Rule *rule = change->rule;
	char *sql = rule->policy->action->change_sql(rule, table, rows);
	Store *removed;
	int64 count;

	prepare(change, statement);
	if (change_lists_rows_first(rule->graph) || !rows_are_read(rule, table))
		return (int64) statement_run(statement, sql, NULL, NULL);
	if (run_through_sink(rule, statement, sql, &count))
		return count;
	removed = statement_store(statement, psprintf("%s RETURNING %s", sql,
												  removed_list(change, table, rows->tag, "true")));
	count = removed->count;
	related_rows_add(&change->fresh[table->number], removed);
	return count;
}

static void
count_removed(Change *change, const Table *table, Store *removed)
{
	while (store_next(removed))
		change_count(change, table, DatumGetInt32(removed->row->tts_values[REMOVED_UNIT]),
					 DatumGetBool(removed->row->tts_values[REMOVED_OWN]), 1);
}

/* Delete the children of these parents, and count them. */
static void
cascade(Change *change, const Link *key, Store *parents)
{
	const Table *child = key->child;
	const char *own = related_rows_own_sql(change->rule, child);
	Statement *statement = statement_create();
	Store *removed;

	prepare(change, statement);
	if (change->units == 1 && child->only_where == NULL && !rows_are_read(change->rule, child))
	{
		change_count(change, child, 0, child->related != NULL,
					 key_sets_delete(key, statement, parents, NULL, NULL));
		return;
	}
	(void) key_sets_delete(key, statement, parents, removed_list(change, child, "p.unit", own),
						   &removed);
	count_removed(change, child, removed);
	related_rows_add(&change->fresh[child->number], removed);
}

/* Follow the cascades of the table's fresh rows.  False if it has none. */
static bool
follow_cascades(Change *change, int number)
{
	Store *parents = change->fresh[number];
	ListCell *cell;

	if (parents == NULL)
		return false;
	change->fresh[number] = NULL;
	foreach(cell, change->rule->graph->keys)
	{
		const Link *key = lfirst(cell);

		if (key->parent->number == number && key_sets_step(change->rule, key) == KEY_DELETES)
			cascade(change, key, parents);
	}
	related_rows_add(&change->removed[number], parents);
	return true;
}

/* Call "follow" for each key that needs this step, and whose parents have lost rows. */
static void
follow_keys(const Change *change, KeyStep step, void (*follow)(const Link *, Store *))
{
	ListCell *cell;

	foreach(cell, change->rule->graph->keys)
	{
		const Link *key = lfirst(cell);
		Store *parents = change->removed[key->parent->number];

		if (parents != NULL && (key_sets_step(change->rule, key) & step) != 0)
			follow(key, parents);
	}
}

static void
feed_sinks(const Change *change, const Table *table, bool last)
{
	Store *removed = change->removed[table->number];
	List *sinks = removed != NULL ? sinks_of(change->rule, table) : NIL;
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, sinks != NIL ? columns_of(table->relid) : NIL)
	{
		if (sinks_read_column(sinks, table, lfirst(cell)))
			columns = lappend(columns, psprintf("v%d AS %s", foreach_current_index(cell) + 1,
												((Column *) lfirst(cell))->quoted));
	}
	foreach(cell, sinks)
	{
		const Sink *sink = lfirst(cell);
		Statement *statement = statement_create();

		if (sink->consume == NULL || sink->runs_last != last)
			continue;
		statement->defers_triggers = !last;
		sink->consume(change->rule, table, statement,
					  psprintf("(SELECT %s FROM %s)", strings_join(columns, ", "),
							   statement_source(statement, removed)),
					  removed->count);
	}
}

static void
feed_whole_change(const Change *change)
{
	ListCell *cell;

	foreach(cell, sinks_of(change->rule, graph_root(change->rule->graph)))
	{
		if (((Sink *) lfirst(cell))->consume_change != NULL)
			((Sink *) lfirst(cell))->consume_change(change);
	}
}

/* Fire the AFTER triggers that have been queued since AfterTriggerBeginQuery(). */
void
change_fire_triggers(void)
{
	EState *executor = CreateExecutorState();

	statement_push_snapshot();
	AfterTriggerEndQuery(executor);
	ExecCloseResultRelations(executor);
	ExecResetTupleTable(executor->es_tupleTable, false);
	FreeExecutorState(executor);
	PopActiveSnapshot();
	CommandCounterIncrement();
}

/* Follow the keys, feed the sinks and fire the AFTER triggers. */
void
change_finish(Change *change)
{
	const Graph *graph = change->rule->graph;
	ListCell *cell;

	for (bool again = true; again;)
	{
		again = false;
		for (int i = 0; i < list_length(graph->tables); i++)
			again |= follow_cascades(change, i);
	}
	feed_whole_change(change);
	follow_keys(change, KEY_SETS, key_sets_update);
	foreach(cell, graph->tables)
		feed_sinks(change, lfirst(cell), false);
	change_fire_triggers();
	follow_keys(change, KEY_CHECKS, key_sets_check);
	foreach(cell, graph->tables)
		feed_sinks(change, lfirst(cell), true);
	for (int i = 0; i < list_length(graph->tables); i++)
		store_close(change->removed[i]);
}

/* Enter all rows of a unit in the ledger.  "root" describes it, but for the table and count. */
void
change_record(const Change *change, Ledger *ledger, int unit, const LedgerEntry *root)
{
	const Graph *graph = change->rule->graph;

	for (int i = 0; i < list_length(graph->tables) * 2; i++)
	{
		LedgerEntry entry = *root;

		entry.table = graph_table(graph, i / 2);
		entry.cascaded = i % 2 == 1;
		entry.rows = change_counted(change, entry.table, unit, !entry.cascaded);
		if (i > 0)
		{
			entry.completes = false;
			entry.ended_run = 0;
		}
		if (entry.rows > 0 || entry.completes)
			ledger_record(ledger, &entry);
	}
}
