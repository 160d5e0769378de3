/*
 * retention_use_as_template.
 */
#include "postgres.h"

#include "base/sqltext.h"
#include "base/srf.h"
#include "metadata/audit.h"
#include "policy/manage.h"
#include "policy/template.h"

PG_FUNCTION_INFO_V1(retention_use_as_template);

Datum
retention_use_as_template(PG_FUNCTION_ARGS)
{
	Policy *policy = policy_require_for_change(argument_required_text(fcinfo, 0, "policy"));
	char *schemas = argument_trimmed_text(fcinfo, 1);

	if (policy_is_ttl(policy))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("policy \"%s\" is a table TTL, which cannot be a template", policy->name),
				errhint("Give each table or schema a TTL of its own."));
	if (schemas != NULL && schemas[0] == '\0')
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("schemas is empty"),
				errhint("Give a pattern such as 'tenant_*', or NULL to end the template."));
	if (schemas != NULL && !policy->restored)
		(void) manage_bind(policy);
	audit_policy_change(policy, schemas != NULL ? "used as a template" : "no longer a template",
						schemas);
	template_use(policy, schemas);
	PG_RETURN_VOID();
}
