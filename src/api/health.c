/*
 * What the view retention_health cannot read from the private tables.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_authid.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "api/health.h"
#include "base/attempt.h"
#include "base/relation.h"
#include "base/sqlstate.h"
#include "base/srf.h"
#include "metadata/private.h"
#include "metadata/visibility.h"
#include "plan/rule_bind.h"
#include "plan/swap.h"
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

/*
 * _retention.policy_fault(policy).  NULL while a table is locked; the view then goes by the outcome
 * of the last pass.
 */
Datum
retention_policy_fault(PG_FUNCTION_ARGS)
{
	Policy *policy = policy_find(argument_text(fcinfo, 0));
	ErrorData *error;

	if (policy == NULL || policy_why_inactive(policy) != NULL ||
		!(relation_is_callers(policy->relid) || caller_monitors()))
		PG_RETURN_NULL();
	if (policy_is_ttl(policy) && swap_problem(policy) == NULL)
		PG_RETURN_NULL();
	error = inspect_rule(policy, true, 1, NULL, NULL);
	if (error == NULL || error_is_lock_conflict(error))
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(
		policy_values_visible(policy) ? error_text(error) : sqlstate_text(error->sqlerrcode)));
}

/*
 * The default_transaction_read_only that the worker starts with: its value, and the role that it is
 * set for, if any.  The worker connects as the bootstrap superuser.  Where the caller's role or
 * session hides the server's own value, that is read from the configuration files.
 */
static Rows *
worker_read_only_default(void)
{
	Rows *rows =
		catalog_query("SELECT split_part(item, '=', 2), nullif(setrole, 0), setdatabase <> 0 "
					  "FROM pg_db_role_setting, unnest(setconfig) item "
					  "WHERE setrole IN (0, $1) AND setdatabase IN (0, $2) AND "
					  "starts_with(item, 'default_transaction_read_only=') "
					  "ORDER BY setrole DESC, setdatabase DESC LIMIT 1",
					  "oo", BOOTSTRAP_SUPERUSERID, MyDatabaseId);

	if (rows->count > 0)
		return rows;
	return catalog_query(
		"SELECT CASE WHEN source IN ('default', 'environment variable', 'configuration file', "
		"'command line') THEN setting ELSE (SELECT f.setting FROM pg_file_settings f "
		"WHERE lower(f.name) = 'default_transaction_read_only' ORDER BY seqno DESC LIMIT 1) END, "
		"NULL::oid, false FROM pg_settings WHERE name = 'default_transaction_read_only'",
		"");
}

/* Why the worker would find this database read-only, or NULL. */
static const char *
read_only_problem(void)
{
	Rows *setting = worker_read_only_default();
	bool read_only;

	if (rows_null(setting, 0, 0) || !parse_bool(rows_text(setting, 0, 0), &read_only) || !read_only)
		return NULL;
	if (rows_null(setting, 0, 1))
		return "default_transaction_read_only is on, so the worker leaves this database alone";
	return psprintf("default_transaction_read_only is on for role \"%s\"%s, which the worker "
					"connects as, so the worker leaves this database alone",
					GetUserNameFromId(rows_oid(setting, 0, 1), false),
					rows_bool(setting, 0, 2) ? " in this database" : "");
}

static const char *
worker_problem(void)
{
	const char *problem = launcher_problem();

	return problem != NULL ? problem : read_only_problem();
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
