/*
 * Giving one dataset its own values.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/timestamp.h"

#include "base/sqltext.h"
#include "base/srf.h"
#include "metadata/audit.h"
#include "metadata/locks.h"
#include "metadata/private.h"
#include "metadata/standing.h"
#include "policy/definition.h"
#include "policy/grace.h"
#include "policy/keys.h"
#include "policy/manage.h"

PG_FUNCTION_INFO_V1(retention_set_override);
PG_FUNCTION_INFO_V1(retention_remove_override);

/*
 * Lock the policy for a change of override.  Like a hold, that waits for the batch under way, and
 * binds every later one.
 */
static Policy *
require_policy(FunctionCallInfo fcinfo)
{
	char *name = argument_required_text(fcinfo, 0, "policy");

	lock_for_placing_hold(policy_require(name)->relid);
	return policy_require_for_change(name);
}

static char *
read_dataset(FunctionCallInfo fcinfo, Policy *policy)
{
	argument_require(fcinfo, 1, "dataset");
	if (!policy_has(policy, OPT_DATASET_BY))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("policy \"%s\" has no dataset_by, so it has no overrides", policy->name),
				errhint("Add dataset_by with retention_alter_policy()."));
	return key_canonical(manage_bind(policy), PG_GETARG_DATUM(1), false).dataset;
}

static void
check_override(const Policy *policy, const Override *override)
{
	if (override->forever &&
		(override->keep_last != INHERIT_KEEP_LAST || override->expire_after != NULL))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("forever cannot be combined with keep_last or expire_after"),
				errhint("With forever, nothing of the dataset goes; leave out the others."));
	if (override->keep_last == 0 && override->expire_after == NULL &&
		!policy_has(policy, OPT_EXPIRE_AFTER) && !policy_has(policy, OPT_OVERRIDES_FROM))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("keep_last => 0 needs an age, or the whole dataset would go"),
				errhint("Give expire_after too."));
	if (override->expire_after != NULL && policy_has(policy, OPT_EXPORT_ONLY))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("expire_after cannot be combined with export_only"),
				errhint("export_only takes no other expiring option."));
}

static void
store_change(Policy *policy, const char *dataset, const char *reason, const char *detail)
{
	/* A running pass goes on, without this dataset: see override_changes.c. */
	catalog_announce_change();
	runs_stop_purges(policy->name, dataset);
	standing_note_change(policy->name);
	audit_policy_change(policy, reason, detail);
}

Datum
retention_set_override(PG_FUNCTION_ARGS)
{
	Policy *policy = require_policy(fcinfo);
	Override override = {
		read_dataset(fcinfo, policy), PG_ARGISNULL(2) ? INHERIT_KEEP_LAST : PG_GETARG_INT32(2),
		PG_ARGISNULL(3) ? NULL : PG_GETARG_INTERVAL_P(3), argument_flag(fcinfo, 4, "forever")};
	const Override *before = override_find(policy->name, override.dataset);

	if (!PG_ARGISNULL(2) && override.keep_last < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("keep_last must not be negative"));
	check_override(policy, &override);
	if (!override_save(policy->name, &override))
		PG_RETURN_VOID();
	/* This checks that the policy has the time, or the order, that the new values need. */
	(void) manage_bind_anew(policy);
	store_change(policy, override.dataset, "override set",
				 definition_of_override(policy, &override));
	grace_after_override(policy, before, &override);
	PG_RETURN_VOID();
}

Datum
retention_remove_override(PG_FUNCTION_ARGS)
{
	Policy *policy = require_policy(fcinfo);
	const Override *removed;
	char *dataset;

	/* A key that no longer fits its columns is found as it is stored, even in a broken policy. */
	argument_require(fcinfo, 1, "dataset");
	dataset = datum_to_text(PG_GETARG_DATUM(1), JSONBOID);
	removed = override_delete(policy->name, dataset);
	if (removed == NULL)
		removed = override_delete(policy->name, dataset = read_dataset(fcinfo, policy));
	if (removed != NULL)
	{
		store_change(policy, dataset, "override removed", dataset);
		grace_after_override(policy, removed, NULL);
	}
	else
		ereport(NOTICE,
				errmsg("policy \"%s\" has no override for %s, skipping", policy->name, dataset));
	PG_RETURN_VOID();
}
