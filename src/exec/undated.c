/*
 * Reporting the rows whose time a pass cannot go by.
 *
 * NULL and placeholders are how applications say "not yet" and "never", so they are counted, but
 * are no problem unless the table has nothing else.
 */
#include "postgres.h"

#include "base/attempt.h"
#include "base/sqltext.h"
#include "exec/undated.h"
#include "plan/time_census.h"

typedef struct Explanation
{
	Work *work;
	const PassPlan *plan;
} Explanation;

/*
 * Say in the ledger why the rows that it has counted are undated, or that they are ordinary.
 * "dated" says that some row is known to have a time.
 */
static void
explain(Work *work, const TimeCensus *census, bool dated)
{
	Ledger *ledger = work->ledger;

	if (census->partial)
		ledger_name_cause(ledger, REASON_UNDATED, "or more: retention_preview counts them all");
	if (census->unreadable > 0)
		ledger_name_cause(ledger, REASON_UNDATED,
						  psprintf("unreadable as '%s'", work->rule->time_format->name));
	else if (dated || census_finds_dated_row(work->rule))
		ledger->undated_is_ordinary = true;
	else
		ledger_name_cause(ledger, REASON_UNDATED, "no row has a time");
}

/* Count and explain the undated and far-future rows, for a path that has no plan. */
void
undated_count(Work *work)
{
	TimeCensus census = census_of_table(work->rule, work->rule->cutoff);

	ledger_skip(work->ledger, work->rule, REASON_UNDATED, &(Tally){.rows = census.undated});
	ledger_skip(work->ledger, work->rule, REASON_FUTURE, &census.future);
	if (census.undated > 0)
		explain(work, &census, false);
}

static void
explain_plan(void *arg)
{
	const Explanation *explanation = arg;
	TimeCensus census = census_of_plan(explanation->work->rule, explanation->plan);
	bool dated = false;

	for (Reason reason = REASON_NONE; reason < REASON_COUNT; reason++)
		dated |= explanation->plan->tally[reason].dated;
	explain(explanation->work, &census, dated);
}

/*
 * Explain a plan's undated rows, which the ledger has counted.  If a leaf is locked, this does
 * nothing.
 */
void
undated_explain(Work *work, const PassPlan *plan)
{
	if (plan->tally[REASON_UNDATED].rows > 0 && work->rule->time != NULL)
		(void) attempt_yielding(explain_plan, &(Explanation){work, plan});
}
