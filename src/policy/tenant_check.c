/*
 * Checking that each name in the copy of a template means what the template's does: the tenant's
 * own object for one in the template's schema, and otherwise the same shared object.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/sqltext.h"
#include "metadata/private.h"
#include "plan/template_reach.h"
#include "policy/tenant.h"

static char *
schema_of(Oid relid)
{
	return get_namespace_name(get_rel_namespace(relid));
}

static bool
is_others_schema(const Tenant *tenant, const char *schema)
{
	if (strcmp(schema, tenant->schema) == 0)
		return false;
	return strcmp(schema, tenant->home) == 0 ||
		   (strcmp(schema, SHARED_SCHEMA) != 0 &&
			catalog_query("SELECT WHERE $1 LIKE $2 AND $1 !~ '^pg_'", "tt", schema, tenant->like)
					->count > 0);
}

/* Is it a table that the template names, or the tenant's in the place of one? */
static bool
is_meant(const Tenant *tenant, const List *meant, Oid relid)
{
	return list_member_oid(meant, relid) ||
		   (strcmp(schema_of(relid), tenant->schema) == 0 &&
			list_member_oid(meant, get_relname_relid(get_rel_name(relid),
													 get_namespace_oid(tenant->home, false))));
}

/*
 * A table that the tenant lacks may be found further along the path, and one that only the tenant
 * has may hide a shared one.
 */
static void
check_tables(const Tenant *tenant, const Policy *copy)
{
	List *meant = fingerprints_tables(tenant->template->fingerprint);
	List *named = fingerprints_tables(copy->fingerprint);
	ListCell *cell;

	foreach(cell, meant)
	{
		char *name = get_rel_name(lfirst_oid(cell));

		if (tenant_is_templates(tenant, lfirst_oid(cell)) &&
			!list_member_oid(named, tenant_namesake(tenant, lfirst_oid(cell))))
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
					errmsg("it has no table \"%s\" for the policy to read", name));
	}
	foreach(cell, named)
	{
		if (is_others_schema(tenant, schema_of(lfirst_oid(cell))))
			ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
					errmsg("the policy would read %s, which is another tenant's",
						   sql_relation(lfirst_oid(cell))));
		if (!is_meant(tenant, meant, lfirst_oid(cell)))
			ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
					errmsg("%s hides the shared table that the template means",
						   sql_relation(lfirst_oid(cell))));
	}
}

/* The quoted names of this schema's functions in the policy's fingerprint, once for each call. */
static List *
functions_called(const Policy *policy, const char *schema)
{
	char *prefix = psprintf("%s.", quote_identifier(schema));
	List *names = NIL;
	ListCell *cell;

	foreach(cell, policy->fingerprint)
	{
		const char *meaning = strchr(lfirst(cell), '=');

		if (meaning == NULL)
			continue;
		for (const char *at = strstr(meaning, prefix); at != NULL; at = strstr(at + 1, prefix))
		{
			const char *name = at + strlen(prefix);
			const char *end = name;

			for (bool quoted = false; *end != '\0' && (quoted || strchr("( ", *end) == NULL); end++)
				quoted ^= *end == '"';
			if (*end == '(' && (at[-1] == ' ' || at[-1] == '='))
				names = lappend(names, pnstrdup(name, end - name));
		}
	}
	return names;
}

/* The first of "names" that "others" has less often, or NULL. */
static const char *
first_unmatched(const List *names, const List *others)
{
	ListCell *cell;
	ListCell *other;

	foreach(cell, names)
	{
		int surplus = 0;

		foreach(other, names)
			surplus += strcmp(lfirst(cell), lfirst(other)) == 0;
		foreach(other, others)
			surplus -= strcmp(lfirst(cell), lfirst(other)) == 0;
		if (surplus > 0)
			return lfirst(cell);
	}
	return NULL;
}

/* The copy calls the tenant's functions just where the template calls those of its own schema. */
static void
check_own_functions(const Tenant *tenant, const Policy *copy)
{
	List *meant = list_concat(functions_called(tenant->template, tenant->home),
							  functions_called(tenant->template, tenant->schema));
	List *called = functions_called(copy, tenant->schema);
	const char *name = first_unmatched(called, meant);

	if (name != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("function %s.%s hides the shared one that the template means",
					   quote_identifier(tenant->schema), name));
	if (strcmp(tenant->home, SHARED_SCHEMA) != 0 && (name = first_unmatched(meant, called)) != NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("it has no function of its own in the place of %s.%s",
					   quote_identifier(tenant->home), name));
}

/* How often the policy's expressions name a column of this table. */
static int
count_columns(const Policy *policy, Oid relid)
{
	char *prefix = psprintf("%u.", relid);
	int count = 0;
	ListCell *cell;

	foreach(cell, policy->fingerprint)
	{
		const char *entry = lfirst(cell);

		if (option_find(pnstrdup(entry, strcspn(entry, "#= "))) < 0)
			continue;
		for (const char *at = strstr(entry, prefix); at != NULL; at = strstr(at + 1, prefix))
			count += at[-1] == ' ' || at[-1] == '=';
	}
	return count;
}

/* Where a subquery's table lacks a column, its name falls to the outer table without an error. */
static void
check_columns(const Tenant *tenant, const Policy *copy)
{
	ListCell *cell;

	foreach(cell, fingerprints_tables(tenant->template->fingerprint))
	{
		Oid relid = lfirst_oid(cell);
		Oid own = tenant_namesake(tenant, relid);

		if (tenant_is_templates(tenant, relid) &&
			count_columns(copy, own) != count_columns(tenant->template, relid))
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("the policy would read other columns of %s than the template does of %s",
						   sql_relation(own), sql_relation(relid)));
	}
}

/* "rule" is the copy's, which has been approved and so has its fingerprint. */
void
tenant_check_names(const Tenant *tenant, const Rule *rule)
{
	const Policy *copy = rule->policy;
	RoleSwitch role;

	Assert(copy->fingerprint != NIL);
	check_tables(tenant, copy);
	check_own_functions(tenant, copy);
	check_columns(tenant, copy);
	policy_enter(copy, &role);
	template_check_reach(rule, tenant->home);
	role_leave(&role);
}
