/*
 * Entering a plan in the ledger: what it skips, what row_limit leaves, and what a dry run predicts.
 */
#include "postgres.h"

#include "base/sqltext.h"
#include "exec/plan_ledger.h"
#include "exec/shard/cascade_guard.h"
#include "exec/shard/shard.h"
#include "exec/undated.h"
#include "metadata/private.h"
#include "plan/detach.h"

/* Units that wait for their leaf or their export are not skipped, but they are overdue. */
static void
note_waiting(Work *work, const PassPlan *plan)
{
	ledger_overdue(work->ledger, work->rule, &plan->tally[REASON_LEAF_WAITS]);
	if (plan->unexported.dated && plan->unexported.oldest != DT_NOBEGIN)
		ledger_overdue_since(work->ledger, plan->unexported.oldest);
	if (plan->unexported_runs != NIL)
	{
		Rows *first =
			catalog_query("SELECT min(at) FROM _retention.run WHERE id = ANY ($1::bigint[])", "T",
						  plan->unexported_runs);

		if (!rows_null(first, 0, 0))
			ledger_overdue_since(work->ledger, rows_int(first, 0, 0));
	}
}

/* Replace the skips of any earlier plan by those of this one. */
void
plan_ledger_skip(Work *work, const PassPlan *plan)
{
	ledger_forget_skips(work->ledger);
	ledger_name_causes(work->ledger, plan->causes);
	for (Reason reason = REASON_NONE; reason < REASON_FIRST_DUE; reason++)
		ledger_skip(work->ledger, work->rule, reason, &plan->tally[reason]);
	ledger_skip(work->ledger, work->rule, REASON_REFUSED, &(Tally){.rows = work->refused.rows});
	undated_explain(work, plan);
	work_note_widened_holds(work);
	note_waiting(work, plan);
	if (plan->tally[REASON_REFUSED].units > 0 &&
		(plan->rewritten_runs != NIL || work->rule->assignments != NIL))
		ledger_note(
			work->ledger,
			plan->rewritten_runs != NIL
				? NOTE_REWRITTEN
				: "a partition's target key has a NULL, or would itself be mapped elsewhere");
}

/* End the pass, because its plan is stopped. */
void
plan_ledger_stop(Work *work, const PassPlan *plan)
{
	Tally due = plan_due(plan);

	work->ledger->stopped = true;
	ledger_note(work->ledger, plan->stopped);
	ledger_overdue(work->ledger, work->rule, &due);
}

/* Take the units that row_limit does not reach out of the plan, and note that they are left. */
void
plan_ledger_limit(Work *work, PassPlan *plan)
{
	const Rule *rule = work->rule;
	int64 allowed = ledger_rows_allowed(work->ledger);
	bool by_leaves = work->ledger->dry_run && leaves_are_detached(rule);
	Tally due = plan_due(plan);

	if (rule->foreign)
		shard_limit(rule, plan, allowed);
	else if (!by_leaves || rule->partition != NIL)
		plan_limit(plan, allowed);
	if (by_leaves && due.units > 0)
		detach_limit(rule, leaves_survey(rule, false), plan, allowed);
	if (work->rule->partition != NIL ? plan_due(plan).units < due.units
									 : plan_due(plan).rows < due.rows)
	{
		ledger_reach_limit(work->ledger);
		ledger_overdue(work->ledger, work->rule, &due);
	}
}

/* Count the related rows that would go, and note those that undeclared keys would take. */
static int64
predict_other_tables(Work *work, const PassPlan *plan)
{
	const Graph *graph = work->rule->graph;
	RelatedRows *reach = graph->all_links != NIL ? plan_reach_due(work->rule, plan, true) : NULL;
	List *cascaded = NIL;
	int64 related = 0;

	for (int i = 1; reach != NULL && i < reach->count; i++)
	{
		const Table *table = graph_table(graph, i);
		int64 rows = table_is_updated(graph, table) ? 0 : related_rows_count(reach, table, false);

		related += table->related != NULL ? related_rows_count(reach, table, true) : 0;
		if (rows > 0)
			cascaded = lappend(cascaded,
							   psprintf("%s of %s", count_text(rows, "row", "rows"), table->name));
	}
	if (cascaded != NIL)
		ledger_note(work->ledger,
					psprintf("foreign keys would also delete %s", strings_join(cascaded, ", ")));
	related_rows_close(reach);
	if (work->rule->foreign && plan_due(plan).units > 0 &&
		(cascaded = remote_cascade_targets(remote_cascades(work->rule))) != NIL)
		ledger_note(work->ledger,
					psprintf("foreign keys may also delete rows of %s, which only a pass can count",
							 strings_join(cascaded, ", ")));
	return related;
}

/* For a dry run: count what a pass with this plan would take and skip. */
void
plan_ledger_predict(Work *work, PassPlan *plan)
{
	plan_ledger_skip(work, plan);
	if (plan->stopped != NULL)
	{
		plan_ledger_stop(work, plan);
		return;
	}
	if (work->ledger->row_limit != NO_LIMIT)
		plan_ledger_limit(work, plan);
	ledger_predict(work->ledger, work->rule->partition != NIL ? plan_due(plan).units : 0,
				   plan_due(plan).rows, predict_other_tables(work, plan));
}
