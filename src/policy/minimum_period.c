/*
 * Minimum periods: holds on the rows that are younger than a period.
 *
 * Each is a hold with a condition that is written here, so it follows DDL and dumps like any other.
 * It goes by the real clock, never by a pass's as_of.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/period.h"
#include "base/relation.h"
#include "base/role.h"
#include "base/sqltext.h"
#include "plan/rule.h"
#include "policy/minimum_period.h"
#include "policy/time_check.h"

/* The time as a policy would read it, with the same checks.  It may change the hold's zone. */
static char *
time_sql(Hold *hold, const char *typed, const char *format)
{
	Scope scope = {hold->relid, hold->table_name, "time_column", GetCurrentTimestamp()};
	Rule rule = {.policy = palloc0(sizeof(Policy)),
				 .relid = hold->relid,
				 .table = sql_relation(hold->relid),
				 .heaps = relation_heaps(hold->relid)};
	RoleSwitch role;

	for (size_t i = 0; i < lengthof(rule.policy->options); i++)
		rule.policy->options[i].isnull = i != OPT_TIME_COLUMN;
	rule.policy->options[OPT_TIME_COLUMN].value = CStringGetTextDatum(typed);
	role_enter(&role, hold->owner, hold->search_path, hold->time_zone);
	rule.time = expression_value(&scope, typed);
	rule.time_format = time_format_make(format, rule.time->type, psprintf("\"%s\"", typed));
	time_check_epoch(&rule);
	if (time_check_wants_utc(&rule))
		hold->time_zone = "UTC";
	role_leave(&role);

	/* The text is known to be one expression, which may end in a comment. */
	return psprintf("_retention.time_of(%s, %s)",
					rule.time->column != NULL
						? rule.time->column->quoted
						: psprintf("(%s%s)", typed, strstr(typed, "--") != NULL ? "\n" : ""),
					quote_literal_cstr(sql_or_else(rule.time_format->name, "")));
}

static void
check_no_weaker(const Hold *hold, const Hold *earlier)
{
	TimestampTz now = GetCurrentTimestamp();

	if (period_before(now, hold->period) > period_before(now, earlier->period))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("period %s is shorter than the %s for which hold " INT64_FORMAT
					   " keeps the rows of %s",
					   period_text(hold->period), period_text(earlier->period), earlier->id,
					   sql_relation(hold->relid)),
				errhint("To shorten it, release it first: SELECT retention_release(" INT64_FORMAT
						");",
						earlier->id));
	if (earlier->enforce && !hold->enforce)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("enforce is false, but hold " INT64_FORMAT " on %s is enforced", earlier->id,
					   sql_relation(hold->relid)),
				errhint("To end that, release it first: SELECT retention_release(" INT64_FORMAT
						");",
						earlier->id));
}

/*
 * Write the condition of a hold that has a period.  Returns the table's earlier minimum period by
 * the same time, which this one is to replace, or NULL.
 */
Hold *
minimum_period_define(Hold *hold, const char *time_column, const char *time_format)
{
	char *start = psprintf("coalesce(%s > ", time_sql(hold, time_column, time_format));
	Hold *earlier = hold_find_period(hold->relid, start);

	hold->condition = psprintf("%spg_catalog.now() - interval %s, true)", start,
							   quote_literal_cstr(period_text(hold->period)));
	if (earlier != NULL)
		check_no_weaker(hold, earlier);
	return earlier;
}
