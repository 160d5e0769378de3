/*
 * What a pass has taken, skipped and noted.
 */
#ifndef RETENTION_LEDGER_H
#define RETENTION_LEDGER_H

#include "base/attempt.h"
#include "metadata/audit.h"
#include "metadata/passes.h"
#include "plan/plan.h"

#define NO_LIMIT (-1)

#define NOTE_REWRITTEN "a partly purged unit has changed, and will be judged afresh"

/* Rows of one table that have left together. */
typedef struct LedgerEntry
{
	ExecPath path;
	const Table *table;
	const char *relation; /* the name to audit, if it is not the table's */
	int64 rows;
	Reason reason;
	bool detached; /* they are still in their leaf, which "target" names */
	bool cascaded; /* a foreign key took them, and they are not declared as related */

	/* For an erasure: what the audit has as the action, and as the reason. */
	const char *action;
	const char *request;

	/* For a partition, or a table of a TTL. */
	int64 unit; /* its number in the pass */
	RunKey key;
	const char *target; /* an archive's new key, as jsonb */
	bool completes;		/* nothing is left of it */
	int64 ended_run;	/* the stored run that ends with it, or 0 */
} LedgerEntry;

/* With the record's counts, this is what a subtransaction rolls back. */
typedef struct LedgerTotals
{
	int64 skipped[REASON_COUNT];
	int64 paced_rows;		 /* those that rows_per_second is charged for */
	int exceptions_in_a_row; /* units that triggers have refused with an exception */
	bool batch_counted;		 /* the current step has taken something */
	bool exclusive;			 /* the current step holds a lock that shuts readers out */
} LedgerTotals;

/* Others read it, and only ledger.c changes its counts. */
typedef struct Ledger
{
	PassRecord *record;
	MemoryContext context; /* lasts as long as the pass */
	int64 row_limit;
	bool dry_run;
	int64 steps;				  /* begun so far, each under a new snapshot */
	TimestampTz first_refusal_at; /* when rows first would not go; 0 if all have */
	LedgerTotals totals;
	bool more;				  /* work is left for the next pass */
	bool stopped;			  /* by stop_above_percent */
	bool undated_is_ordinary; /* those rows have NULL or a placeholder, and others have a time */
	bool future_is_ordinary;  /* those rows have the year 9999 or later, for "never" */
	List *causes[REASON_COUNT];
	ErrorData *exception; /* the first that a trigger has raised, or NULL */
	List *notes;
	List *methods;
	List *unwritten;  /* of AuditEntry */
	List *ended_runs; /* their ids, as text */

	/* What the last batch's changes took, for the pace. */
	int64 spent_rows;
	int64 spent_microseconds;
} Ledger;

extern Ledger *ledger_create(PassRecord *record, int64 row_limit, MemoryContext context);
extern ErrorData *ledger_step(Ledger *ledger, AttemptBody body, void *arg);
extern ErrorData *ledger_attempt(Ledger *ledger, AttemptBody body, void *arg, const bool *keep);
extern void ledger_record(Ledger *ledger, const LedgerEntry *entry);
extern void ledger_count_batch(Ledger *ledger, ExecPath path);
extern void ledger_write(Ledger *ledger);
extern void ledger_spend(Ledger *ledger, TimestampTz since, int64 rows);
extern void ledger_predict(Ledger *ledger, int64 partitions, int64 rows, int64 related);

extern int64 ledger_rows_allowed(const Ledger *ledger);
extern void ledger_reach_limit(Ledger *ledger);

extern void ledger_skip(Ledger *ledger, const Rule *rule, Reason reason, const Tally *tally);
extern void ledger_name_cause(Ledger *ledger, Reason reason, const char *cause);
extern void ledger_name_causes(Ledger *ledger, const List *causes);
extern void ledger_forget_skips(Ledger *ledger);
extern void ledger_overdue(Ledger *ledger, const Rule *rule, const Tally *tally);
extern void ledger_overdue_since(Ledger *ledger, TimestampTz since);

extern void ledger_note(Ledger *ledger, const char *note);
extern void ledger_give_way(Ledger *ledger, const char *why);
extern void ledger_note_method(Ledger *ledger, const char *method);
extern void ledger_count_skipped(Ledger *ledger);
extern void ledger_conclude(Ledger *ledger, PassStatus halted, const ErrorData *error);

#endif
