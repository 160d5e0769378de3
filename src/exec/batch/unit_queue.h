/*
 * The due units of a plan, in order, each with its rows as they are now.
 */
#ifndef RETENTION_BATCH_UNIT_QUEUE_H
#define RETENTION_BATCH_UNIT_QUEUE_H

#include "exec/recheck.h"

typedef struct Pending
{
	Unit unit;	   /* "rows" counts those that are left; "reason" follows the latest judgement */
	Reason due;	   /* the plan's reason */
	RowId *loaded; /* its next rows */
	int loaded_count;
	bool under_way; /* this pass has removed part of it */

	/* For partitions. */
	MinimalTuple planned;
	RunKey key;
	size_t key_bytes;
	int64 unread;	/* its rows still in the spool */
	int64 passed;	/* rows that it has, but that this round has gone past */
	int64 checksum; /* of the rows that are left */
	int64 expected; /* the checksum before the latest look */
	int64 digest;	/* of all its rows at the latest look; see exports.c */
	bool chunked;	/* it is too large for one batch */
	bool rewritten; /* it is under way, and the rest has changed */
	bool rehearsed; /* each of its chunks has been tried and undone */

	Recheck related; /* of the rows that its mark covers, while it is under way */
} Pending;

typedef struct UnitQueue UnitQueue;

extern UnitQueue *unit_queue_open(Work *work, PassPlan *plan);
extern void unit_queue_refresh(UnitQueue *queue);
extern void unit_queue_forget(UnitQueue *queue);
extern Pending *unit_queue_peek(UnitQueue *queue, int place);
extern void unit_queue_load(UnitQueue *queue, Pending *pending, int64 count);
extern void unit_queue_pass_over(UnitQueue *queue, Pending *pending);
extern void unit_queue_pop(UnitQueue *queue, int count);
extern void unit_queue_defer(UnitQueue *queue, const Pending *pending);
extern void unit_queue_turn(UnitQueue *queue);
extern int unit_queue_judged(const UnitQueue *queue);
extern bool unit_queue_is_empty(UnitQueue *queue);
extern Tally unit_queue_rest(UnitQueue *queue);
extern char *unit_queue_flags_sql(const Rule *rule);

#endif
