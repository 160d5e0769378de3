/*
 * Which errors keep a unit, and which fail the pass.
 */
#include "postgres.h"

#include "exec/refusal.h"

/* Why the error keeps the rows that met it.  Raises an error that any rows would meet. */
Reason
refusal_reason(const Rule *rule, ErrorData *error)
{
	const Action *action = rule->policy->action;
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);
	bool writes_values = action->updates || action->copies;

	if (error_is_lock_conflict(error))
		return REASON_LOCKED;
	if (error->sqlerrcode == ERRCODE_FOREIGN_KEY_VIOLATION && !writes_values)
		return REASON_REFERENCED;
	if (category == ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION ||
		(category == ERRCODE_DATA_EXCEPTION && writes_values && rule->graph->holds == NIL))
		return REASON_REFUSED;
	ReThrowError(error);
}

/* One unit stays because of this error, for the reason that refusal_reason() gave. */
void
refusal_record(Work *work, Reason reason, ErrorData *error)
{
	if (reason == REASON_REFUSED)
		ledger_note(work->ledger, error->message);
}
