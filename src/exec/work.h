/*
 * What a pass's driver shares with the paths that do its work.
 */
#ifndef RETENTION_WORK_H
#define RETENTION_WORK_H

#include "exec/ledger.h"

/* The locks that the pass has waited for in vain.  It waits for none of them again. */
typedef struct LockHistory
{
	List *heaps;	/* that it has given up on */
	bool impatient; /* it waits for no other row or leaf either */
} LockHistory;

/* The leaves that an event trigger has kept from being removed.  Their rows stay too. */
typedef struct RefusedLeaves
{
	List *heaps; /* they are also in LockHistory.heaps, so that no path enters them */
	int64 rows;	 /* those that this round has found in them */
} RefusedLeaves;

/* Between a sweep and the driver, which starts and stops its helpers. */
typedef struct SweepSharing
{
	struct SweepCursor *cursor; /* the driver may move it between steps */
	bool wants_help;			/* the last step swept, and more processes would pay */
	bool helped;				/* some are at work, so the sweep may not end yet */
	bool help_failed;			/* one of them left rows that it had claimed */
} SweepSharing;

/* Between the driver and the engine. */
typedef struct EngineState
{
	void *state;	  /* the engine's own */
	bool next_writes; /* the next step needs the locks of a batch */
	bool step_failed; /* a step has failed, which closed the stores that it opened */

	/*
	 * Due units that were left, because their dataset has lost one that keep_last counted.  Only a
	 * new plan can tell which of them are now among the newest.
	 */
	Tally unranked;
	bool reshaped; /* tables or foreign keys have changed: earlier verdicts are void */
} EngineState;

typedef struct Work
{
	/* Set by the driver.  The rule is replaced between steps when the catalogs change. */
	Rule *rule;
	bool batched;
	int64 budget;		 /* the rows that the next batch should take */
	uint64 stamp_before; /* quiet_stamp() on either side of taking the step's snapshot */
	uint64 stamp_after;
	MemoryContext context; /* lasts as long as the pass; a step's own is reset after it */

	Ledger *ledger;
	struct TableChanges *changes; /* recheck.c's own */
	LockHistory locks;
	RefusedLeaves refused;
	SweepSharing sharing;
	EngineState engine;
} Work;

/*
 * One kind of pass.  Each function is called as the table's owner, with the table locked and a
 * fresh snapshot active, inside a subtransaction.
 */
typedef struct Engine
{
	bool (*step)(Work *work);	 /* plan, or do one batch; false when nothing is left */
	void (*abandon)(Work *work); /* the pass ends early: note how overdue the rest is */
	void (*predict)(Work *work); /* a dry run */
} Engine;

extern bool work_is_quiet(const Work *work, uint64 stamp);
extern void work_note_widened_holds(const Work *work);
extern void work_give_up_heap(Work *work, Oid heap);
extern bool work_lock_heap(Work *work, Oid heap);

#endif
