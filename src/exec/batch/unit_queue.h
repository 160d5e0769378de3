/*
 * The due units of a plan, in order, each with its rows as they are now.
 */
#ifndef RETENTION_BATCH_UNIT_QUEUE_H
#define RETENTION_BATCH_UNIT_QUEUE_H

#include "exec/work.h"

typedef struct Pending
{
	Unit unit;	   /* "rows" counts those that are left; "reason" follows the latest judgement */
	Reason due;	   /* the plan's reason */
	RowId *loaded; /* its next rows */
	int loaded_count;
	bool under_way; /* this pass has removed part of it, or of what goes with it */

	/* For partitions. */
	MinimalTuple planned;
	RunKey key;
	int64 unread;	/* its rows still in the spool */
	int64 passed;	/* rows that it has, but that this round has gone past */
	int64 checksum; /* of the rows that are left */
	int64 expected; /* the checksum before the latest look */
	bool chunked;	/* it is too large for one batch */
	bool rewritten; /* it is under way, and the rest has changed */
	bool rehearsed; /* each of its chunks has been tried and undone */
} Pending;

typedef struct Feed Feed;

extern Feed *feed_open(Work *work, PassPlan *plan);
extern bool feed_refresh(Feed *feed);
extern void feed_forget(Feed *feed);
extern void feed_add_cost(Feed *feed, TimestampTz since);
extern Pending *feed_peek(Feed *feed, int place);
extern void feed_load(Feed *feed, Pending *pending, int64 count);
extern void feed_pass_over(Feed *feed, Pending *pending);
extern void feed_pop(Feed *feed, int count);
extern void feed_defer(Feed *feed, const Pending *pending);
extern void feed_turn(Feed *feed);
extern int feed_judged(const Feed *feed);
extern bool feed_is_empty(Feed *feed);
extern Tally feed_rest(Feed *feed);
extern char *feed_flags_sql(const Rule *rule);

#endif
