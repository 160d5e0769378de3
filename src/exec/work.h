/*
 * What a pass's driver shares with the code that does its work.
 */
#ifndef RETENTION_WORK_H
#define RETENTION_WORK_H

#include "metadata/audit.h"
#include "metadata/passes.h"
#include "plan/plan.h"

#define NO_LIMIT (-1)

#define NOTE_ROW_LIMIT "row_limit was reached"
#define NOTE_BUSY "another pass is working on %s"
#define NOTE_REWRITTEN "a partly purged unit has changed, and will be judged afresh"
#define NOTE_SWALLOWED "a trigger or rule kept rows"

typedef struct Work
{
	/* Set by the driver.  The rule is replaced between steps when the schema changes. */
	PassRecord *record;
	Rule *rule;
	bool batched;
	int64 row_limit;
	int64 budget;		 /* the rows that the next batch should take */
	uint64 stamp_before; /* quiet_stamp() on either side of taking the step's snapshot */
	uint64 stamp_after;
	MemoryContext context; /* lasts as long as the pass; a step's own is reset after it */
	bool step_failed;	   /* and so has closed the stores that it opened */
	bool reshaped;		   /* holds or foreign keys have changed: earlier verdicts are void */

	/* For sharing a sweep.  The driver may move the cursor between steps, and clears the wish. */
	struct SweepCursor *cursor;
	bool wants_help;  /* the last step swept, and more processes would pay */
	bool helped;	  /* some are at work, so the sweep may not end yet */
	bool help_failed; /* one of them left rows that it had claimed */

	/* Set by the steps. */
	void *state;
	bool next_writes; /* the next step needs the locks of a batch */
	bool more;
	bool stopped;
	int64 skipped[REASON_COUNT];
	List *notes;
	List *locked_heaps; /* the pass has given up on these */
	bool impatient;		/* it has waited for a row or a leaf in vain, and waits for no other */
	bool in_turn;		/* triggers need a statement for each table */
	bool leaves_singly; /* dropping several at once has failed */
	bool values_match;	/* foreign servers find their rows by the values that they send */
	int64 spent_rows;	/* what the last batch's changes took */
	int64 spent_microseconds;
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
extern int64 work_rows_allowed(const Work *work);
extern void work_skip(Work *work, Reason reason, const Tally *tally);
extern void work_note_overdue(Work *work, const Tally *tally);
extern void work_note(Work *work, const char *note);
extern void work_spend(Work *work, TimestampTz since, int64 rows);
extern void work_give_up_heap(Work *work, Oid heap);
extern bool work_lock_heap(Work *work, Oid heap);
extern char *work_detail(const Work *work);
extern AuditEntry *work_audit_entry(const Table *table, int64 unit, Reason reason, int64 rows);

#endif
