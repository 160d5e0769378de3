/*
 * The tables of actions and of sinks.
 */
#include "postgres.h"

#include "action/action.h"
#include "action/on_purge.h"
#include "plan/rule.h"

static const Action *const actions[] = {&purge_action, &archive_action, &move_action, &drop_action};
static const Sink *const sinks[] = {&move_sink, &on_purge_sink, &undo_sink};

const Action *
action_by_name(const char *name)
{
	for (size_t i = 0; i < lengthof(actions); i++)
	{
		if (strcmp(actions[i]->name, name) == 0)
			return actions[i];
	}
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("a stored policy has the unknown action \"%s\"", name));
}

/* The action that a row or partition policy's options ask for. */
const Action *
action_of_options(const struct Policy *policy)
{
	for (size_t i = 0; i < lengthof(actions); i++)
	{
		if (actions[i]->is_chosen != NULL && actions[i]->is_chosen(policy))
			return actions[i];
	}
	return &purge_action;
}

/* The sinks that read the rows which leave this table. */
List *
sinks_of(const Rule *rule, const Table *table)
{
	List *found = NIL;

	for (size_t i = 0; i < lengthof(sinks); i++)
	{
		if (sinks[i]->reads(rule, table))
			found = lappend(found, unconstify(Sink *, sinks[i]));
	}
	return found;
}

/* Does any of "readers", a list from sinks_of(), want this column? */
bool
sinks_read_column(const List *readers, const Table *table, const Column *column)
{
	ListCell *cell;

	foreach(cell, readers)
	{
		const Sink *sink = lfirst(cell);

		if (sink->reads_column == NULL || sink->reads_column(table, column))
			return true;
	}
	return false;
}

/* A sink of the rule that this path cannot feed, or NULL. */
const Sink *
sinks_obstacle(const Rule *rule, ExecPath path)
{
	ListCell *table;
	ListCell *cell;

	foreach(table, rule->graph->tables)
	{
		foreach(cell, sinks_of(rule, lfirst(table)))
		{
			if ((((Sink *) lfirst(cell))->paths & path) == 0)
				return lfirst(cell);
		}
	}
	return NULL;
}
