/*
 * How large the next batch is.
 */
#include "postgres.h"

#include "pass/pace.h"

#define TARGET_MICROSECONDS 100000
#define MAX_GROWTH 4

/* A paced batch is over before the queries that wait for its CPU notice it. */
#define PACED_BATCHES_PER_SECOND 200
#define SMALLEST_PACED_BATCH 100

/* Nothing is known yet of what a row costs, and a trigger may make that anything. */
#define FIRST_ROWS 250
#define FIRST_ROWS_WITH_TRIGGERS 10

static int64
largest_batch(const Work *work)
{
	const Policy *policy = work->rule->policy;
	int64 rows = policy_int(policy, OPT_BATCH_ROWS);

	/* A slow pace is kept by small batches, not by long sleeps between large ones. */
	if (work->batched && policy_has(policy, OPT_ROWS_PER_SECOND))
		rows =
			Min(rows, Max(policy_int(policy, OPT_ROWS_PER_SECOND) / PACED_BATCHES_PER_SECOND,
						  Min(policy_int(policy, OPT_ROWS_PER_SECOND) / 10, SMALLEST_PACED_BATCH)));
	return Max(rows, 1);
}

/*
 * Set the budget of the next batch from the time that the last one took.  Call it after each step,
 * once the rule is bound.
 */
void
pace_adapt(Pace *pace, Work *work)
{
	int64 rows = work->ledger->spent_rows;
	int64 spent = work->ledger->spent_microseconds;

	if (work->budget == 0)
		work->budget = work->rule->graph->side_effects || work->rule->graph->keys_obstacle != NULL
						   ? FIRST_ROWS_WITH_TRIGGERS
						   : FIRST_ROWS;
	else if (rows > 0)
	{
		int64 fitting;

		/* If a smaller batch was no quicker, shrinking further would only multiply that cost. */
		if (pace->last_microseconds > TARGET_MICROSECONDS && rows * 4 <= pace->last_rows * 3 &&
			spent * 10 > pace->last_microseconds * 9)
			pace->overhead = spent;
		pace->overhead = Min(pace->overhead, spent);
		fitting = rows * TARGET_MICROSECONDS / Max(spent - pace->overhead, 1);
		if (spent - pace->overhead > TARGET_MICROSECONDS * 3 / 2)
			work->budget = Min(work->budget, Max(fitting, 1));
		else
			work->budget = Max(work->budget, Min(fitting, work->budget * MAX_GROWTH));
		pace->last_rows = rows;
		pace->last_microseconds = spent;
	}
	work->ledger->spent_rows = 0;
	work->budget = Min(work->budget, largest_batch(work));
}
