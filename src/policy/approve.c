/*
 * Approving a policy's definition, and storing it.  The caller holds lock_policy_name().
 */
#include "postgres.h"

#include "pgtime.h"

#include "metadata/run.h"
#include "plan/plan.h"
#include "policy/approve.h"
#include "policy/definition.h"
#include "policy/describe.h"
#include "policy/grace.h"
#include "policy/manage.h"
#include "policy/respell.h"
#include "policy/time_check.h"
#include "policy/validate.h"

static void
respell_column(Policy *policy, OptionId id, const Expression *expression)
{
	if (policy_has(policy, id) && expression != NULL && expression->column != NULL)
		policy_set_text(policy, id, column_spelling(expression->column->name));
}

static Rule *
bind_with_zone(Policy *policy)
{
	bool given = policy_has(policy, OPT_TIME_ZONE);
	Rule *rule;

	if (!given)
		policy_set_text(policy, OPT_TIME_ZONE, pg_get_timezone_name(session_timezone));
	validate_options(policy);
	rule = manage_bind_anew(policy);
	if (given || !time_check_wants_utc(rule))
		return rule;
	policy_set_text(policy, OPT_TIME_ZONE, "UTC");
	return manage_bind_anew(policy);
}

static bool
has_same_time(const Policy *a, const Policy *b)
{
	return option_equal(OPT_TIME_COLUMN, a->options[OPT_TIME_COLUMN],
						b->options[OPT_TIME_COLUMN]) &&
		   option_equal(OPT_TIME_FORMAT, a->options[OPT_TIME_FORMAT], b->options[OPT_TIME_FORMAT]);
}

/*
 * Check all that can be checked.  Columns get one spelling, which a rename can then follow, and a
 * policy without a zone gets one.  "before" is NULL for a new policy.
 */
Rule *
approve_rule(Policy *policy, const Policy *before)
{
	RoleSwitch role;
	Rule *rule;

	rule = bind_with_zone(policy);
	if (rule->dataset != NIL)
		policy_set_text(policy, OPT_DATASET_BY, columns_spelling(rule->dataset));
	if (rule->partition != NIL)
		policy_set_text(policy, OPT_PARTITION_BY, columns_spelling(rule->partition));
	respell_column(policy, OPT_TIME_COLUMN, rule->time);
	respell_column(policy, OPT_ONLY_WHERE, rule->only_where);
	respell_column(policy, OPT_KEEP_IF, rule->keep_if);
	respell_column(policy, OPT_EXPIRE_IF, rule->expire_if);
	if (policy_has(policy, OPT_TIME_FORMAT))
		policy_set_text(policy, OPT_TIME_FORMAT, rule->time_format->name);

	if (!policy_is_ttl(policy))
		manage_check_rights(rule, InvalidOid);
	policy_enter(policy, &role);
	validate_rule(rule);
	/* Passes may have left only the values that are out of range. */
	if (before == NULL || !has_same_time(before, policy))
		time_check_epoch(rule);
	role_leave(&role);
	return rule;
}

/* The names of the options with any of these flags, or of all, in which the two differ. */
List *
approve_differences(const Policy *a, const Policy *b, int flags)
{
	List *names = NIL;

	for (OptionId id = 0; id < OPTION_COUNT; id++)
	{
		if ((flags == 0 || (options[id].flags & flags) != 0) &&
			!option_equal(id, a->options[id], b->options[id]))
			names = lappend(names, pstrdup(options[id].name));
	}
	return names;
}

void
approve_store(const Rule *rule, const List *old_fingerprint, const char *reason)
{
	Policy *policy = rule->policy;
	StoreMark stores = store_mark();
	RoleSwitch role;

	manage_store(policy, reason, definition_of_policy(policy));
	policy_enter(policy, &role);
	PG_TRY();
	{
		keys_respell(rule, old_fingerprint);
		if (policy_notes_arrivals(policy))
			plan_note_arrivals(rule);
	}
	PG_FINALLY();
	{
		store_close_since(stores);
	}
	PG_END_TRY();
	role_leave(&role);
	describe_in_notice(rule);
}

/* What was decided under the old rule does not bind the new one.  A new owner's pause stays. */
void
approve_store_change(const Policy *before, const Rule *rule, const char *reason)
{
	Policy *policy = rule->policy;

	validate_change(before, policy);
	policy->paused |= before->owner != policy->owner;
	if (approve_differences(before, policy, OPTION_RULE) != NIL)
	{
		policy->revision++;
		runs_stop_purges(policy->name, NULL);
	}
	/* A running pass knows only the window that it began in. */
	if (!option_equal(OPT_RUN_BETWEEN, before->options[OPT_RUN_BETWEEN],
					  policy->options[OPT_RUN_BETWEEN]))
		policy->revision++;
	if (approve_differences(before, policy, OPTION_COLUMNS) != NIL && runs_delete_all(policy->name))
		ereport(NOTICE,
				errmsg("policy \"%s\" has new key columns, so its stored runs are forgotten",
					   policy->name));
	approve_store(rule, before->fingerprint, reason);
	grace_after_change(before, policy);
}
