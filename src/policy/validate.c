/*
 * Refusing policies, and changes to them, that cannot be what was meant.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"

#include "base/attempt.h"
#include "base/period.h"
#include "base/sqltext.h"
#include "base/window.h"
#include "exec/shard/rule_check.h"
#include "plan/leaves.h"
#include "plan/rule_archive.h"
#include "policy/validate.h"

#define REPLACE_HINT "If that is meant, call retention_add_policy() with replace => true."

typedef struct Pair
{
	OptionId option;
	OptionId other;
	const char *hint;
} Pair;

static const Pair needs[] = {
	{OPT_SHRINK_TO, OPT_MAX_TOTAL_ROWS, "max_total_rows says when the size rule starts."},
	{OPT_MIN_DATASET_ROWS, OPT_MAX_TOTAL_ROWS, "max_total_rows says when the size rule starts."},
	{OPT_BY_ARRIVAL, OPT_PARTITION_BY,
	 "For rows, use time_column with a column that defaults to now()."},
	{OPT_EXPORT_ONLY, OPT_PARTITION_BY, "Name the columns that identify a run."},
	{OPT_OVERRIDES_FROM, OPT_DATASET_BY, "Name the columns that the query gives periods for."},
};

static const Pair excludes[] = {
	{OPT_ARCHIVE_SET, OPT_MOVE_TO, "Add a policy for each action."},
	{OPT_BY_ARRIVAL, OPT_TIME_COLUMN, "A partition's time comes from one of them."},
	{OPT_BY_ARRIVAL, OPT_TIME_FORMAT, "Leave out time_format."},
	{OPT_EXPORT_ONLY, OPT_EXPIRE_AFTER, "export_only takes no other expiring option."},
	{OPT_EXPORT_ONLY, OPT_MAX_TOTAL_ROWS, "export_only takes no other expiring option."},
	{OPT_EXPORT_ONLY, OPT_OVERRIDES_FROM, "export_only takes no other expiring option."},
	{OPT_EXPORT_ONLY, OPT_EXPIRE_IF, "export_only takes no other expiring option."},
	{OPT_MASK_FIRST, OPT_ARCHIVE_SET, "mask_first is for a purge."},
	{OPT_MASK_FIRST, OPT_MOVE_TO, "mask_first is for a purge."},
	{OPT_UNDO_FOR, OPT_ARCHIVE_SET, "undo_for is for a purge; an archive keeps its rows."},
	{OPT_UNDO_FOR, OPT_MOVE_TO, "undo_for is for a purge; a move keeps its rows in the target."},
	{OPT_MANUAL, OPT_RUN_BETWEEN,
	 "run_between confines the worker and due_only, which do not apply a manual policy."},
	{OPT_MANUAL, OPT_AFTER_WRITE,
	 "The worker does not apply a manual policy; leave out one of them."},
};

static void refuse(const char *message, const char *hint) __attribute__((noreturn));

static void
refuse(const char *message, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("%s", message),
			errhint("%s", hint));
}

static void
check_pairs(const Policy *policy)
{
	for (const Pair *pair = needs; pair < needs + lengthof(needs); pair++)
	{
		if (policy_has(policy, pair->option) && !policy_has(policy, pair->other))
			refuse(psprintf("%s needs %s", options[pair->option].name, options[pair->other].name),
				   pair->hint);
	}
	for (const Pair *pair = excludes; pair < excludes + lengthof(excludes); pair++)
	{
		if (policy_has(policy, pair->option) && policy_has(policy, pair->other))
			refuse(psprintf("%s cannot be combined with %s", options[pair->option].name,
							options[pair->other].name),
				   pair->hint);
	}
}

static void
check_numbers(const Policy *policy)
{
	NullableDatum percent = policy->options[OPT_STOP_ABOVE_PERCENT];
	double share =
		percent.isnull
			? 0
			: DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, percent.value));

	for (OptionId id = 0; id < OPTION_COUNT; id++)
	{
		if ((options[id].type == INT4OID || options[id].type == INT8OID) &&
			policy_has(policy, id) && policy_int(policy, id) < options[id].least)
			refuse(
				psprintf("%s must be at least " INT64_FORMAT, options[id].name, options[id].least),
				id == OPT_KEEP_LAST
					? "To keep none by count, leave out keep_last and give expire_after."
					: "Leave it out for the default.");
	}
	if (!(share >= 0 && share <= 100))
		refuse("stop_above_percent must be between 0 and 100", "Give a share such as 50.");
	if (policy_int(policy, OPT_SHRINK_TO) > policy_int(policy, OPT_MAX_TOTAL_ROWS))
		refuse("shrink_to must not be more than max_total_rows",
			   "The size rule starts above max_total_rows and stops at shrink_to.");
	if (period_equal(policy_period(policy, OPT_RUN_EVERY), &(Interval){0}))
		refuse("run_every must be more than zero",
			   "For a pass after each write, use after_write => true.");
}

/* PostgreSQL reads a name such as '+02:00' or 'UTC+2' by the rule of POSIX. */
static void
warn_of_sign(const char *zone)
{
	const char *sign =
		zone + (pg_strncasecmp(zone, "UTC", 3) == 0 || pg_strncasecmp(zone, "GMT", 3) == 0 ? 3 : 0);

	if ((*sign == '+' || *sign == '-') && strpbrk(sign, "123456789") != NULL)
		ereport(
			WARNING, errmsg("time_zone '%s' is %s UTC", zone, *sign == '+' ? "behind" : "ahead of"),
			errdetail("In the name of a zone, the sign is the opposite of that in a timestamp."),
			errhint("Use a name from pg_timezone_names, such as 'Europe/Paris'."));
}

/* Store the zone's own spelling of its name. */
static void
check_time_zone(Policy *policy)
{
	MemoryContext context = CurrentMemoryContext;
	int level = settings_push();

	PG_TRY();
	{
		settings_set("TimeZone", policy_text(policy, OPT_TIME_ZONE));
	}
	PG_CATCH();
	{
		error_rethrow_within(context, "invalid time_zone",
							 "Use a name from pg_timezone_names, such as 'Europe/Paris'.");
	}
	PG_END_TRY();
	policy_set_text(policy, OPT_TIME_ZONE, pstrdup(pg_get_timezone_name(session_timezone)));
	settings_pop(level);
	warn_of_sign(policy_text(policy, OPT_TIME_ZONE));
}

static void
check_leaves(Policy *policy)
{
	static const char *const choices[] = {"drop", "detach", "delete_rows"};
	const char *typed = policy_text(policy, OPT_LEAVES);

	for (size_t i = 0; i < lengthof(choices); i++)
	{
		if (pg_strcasecmp(typed, choices[i]) == 0)
		{
			policy_set_text(policy, OPT_LEAVES, choices[i]);
			return;
		}
	}
	refuse(psprintf("invalid leaves '%s'", typed),
		   "Use leaves => 'drop', 'detach' or 'delete_rows'.");
}

static void
check_windows(const Policy *policy)
{
	const char *problem = window_problem(policy_text(policy, OPT_RUN_BETWEEN));

	if (problem != NULL)
		refuse(psprintf("invalid run_between: %s", problem), WINDOW_HINT);
}

/* What can be checked without the table.  Also gives words their usual spelling. */
void
validate_options(Policy *policy)
{
	check_pairs(policy);
	check_numbers(policy);
	check_time_zone(policy);
	if (policy_has(policy, OPT_LEAVES))
		check_leaves(policy);
	if (policy_has(policy, OPT_RUN_BETWEEN))
		check_windows(policy);
	if (policy_has(policy, OPT_KEEP_IF) && !policy_has(policy, OPT_PARTITION_BY) &&
		!policy_expires(policy) && !policy_has(policy, OPT_KEEP_LAST))
		refuse(
			"keep_if alone would remove every other row at once, however new",
			"Add expire_after, where '0 seconds' means every age; or say which rows go with expire_if.");
	if (policy_has(policy, OPT_EXPIRE_IF) && strcmp(policy_text(policy, OPT_LEAVES), "detach") == 0)
		refuse("expire_if cannot be combined with leaves => 'detach'",
			   "Such a policy deletes no row.  Give expire_if a policy of its own.");
	for (OptionId id = 0; id < OPTION_COUNT && policy_is_ttl(policy); id++)
	{
		if (policy_has(policy, id) && (options[id].flags & OPTION_FOR_TTL) == 0)
			refuse(psprintf("%s does not apply to a table TTL", options[id].name),
				   "To change the period, call retention_drop_table_after().");
	}
}

/* What takes the bound rule.  The caller has entered the policy's role. */
void
validate_rule(const Rule *rule)
{
	const Policy *policy = rule->policy;
	const char *leaves = policy_has(policy, OPT_LEAVES) ? policy_text(policy, OPT_LEAVES) : NULL;

	if (!policy_is_ttl(policy))
		remote_check_rule(rule, false);
	rule_check_archive(rule);
	if (leaves != NULL && get_rel_relkind(rule->relid) != RELKIND_PARTITIONED_TABLE)
		refuse(psprintf("leaves does not apply, because %s is not partitioned", rule->table),
			   "Leave it out.");
	if (leaves != NULL && strcmp(leaves, "delete_rows") != 0 && !leaves_survey(rule, false)->apply)
		refuse(
			psprintf(
				"leaves => '%s' needs a purge by expire_after whose time_column is the range key",
				leaves),
			"Leave it out: this policy works row by row.");
	if (rule->overrides.any && !policy_has(policy, OPT_EXPIRE_AFTER) &&
		!policy_has(policy, OPT_OVERRIDES_FROM) && overrides_count_alone(policy->name, true))
		refuse("an override has keep_last => 0, which needs an age",
			   "Give expire_after to the policy or to that override.");
	if (rule->overrides.age && policy_has(policy, OPT_EXPORT_ONLY))
		refuse("export_only cannot be combined with an override's expire_after",
			   "export_only takes no other expiring option.");
}

/* For an alter or a replace. */
void
validate_change(const Policy *before, const Policy *after)
{
	if (after->action != before->action)
		refuse(psprintf("policy \"%s\" cannot change its action from %s to %s", before->name,
						before->action->name, after->action->name),
			   "Remove it with retention_remove_policy(), and add it again.");
	if (!option_equal(OPT_DATASET_BY, before->options[OPT_DATASET_BY],
					  after->options[OPT_DATASET_BY]) &&
		overrides_in_use(before->name).any)
		refuse(psprintf("dataset_by cannot change while policy \"%s\" has overrides", before->name),
			   "Remove them with retention_remove_override(), and set them again afterwards.");
}

static bool
clears(const Policy *before, const Policy *after, OptionId id)
{
	return policy_has(before, id) && !policy_has(after, id);
}

/* A slip must not widen a purge. */
void
validate_alter(const Policy *before, const Policy *after)
{
	static const OptionId guarded[] = {OPT_ONLY_WHERE, OPT_DATASET_BY, OPT_PARTITION_BY};
	bool had_rule = policy_expires(before) || policy_keeps(before);

	for (size_t i = 0; i < lengthof(guarded); i++)
	{
		if (clears(before, after, guarded[i]))
			refuse(psprintf("clearing %s would widen policy \"%s\"", options[guarded[i]].name,
							before->name),
				   REPLACE_HINT);
	}
	if (policy_expires(after))
		return;
	if (policy_keeps(after) &&
		(policy_expires(before) || clears(before, after, OPT_KEEP_LAST) || !had_rule))
		refuse(
			psprintf(
				"policy \"%s\" would be left with %s and no expiring option, so all that is not kept would go",
				before->name, policy_has(after, OPT_KEEP_LAST) ? "keep_last" : "keep_if"),
			REPLACE_HINT);
	if (policy_expires(before) && overrides_count_alone(before->name, false))
		refuse(
			psprintf(
				"policy \"%s\" would be left with an override's keep_last and no expiring option, so all that it does not keep would go",
				before->name),
			REPLACE_HINT);
	if (after->action->updates && had_rule && !policy_keeps(after))
		refuse(
			psprintf(
				"policy \"%s\" would be left with no rule, so archive_set would apply to every partition",
				before->name),
			REPLACE_HINT);
}
