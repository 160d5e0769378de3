/*
 * retention_check(): whether anything will ever run a policy.
 */
#include "postgres.h"

#include "commands/extension.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/varlena.h"

#include "base/settings.h"
#include "base/sqltext.h"
#include "check/check.h"
#include "metadata/private.h"
#include "metadata/write_triggers.h"
#include "policy/definition.h"

#define NO_RUNNER "nothing will run the policy: "

static bool
has_cron(void)
{
	return OidIsValid(get_extension_oid("pg_cron", true));
}

/* An active job for this database that applies this policy, or names none. */
static bool
cron_applies(const Policy *policy)
{
	return has_cron() &&
		   catalog_query(
			   "SELECT FROM cron.job WHERE active AND database = current_database() AND "
			   "command ~* 'retention_apply' AND command !~* 'dry_run\\s*(=>|:=)\\s*true' AND "
			   "(strpos(command, quote_literal($1)) > 0 OR "
			   "$1 LIKE replace(substring(command, '''([^'']*[*][^'']*)'''), '*', '%') OR "
			   "command !~* '(retention_apply\\w*\\s*\\(|policy\\s*(=>|:=))\\s*''(?!\\*'')')",
			   "t", policy->name)
				   ->count > 0;
}

static bool
ran_lately(const Policy *policy)
{
	return catalog_query(
			   "SELECT FROM _retention.policy_status JOIN _retention.schedule USING (policy) "
			   "WHERE policy = $1 AND "
			   "_retention.third_run(last_started_at, period, windows, time_zone) > clock_timestamp()",
			   "t", policy->name)
			   ->count > 0;
}

static bool
may_alter_system(void)
{
	const char *allowed = GetConfigOption("allow_alter_system", true, false);

	return superuser() && (allowed == NULL || strcmp(allowed, "on") == 0);
}

/* Only a superuser may see the other libraries, and could run the statement. */
static void
report_no_worker(Check *check, const char *severity, const char *problem, const char *give_up)
{
	List *libraries = NIL;
	List *quoted = NIL;
	ListCell *cell;

	if (!may_alter_system())
	{
		check_report(check, severity,
					 psprintf("%s; ask a superuser to start the worker, or do without it", problem),
					 definition_call("alter_policy", check->policy->name, give_up));
		return;
	}
	if (setting_preloaded)
	{
		check_report(check, severity, psprintf("%s; reload the server after the fix", problem),
					 "ALTER SYSTEM SET retention.enabled = on;");
		return;
	}
	(void) SplitDirectoriesString(pstrdup(shared_preload_libraries_string), ',', &libraries);
	foreach(cell, lappend(libraries, "retention"))
		quoted = lappend(quoted, quote_literal_cstr(lfirst(cell)));
	check_report(
		check, severity, psprintf("%s; restart the server after the fix", problem),
		psprintf("ALTER SYSTEM SET shared_preload_libraries = %s;", strings_join(quoted, ", ")));
}

static char *
cron_job_sql(void)
{
	return psprintf("SELECT cron.schedule('retention', '* * * * *', %s);",
					quote_literal_cstr(psprintf("CALL %s.retention_apply_batched(due_only => true)",
												extension_schema())));
}

void
check_write_triggers(Check *check)
{
	const Policy *policy = check->policy;
	Oid lost = policy_has(policy, OPT_AFTER_WRITE) && !policy->restored
				   ? write_triggers_find_lost(policy->relid)
				   : InvalidOid;

	if (OidIsValid(lost))
		check_report_for_owner(
			check, SEVERITY_WARNING, lost,
			psprintf(
				"writes to %s start no pass, because its trigger retention_after_write is gone or disabled",
				sql_relation(lost)),
			write_triggers_exist(lost)
				? psprintf("ALTER TABLE %s ENABLE ALWAYS TRIGGER retention_after_write;",
						   sql_relation(lost))
				: definition_call("alter_policy", policy->name, ", after_write => true"));
}

/* A job in another database, or outside the server, shows only by its passes. */
void
check_runner(Check *check)
{
	const Policy *policy = check->policy;
	const char *manual = psprintf(
		", manual => true%s%s", policy_has(policy, OPT_AFTER_WRITE) ? ", after_write => false" : "",
		policy_has(policy, OPT_RUN_BETWEEN) ? ", reset => 'run_between'" : "");
	const char *cause = setting_preloaded ? "retention.enabled is off"
										  : "retention is not in shared_preload_libraries";

	if ((setting_preloaded && setting_enabled) || policy_has(policy, OPT_MANUAL))
		return;
	if (policy_has(policy, OPT_AFTER_WRITE))
		report_no_worker(check, SEVERITY_WARNING,
						 psprintf("nothing will run the policy after a write: that needs the "
								  "background worker, but %s",
								  cause),
						 ", after_write => false");
	if (cron_applies(policy))
		return;
	if (ran_lately(policy))
		report_no_worker(check, SEVERITY_INFO,
						 psprintf("unless its last pass came from a scheduler, " NO_RUNNER
								  "%s, so there is no background worker",
								  cause),
						 manual);
	else if (has_cron() && !setting_preloaded && superuser())
		check_report(check, SEVERITY_WARNING,
					 NO_RUNNER "there is no background worker, and no pg_cron job applies it",
					 cron_job_sql());
	else
		report_no_worker(check, SEVERITY_WARNING,
						 psprintf(NO_RUNNER "%s, so there is no background worker, and no pg_cron "
											"job in this database applies it",
								  cause),
						 manual);
}
