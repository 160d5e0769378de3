/*
 * Templates: policies that are copied into each schema that matches a pattern.
 *
 * A copy is an ordinary policy that records its template's name, and the version of the template
 * that it was made from.  A copy that cannot be updated to a later version is broken, so that no
 * tenant goes on purging under a rule that has been withdrawn.  A copy with no version was changed
 * by its user, and no longer follows the template.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

#include "base/attempt.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "enforce/enforce.h"
#include "metadata/dumped_tables.h"
#include "metadata/locks.h"
#include "metadata/pattern.h"
#include "metadata/private.h"
#include "metadata/standing.h"
#include "metadata/write_triggers.h"
#include "plan/swap.h"
#include "policy/approve.h"
#include "policy/template.h"
#include "policy/tenant.h"

#define MISFITS_SHOWN 10

#define MATCHES "n.nspname LIKE $2 AND n.nspname !~ '^(pg_|(information_schema|_retention)$)'"

typedef struct Spread
{
	Tenant tenant;
	char *pattern;
	int64 version;
	const char *outdated; /* the name of the tenant's copy, or NULL if it has none */
	int misfit_count;
	List *misfits; /* the first few, with their causes */
	List *misfit_schemas;
} Spread;

/* Start "spread" from the policy's pattern and version.  False if the policy is not a template. */
static bool
read_template(Spread *spread, const Policy *policy)
{
	Rows *rows = catalog_query("SELECT template_schemas, template_version FROM _retention.policy "
							   "WHERE name = $1 AND template_schemas IS NOT NULL",
							   "t", policy->name);
	char *home = get_namespace_name(get_rel_namespace(policy->relid));

	if (rows->count == 0)
		return false;
	*spread = (Spread){.pattern = rows_text(rows, 0, 0), .version = rows_int(rows, 0, 1)};
	spread->tenant = (Tenant){policy, home, pattern_as_like(spread->pattern), home};
	return true;
}

/*
 * May the template be copied?  Not if it was restored, or its table has a new owner, and it still
 * waits for retention_resume().
 */
static bool
is_approved(const Policy *template)
{
	return !template->restored && !policy_is_unfit(template) &&
		   template->owner == relation_owner(template->relid);
}

static void
replace_related(const Tenant *tenant, const Policy *copy)
{
	List *wanted = tenant_related(tenant);
	ListCell *cell;

	foreach(cell, related_load(copy->name))
	{
		Oid relid = ((Related *) lfirst(cell))->relid;

		if (related_links_of(wanted, relid) == NIL)
			enforce_check_unrelating(copy->name, relid);
	}
	catalog_query("DELETE FROM _retention.related WHERE policy = $1", "t", copy->name);
	foreach(cell, wanted)
		related_save(copy->name, lfirst(cell));
}

/*
 * Give "copy" the template's options and related tables, check it and store it.  "before" is the
 * copy as it was, or NULL for a new one.
 */
static void
store_copy(const Spread *spread, Policy *copy, const Policy *before)
{
	const Policy *template = spread->tenant.template;
	Rule *rule;

	tenant_copy_options(&spread->tenant, copy);
	replace_related(&spread->tenant, copy);
	rule = approve_rule(copy, before);
	tenant_check_names(&spread->tenant, rule);
	if (before != NULL)
		approve_store_change(before, rule, "changed by its template");
	else
	{
		approve_store(rule, NIL, "added by its template");
		standing_set_paused_with_all(copy->name, template->paused_with_all);
		(void) standing_start_wait(copy->name);
	}
	catalog_query(
		"UPDATE _retention.policy SET (template, copied_version) = ($2, $3) WHERE name = $1", "tti",
		copy->name, template->name, spread->version);
}

/*
 * Like store_copy(), but releases the locks on the tenant's tables afterwards; otherwise thousands
 * of tenants would fill the lock table.  That is safe because the tables were only read, and the
 * copy's fingerprint reveals any later change to them.
 */
static void
store_copy_and_unlock(const Spread *spread, Policy *copy, const Policy *before)
{
	ResourceOwner outer = CurrentResourceOwner;
	ResourceOwner inner;
	ListCell *cell;

	foreach(cell, dumped_tables())
		LockRelationOid(private_relation(((DumpedTable *) lfirst(cell))->name), RowExclusiveLock);
	LockRelationOid(private_relation("policy_binding"), RowExclusiveLock);
	CurrentResourceOwner = inner = ResourceOwnerCreate(outer, "retention tenant");
	store_copy(spread, copy, before);
	CurrentResourceOwner = outer;
	ResourceOwnerRelease(inner, RESOURCE_RELEASE_BEFORE_LOCKS, false, false);
	ResourceOwnerRelease(inner, RESOURCE_RELEASE_LOCKS, false, false);
	ResourceOwnerRelease(inner, RESOURCE_RELEASE_AFTER_LOCKS, false, false);
	ResourceOwnerDelete(inner);
}

/*
 * Start a new copy for the tenant, and lock its name.  NULL if the tenant's table already has a
 * policy of that name.
 */
static Policy *
new_copy(const Tenant *tenant)
{
	Oid relid = tenant_namesake(tenant, tenant->template->relid);
	char *name;
	Policy *policy;

	if (!OidIsValid(relid))
		relid = tenant_table(tenant, tenant->template->relid);
	name = tenant_policy_name(tenant, relid);
	policy = policy_find(name);
	if (policy != NULL && policy->relid == relid)
		return NULL;
	lock_policy_name(name);
	if (policy_find(name) != NULL || strlen(name) > MAX_POLICY_NAME)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("the policy name \"%s\" is taken or too long", name));
	policy_delete(name); /* what a table that was dropped unnoticed has left */
	policy = policy_create(relid, name);
	policy->paused = tenant->template->paused;
	return policy;
}

/*
 * Lock and load the tenant's outdated copy.  NULL if it has meanwhile been removed, updated or made
 * independent.
 */
static Policy *
lock_outdated_copy(const Spread *spread)
{
	lock_policy_name(spread->outdated);
	if (catalog_query(
			"SELECT FROM _retention.policy WHERE name = $1 AND template = $2 AND copied_version <> $3",
			"tti", spread->outdated, spread->tenant.template->name, spread->version)
			->count == 0)
		return NULL;
	return policy_find(spread->outdated);
}

/* Lock the template against changes.  False if it has already changed since "spread" was read. */
static bool
lock_template(const Spread *spread)
{
	Spread now;

	lock_policy_name(spread->tenant.template->name);
	return read_template(&now, spread->tenant.template) && now.version == spread->version &&
		   strcmp(now.pattern, spread->pattern) == 0;
}

static void
copy_to_tenant(const Spread *spread)
{
	const Tenant *tenant = &spread->tenant;
	Policy *before = spread->outdated != NULL ? lock_outdated_copy(spread) : NULL;
	Policy *copy = spread->outdated == NULL ? new_copy(tenant) : NULL;

	if (before != NULL)
	{
		copy = palloc(sizeof(Policy));
		*copy = *before;
		copy->owner = relation_owner(copy->relid);
		copy->revision++;
	}
	if (copy == NULL || !lock_template(spread))
		return;
	if (before != NULL && OidIsValid(swap_successor(before, before->relid)))
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("%s", swap_problem(before)));
	if (tenant_table(tenant, tenant->template->relid) != copy->relid)
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("its copy is on table %s, which has another name than the template's",
					   sql_relation(copy->relid)));
	UnlockRelationOid(copy->relid, AccessShareLock);
	if (policy_has(tenant->template, OPT_AFTER_WRITE) || write_triggers_exist(copy->relid))
		store_copy(spread, copy, before);
	else
		store_copy_and_unlock(spread, copy, before);
	enforce_follow_related();
}

/*
 * Make or update one tenant's copy.  Its notices and warnings are suppressed, since they would
 * repeat the template's.
 */
static void
serve_tenant(void *spread)
{
	int level = settings_push();

	settings_bound_waits();
	settings_set("client_min_messages", "error");
	PushActiveSnapshot(GetTransactionSnapshot());
	copy_to_tenant(spread);
	PopActiveSnapshot();
	settings_pop(level);
}

static void
try_tenant(Spread *spread, MemoryContext scratch)
{
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	ErrorData *error = attempt(serve_tenant, spread);
	const char *schema;

	MemoryContextSwitchTo(caller);
	if (error != NULL && ++spread->misfit_count <= MISFITS_SHOWN)
	{
		schema = quote_identifier(spread->tenant.schema);
		spread->misfits = lappend(spread->misfits, psprintf("%s (%s)", schema, error->message));
		spread->misfit_schemas = lappend(spread->misfit_schemas, pstrdup(schema));
	}
	MemoryContextReset(scratch);
}

/* The template's "problem" for the health view, or NULL if there is none. */
static char *
problem_text(const Spread *spread, const List *misfits)
{
	if (spread->misfit_count > 0)
		return psprintf("the template does not fit %s: %s%s",
						count_text(spread->misfit_count, "schema", "schemas"),
						strings_join(misfits, ", "),
						spread->misfit_count > MISFITS_SHOWN ? ", ..." : "");
	if (catalog_query("SELECT FROM pg_namespace n WHERE n.nspname <> $1 AND " MATCHES " LIMIT 1",
					  "tt", spread->tenant.home, spread->tenant.like)
			->count == 0)
		return psprintf("the template's pattern '%s' matches no other schema", spread->pattern);
	return NULL;
}

static void
save_problem(const char *name, const char *problem, const char *summary)
{
	catalog_query(
		"UPDATE _retention.policy_binding SET (template_problem, template_summary) = ($2, $3) "
		"WHERE policy = ANY (ARRAY(SELECT policy FROM _retention.policy_binding WHERE policy = $1 AND "
		"template_problem IS DISTINCT FROM $2 FOR UPDATE SKIP LOCKED))",
		"ttt", name, problem, summary);
}

/*
 * Update the outdated copies, and make the missing ones.  Returns the template's problem, or NULL.
 */
static const char *
spread_template(Spread *spread)
{
	Tenant *tenant = &spread->tenant;
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "retention tenant", ALLOCSET_DEFAULT_SIZES);
	Rows *rows = catalog_query(
		"WITH copy AS (SELECT p.name, p.copied_version, c.relnamespace FROM _retention.policy p "
		"JOIN pg_class c ON c.oid = p.relation WHERE p.template = $1) "
		"SELECT n.nspname::text, k.name FROM pg_namespace n LEFT JOIN copy k ON k.relnamespace = n.oid "
		"WHERE n.nspname <> $3 AND (k.copied_version <> $4 OR k.name IS NULL AND " MATCHES " AND "
		"n.nspname NOT IN (SELECT unnest(template_skips) FROM _retention.policy WHERE name = $1)) ORDER BY 1",
		"ttti", tenant->template->name, tenant->like, tenant->home, spread->version);
	const char *problem;

	for (int i = 0; i < rows->count; i++)
	{
		tenant->schema = rows_text(rows, i, 0);
		spread->outdated = rows_text(rows, i, 1);
		try_tenant(spread, scratch);
	}
	MemoryContextDelete(scratch);
	problem = problem_text(spread, spread->misfits);
	save_problem(tenant->template->name, problem, problem_text(spread, spread->misfit_schemas));
	return problem;
}

/*
 * Update the copies after a user's call on the template.  It first translates the template into its
 * own schema, so that a template which could fit no tenant fails that call.
 */
static void
spread_now(const char *name)
{
	Policy *template = policy_find(name);
	Spread spread;
	const char *problem;

	if (!read_template(&spread, template))
		return;
	tenant_copy_options(&spread.tenant, policy_create(template->relid, name));
	(void) tenant_related(&spread.tenant);
	if (is_approved(template) && (problem = spread_template(&spread)) != NULL)
		ereport(WARNING, errmsg("policy \"%s\": %s", name, problem),
				errhint("Each scheduled or '*' pass tries again.  See retention_health."));
}

/*
 * Make the missing copies of each template that the caller may manage.  Scheduled and '*' passes
 * call this.
 */
void
templates_spread(void)
{
	ListCell *cell;

	if (XactReadOnly || IsolationUsesXactSnapshot())
		return;
	foreach(
		cell,
		rows_texts(
			catalog_query(
				"SELECT name FROM _retention.policy WHERE template_schemas IS NOT NULL ORDER BY 1",
				""),
			0))
	{
		Policy *template = policy_find_own(lfirst(cell));
		Spread spread;

		/* The version is read first, so that it is never newer than the definition. */
		if (template == NULL || !read_template(&spread, template))
			continue;
		spread.tenant.template = template = policy_find_own(lfirst(cell));
		if (template != NULL && is_approved(template))
			(void) spread_template(&spread);
	}
}

/* If the policy is a copy, make it independent of its template. */
static void
cut_loose(const char *name)
{
	Rows *rows = catalog_query("UPDATE _retention.policy SET copied_version = NULL "
							   "WHERE name = $1 AND copied_version IS NOT NULL RETURNING template",
							   "t", name);

	if (rows->count == 0)
		return;
	catalog_announce_change();
	ereport(NOTICE, errmsg("policy \"%s\" no longer follows its template \"%s\"", name,
						   rows_text(rows, 0, 0)));
}

/* Call it once a user's change to a policy's options or related tables is stored. */
void
template_after_change(const char *name)
{
	cut_loose(name);
	if (catalog_query("UPDATE _retention.policy SET template_version = template_version + 1 "
					  "WHERE name = $1 AND template_schemas IS NOT NULL RETURNING name",
					  "t", name)
			->count > 0)
		spread_now(name);
}

static void
release_copies(const char *template, const char *kept)
{
	int64 count = policy_release_copies(template, kept);

	if (count > 0)
		ereport(NOTICE,
				errmsg("%s of \"%s\" will no longer follow it", count_text(count, "copy", "copies"),
					   template),
				errdetail("They stay, as policies of their own."));
}

/*
 * Call this before removing a policy.  If it is a template, its copies become independent.  If it
 * is a copy, its schema is noted, so that the copy is not made again.
 */
void
template_before_removal(const Policy *policy)
{
	release_copies(policy->name, NULL);
	catalog_query(
		"UPDATE _retention.policy t SET template_skips = array_append(t.template_skips, $2) "
		"FROM _retention.policy p WHERE p.name = $1 AND t.name = p.template",
		"tt", policy->name, get_namespace_name(get_rel_namespace(policy->relid)));
}

/*
 * Make the policy a template for the schemas that match the pattern.  With NULL, it stops being
 * one.
 */
void
template_use(const Policy *policy, const char *schemas)
{
	release_copies(policy->name, schemas != NULL ? pattern_as_like(schemas) : NULL);
	catalog_query(
		"UPDATE _retention.policy SET template_schemas = $2, "
		"template_skips = CASE WHEN $2 IS NOT NULL THEN template_skips END WHERE name = $1",
		"tt", policy->name, schemas);
	if (schemas == NULL)
	{
		save_problem(policy->name, NULL, NULL);
		return;
	}
	if (!is_approved(policy))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("policy \"%s\" was restored, or its table has a new owner", policy->name),
				errhint("Check it, and call retention_resume() first."));
	cut_loose(policy->name);
	spread_now(policy->name);
}
