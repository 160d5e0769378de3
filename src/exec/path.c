/*
 * Picking the path by which a pass reaches its rows.
 *
 * A batch can do all that a local table needs.  A sweep is faster, and is used only where the
 * action and each option say that it can serve them, so that a new one is never passed over.
 */
#include "postgres.h"

#include "base/settings.h"
#include "exec/path.h"
#include "plan/rule_sql.h"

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
	if (rule->has_overrides)
		return "the policy has overrides";
	return rule_goes_by_own_age(rule) ? NULL : "rows do not expire by their age";
}

static bool
reads_whole_row(const Expression *expression)
{
	return expression != NULL && expression->whole_row;
}

/* A sweep judges and deletes in one statement, which names the heap and not its parent. */
static const char *
expression_obstacle(const Rule *rule)
{
	if (rule->reads_other_rows)
		return "a condition reads other rows";
	if (reads_whole_row(rule->time) || reads_whole_row(rule->only_where) ||
		reads_whole_row(rule->keep_if))
		return "an expression reads the whole row";
	return rule_sql_held(rule) != NULL ? "the table has a hold" : NULL;
}

static const char *
graph_obstacle(const Graph *graph)
{
	if (graph->target_is_foreign)
		return "move_to is a foreign table";
	if (graph->side_effects)
		return "triggers or rules fire";
	return graph->links != NIL || graph->loops
			   ? "rows of other tables go with the policy's, or keep them"
			   : NULL;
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
	return obstacle != NULL ? obstacle : graph_obstacle(rule->graph);
}

/* The path for the rows that do not go with a whole leaf.  Notes it in the pass's method. */
ExecPath
path_choose(Work *work)
{
	const char *obstacle = path_sweep_obstacle(work);

	if (work->rule->foreign)
	{
		ledger_note_method(work->ledger, "shard");
		return PATH_SHARD;
	}
	ledger_note_method(work->ledger,
					   obstacle == NULL ? "sweep" : psprintf("batch, because %s", obstacle));
	return obstacle == NULL ? PATH_SWEEP : PATH_BATCH;
}
