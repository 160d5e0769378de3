/*
 * Runs that callers tell a policy about: recording them, and marking them as exported.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "api/runs.h"
#include "base/attempt.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "base/srf.h"
#include "metadata/locks.h"
#include "metadata/visibility.h"
#include "plan/exports.h"
#include "plan/key_record.h"
#include "plan/rule_bind.h"
#include "plan/rule_sql.h"
#include "plan/units.h"
#include "policy/keys.h"
#include "policy/manage.h"

/* What retention_runs reads from a policy's table. */
typedef struct Listing
{
	FunctionCallInfo fcinfo;
	Store *(*list)(const Rule *rule);
} Listing;

PG_FUNCTION_INFO_V1(retention_record_run);
PG_FUNCTION_INFO_V1(retention_mark_exported);
PG_FUNCTION_INFO_V1(retention_unseen_runs);
PG_FUNCTION_INFO_V1(retention_exported_runs);

/*
 * The partition policy that the first argument names.  It cannot be removed until this transaction
 * ends, so no run is left without its policy.
 */
Rule *
runs_open_policy(FunctionCallInfo fcinfo, const char *function)
{
	char *name = argument_required_text(fcinfo, 0, "policy");
	Policy *policy;

	PreventCommandIfReadOnly(function);
	policy = policy_require(name);
	name = policy->name;
	relation_lock(policy->relid, AccessShareLock);
	lock_policy_runs(name, false);
	policy = policy_require(name);
	if (!policy_has(policy, OPT_PARTITION_BY))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("%s needs a policy with partition_by, and \"%s\" has none", function, name),
				errhint("Add a policy whose partition_by names the column that tells runs apart."));
	return manage_bind(policy);
}

static RunKey
key_argument(FunctionCallInfo fcinfo, const Rule *rule)
{
	argument_require(fcinfo, 1, "key");
	return key_canonical(rule, PG_GETARG_DATUM(1), true);
}

Datum
retention_record_run(PG_FUNCTION_ARGS)
{
	Rule *rule = runs_open_policy(fcinfo, "retention_record_run()");
	RunKey key = key_argument(fcinfo, rule);

	argument_require(fcinfo, 2, "at");
	if (TIMESTAMP_NOT_FINITE(PG_GETARG_TIMESTAMPTZ(2)))
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE), errmsg("at must be finite"),
				errhint("Give the time at which the run completed, or leave it out."));
	run_record(rule->policy->name, &key, PG_GETARG_TIMESTAMPTZ(2));
	PG_RETURN_VOID();
}

static int64
partition_digest(const Rule *rule, const RunKey *key)
{
	RoleSwitch role;
	char *match;
	int64 digest;

	policy_enter(rule->policy, &role);
	match = key_match_sql(rule->keys, list_concat(key_values(rule->dataset, key->dataset),
												  key_values(rule->partition, key->partition)));
	digest = statement_int(NULL, psprintf("SELECT coalesce(sum(digest), 0) FROM (%s) r",
										  exports_rows_sql(rule, match)));
	role_leave(&role);
	return digest;
}

/*
 * Mark a partition as exported.  One that does not exist is refused, since the mark would let a
 * pass remove whatever is later written there.
 */
Datum
retention_mark_exported(PG_FUNCTION_ARGS)
{
	Rule *rule = runs_open_policy(fcinfo, "retention_mark_exported()");
	const char *name = rule->policy->name;
	RunKey key = key_argument(fcinfo, rule);

	if (!policy_has(rule->policy, OPT_EXPORT_ONLY))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("policy \"%s\" is not export_only", name),
				errdetail("A mark would have no effect on when its partitions go."),
				errhint("Add a policy with export_only => true."));
	if (!run_mark_exported(name, &key, partition_digest(rule, &key)))
		ereport(
			ERROR, errcode(ERRCODE_NO_DATA_FOUND),
			errmsg("partition %s%s%s does not exist in policy \"%s\"", key.partition,
				   key.dataset != NULL ? " of dataset " : "", sql_or_else(key.dataset, ""), name),
			errdetail("It has no rows, and no run is recorded for it; it may be purged already."),
			errhint("SELECT * FROM retention_runs WHERE policy = %s;", quote_literal_cstr(name)));
	PG_RETURN_VOID();
}

/* The table's partitions that have no stored run.  Columns: dataset_key, partition_key. */
static Store *
list_unseen(const Rule *rule)
{
	Statement *statement = statement_create();
	List *keys = NIL;
	List *recorded;
	char *record = key_record_sql("r.key", rule->keys, &recorded);
	ListCell *cell;

	foreach(cell, rule->keys)
		keys = lappend(keys, psprintf("%s AS k%d", column_sql("t", lfirst(cell)),
									  foreach_current_index(cell) + 1));
	return statement_store(
		statement,
		psprintf("SELECT %s FROM (SELECT %s FROM %s t%s EXCEPT SELECT %s FROM %s r, %s) u",
				 units_keys_sql(rule), strings_join(keys, ", "), rule->table,
				 sql_where(rule_sql_scope(rule)), strings_join(recorded, ", "),
				 statement_source(statement, runs_store(rule->policy->name)), record));
}

static void
put_listing(void *arg)
{
	const Listing *listing = arg;
	Policy *policy = policy_require(argument_text(listing->fcinfo, 0));
	StoreMark mark = store_mark();
	RoleSwitch role;
	Store *rows;

	relation_lock(policy->relid, AccessShareLock);
	policy_enter(policy, &role);
	rows = listing->list(rule_bind_approved(policy, &(RuleTerms){.as_of = GetCurrentTimestamp()}));
	role_leave(&role);
	while (store_next(rows))
		srf_put(listing->fcinfo, rows->row->tts_values, rows->row->tts_isnull);
	store_close_since(mark);
}

/*
 * Return the rows of "list" for the export_only policy that the first argument names.  A broken
 * policy gives a warning, so that it does not fail the view.
 */
static Datum
return_listing(FunctionCallInfo fcinfo, Store *(*list)(const Rule *rule), const char *what)
{
	Policy *policy = policy_find_visible(argument_text(fcinfo, 0));
	ErrorData *error;

	srf_begin(fcinfo);
	if (policy == NULL || !policy_has(policy, OPT_EXPORT_ONLY))
		return (Datum) 0;
	error = attempt(put_listing, &(Listing){fcinfo, list});
	if (error != NULL)
		ereport(WARNING, errmsg("the %s of policy \"%s\" are not listed", what, policy->name),
				errdetail("%s", error_text(error)));
	return (Datum) 0;
}

/* _retention.unseen_runs(policy): the partitions that no pass has seen yet. */
Datum
retention_unseen_runs(PG_FUNCTION_ARGS)
{
	return return_listing(fcinfo, list_unseen, "newest partitions");
}

/* _retention.exported_runs(policy): the ids of the runs whose marks stand. */
Datum
retention_exported_runs(PG_FUNCTION_ARGS)
{
	return return_listing(fcinfo, exports_standing, "export marks");
}
