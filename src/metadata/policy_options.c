/*
 * Reading and setting a policy's options, with their defaults applied.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "metadata/policy.h"

/* Is the option set?  A flag counts only if it is true. */
bool
policy_has(const Policy *policy, OptionId id)
{
	return !policy->options[id].isnull &&
		   (options[id].type != BOOLOID || DatumGetBool(policy->options[id].value));
}

char *
policy_text(const Policy *policy, OptionId id)
{
	NullableDatum option = option_effective(id, policy->options[id]);

	return option.isnull ? NULL : TextDatumGetCString(option.value);
}

int64
policy_int(const Policy *policy, OptionId id)
{
	NullableDatum option = option_effective(id, policy->options[id]);

	if (option.isnull)
		return 0;
	return options[id].type == INT4OID ? DatumGetInt32(option.value) : DatumGetInt64(option.value);
}

Interval *
policy_period(const Policy *policy, OptionId id)
{
	NullableDatum option = option_effective(id, policy->options[id]);

	return option.isnull ? NULL : DatumGetIntervalP(option.value);
}

/* NULL clears the option. */
void
policy_set_text(Policy *policy, OptionId id, const char *value)
{
	policy->options[id] =
		(NullableDatum){value ? CStringGetTextDatum(value) : (Datum) 0, value == NULL};
}

/* Does it have an expiring option? */
bool
policy_expires(const Policy *policy)
{
	return policy_has(policy, OPT_EXPIRE_AFTER) || policy_has(policy, OPT_MAX_TOTAL_ROWS) ||
		   policy_has(policy, OPT_EXPORT_ONLY) || policy_has(policy, OPT_OVERRIDES_FROM) ||
		   policy_has(policy, OPT_EXPIRE_IF);
}

/* Does it have a keep option? */
bool
policy_keeps(const Policy *policy)
{
	return policy_has(policy, OPT_KEEP_LAST) || policy_has(policy, OPT_KEEP_IF);
}

/* Does it store a run for each partition that it sees? */
bool
policy_notes_arrivals(const Policy *policy)
{
	return policy_has(policy, OPT_BY_ARRIVAL) || policy_has(policy, OPT_EXPORT_ONLY);
}

/* The number of rows at which the size rule stops. */
int64
policy_size_target(const Policy *policy)
{
	return policy_int(policy,
					  policy_has(policy, OPT_SHRINK_TO) ? OPT_SHRINK_TO : OPT_MAX_TOTAL_ROWS);
}
