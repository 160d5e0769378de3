/*
 * Overrides that change while a pass runs.
 *
 * Planning again for each would let a stream of them keep a large pass from ever finishing.  So the
 * plan stands, and batches leave out the datasets whose override is no longer the planned one.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "base/sqltext.h"
#include "base/statement.h"
#include "plan/key_record.h"
#include "plan/override_changes.h"
#include "plan/units.h"

/* Beyond this, testing each row costs more than a new plan. */
#define MAX_CHANGES 1000

/* The keys of the datasets that have an override in one store that the other lacks. */
static Store *
changed_datasets(const Rule *rule, Store *before, Store *after)
{
	Statement *statement = statement_create();
	List *values;
	char *record = key_record_sql("o.dataset_key", rule->dataset, &values);

	return key_query(
		rule, "an override", statement,
		psprintf(
			"SELECT %s FROM (SELECT DISTINCT dataset_key FROM (TABLE %s UNION ALL TABLE %s) o "
			"GROUP BY dataset_key, keep_last, expire_after::text, forever HAVING count(*) = 1) o, %s",
			strings_join(values, ", "), statement_source(statement, before),
			statement_source(statement, after), record));
}

/*
 * Has the policy gained its first override of some kind, or lost its last, since the rule was
 * bound?  A plan from that rule would then be wrong.
 */
bool
override_changes_outdate(const Rule *rule)
{
	OverrideUse now = overrides_in_use(rule->policy->name);

	return now.any != rule->overrides.any || now.age != rule->overrides.age ||
		   now.keep_last != rule->overrides.keep_last;
}

/* Set rule->overridden from the plan's overrides_store().  False if a new plan is needed. */
bool
override_changes_bind(Rule *rule, Store *planned)
{
	Store *now = overrides_store(rule->policy->name);
	Store *changed = changed_datasets(rule, planned, now);
	bool few = changed->count <= MAX_CHANGES;
	List *conditions = NIL;

	while (few && store_next(changed))
		conditions = lappend(
			conditions, psprintf("(%s)", units_constant_key_sql(rule->dataset, changed->row, 0)));
	rule->overridden =
		conditions == NIL ? NULL
						  : MemoryContextStrdup(GetMemoryChunkContext(rule),
												psprintf("(%s)", strings_join(conditions, " OR ")));
	rule->overrides_compared = true;
	store_close(changed);
	store_close(now);
	return few;
}
