/*
 * Setting table TTLs, and listing what they will drop.
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_namespace.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "api/ttl.h"
#include "base/compat.h"
#include "base/period.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "base/srf.h"
#include "metadata/audit.h"
#include "metadata/clock.h"
#include "metadata/locks.h"
#include "metadata/private.h"
#include "metadata/visibility.h"
#include "plan/swap.h"
#include "plan/ttl.h"
#include "policy/definition.h"
#include "policy/describe.h"
#include "policy/grace.h"
#include "policy/manage.h"

PG_FUNCTION_INFO_V1(retention_drop_table_after);
PG_FUNCTION_INFO_V1(retention_drop_new_tables_after);
PG_FUNCTION_INFO_V1(retention_expiry);

/* The time as text, in whole seconds and in the current time zone, which is the policy's. */
static char *
time_text(TimestampTz time)
{
	return pstrdup(timestamptz_to_str(time - time % USECS_PER_SEC));
}

static char *
describe_dates(const List *tables)
{
	const TtlTable *first = linitial(tables);
	const TtlTable *own = llast(tables);
	TimestampTz last = DT_NOBEGIN;
	List *sentences = NIL;
	ListCell *cell;

	foreach(cell, tables)
		last = Max(last, ((TtlTable *) lfirst(cell))->expires_at);
	if (first != own && first->expires_at != DT_NOEND)
		sentences =
			lappend(sentences, psprintf("The first to expire is %s, at %s.",
										sql_relation(first->relid), time_text(first->expires_at)));
	if (last != DT_NOEND)
		sentences = lappend(
			sentences,
			psprintf("The table expires at %s%s, and is dropped by the first pass after that.",
					 time_text(last), own->partitioned ? ", unless it gets new leaves" : ""));
	else if (own->partitioned)
		sentences = lappend(sentences, "The table itself stays.");
	else
		sentences =
			lappend(sentences, "A DEFAULT leaf, or a time range without end, never expires.");
	return strings_join(sentences, " ");
}

/* Start the clocks that the policy lacks, and say when they run out. */
static void
start_and_announce(const Policy *policy)
{
	const char *inactive = policy_why_inactive(policy);
	RoleSwitch role;
	char *dates;

	clocks_start(policy->name, get_rel_relkind(policy->relid) == RELKIND_PARTITIONED_TABLE
								   ? relation_family(policy->relid)
								   : list_make1_oid(policy->relid));
	policy_enter(policy, &role);
	dates = describe_dates(ttl_tables(policy));
	role_leave(&role);
	ereport(NOTICE, errmsg("policy \"%s\" %s", policy->name, describe_policy(policy, NULL)),
			inactive == NULL ? errdetail("%s", dates)
							 : errdetail("%s For now, %s.", dates, inactive),
			errhint("To keep it, run SELECT retention_remove_policy(%s);",
					quote_literal_cstr(policy->name)));
}

/*
 * Return "usual", with a number added if it is taken.  That happens because a policy keeps its name
 * when its table is renamed.
 */
static char *
free_name(const char *usual)
{
	char *name = pstrdup(usual);

	for (int number = 2; policy_find(name) != NULL; number++)
	{
		name = psprintf("%s%d", usual, number);
		lock_policy_name(name);
	}
	return name;
}

/* The table's TTL, locked; or a new one, without a period, that is not stored yet. */
static Policy *
find_or_create(Oid relid)
{
	char *usual = psprintf("%s_ttl", policy_default_name(relid));
	Policy *policy = NULL;
	char *name;

	lock_policy_name(usual);
	name = ttl_name_of_table(relid, false);
	if (name != NULL)
	{
		lock_policy_name(name);
		policy = policy_find(name);
	}
	if (policy != NULL)
		return policy;
	policy = policy_create(relid, free_name(usual));
	policy->action = &drop_action;
	return policy;
}

/* Add the table's TTL, or change it.  The caller has locked the table and checked the rights. */
Policy *
ttl_set(Oid relid, Interval *ttl, bool keep_parent, bool from_schema)
{
	Policy *policy = find_or_create(relid);
	Policy before = *policy;
	bool is_new = policy->ttl == NULL;

	if (is_new || !period_equal(policy->ttl, ttl) || policy->keep_parent != keep_parent ||
		swap_problem(policy) != NULL)
	{
		/* A schema's TTL does not watch for swaps: a new table of that name gets its own TTL. */
		policy->fingerprint = from_schema ? NIL : swap_names(policy, NIL);
		policy->ttl = ttl;
		policy->keep_parent = keep_parent;
		policy->revision++;
		manage_store(policy, is_new ? "added" : "altered", definition_of_policy(policy));
		grace_after_change(&before, policy);
	}
	if (from_schema)
		grace_inherit_from_schema(policy);
	start_and_announce(policy);
	clock_set_from_schema(policy->name, relid, from_schema);
	return policy;
}

static void
check_table(Oid relid, bool keep_parent)
{
	Oid extension = getExtensionOfObject(RelationRelationId, relid);

	if (OidIsValid(extension))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("table %s belongs to extension \"%s\", and cannot be dropped",
					   sql_relation(relid), get_extension_name(extension)),
				errhint("To remove its old rows, use retention_add_policy()."));
	if (keep_parent && get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("keep_parent needs a partitioned table, and %s is not one", sql_relation(relid)),
			errhint("To keep the table and remove its old rows, use retention_add_policy()."));
}

Datum
retention_drop_table_after(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	bool keep_parent = argument_flag(fcinfo, 2, "keep_parent");

	argument_require(fcinfo, 0, "relation");
	if (PG_ARGISNULL(1))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("ttl must not be null"),
				errhint("To end a table's TTL, use retention_remove_policy()."));

	/* Check ownership first, so that nobody can queue for a lock on another role's table. */
	relation_require_table(relid, "relation");
	relation_require_owner(relid);
	relation_lock(relid, AccessShareLock);
	relation_require_owner(relid);
	check_table(relid, keep_parent);
	PG_RETURN_TEXT_P(
		cstring_to_text(ttl_set(relid, PG_GETARG_INTERVAL_P(1), keep_parent, false)->name));
}

/* Find and lock a schema, by its exact name or by its name as SQL would spell it. */
static Oid
find_schema(const char *typed)
{
	char *trimmed = string_trim(typed);
	Oid schema = get_namespace_oid(trimmed, true);
	char *name = string_as_identifier(trimmed);

	if (!OidIsValid(schema) && name != NULL)
		schema = get_namespace_oid(name, true);
	if (OidIsValid(schema))
		LockDatabaseObject(NamespaceRelationId, schema, 0, AccessShareLock);
	if (!SearchSysCacheExists1(NAMESPACEOID, ObjectIdGetDatum(schema)))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_SCHEMA),
				errmsg("schema \"%s\" does not exist", typed),
				errhint("Create it first, with CREATE SCHEMA."));
	return schema;
}

static Oid
schema_owner(Oid schema)
{
	return GetSysCacheOid1(NAMESPACEOID, Anum_pg_namespace_nspowner, ObjectIdGetDatum(schema));
}

static void
check_schema(Oid schema, const char *name)
{
	if (!has_privs_of_role(GetUserId(), schema_owner(schema)))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("must be owner of schema %s", quote_identifier(name)),
			errhint("Run this as role \"%s\".", GetUserNameFromId(schema_owner(schema), false)));
	if (strncmp(name, "pg_", 3) == 0 || strcmp(name, "information_schema") == 0 ||
		strcmp(name, "_retention") == 0)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("schema %s is a system schema, and cannot have a TTL", name),
				errhint("Create a schema for scratch tables."));
}

Datum
retention_drop_new_tables_after(PG_FUNCTION_ARGS)
{
	Oid schema = find_schema(argument_required_text(fcinfo, 0, "schema"));
	Interval *ttl = PG_ARGISNULL(1) ? NULL : PG_GETARG_INTERVAL_P(1);
	char *name = get_namespace_name(schema);
	const char *quoted = quote_identifier(name);
	const Interval *before = schema_ttl_find(name);
	char *effect;

	check_schema(schema, name);
	PreventCommandIfReadOnly("a change of policy");
	if (ttl != NULL)
		effect = psprintf("each table created in schema %s from now on will be dropped after %s",
						  quoted, period_text(ttl));
	else
		effect = psprintf("new tables in schema %s get no TTL", quoted);
	if (schema_ttl_save(name, ttl))
		audit_event(NULL, psprintf("%s.*", quoted), schema_owner(schema), "policy",
					ttl != NULL ? "added" : "removed", effect);
	ereport(NOTICE, errmsg("%s", effect),
			errdetail("The tables that it has now keep the TTL that they have, if any."));
	grace_after_schema_ttl(name, before, ttl);
	PG_RETURN_VOID();
}

/* _retention.expiry(policy).  Empty unless it is a TTL that the caller may see. */
Datum
retention_expiry(PG_FUNCTION_ARGS)
{
	Policy *policy = policy_find_visible(argument_text(fcinfo, 0));
	RoleSwitch role;
	ListCell *cell;

	srf_begin(fcinfo);
	if (policy == NULL || !policy_is_ttl(policy))
		return (Datum) 0;
	role_enter(&role, GetUserId(), NULL, policy_text(policy, OPT_TIME_ZONE));
	foreach(cell, ttl_tables(policy))
	{
		const TtlTable *table = lfirst(cell);
		Datum values[] = {ObjectIdGetDatum(table->relid), TimestampTzGetDatum(table->started_at),
						  TimestampTzGetDatum(table->expires_at)};
		bool unstarted = table->clock == NO_TIME;
		bool nulls[] = {false, unstarted, unstarted || table->expires_at == DT_NOEND};

		srf_put(fcinfo, values, nulls);
	}
	role_leave(&role);
	return (Datum) 0;
}
