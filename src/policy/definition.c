/*
 * A policy as the SQL that recreates it.
 */
#include "postgres.h"

#include "fmgr.h"
#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/attempt.h"
#include "base/expression.h"
#include "base/period.h"
#include "base/sqltext.h"
#include "base/srf.h"
#include "metadata/private.h"
#include "metadata/visibility.h"
#include "policy/definition.h"
#include "policy/tenant.h"

typedef struct Respelling
{
	const Policy *policy;
	Scope scope;
	char *text;
	bool is_set_list;
} Respelling;

PG_FUNCTION_INFO_V1(retention_definition);
PG_FUNCTION_INFO_V1(retention_join_text);

static char *
option_arguments(const Policy *policy)
{
	StringInfoData arguments;

	initStringInfo(&arguments);
	for (OptionId id = 0; id < OPTION_COUNT; id++)
	{
		if (policy_has(policy, id))
			appendStringInfo(&arguments, ", %s => %s", options[id].name,
							 option_sql(id, policy->options[id].value));
	}
	return arguments.data;
}

/* A call of retention_<function>.  "rest" is empty, or starts with a comma. */
char *
definition_call(const char *function, const char *first, const char *rest)
{
	return psprintf("SELECT %s.retention_%s(%s%s);", extension_schema(), function,
					quote_literal_cstr(first), rest);
}

/* A TTL is not given its name, so the calls that need the name ask for it. */
static char *
definition_of_ttl(const Policy *policy)
{
	const char *schema = extension_schema();
	char *name = psprintf("%s.retention_drop_table_after(%s, %s%s)", schema,
						  quote_literal_cstr(sql_relation(policy->relid)),
						  quote_literal_cstr(period_text(policy->ttl)),
						  policy->keep_parent ? ", keep_parent => true" : "");

	return psprintf(
		"SELECT %s.retention_alter_policy(%s%s);%s", schema, name, option_arguments(policy),
		policy->paused ? psprintf("\nSELECT %s.retention_pause(%s);", schema, name) : "");
}

/* Does some expression have names that the stored search_path resolves? */
static bool
needs_search_path(const Policy *policy)
{
	bool needs = false;
	ListCell *cell;

	for (OptionId id = 0; id < OPTION_COUNT; id++)
		needs |= (options[id].flags & OPTION_SQL) != 0 && policy_has(policy, id) &&
				 column_find(policy->relid, policy_text(policy, id)) == NULL;
	foreach(cell, related_load(policy->name))
		needs |= related_has_sql(lfirst(cell));
	return needs;
}

static char *
text_argument(const char *name, const char *value)
{
	return value != NULL ? psprintf(", %s => %s", name, quote_literal_cstr(value)) : "";
}

/* The call that adds it, without its overrides and related tables. */
char *
definition_of_policy(const Policy *policy)
{
	if (policy_is_ttl(policy))
		return definition_of_ttl(policy);
	return definition_call(
		"add_policy", sql_relation(policy->relid),
		psprintf(
			"%s, name => %s%s%s", option_arguments(policy), quote_literal_cstr(policy->name),
			policy->paused ? ", paused => true" : "",
			text_argument("search_path", needs_search_path(policy) ? policy->search_path : NULL)));
}

char *
definition_of_related(const Policy *policy, const Related *related)
{
	return definition_call(
		"add_related", policy->name,
		psprintf(", %s%s%s%s%s%s%s", quote_literal_cstr(sql_relation_or_none(related->relid)),
				 text_argument("join_on", related_join_text(related)),
				 text_argument("only_where", related->only_where),
				 text_argument("via", OidIsValid(related->via) ? sql_relation_or_none(related->via)
															   : NULL),
				 text_argument("move_to",
							   related->moves ? sql_relation_or_none(related->move_to) : NULL),
				 related->discard ? ", discard => true" : "",
				 text_argument("on_purge", related->on_purge)));
}

char *
definition_of_override(const Policy *policy, const Override *override)
{
	return definition_call(
		"set_override", policy->name,
		psprintf(", %s%s%s%s", quote_literal_cstr(override->dataset),
				 override->keep_last != INHERIT_KEEP_LAST
					 ? psprintf(", keep_last => %d", override->keep_last)
					 : "",
				 text_argument("expire_after", override->expire_after != NULL
												   ? period_text(override->expire_after)
												   : NULL),
				 override->forever ? ", forever => true" : ""));
}

/* The call that makes it a template, and those that leave out the tenants whose copy was removed.
 */
static List *
template_calls(const Policy *policy)
{
	Rows *rows = catalog_query(
		"SELECT template_schemas, nspname::text, c.oid FROM _retention.policy p LEFT JOIN (pg_namespace n "
		"JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = $2::name) ON nspname = ANY (template_skips) "
		"WHERE p.name = $1 AND template_schemas IS NOT NULL ORDER BY 2",
		"tt", policy->name, get_rel_name(policy->relid));
	Tenant tenant = {.template = policy,
					 .home = get_namespace_name(get_rel_namespace(policy->relid))};
	List *calls;

	if (rows->count == 0)
		return NIL;
	calls =
		list_make1(definition_call("use_as_template", policy->name,
								   psprintf(", %s", quote_literal_cstr(rows_text(rows, 0, 0)))));
	for (int i = 0; i < rows->count && (tenant.schema = rows_text(rows, i, 1)) != NULL; i++)
	{
		char *name = tenant_policy_name(&tenant, rows_oid(rows, i, 2));

		if (policy_find(name) == NULL)
			calls = lappend(calls, definition_call("remove_policy", name, ", if_exists => true"));
	}
	return calls;
}

static void
respell(void *arg)
{
	Respelling *respelling = arg;
	RoleSwitch role;

	policy_enter(respelling->policy, &role);
	settings_set_lock_timeout(1);
	respelling->text =
		expression_respell(&respelling->scope, respelling->text, respelling->is_set_list);
	role_leave(&role);
}

/* An expression may name its table as it was called then.  If that cannot be told now, it stays. */
static char *
with_present_name(const Policy *policy, Scope scope, char *text, bool is_set_list)
{
	Respelling respelling = {policy, scope, text, is_set_list};

	if (text != NULL && strchr(text, '.') != NULL)
		(void) rehearse(respell, &respelling);
	return respelling.text;
}

static void
update_table_name(Policy *policy)
{
	for (OptionId id = 0; id < OPTION_COUNT; id++)
	{
		Scope scope = {policy->relid, policy->table_name, options[id].name, 0};

		if ((options[id].flags & OPTION_SQL) != 0 && id != OPT_OVERRIDES_FROM && id != OPT_ON_PURGE)
			policy_set_text(
				policy, id,
				with_present_name(policy, scope, policy_text(policy, id), id == OPT_ARCHIVE_SET));
	}
}

static void
update_names_in(const Policy *policy, List *expressions, Oid relid, const char *old_name)
{
	ListCell *cell;

	foreach(cell, expressions)
		lfirst(cell) =
			with_present_name(policy, (Scope){relid, old_name, "join_on", 0}, lfirst(cell), false);
}

static void
update_join_names(const Policy *policy, Related *related, const List *all)
{
	List *above = related_links_of(all, related->via);

	update_names_in(policy, related->expressions, related->relid, related->table_name);
	if (above != NIL)
		update_names_in(policy, related->parent_expressions, related->via,
						((Related *) linitial(above))->table_name);
	else
		update_names_in(policy, related->parent_expressions, policy->relid, policy->table_name);
}

Datum
retention_definition(PG_FUNCTION_ARGS)
{
	Policy *policy = policy_find_visible(argument_text(fcinfo, 0));
	List *calls;
	List *links;
	ListCell *cell;

	if (policy == NULL)
		PG_RETURN_NULL();
	update_table_name(policy);
	calls = list_make1(definition_of_policy(policy));
	foreach(cell, overrides_load(policy->name))
		calls = lappend(calls, definition_of_override(policy, lfirst(cell)));
	links = related_load(policy->name);
	foreach(cell, links)
	{
		Related *related = lfirst(cell);
		Scope scope = {related->relid, related->table_name, "only_where", 0};

		related->only_where = with_present_name(policy, scope, related->only_where, false);
		update_join_names(policy, related, links);
		calls = lappend(calls, definition_of_related(policy, related));
	}
	calls = list_concat(calls, template_calls(policy));
	PG_RETURN_TEXT_P(cstring_to_text(strings_join(calls, "\n")));
}

Datum
retention_join_text(PG_FUNCTION_ARGS)
{
	Related related = {.columns = text_array_list(PG_GETARG_DATUM(0)),
					   .parent_columns = text_array_list(PG_GETARG_DATUM(1)),
					   .expressions = text_array_list(PG_GETARG_DATUM(2)),
					   .parent_expressions = text_array_list(PG_GETARG_DATUM(3))};

	PG_RETURN_TEXT_P(cstring_to_text(related_join_text(&related)));
}
