/*
 * Picking the path by which a pass reaches its rows.
 *
 * A batch can do all that a local table needs.  A sweep is faster, and is used only where the
 * action and each option say that it can serve them, so that a new one is never passed over.
 */
#include "postgres.h"

#include "base/settings.h"
#include "exec/key_sets.h"
#include "exec/path.h"
#include "exec/sweep_floor.h"

/* Why the policy's action or options rule out a sweep, or NULL. */
static const char *
policy_obstacle(const Rule *rule)
{
	const Policy *policy = rule->policy;

	if ((policy->action->paths & PATH_SWEEP) == 0)
		return psprintf("the action is %s", policy->action->name);
	for (OptionId id = 0; id < OPTION_COUNT; id++)
	{
		if (policy_has(policy, id) && (options[id].flags & OPTION_SWEPT) == 0)
			return psprintf("the policy has %s", options[id].name);
	}
	if (sinks_obstacle(rule, PATH_SWEEP) != NULL)
		return psprintf("the policy has %s", sinks_obstacle(rule, PATH_SWEEP)->name);
	if (rule->has_overrides)
		return "the policy has overrides";
	if (graph_root(rule->graph)->forever != NULL)
		return "another policy has a forever override";
	if (rule_ranks(rule))
		return sweep_floor_suits(rule) ? NULL : "the policy has keep_last";
	return rule_goes_by_own_age(rule) ? NULL : "rows do not expire by their age";
}

static bool
reads_whole_row(const Expression *expression)
{
	return expression != NULL && expression->whole_row;
}

/*
 * Why the rule's expressions rule out a sweep, or NULL.  A sweep judges and deletes in one
 * statement, which names the heap and not its parent.
 */
static const char *
expression_obstacle(const Rule *rule)
{
	if (rule->reads_other_rows)
		return "a condition reads other rows";
	if (reads_whole_row(rule->time) || reads_whole_row(rule->only_where) ||
		reads_whole_row(rule->keep_if))
		return "an expression reads the whole row";
	return NULL;
}

static bool
key_deletes_from(const Rule *rule, const Table *table)
{
	ListCell *cell;

	foreach(cell, rule->graph->keys)
	{
		const Link *key = lfirst(cell);

		if (key->declared && key->child == table && key->parent_heaps == NIL &&
			key_sets_step(rule, key) == KEY_DELETES)
			return true;
	}
	return false;
}

/*
 * Why the other tables rule out a sweep, or NULL.  A sweep looks at none of them beforehand, so
 * keys that are followed as sets must do all the work.
 */
static const char *
graph_obstacle(const Rule *rule)
{
	const Graph *graph = rule->graph;
	ListCell *cell;

	if (graph->target_is_foreign)
		return "move_to is a foreign table";
	if (graph->side_effects)
		return psprintf("%s fires", ((UserCode *) linitial(graph->user_code))->label);
	if (graph->keys_obstacle != NULL)
		return "a foreign key is left to the server";
	if (graph->interdependent)
		return "rows that go may reference each other";
	if (graph->needs_locks)
		return "a cascade could reach rows that must be kept";
	foreach(cell, graph->links)
	{
		const Link *link = lfirst(cell);

		/* A plan lets such a child keep its parent, even if another key would take it. */
		if (link->kind == LINK_RESTRICT && link->child->followed)
			return psprintf("%s both references rows and is cascaded to", link->child->name);
	}
	for (int i = 1; i <= graph->related_count; i++)
	{
		const Table *table = graph_table(graph, i);

		if (table->several_links)
			return psprintf("%s is related several times", table->name);
		if (!key_deletes_from(rule, table))
			return psprintf("related table %s has a condition, a hold or no foreign key",
							table->name);
	}
	return NULL;
}

/* Why a sweep cannot do this pass's work, or NULL. */
const char *
path_sweep_obstacle(const Work *work)
{
	const Rule *rule = work->rule;
	const char *obstacle = policy_obstacle(rule);

	if (!setting_fast_paths)
		return "retention.fast_paths is off";
	if (rule->foreign)
		return "the table has rows on other servers";
	if (obstacle == NULL && work->ledger->row_limit != NO_LIMIT)
		return "the pass has a row_limit";
	if (obstacle == NULL)
		obstacle = expression_obstacle(rule);
	return obstacle != NULL ? obstacle : graph_obstacle(rule);
}

static void
note_keys(Work *work)
{
	const Graph *graph = work->rule->graph;
	ListCell *cell;

	foreach(cell, graph->tables)
	{
		if (key_sets_read(graph, lfirst(cell)))
			ledger_note_method(work->ledger, "keys as sets");
	}
	if (graph->keys_obstacle != NULL)
		ledger_note_method(work->ledger,
						   psprintf("keys by the server, because %s", graph->keys_obstacle));
}

/*
 * Choose the path for the rows that do not go with a whole leaf.  The pass's method gets its name,
 * and the reason why no faster one is used.
 */
ExecPath
path_choose(Work *work, const Leaves *leaves)
{
	const char *obstacle = path_sweep_obstacle(work);
	ExecPath path = work->rule->foreign ? PATH_SHARD : obstacle == NULL ? PATH_SWEEP : PATH_BATCH;

	if (leaves->detaches)
	{
		ledger_note_method(work->ledger, "leaf");
		return path;
	}
	ledger_note_method(work->ledger, path == PATH_SHARD ? "shard"
									 : path == PATH_SWEEP
										 ? "sweep"
										 : psprintf("batch, because %s", obstacle));
	note_keys(work);
	if (leaves->obstacle != NULL)
		ledger_note_method(work->ledger,
						   psprintf("leaves are emptied row by row, because %s", leaves->obstacle));
	return path;
}
