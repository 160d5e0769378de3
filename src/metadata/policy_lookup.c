/*
 * Finding the policy that a user names, and checking that the user may manage it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/varlena.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "metadata/locks.h"
#include "metadata/policy.h"
#include "metadata/private.h"

#define PUBLIC_PREFIX "public."

/* Like policy_find(), but NULL unless the caller may manage the policy. */
Policy *
policy_find_own(const char *name)
{
	Policy *policy = policy_find(name);

	return policy != NULL && relation_is_callers(policy->relid) ? policy : NULL;
}

/*
 * The policy that a user means by "typed", or NULL.  Failing its exact name, that may be written as
 * its table's is in SQL: with quotes, or with the schema "public".  Letter case is folded only
 * beside quotes, since 'Post' and 'post' may both be policies.
 */
Policy *
policy_find_typed(const char *typed)
{
	Policy *policy = policy_find(typed);
	char *name = string_trim(typed);
	List *parts;

	if (policy != NULL)
		return policy;
	if (strchr(name, '"') != NULL && SplitIdentifierString(pstrdup(name), '.', &parts))
		name = strings_join(parts, ".");
	policy = policy_find(name);
	if (policy != NULL || strncmp(name, PUBLIC_PREFIX, strlen(PUBLIC_PREFIX)) != 0)
		return policy;
	policy = policy_find(name + strlen(PUBLIC_PREFIX));
	if (policy == NULL || strcmp(policy->name, policy_default_name(policy->relid)) != 0)
		return NULL;
	return policy;
}

/* The caller's policies that "name" may have been meant to name, quoted; or NULL. */
static char *
similar_names(const char *name)
{
	Rows *rows = catalog_query(
		"SELECT string_agg(quote_literal(p.name), ' or ' ORDER BY p.name) FROM _retention.policy p "
		"JOIN pg_class c ON c.oid = p.relation JOIN pg_namespace n ON n.oid = c.relnamespace "
		"WHERE pg_has_role($2, c.relowner, 'USAGE') AND lower(btrim(replace($1, '\"', ''))) IN "
		"(lower(p.name), lower(c.relname), lower(n.nspname || '.' || c.relname))",
		"to", name, GetUserId());

	return rows_text(rows, 0, 0);
}

/* Refuse another owner's policy, and hint at one of the caller's with a similar name. */
static void
require_owner(const Policy *policy)
{
	char *similar = relation_is_callers(policy->relid) ? NULL : similar_names(policy->name);

	if (similar != NULL)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("retention policy \"%s\" belongs to another owner", policy->name),
				errhint("Did you mean %s?", similar));
	relation_require_owner(policy->relid);
}

/* A policy that the caller may manage.  Its own name may differ from the one that was typed. */
Policy *
policy_require(const char *name)
{
	Policy *policy = policy_find_typed(name);

	if (policy == NULL)
	{
		char *similar = similar_names(name);

		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("retention policy \"%s\" does not exist", name),
				similar != NULL ? errhint("Did you mean %s?", similar)
								: errhint("SELECT policy, relation FROM retention_policies;"));
	}
	require_owner(policy);
	return policy;
}

/* The same, after any concurrent change of the policy or of its table's definition has ended. */
Policy *
policy_require_for_change(const char *name)
{
	const Policy *policy = policy_require(name);

	relation_lock(policy->relid, AccessShareLock);
	lock_policy_name(policy->name);
	return policy_require(policy->name);
}
