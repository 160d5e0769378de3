/*
 * One attempt to apply the policy's action to some rows, and to all that goes with them.
 */
#ifndef RETENTION_BATCH_ATTEMPT_H
#define RETENTION_BATCH_ATTEMPT_H

#include "exec/batch/unit_queue.h"
#include "exec/row_set.h"

/* Rows that go together or not at all: a unit, or one row of a unit that is too large. */
typedef struct BatchItem
{
	Pending *pending;
	const RowId *rows;
	int count;
	Reason verdict; /* why it must stay, or REASON_NONE */
	bool tied;		/* it cannot go without the item before it */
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
	const RelatedRows *due; /* of the whole plan, if the graph is ordered */
	bool trusted;			/* the plan's search for holds and references still stands */
	bool one_unit;	 /* a trigger updates rows of the batch, and might refresh another unit's */
	bool rehearsal;	 /* undo it even if it succeeds */
	int64 unit_base; /* added to units' numbers in the audit */

	Outcome outcome;
	int taken;
	int64 rows;			  /* of the policy's table */
	int64 total_rows;	  /* of all tables */
	int64 shortfall;	  /* items that were taken, but whose one row did not go */
	int64 related_weight; /* see exports_weigh_slice() */
	RelatedRows *reach;
	ErrorData *error;	  /* of a failure, if it has one */
	TimestampTz deadline; /* of a move to a foreign table, or 0 */
	bool changing;		  /* it has judged its rows, so an error may be a refusal */
	bool keep;
} Batch;

extern void batch_attempt(Batch *batch);
extern RowSet batch_row_set(const Batch *batch, int count);
extern RelatedRows *batch_reach(Batch *batch, bool complete);
extern int batch_first_unit(const Batch *batch);
extern void batch_give_verdict(Batch *batch, int item, Reason verdict);
extern RowSet batch_lock_reach(const RelatedRows *reach, LockWaitPolicy wait);

/* apply.c */
extern void batch_apply(Batch *batch);

/* lock_conflict.c */
extern bool conflict_resolve(Batch *batch, bool may_wait);

#endif
