/*
 * One attempt to apply the policy's action to some rows, and to all that goes with them.
 */
#ifndef RETENTION_BATCH_ATTEMPT_H
#define RETENTION_BATCH_ATTEMPT_H

#include "exec/batch/unit_queue.h"
#include "exec/change.h"

/* Rows that go together or not at all: a unit, or one row of a unit that is too large. */
typedef struct BatchItem
{
	Pending *pending;
	const RowId *rows;
	int count;
	Reason verdict; /* why it must stay, or REASON_NONE */
} BatchItem;

typedef enum Outcome
{
	BATCH_APPLIED, /* the first "taken" items are done and audited */
	BATCH_JUDGED,  /* nothing has changed, and some items have a verdict */
	BATCH_FAILED   /* nothing has changed, and it is not known which item is at fault */
} Outcome;

typedef struct Batch
{
	Work *work;
	BatchItem *items;
	int count;
	const RelatedRows *due;	  /* of the whole plan, if the graph is ordered */
	bool trusted;			  /* the plan's search for holds and references still stands */
	bool statement_per_table; /* triggers need that */
	bool rehearsal;			  /* undo it even if it succeeds */
	int64 unit_base;		  /* added to units' numbers in the audit */

	Outcome outcome;
	int taken;
	int64 rows; /* of the policy's table */
	int64 related;
	int64 shortfall; /* items that were taken, but whose one row did not go */
	RelatedRows *reach;
	ErrorData *error;	  /* of a failure, if it has one */
	TimestampTz deadline; /* of a move to a foreign table, or 0 */
	bool keep;
} Batch;

extern void batch_attempt(Batch *batch);
extern RowSet batch_row_set(const Batch *batch, int count);
extern RelatedRows *batch_reach(Batch *batch);
extern RowSet batch_lock_reach(const RelatedRows *reach, LockWaitPolicy wait);

/* lock_conflict.c */
extern bool conflict_resolve(Batch *batch, bool may_wait);

#endif
