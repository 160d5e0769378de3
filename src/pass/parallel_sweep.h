/*
 * The extra processes of a pass whose policy has "workers".
 */
#ifndef RETENTION_PARALLEL_SWEEP_H
#define RETENTION_PARALLEL_SWEEP_H

#include "storage/latch.h"

#include "exec/sweep_cursor.h"
#include "pass/step.h"

/* In rising order of urgency. */
typedef enum CrewOrder
{
	CREW_WORK,
	CREW_FINISH, /* nothing more will come to the front: finish what you have claimed */
	CREW_STOP	 /* start no other batch */
} CrewOrder;

/* What the leader shares with its helpers. */
typedef struct CrewBoard
{
	Front front;

	slock_t mutex; /* for the next four */
	CrewOrder order;
	int joined;
	int gone;	  /* their last transactions have ended */
	int finished; /* they left none of the rows that they claimed */

	Latch *leader;
	Oid database;
	Oid relid;
	int64 pass_id;
	TimestampTz created_at;
	int64 revision;
	TimestampTz as_of;
	TimestampTz deadline;
	int64 budget;
	int lock_timeout;
	char run_by[NAMEDATALEN];
	char policy[FLEXIBLE_ARRAY_MEMBER];
} CrewBoard;

extern void crew_tend(Pass *pass);
extern void crew_dismiss(Pass *pass);
extern void crew_abort(void);

#endif
