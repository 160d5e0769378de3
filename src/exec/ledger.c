/*
 * What a pass has taken, skipped and noted.
 *
 * Every path reports the rows that it takes here, inside ledger_attempt().  No other code audits
 * them, counts them, or charges them to row_limit and the pace, so those cannot disagree.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/period.h"
#include "base/sqlstate.h"
#include "base/sqltext.h"
#include "exec/hold_guard.h"
#include "exec/ledger.h"
#include "metadata/private.h"
#include "plan/causes.h"
#include "plan/holds.h"

#define YEAR_9999 (INT64CONST(2921574) * USECS_PER_DAY) /* its start in any zone */
#define MAX_NOTES 8
#define MAX_CAUSES 5 /* for each reason */

typedef struct Attempt
{
	Ledger *ledger;
	AttemptBody body;
	void *arg;
	const bool *keep;
	bool guarded;
} Attempt;

Ledger *
ledger_create(PassRecord *record, int64 row_limit, MemoryContext context)
{
	Ledger *ledger = MemoryContextAllocZero(context, sizeof(Ledger));

	ledger->record = record;
	ledger->row_limit = row_limit;
	ledger->context = context;
	return ledger;
}

/* Audit what has been recorded.  The attempt does that too, when it ends. */
void
ledger_write(Ledger *ledger)
{
	audit_write(ledger->record, ledger->unwritten);
	runs_delete(ledger->ended_runs);
	ledger->unwritten = ledger->ended_runs = NIL;
}

/*
 * Run the attempt's body, and audit what it has recorded if it is to be kept.  Holds are also
 * checked for a rehearsal, which records rows but is not kept.
 */
static void
run_and_write(void *arg)
{
	const Attempt *attempt = arg;
	Ledger *ledger = attempt->ledger;

	if (attempt->guarded)
	{
		HoldGuard *guard = hold_guard_run(attempt->body, attempt->arg);

		if (*attempt->keep || ledger->unwritten != NIL)
			hold_guard_check(guard);
	}
	else
		attempt->body(attempt->arg);
	if (*attempt->keep)
		ledger_write(ledger);
}

static ErrorData *
run_attempt(Attempt *attempt)
{
	Ledger *ledger = attempt->ledger;
	Counts counts = ledger->record->counts;
	LedgerTotals totals = ledger->totals;
	ErrorData *error;

	ledger_write(ledger);
	error = attempt_if(run_and_write, attempt, attempt->keep);
	if (error != NULL || !*attempt->keep)
	{
		bool rehearsed = error == NULL && ledger->unwritten != NIL;

		if (attempt->guarded && !rehearsed && ledger->first_refusal_at == 0)
			ledger->first_refusal_at = GetCurrentTimestamp();
		ledger->record->counts = counts;
		ledger->totals = totals;
		ledger->unwritten = ledger->ended_runs = NIL;
	}
	return error;
}

/*
 * Like attempt_if().  What "body" records is audited if it is kept, and forgotten if it is undone.
 * It fails if a trigger or rule that it sets off changes a held row.
 */
ErrorData *
ledger_attempt(Ledger *ledger, AttemptBody body, void *arg, const bool *keep)
{
	return run_attempt(&(Attempt){ledger, body, arg, keep, true});
}

/* Run one step of the pass.  All that it takes counts as one batch. */
ErrorData *
ledger_step(Ledger *ledger, AttemptBody body, void *arg)
{
	ledger->steps++;
	ledger->totals.batch_counted = ledger->totals.exclusive = false;
	return run_attempt(&(Attempt){ledger, body, arg, &(bool){true}, false});
}

/*
 * Turn a ledger entry into an audit entry.  Cascaded rows get a negative unit, which keeps their
 * audit row apart from that of the related ones.
 */
static AuditEntry *
audit_entry(const Ledger *ledger, const LedgerEntry *entry)
{
	const Action *action = ledger->record->action;
	const char *move_to = entry->table->move_to;
	AuditEntry *audit = palloc(sizeof(AuditEntry));

	*audit =
		(AuditEntry){.unit = entry->cascaded ? -entry->unit - 1 : entry->unit,
					 .relation = sql_or_else(entry->relation, entry->table->name),
					 .action = action->copies && move_to == NULL ? purge_action.name : action->name,
					 .reason = entry->cascaded ? AUDIT_CASCADE : reason_names[entry->reason],
					 .key = entry->key,
					 .target = move_to != NULL ? string_as_json(move_to) : entry->target,
					 .rows = entry->rows};
	if (entry->detached)
		audit->action = "detach";
	audit->action = sql_or_else(entry->action, audit->action);
	audit->reason = sql_or_else(entry->request, audit->reason);
	return audit;
}

/*
 * Count the current step as a batch of this path.  ledger_record() does that, so a path calls this
 * itself only where it may have no rows to record.
 */
void
ledger_count_batch(Ledger *ledger, ExecPath path)
{
	LedgerTotals *totals = &ledger->totals;

	ledger->record->counts.batches += !totals->batch_counted;
	totals->batch_counted = true;
	totals->exclusive |= path == PATH_LEAF || path == PATH_TABLE;
	totals->exceptions_in_a_row = 0;
}

/* Call it in the subtransaction that took the rows, once for each unit and table. */
void
ledger_record(Ledger *ledger, const LedgerEntry *entry)
{
	Counts *counts = &ledger->record->counts;
	LedgerTotals *totals = &ledger->totals;

	Assert((ledger->record->action->paths & entry->path) != 0);
	if (!entry->cascaded)
		*(entry->table->number == 0 ? &counts->rows : &counts->related) += entry->rows;
	counts->partitions += entry->completes;
	if (ledger->dry_run)
		return;

	ledger_count_batch(ledger, entry->path);
	if (!totals->exclusive)
		totals->paced_rows += entry->rows;
	ledger->unwritten = lappend(ledger->unwritten, audit_entry(ledger, entry));
	if (entry->ended_run != 0)
		ledger->ended_runs = lappend(ledger->ended_runs, psprintf(INT64_FORMAT, entry->ended_run));
}

/*
 * Note for the pace that changing "rows" rows took from "since" until now, whether or not it is
 * kept.
 */
void
ledger_spend(Ledger *ledger, TimestampTz since, int64 rows)
{
	ledger->spent_rows = rows;
	ledger->spent_microseconds = GetCurrentTimestamp() - since;
}

/* Set a dry run's counts to what a pass would take. */
void
ledger_predict(Ledger *ledger, int64 partitions, int64 rows, int64 related)
{
	Assert(ledger->dry_run);
	ledger->record->counts = (Counts){.partitions = partitions, .rows = rows, .related = related};
}

/* How many more rows of the policy's table row_limit allows. */
int64
ledger_rows_allowed(const Ledger *ledger)
{
	return ledger->row_limit == NO_LIMIT ? PG_INT64_MAX
										 : ledger->row_limit - ledger->record->counts.rows;
}

/* End the pass as "more", because row_limit leaves units that are due. */
void
ledger_reach_limit(Ledger *ledger)
{
	ledger_give_way(ledger, "row_limit was reached");
}

void
ledger_overdue_since(Ledger *ledger, TimestampTz since)
{
	PassRecord *record = ledger->record;

	if (record->overdue_since == NO_TIME || since < record->overdue_since)
		record->overdue_since = since;
}

/*
 * Note how overdue these units are, which were due and are left.  Units that did not expire by
 * their age count as due since this pass's as_of.
 */
void
ledger_overdue(Ledger *ledger, const Rule *rule, const Tally *tally)
{
	const Interval *period = policy_period(rule->policy, OPT_EXPIRE_AFTER);

	if (tally->units == 0)
		return;
	if (period != NULL && tally->dated && tally->oldest != DT_NOBEGIN &&
		tally->oldest <= rule->cutoff)
		ledger_overdue_since(ledger, period_after(tally->oldest, period));
	else
		ledger_overdue_since(ledger, ledger->record->as_of);
}

/* Is each hold that has been named a minimum period?  The rows that those keep are not overdue. */
static bool
only_periods_hold(const Ledger *ledger, const Rule *rule)
{
	List *periods = NIL;
	ListCell *cell;

	foreach(cell, rule->graph->holds)
	{
		const Hold *hold = ((HoldTest *) lfirst(cell))->hold;

		if (hold->period != NULL)
			periods = lappend(periods, pstrdup(cause_of_hold(hold->id)));
	}
	foreach(cell, ledger->causes[REASON_HOLD])
	{
		if (!strings_contain(periods, lfirst(cell)))
			return false;
	}
	return periods != NIL;
}

/* Units stay for this reason; count them if it is one that a DBA must hear of. */
void
ledger_skip(Ledger *ledger, const Rule *rule, Reason reason, const Tally *tally)
{
	if (!reason_is_skip(reason) && reason != REASON_CHANGED)
		return;
	ledger->totals.skipped[reason] += tally->rows;
	if (reason == REASON_FUTURE)
		ledger->future_is_ordinary = tally->oldest >= YEAR_9999;
	else if (reason != REASON_UNDATED && reason != REASON_UNREADABLE && reason != REASON_CHANGED &&
			 (reason != REASON_HOLD || !only_periods_hold(ledger, rule)))
		ledger_overdue(ledger, rule, tally);
}

/* Forget the skipped rows and their causes, before a new plan counts them again. */
void
ledger_forget_skips(Ledger *ledger)
{
	memset(ledger->totals.skipped, 0, sizeof(ledger->totals.skipped));
	memset(ledger->causes, 0, sizeof(ledger->causes));
	ledger->undated_is_ordinary = false;
}

static void
add_once(const Ledger *ledger, List **texts, const char *text, int most)
{
	MemoryContext caller = MemoryContextSwitchTo(ledger->context);

	if (list_length(*texts) < most && !strings_contain(*texts, text))
		*texts = lappend(*texts, pstrdup(text));
	MemoryContextSwitchTo(caller);
}

/* Name a hold, key, constraint or trigger for whose sake rows are skipped for this reason. */
void
ledger_name_cause(Ledger *ledger, Reason reason, const char *cause)
{
	List **causes = &ledger->causes[reason == REASON_DEFERRED ? REASON_REFERENCED : reason];

	if (!strings_contain(*causes, cause))
		add_once(ledger, causes, list_length(*causes) < MAX_CAUSES ? cause : "and more",
				 MAX_CAUSES + 1);
}

/* The same for a list of Cause. */
void
ledger_name_causes(Ledger *ledger, const List *causes)
{
	ListCell *cell;

	foreach(cell, causes)
		ledger_name_cause(ledger, ((Cause *) lfirst(cell))->reason, ((Cause *) lfirst(cell))->name);
}

/* Add to the pass's detail. */
void
ledger_note(Ledger *ledger, const char *note)
{
	add_once(ledger, &ledger->notes, note, MAX_NOTES);
}

/* Make the pass end as "more", and note why. */
void
ledger_give_way(Ledger *ledger, const char *why)
{
	ledger->more = true;
	ledger_note(ledger, why);
}

/* Add to the pass's method. */
void
ledger_note_method(Ledger *ledger, const char *method)
{
	add_once(ledger, &ledger->methods, method, MAX_NOTES);
}

/* Bring the record's count of skipped rows up to date. */
void
ledger_count_skipped(Ledger *ledger)
{
	Counts *counts = &ledger->record->counts;

	counts->skipped = 0;
	for (Reason reason = REASON_NONE; reason < REASON_COUNT; reason++)
		counts->skipped += reason_is_skip(reason) ? ledger->totals.skipped[reason] : 0;
}

/* What was skipped and why, and the notes; or NULL.  Causes and notes may quote values. */
static char *
detail(const Ledger *ledger, bool with_values)
{
	static const char *const words[REASON_COUNT] = {
		[REASON_UNDATED] = "undated",
		[REASON_FUTURE] = "dated more than ten years in the future",
		[REASON_UNREADABLE] = "with an unreadable override",
		[REASON_HOLD] = "held by a hold",
		[REASON_REFERENCED] = "referenced",
		[REASON_REFUSED] = "refused",
		[REASON_LOCKED] = "locked"};
	const int64 *rows = ledger->totals.skipped;
	List *skipped = NIL;
	List *parts = NIL;

	for (Reason reason = REASON_NONE; reason < REASON_COUNT; reason++)
	{
		const List *causes = with_values ? ledger->causes[reason] : NIL;

		if (words[reason] != NULL && rows[reason] > 0)
			skipped = lappend(
				skipped,
				psprintf("%s %s%s", count_text(rows[reason], "row", "rows"), words[reason],
						 causes != NIL ? psprintf(" (%s)", strings_join(causes, ", ")) : ""));
	}
	if (skipped != NIL)
		parts = lappend(parts, psprintf("skipped %s", strings_join(skipped, ", ")));
	if (rows[REASON_CHANGED] > 0)
		parts =
			lappend(parts, psprintf("%s changed during the pass, and will be judged by the next",
									count_text(rows[REASON_CHANGED], "row", "rows")));
	if (with_values)
		parts = list_concat(parts, ledger->notes);
	else if (ledger->notes != NIL)
		parts = lappend(parts, psprintf("%s for those who may read the table",
										count_text(list_length(ledger->notes), "note", "notes")));
	return parts != NIL ? strings_join(parts, "; ") : NULL;
}

/* Has it skipped rows, but only such as healthy tables have? */
static bool
skips_are_ordinary(const Ledger *ledger)
{
	const int64 *skipped = ledger->totals.skipped;
	int64 ordinary = (ledger->undated_is_ordinary ? skipped[REASON_UNDATED] : 0) +
					 (ledger->future_is_ordinary ? skipped[REASON_FUTURE] : 0);

	return ordinary > 0 && ordinary == ledger->record->counts.skipped &&
		   ledger->record->overdue_since == NO_TIME;
}

/* Give the record its status, detail and method, in the caller's memory context. */
void
ledger_conclude(Ledger *ledger, PassStatus halted, const ErrorData *error)
{
	PassRecord *record = ledger->record;

	ledger_count_skipped(ledger);
	record->detail = error != NULL ? error_text(error) : detail(ledger, true);
	record->summary = error != NULL ? sqlstate_text(error->sqlerrcode) : detail(ledger, false);
	record->skips_are_ordinary = skips_are_ordinary(ledger);
	record->method = ledger->methods != NIL ? strings_join(ledger->methods, "; ") : NULL;
	if (error != NULL)
		record->status = PASS_FAILED;
	else if (halted != PASS_RUNNING)
		record->status = halted;
	else if (ledger->stopped)
		record->status = PASS_STOPPED;
	else
		record->status =
			ledger->more || ledger->totals.skipped[REASON_LOCKED] > 0 ? PASS_MORE : PASS_DONE;
}
