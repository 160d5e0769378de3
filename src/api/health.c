/*
 * What the view retention_health cannot read from the private tables.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "api/health.h"
#include "base/attempt.h"
#include "base/relation.h"
#include "base/srf.h"
#include "metadata/private.h"
#include "plan/rule_bind.h"
#include "worker/launcher.h"

typedef struct Inspection
{
	Policy *policy;
	bool approved;
	int wait_ms;
	RuleInspector inspector;
	void *arg;
} Inspection;

PG_FUNCTION_INFO_V1(retention_policy_fault);
PG_FUNCTION_INFO_V1(retention_worker_status);

static void
inspect(void *arg)
{
	const Inspection *inspection = arg;
	Policy *policy = inspection->policy;
	RuleTerms terms = {.as_of = GetCurrentTimestamp()};
	int level = settings_push();
	RoleSwitch role;
	Rule *rule;

	settings_set_lock_timeout(inspection->wait_ms);
	relation_lock(policy->relid, AccessShareLock);
	policy_enter(policy, &role);
	rule = inspection->approved ? rule_bind_approved(policy, &terms) : rule_bind(policy, &terms);
	if (inspection->inspector != NULL)
		inspection->inspector(rule, inspection->arg);
	role_leave(&role);
	settings_pop(level);
}

/*
 * Bind the policy as its table's owner, and show the rule to "inspector", which may be NULL.
 * Returns what went wrong, if anything.  With "approved", it must also mean what it did before.
 * No lock is kept, so any number of policies can be inspected in one transaction.
 */
ErrorData *
inspect_rule(Policy *policy, bool approved, int wait_ms, RuleInspector inspector, void *arg)
{
	return rehearse(inspect, &(Inspection){policy, approved, wait_ms, inspector, arg});
}

/* _retention.policy_fault(policy).  While a table is locked, the last pass must speak for it. */
Datum
retention_policy_fault(PG_FUNCTION_ARGS)
{
	Policy *policy = policy_find(argument_text(fcinfo, 0));
	ErrorData *error;

	if (policy == NULL || policy_is_ttl(policy) || policy_why_inactive(policy) != NULL ||
		!(relation_is_callers(policy->relid) || has_privs_of_role(GetUserId(), ROLE_PG_MONITOR)))
		PG_RETURN_NULL();
	error = inspect_rule(policy, true, 1, NULL, NULL);
	if (error == NULL || error_is_lock_conflict(error))
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(error_text(error)));
}

/* A default of the caller's role or session says nothing of the worker's. */
static const char *
worker_problem(void)
{
	if (launcher_problem() == NULL && DefaultXactReadOnly &&
		catalog_query("SELECT FROM pg_settings WHERE name = 'default_transaction_read_only' AND "
					  "source IN ('database', 'configuration file')",
					  "")
				->count > 0)
		return "default_transaction_read_only is on, so the worker leaves this database alone";
	return launcher_problem();
}

/* _retention.worker_status(OUT seen_at, OUT problem) */
Datum
retention_worker_status(PG_FUNCTION_ARGS)
{
	TimestampTz seen_at = launcher_seen_at();
	const char *problem = worker_problem();
	Datum values[] = {TimestampTzGetDatum(seen_at),
					  problem != NULL ? CStringGetTextDatum(problem) : (Datum) 0};
	bool nulls[] = {seen_at == DT_NOBEGIN, problem == NULL};

	return result_record(fcinfo, values, nulls);
}
