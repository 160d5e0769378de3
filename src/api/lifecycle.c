/*
 * Pausing, resuming and removing policies.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/expression.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "base/srf.h"
#include "enforce/enforce.h"
#include "metadata/audit.h"
#include "metadata/locks.h"
#include "metadata/pattern.h"
#include "metadata/period_count.h"
#include "metadata/related.h"
#include "metadata/run.h"
#include "metadata/standing.h"
#include "overlap/mask.h"
#include "pass/interrupt.h"
#include "plan/holds.h"
#include "plan/swap.h"
#include "policy/definition.h"
#include "policy/manage.h"
#include "policy/template.h"

PG_FUNCTION_INFO_V1(retention_remove_policy);
PG_FUNCTION_INFO_V1(retention_pause);
PG_FUNCTION_INFO_V1(retention_resume);

Datum
retention_remove_policy(PG_FUNCTION_ARGS)
{
	char *name = argument_required_text(fcinfo, 0, "policy");
	Policy *policy;

	if (argument_flag(fcinfo, 1, "if_exists") && policy_find_typed(name) == NULL)
	{
		ereport(NOTICE, errmsg("retention policy \"%s\" does not exist, skipping", name));
		PG_RETURN_VOID();
	}
	policy = policy_require_for_change(name);
	name = policy->name;
	enforce_check_unrelating(name, InvalidOid);
	if (masks_columns(policy->relid, name) != NIL)
		ereport(
			WARNING, errmsg("the masks of policy \"%s\" stay", name),
			errhint(
				"See retention_masks.  The next pass of a mask_first policy on the table settles them, or call retention_unmask()."));
	audit_policy_change(policy, "removed", definition_of_policy(policy));
	template_before_removal(policy);
	policy_delete(name);
	interrupt_at_commit(name);
	PG_RETURN_VOID();
}

/*
 * Apply "change" to each policy that "name" matches, and return the quoted names of those that are
 * inactive afterwards.  Takes no lock on the tables, so that pausing works while one is locked.
 */
static List *
for_each_policy(const char *name, void (*change)(Policy *, bool named))
{
	bool named = !pattern_is_meant(name);
	List *inactive = NIL;
	ListCell *cell;

	foreach(cell, named ? list_make1(policy_require(name)->name) : pattern_policies(name, false))
	{
		Policy *policy;

		lock_policy_name(lfirst(cell));
		policy = policy_find_own(lfirst(cell));
		if (policy == NULL)
			continue;
		change(policy, named);
		if (policy_why_inactive(policy) != NULL)
			inactive = lappend(inactive, psprintf("\"%s\"", policy->name));
	}
	return inactive;
}

static void
pause_policy(Policy *policy, bool named)
{
	if (named || !policy->paused)
		standing_set_paused_with_all(policy->name, !named);
	if (policy->paused)
		return;
	policy->paused = true;
	manage_store(policy, "paused", NULL);
	interrupt_at_commit(policy->name);
}

Datum
retention_pause(PG_FUNCTION_ARGS)
{
	(void) for_each_policy(argument_required_text(fcinfo, 0, "policy"), pause_policy);
	PG_RETURN_VOID();
}

static void
approve_hold(void *arg)
{
	Hold *hold = arg;

	if (hold->fingerprint == NULL)
		hold->fingerprint = hold_bind_condition(hold, GetCurrentTimestamp())->fingerprint;
	hold->owner = relation_owner(hold->relid);
	hold_approve(hold);
}

/* Approve the holds on the policy's tables that a restore or a new owner left unapproved. */
static void
approve_holds(const Graph *graph)
{
	List *holds = holds_in_force();
	ListCell *table;
	ListCell *cell;

	foreach(table, graph->tables)
	{
		foreach(cell, holds_on(holds, ((Table *) lfirst(table))->relid))
		{
			Hold *hold = lfirst(cell);

			if (hold->condition != NULL && relation_is_callers(hold->relid) &&
				(hold->fingerprint == NULL || hold->owner != relation_owner(hold->relid)))
				(void) attempt(approve_hold, hold);
		}
	}
}

static void
approve_policy(void *arg)
{
	Policy *policy = arg;

	relation_lock(policy->relid, AccessShareLock);
	approve_holds((policy->from_dump && !policy_is_unfit(policy) && swap_problem(policy) == NULL
					   ? manage_bind_anew(policy)
					   : manage_bind(policy))
					  ->graph);
}

/* Take related tables that were not restored out of the policy, as if they had been dropped. */
static void
forget_missing_related(const Policy *policy)
{
	ListCell *cell;

	foreach(cell, related_load(policy->name))
	{
		const Related *related = lfirst(cell);

		if (get_rel_name(related->relid) != NULL)
			continue;
		ereport(
			WARNING,
			errmsg(
				"table \"%s\" was not restored, and is no longer a related table of policy \"%s\"",
				related->table_name, policy->name));
		related_forget_tables(policy->name, list_make1_oid(related->relid));
	}
}

/* Accept the policy in this database, and for its table's present owner. */
static void
adopt_policy(Policy *policy)
{
	ErrorData *error;

	if (policy->restored)
	{
		forget_missing_related(policy);
		/*
		 * The checksums of partly purged runs cover transaction ids, which could match again by
		 * chance in a restored database.
		 */
		runs_stop_purges(policy->name, NULL);
	}
	policy->owner = relation_owner(policy->relid);
	error = attempt_unless_locked(approve_policy, policy);
	if (error != NULL)
		ereport(WARNING, errmsg("policy \"%s\" is resumed, but its passes will fail", policy->name),
				errdetail("%s", error_text(error)));
	if (error != NULL && policy->from_dump)
		policy->fingerprint = list_make1(FINGERPRINT_UNFIT);
	policy->restored = policy->from_dump = false;
}

/*
 * Resume one policy.  A resume by pattern undoes only a restore, a pause by pattern, and, if the
 * new owner itself calls it, a change of owner.
 */
static void
resume_policy(Policy *policy, bool named)
{
	bool inactive = policy_why_inactive(policy) != NULL;
	bool confirms = named || policy->restored;
	bool new_owner = policy->owner != relation_owner(policy->relid);
	bool accepts_periods = named && period_count_accept(policy->name);
	TimestampTz now = GetCurrentTimestamp();

	if (!confirms &&
		!(new_owner ? GetUserId() == relation_owner(policy->relid) : policy->paused_with_all))
		return;
	if (inactive)
		adopt_policy(policy);
	policy->paused &= !named && !policy->paused_with_all;
	if (inactive || accepts_periods || now < policy->waiting_until || now > policy->clock_limit)
		manage_store(policy, "resumed", policy->paused ? "it stays paused" : NULL);
	standing_set_paused_with_all(policy->name, false);
	if (confirms)
		standing_confirm(policy->name);
	if (named)
		standing_end_wait(policy->name);
}

Datum
retention_resume(PG_FUNCTION_ARGS)
{
	char *name = argument_required_text(fcinfo, 0, "policy");
	List *paused = for_each_policy(name, resume_policy);

	if (paused != NIL)
		ereport(NOTICE, errmsg("these policies stay paused: %s", strings_join(paused, ", ")),
				errdetail("They were paused by name, added paused, or have a new owner."),
				errhint("Resume each by its name."));
	if (pattern_is_meant(name))
		standing_warn_of_clock(NULL);
	PG_RETURN_VOID();
}
