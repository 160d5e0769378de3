/*
 * Which errors keep a unit, and which fail the pass.
 *
 * One sealed row must not stall a policy, so a trigger's exception only keeps its unit.  But a
 * trigger that refuses every row must not pass for success either.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "action/on_purge.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "exec/hold_guard.h"
#include "exec/refusal.h"
#include "metadata/private.h"
#include "plan/causes.h"

#define MAX_EXCEPTIONS_IN_A_ROW 1000

static bool
is_remote(const ErrorData *error)
{
	return error->funcname != NULL && strncmp(error->funcname, "pgfdw_", strlen("pgfdw_")) == 0;
}

/*
 * Did a RAISE of PL/pgSQL make this error?  Another server tells that only in the context's first
 * line.
 */
static bool
comes_from_raise(const ErrorData *error)
{
	const char *line;

	if (!is_remote(error))
		return error->funcname != NULL && strcmp(error->funcname, "exec_stmt_raise") == 0;
	line = error->context != NULL ? pnstrdup(error->context, strcspn(error->context, "\n")) : "";
	return strstr(line, "PL/pgSQL") != NULL && strstr(line, "RAISE") != NULL;
}

/*
 * Did the error arise inside a trigger or function?  A remote error always has a context, which
 * ends with the statement that was sent, so there the context must name PL/pgSQL.
 */
static bool
arose_in_routine(const Rule *rule, const ErrorData *error)
{
	return error->context != NULL && (is_remote(error) ? strstr(error->context, "PL/pgSQL") != NULL
													   : rule->graph->side_effects);
}

/*
 * Is this a trigger's refusal?  A RAISE is one whatever its code.  Other errors are if their class
 * is one of routines, or is one of bad values and they arose in a routine.
 */
static bool
is_triggers_exception(const Rule *rule, const ErrorData *error)
{
	if (!rule->graph->side_effects && !rule->foreign && !rule->graph->target_is_foreign)
		return false;
	if (comes_from_raise(error))
		return true;
	switch (ERRCODE_TO_CATEGORY(error->sqlerrcode))
	{
		case ERRCODE_PLPGSQL_ERROR:
		case ERRCODE_TRIGGERED_ACTION_EXCEPTION:
		case ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION:
		case ERRCODE_EXTERNAL_ROUTINE_EXCEPTION:
			return true;
		case ERRCODE_DATA_EXCEPTION:
		case ERRCODE_CARDINALITY_VIOLATION:
			return arose_in_routine(rule, error);
		default:
			return false;
	}
}

/*
 * The reason for which this error from changing rows keeps them.  An error that is not about these
 * particular rows is raised again.
 */
Reason
refusal_reason(const Rule *rule, ErrorData *error)
{
	const Action *action = rule->policy->action;
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);
	bool writes_values = action->updates || action->copies;

	if (on_purge_raised(error))
		ReThrowError(error);
	if (error_is_lock_conflict(error))
		return REASON_LOCKED;
	if (error_is_held_row(error))
		return REASON_HOLD;
	if (is_triggers_exception(rule, error))
		return REASON_REFUSED;
	if (error->sqlerrcode == ERRCODE_FOREIGN_KEY_VIOLATION && !writes_values)
		return REASON_REFERENCED;
	if (category == ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION ||
		(category == ERRCODE_DATA_EXCEPTION && writes_values && rule->graph->holds == NIL))
		return REASON_REFUSED;
	ReThrowError(error);
}

static bool
context_names(const ErrorData *error, const char *function)
{
	return error->context != NULL &&
		   strstr(error->context, psprintf("%s()", quote_identifier(function))) != NULL;
}

static void
name_raising_triggers(Work *work, const ErrorData *error)
{
	ListCell *cell;

	foreach(cell, work->rule->graph->user_code)
	{
		const UserCode *code = lfirst(cell);

		if (code->function != NULL && context_names(error, code->function))
			ledger_name_cause(work->ledger, REASON_REFUSED, code->label);
	}
}

static char *
keep_text(const Ledger *ledger, const char *text)
{
	return text != NULL ? MemoryContextStrdup(ledger->context, text) : NULL;
}

/*
 * Count a trigger's exception, and keep the first for refusal_check_pass().  Too many in a row fail
 * the pass at once.
 */
static void
count_exception(Ledger *ledger, ErrorData *error)
{
	if (++ledger->totals.exceptions_in_a_row >= MAX_EXCEPTIONS_IN_A_ROW)
		ReThrowError(error);
	if (ledger->exception != NULL)
		return;
	ledger->exception = MemoryContextAlloc(ledger->context, sizeof(ErrorData));
	*ledger->exception = (ErrorData){.elevel = ERROR,
									 .output_to_server = true,
									 .output_to_client = true,
									 .sqlerrcode = error->sqlerrcode,
									 .message = keep_text(ledger, error->message),
									 .detail = keep_text(ledger, error->detail),
									 .hint = keep_text(ledger, error->hint),
									 .context = keep_text(ledger, error->context)};
}

/* One unit stays because of this error, for the reason that refusal_reason() gave. */
void
refusal_record(Work *work, Reason reason, ErrorData *error)
{
	Ledger *ledger = work->ledger;

	if (reason == REASON_LOCKED)
		return;
	if (reason == REASON_HOLD)
		ledger_name_cause(ledger, reason, error->constraint_name);
	else if (reason == REASON_REFERENCED && error->constraint_name != NULL)
		ledger_name_cause(ledger, reason, cause_of_key(error->constraint_name));
	else
		ledger_note(ledger, error->message);
	if (reason != REASON_REFUSED)
		return;

	name_raising_triggers(work, error);
	if (is_triggers_exception(work->rule, error))
		count_exception(ledger, error);
}

/*
 * Dropping or detaching a table has failed.  If an event trigger raised that error, count it and
 * return why the table stays; otherwise return NULL.
 */
char *
refusal_of_drop(Work *work, ErrorData *error)
{
	Rows *triggers;

	if (!comes_from_raise(error))
		return NULL;
	triggers = catalog_query("SELECT evtname, proname FROM pg_event_trigger "
							 "JOIN pg_proc p ON p.oid = evtfoid WHERE evtenabled <> 'D' ORDER BY 1",
							 "");
	for (int i = 0; i < triggers->count; i++)
	{
		if (!context_names(error, rows_text(triggers, i, 1)))
			continue;
		count_exception(work->ledger, error);
		return psprintf("event trigger \"%s\" refuses: %s", rows_text(triggers, i, 0),
						error->message);
	}
	return NULL;
}

/*
 * Name the triggers, rules and disabled keys that may have kept rows of this table without an
 * error.
 */
void
refusal_record_skip(Work *work, const Table *table)
{
	ListCell *cell;

	ledger_note(work->ledger, "a trigger or rule kept rows");
	foreach(cell, work->rule->graph->user_code)
	{
		const UserCode *code = lfirst(cell);

		if (code->may_skip && relations_share_rows(code->relid, table->relid))
			ledger_name_cause(work->ledger, REASON_REFUSED, code->label);
	}
	foreach(cell, work->rule->graph->keys)
	{
		const Link *key = lfirst(cell);

		if (key->child == table && key->key->disabled)
			ledger_name_cause(work->ledger, REASON_REFUSED,
							  psprintf("disabled %s", cause_of_key(key->key->name)));
	}
}

/* At the end of a pass: fail it if triggers' exceptions have left it with nothing taken. */
void
refusal_check_pass(const Work *work)
{
	const Ledger *ledger = work->ledger;

	if (ledger->exception != NULL && ledger->record->counts.batches == 0)
		ReThrowError(ledger->exception);
}
