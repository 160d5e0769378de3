/*
 * Rows that have gone with a batch, though it had not listed them.
 *
 * A batch lists and locks its rows before any trigger runs.  A trigger may then delete others, or
 * point them at a row of the batch, so that a foreign key takes them.  Where such rows must stay,
 * the batch fails.  Otherwise they are audited as cascaded.
 *
 * "listed" has, by Table.number, how many of the batch's own rows triggers and keys have deleted.
 */
#include "postgres.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "exec/batch/unlisted.h"
#include "exec/write_watch.h"

/* May others' statements have deleted more than "listed" rows of the table in this attempt? */
bool
unlisted_may_be_gone(Oid relid, int64 listed)
{
	int64 rows = 0;
	ListCell *cell;

	foreach(cell, write_watch_deletions())
	{
		const Deletion *deletion = lfirst(cell);

		if (!relations_share_rows(deletion->relid, relid))
			continue;
		if (deletion->uncounted)
			return true;
		rows += deletion->rows;
	}
	return rows > listed;
}

/* The table whose rows these were, if the pass or its keys delete from it; or NULL. */
static const Table *
table_of(const Graph *graph, const Deletion *deletion)
{
	const Table *parent = NULL;
	ListCell *cell;

	foreach(cell, graph->tables)
	{
		const Table *table = lfirst(cell);

		if (table->terminal || (table->number > graph->related_count && !table->followed))
			continue;
		if (table->relid == deletion->relid)
			return table;
		if (parent == NULL && relation_is_within(deletion->relid, table->relid))
			parent = table;
	}
	return parent;
}

/*
 * Fail if the pass's own cascades took rows that should have kept their parent.  Those are rows of
 * the policy's own table, and of the tables that no cascade is allowed to reach.
 */
static void
check_cascades(const Graph *graph)
{
	ListCell *cell;

	foreach(cell, write_watch_deletions())
	{
		const Deletion *deletion = lfirst(cell);
		const Table *table = table_of(graph, deletion);
		bool keeps = table != NULL
						 ? table->number == 0
						 : graph_find_table(graph, deletion->relid, false) != NULL ||
							   relation_is_within(graph_root(graph)->relid, deletion->relid);

		if (keeps && deletion->by_our_keys > 0)
			ereport(ERROR, errcode(ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION),
					errmsg("a trigger or rule makes a foreign key delete rows of %s that must stay",
						   sql_relation(deletion->relid)));
	}
}

static void
check_moved(const Graph *graph, const int64 *listed)
{
	for (int i = 0; i <= graph->related_count; i++)
	{
		const Table *table = graph_table(graph, i);

		if (table->move_to != NULL && unlisted_may_be_gone(table->relid, listed[i]))
			ereport(ERROR, errcode(ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION),
					errmsg("a trigger or rule deletes rows of %s that would not be moved",
						   table->name));
	}
}

/*
 * Fail if rows have gone that the undo store lacks, since it has only the listed ones.  The error
 * counts as the trigger's own: it keeps the unit, and fails a pass in which no unit can go.
 */
static void
check_stored(const Graph *graph, const int64 *listed)
{
	ListCell *cell;

	foreach(cell, write_watch_deletions())
	{
		Oid relid = ((Deletion *) lfirst(cell))->relid;
		int64 stored = 0;

		for (int i = 0; i < list_length(graph->tables); i++)
			stored += relations_share_rows(graph_table(graph, i)->relid, relid) ? listed[i] : 0;
		if (unlisted_may_be_gone(relid, stored))
			ereport(ERROR, errcode(ERRCODE_TRIGGERED_ACTION_EXCEPTION),
					errmsg("a trigger or rule deletes rows of %s that undo_for would not keep",
						   sql_relation(relid)),
					errhint("Declare those rows with retention_add_related(), or alter the policy "
							"with reset => 'undo_for'."));
	}
}

/* After the batch's triggers have fired: fail if it has lost rows that must not be lost. */
void
unlisted_check(const Change *change, const int64 *listed)
{
	const Graph *graph = change->rule->graph;

	check_moved(graph, listed);
	check_cascades(graph);
	if (policy_has(change->rule->policy, OPT_UNDO_FOR))
		check_stored(graph, listed);
}

/*
 * Audit these rows as cascaded.  The ledger is written first, since one write can take each audit
 * row only once, and the batch's own cascade may have an entry for the same row.
 */
static void
record(Ledger *ledger, const Table *table, int64 rows)
{
	if (rows <= 0)
		return;
	ledger_write(ledger);
	ledger_record(
		ledger, &(LedgerEntry){.path = PATH_BATCH, .table = table, .rows = rows, .cascaded = true});
}

/* A table that only a trigger's own statement leads to, for the audit. */
static const Table *
outside_table(Oid relid)
{
	Table *table = palloc(sizeof(Table));

	*table = (Table){.number = -1, .relid = relid, .name = sql_relation(relid)};
	return table;
}

/*
 * Audit the unlisted rows, under no unit, since nothing tells whose trigger took them.  Of a table
 * that the pass does not reach by itself, only the rows that a foreign key has taken count.
 */
void
unlisted_record(const Change *change, const int64 *listed, Ledger *ledger)
{
	const Graph *graph = change->rule->graph;
	int64 *gone = palloc0(sizeof(int64) * list_length(graph->tables));
	ListCell *cell;

	foreach(cell, write_watch_deletions())
	{
		const Deletion *deletion = lfirst(cell);
		const Table *table = table_of(graph, deletion);

		if (table != NULL)
			gone[table->number] += deletion->rows;
		else
			record(ledger, outside_table(deletion->relid), deletion->by_keys);
	}
	for (int i = 0; i < list_length(graph->tables); i++)
		record(ledger, graph_table(graph, i), gone[i] - listed[i]);
}
