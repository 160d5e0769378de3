/*
 * Committing between the steps of a batched pass, and what each commit waits for.
 */
#ifndef RETENTION_COMMIT_H
#define RETENTION_COMMIT_H

#include "pass/step.h"

/* What a commit waits for.  It never waits for more than the session's synchronous_commit asks. */
typedef enum CommitWait
{
	COMMIT_NO_WAIT,
	COMMIT_WAIT_DISK,
	COMMIT_WAIT_STANDBYS
} CommitWait;

extern void pass_commit(CommitWait wait);
extern ErrorData *pass_commit_step(Pass *pass, CommitWait wait);

#endif
