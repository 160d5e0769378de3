/*
 * Committing between the steps of a batched pass, and what each commit waits for.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "utils/guc.h"

#include "pass/commit.h"

/* Does the pass involve another server, whose commits do not wait for this one's? */
static bool
writes_elsewhere(const Rule *rule)
{
	return rule != NULL && (rule->foreign || rule->graph->target_is_foreign ||
							policy_has(rule->policy, OPT_MASK_FIRST));
}

/* Commit, and start a new transaction. */
void
pass_commit(CommitWait wait)
{
	MemoryContext caller = CurrentMemoryContext;

	if (wait != COMMIT_WAIT_STANDBYS && synchronous_commit != SYNCHRONOUS_COMMIT_OFF)
		(void) set_config_option("synchronous_commit", wait == COMMIT_NO_WAIT ? "off" : "local",
								 PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0, false);
	SPI_commit();
	SPI_start_transaction();
	MemoryContextSwitchTo(caller);
}

/*
 * What a step's commit waits for.  A local batch need not wait: its audit is lost with it or not at
 * all, and the pass's last commit waits for them all.
 *
 * That does not hold for what another server has committed, so such a batch waits.  But a commit
 * keeps its locks while it waits, so a batch that shuts readers out never waits for a standby.
 */
static CommitWait
step_commit_wait(const Pass *pass, CommitWait least)
{
	Assert(least != COMMIT_WAIT_STANDBYS);
	if (!writes_elsewhere(pass->work.rule))
		return least;
	return pass->work.ledger->totals.exclusive ? COMMIT_WAIT_DISK : COMMIT_WAIT_STANDBYS;
}

/*
 * Commit a step.  Another server may refuse to, and postgres_fdw does for a connection that was
 * interrupted at a savepoint.  Returns that error.  The batch is then undone here, and the pass has
 * lost its locks.
 */
ErrorData *
pass_commit_step(Pass *pass, CommitWait wait)
{
	MemoryContext caller = CurrentMemoryContext;
	ErrorData *volatile error = NULL;

	PG_TRY();
	{
		pass_commit(step_commit_wait(pass, wait));
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		if (!(writes_elsewhere(pass->work.rule) || pass->interrupted) ||
			geterrcode() == ERRCODE_QUERY_CANCELED || !IsTransactionState())
			PG_RE_THROW();
		error = CopyErrorData();
		FlushErrorState();
		error->hint = pstrdup(
			"If another server has committed its part of the batch, that is not in the audit.");
		pass->aborted = true;
	}
	PG_END_TRY();
	return error;
}
