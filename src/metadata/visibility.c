/*
 * Who may see what of a policy.
 *
 * A table's owner and members of pg_read_all_data see everything.  Members of pg_monitor see how
 * every policy is doing, but values, such as keys and error messages, only if they could read them
 * from the tables.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "catalog/pg_namespace.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "base/compat.h"
#include "base/expression.h"
#include "base/relation.h"
#include "base/srf.h"
#include "metadata/related.h"
#include "metadata/visibility.h"

PG_FUNCTION_INFO_V1(retention_may_read);

bool
caller_reads_all(void)
{
	return has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_DATA);
}

/* Does the caller see the health of every policy? */
bool
caller_monitors(void)
{
	return caller_reads_all() || has_privs_of_role(GetUserId(), ROLE_PG_MONITOR);
}

/* Like policy_find(), but NULL unless the caller may see all of the policy. */
Policy *
policy_find_visible(const char *name)
{
	return caller_reads_all() ? policy_find(name) : policy_find_own(name);
}

static bool
may_read_every_row(Oid relid)
{
	Oid schema = get_rel_namespace(relid);

	return OidIsValid(schema) && schema_aclcheck(schema, GetUserId(), ACL_USAGE) == ACLCHECK_OK &&
		   pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK &&
		   check_enable_rls(relid, InvalidOid, true) != RLS_ENABLED;
}

/* May the caller read the policy's table, its related tables, and those that its rule reads? */
bool
policy_values_visible(const Policy *policy)
{
	List *relids;
	ListCell *cell;

	if (relation_is_callers(policy->relid) || caller_reads_all())
		return true;
	relids = lcons_oid(policy->relid, fingerprints_tables(policy->fingerprint));
	foreach(cell, related_load(policy->name))
		relids = lappend_oid(relids, ((Related *) lfirst(cell))->relid);
	foreach(cell, relids)
	{
		if (!may_read_every_row(lfirst_oid(cell)))
			return false;
	}
	return true;
}

/*
 * _retention.may_read(policy, at).  False for a time before the policy was created, when its name
 * may have belonged to another table's policy.
 */
Datum
retention_may_read(PG_FUNCTION_ARGS)
{
	Policy *policy = policy_find(argument_text(fcinfo, 0));

	PG_RETURN_BOOL(policy != NULL && policy->created_at <= PG_GETARG_INT64(1) &&
				   policy_values_visible(policy));
}
