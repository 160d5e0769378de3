/*
 * Adding and altering policies.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/attempt.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "base/srf.h"
#include "metadata/locks.h"
#include "metadata/standing.h"
#include "plan/label.h"
#include "plan/swap.h"
#include "policy/approve.h"
#include "policy/manage.h"
#include "policy/swap_move.h"
#include "policy/template.h"
#include "policy/validate.h"

PG_FUNCTION_INFO_V1(retention_add_policy);
PG_FUNCTION_INFO_V1(retention_alter_policy);

static char *
named_text(FunctionCallInfo fcinfo, const char *name)
{
	return argument_text(fcinfo, argument_position(fcinfo, name));
}

static bool
named_flag(FunctionCallInfo fcinfo, const char *name)
{
	return argument_flag(fcinfo, argument_position(fcinfo, name), name);
}

static bool
is_given(FunctionCallInfo fcinfo, OptionId id)
{
	return !PG_ARGISNULL(argument_position(fcinfo, options[id].name));
}

static void
read_options(FunctionCallInfo fcinfo, Policy *policy)
{
	for (OptionId id = 0; id < OPTION_COUNT; id++)
	{
		if (!is_given(fcinfo, id))
			continue;
		if (options[id].type == TEXTOID)
			policy_set_text(policy, id, string_trim(named_text(fcinfo, options[id].name)));
		else if (options[id].type == NUMERICOID)
			policy->options[id] = (NullableDatum){
				DirectFunctionCall1(float8_numeric,
									PG_GETARG_DATUM(argument_position(fcinfo, options[id].name))),
				false};
		else
			policy->options[id] = fcinfo->args[argument_position(fcinfo, options[id].name)];
	}
	if (!policy_is_ttl(policy))
		policy->action = action_of_options(policy);
}

/*
 * The name of a policy that is given none.  Where another owner has taken the usual one, it is
 * "table@owner", and stays so when the call is repeated after the usual name has become free.
 */
static char *
choose_name(Oid relid)
{
	Oid owner = relation_owner(relid);
	char *usual = policy_default_name(relid);
	char *qualified = psprintf("%s@%s", usual, GetUserNameFromId(owner, false));
	Policy *holder;

	lock_policy_name(usual);
	holder = policy_find(usual);
	if (holder != NULL && holder->relid == relid)
		return usual;
	if (holder != NULL && relation_owner(holder->relid) != owner)
		return qualified;
	holder = policy_find(qualified);
	return holder != NULL && holder->relid == relid ? qualified : usual;
}

static char *
read_name(FunctionCallInfo fcinfo, Oid relid)
{
	char *given = named_text(fcinfo, "name");
	char *name = given != NULL ? string_trim(given) : choose_name(relid);

	if (name[0] == '\0' || strcmp(name, ALL_POLICIES) == 0 || strlen(name) > MAX_POLICY_NAME)
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
				errmsg("invalid policy name \"%.*s\"", pg_mbcliplen(name, (int) strlen(name), 64),
					   name),
				errhint("Give a name of 1 to %d bytes, other than '*'.", MAX_POLICY_NAME));
	return name;
}

/* "stored" (or NULL), followed by the schemas of the argument search_path, or else the caller's. */
static char *
read_search_path(FunctionCallInfo fcinfo, const char *stored)
{
	char *given = named_text(fcinfo, "search_path");
	int level = settings_push();
	char *path;

	if (given != NULL)
		settings_set("search_path", given);
	path = search_path_extend(stored);
	settings_pop(level);
	return path;
}

static void
bind_stored(void *policy)
{
	(void) manage_bind(policy);
}

/*
 * Add a policy whose name is stored already.  The same definition changes nothing, not even with
 * paused => true, so that a migration can be run again; but it warns if the policy is broken.
 */
static void
add_again(Policy *stored, const Rule *rule, bool replace, bool moves)
{
	Policy *policy = rule->policy;
	List *different = approve_differences(stored, policy, 0);
	ErrorData *broken = different == NIL ? rehearse(bind_stored, stored) : NULL;

	if (different != NIL && !replace && stored->action == policy->action)
		ereport(
			ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
			errmsg("policy \"%s\" exists with a different %s", policy->name,
				   strings_join(different, ", ")),
			errhint(
				"Add replace => true to change it, or give another name to add a second policy."));
	if ((different == NIL && !moves) || !policy->paused)
		policy->paused = stored->paused;
	else
		standing_set_paused_with_all(policy->name, false);
	if (moves || different != NIL || stored->action != policy->action ||
		(replace && broken != NULL))
	{
		approve_store_change(stored, rule, moves ? "moved" : "replaced");
		template_after_change(policy->name);
	}
	else if (broken != NULL)
		ereport(WARNING, errmsg("%s", broken->message),
				errhint("Add replace => true to confirm the policy as its names resolve now."));
	else
		ereport(NOTICE, errmsg("policy \"%s\" exists already with this definition", policy->name));
}

Datum
retention_add_policy(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	bool replace = named_flag(fcinfo, "replace");
	Policy *policy;
	Policy *stored;
	bool moves;

	argument_require(fcinfo, 0, "relation");
	label_require_relation(relid);
	relation_require_owner(relid);
	relation_lock(relid, AccessShareLock);
	policy = policy_create(relid, read_name(fcinfo, relid));
	policy->options[OPT_TIME_ZONE].isnull = true;
	policy->paused = named_flag(fcinfo, "paused");
	lock_policy_name(policy->name);
	stored = policy_find(policy->name);
	moves =
		stored != NULL && !policy_is_ttl(stored) && swap_successor(stored, stored->relid) == relid;
	if (moves)
	{
		/* Once the old table is gone, there is no definition left to protect. */
		replace |= stored->relid == relid;
		swap_move_policy(stored, relid);
	}
	if (stored != NULL && stored->relid != relid)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("policy \"%s\" exists on another table, %s", policy->name,
					   sql_relation(stored->relid)),
				errhint("Give this one another name, with name => '...'."));

	if (stored == NULL)
		policy_delete(policy->name); /* what a table that was dropped unnoticed has left */
	else
	{
		policy->options[OPT_TIME_ZONE] = stored->options[OPT_TIME_ZONE];
		policy->created_at = stored->created_at;
		policy->revision = stored->revision;
		policy->restored = stored->restored;
		policy->restored_from = stored->restored_from;
		policy->from_dump = stored->from_dump;
	}

	/* The conditions of its related tables were written under the old path. */
	policy->search_path = read_search_path(
		fcinfo, stored != NULL && related_load(policy->name) != NIL ? stored->search_path : NULL);
	read_options(fcinfo, policy);
	if (stored == NULL)
		approve_store(approve_rule(policy, NULL), NIL, "added");
	else
		add_again(stored, approve_rule(policy, stored), replace, moves);
	PG_RETURN_TEXT_P(cstring_to_text(policy->name));
}

static void
reset_options(FunctionCallInfo fcinfo, Policy *policy)
{
	char *reset = named_text(fcinfo, "reset");
	ListCell *cell;

	foreach(cell, reset != NULL ? list_split(reset, ',', "reset") : NIL)
	{
		int id = option_find(lfirst(cell));

		if (id < 0)
			ereport(
				ERROR, errcode(ERRCODE_UNDEFINED_PARAMETER),
				errmsg("reset names the unknown option \"%s\"", (char *) lfirst(cell)),
				errhint(
					"List options as the columns of retention_policies name them, such as 'keep_if, keep_last'."));
		if (is_given(fcinfo, id))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("%s is both given and reset", options[id].name));
		policy->options[id].isnull = true;
	}
}

/*
 * Update the search path and table name under which expressions are read.  The caller's schemas
 * come after the stored ones, so that the expressions which stay keep their meaning.
 */
static void
update_scope(FunctionCallInfo fcinfo, Policy *policy)
{
	bool given = false;
	bool staying = related_load(policy->name) != NIL;

	for (OptionId id = 0; id < OPTION_COUNT; id++)
	{
		if ((options[id].flags & OPTION_SQL) == 0 || !policy_has(policy, id))
			continue;
		given |= is_given(fcinfo, id);
		staying |=
			!is_given(fcinfo, id) && column_find(policy->relid, policy_text(policy, id)) == NULL;
	}
	if (given)
		policy->search_path = search_path_extend(staying ? policy->search_path : NULL);
	if (!staying)
		policy->table_name = get_rel_name(policy->relid);
}

Datum
retention_alter_policy(PG_FUNCTION_ARGS)
{
	Policy *before = policy_require_for_change(argument_required_text(fcinfo, 0, "policy"));
	Policy *policy = palloc(sizeof(Policy));

	*policy = *before;
	policy->owner = relation_owner(policy->relid);
	reset_options(fcinfo, policy);
	read_options(fcinfo, policy);
	update_scope(fcinfo, policy);
	if (policy->action != before->action)
		validate_change(before, policy);
	validate_alter(before, policy);
	approve_store_change(before, approve_rule(policy, before), "altered");
	template_after_change(policy->name);
	PG_RETURN_VOID();
}
