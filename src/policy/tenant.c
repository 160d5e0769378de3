/*
 * Reading a template's names in a tenant's schema.
 *
 * The tenant's schema takes the place of the template's on the search path and in qualified names.
 * tenant_check.c checks what the copy's names then resolve to.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "common/keywords.h"
#include "lib/stringinfo.h"
#include "parser/scanner.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "base/column.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "plan/template_reach.h"
#include "policy/tenant.h"

/* The codes that parser/scanner.h promises.  Operators and keywords come after the last. */
#define TOKEN_IDENTIFIER 258
#define TOKEN_STRING 261
#define TOKEN_LAST_CONSTANT 264

static bool
is_home(const Tenant *tenant, const char *schema)
{
	return schema != NULL && strcmp(schema, tenant->home) == 0;
}

/* Is the relation in the template's schema? */
bool
tenant_is_templates(const Tenant *tenant, Oid relid)
{
	return is_home(tenant, get_namespace_name(get_rel_namespace(relid)));
}

/* The tenant's relation that has the same name as this one, or InvalidOid. */
Oid
tenant_namesake(const Tenant *tenant, Oid relid)
{
	return get_relname_relid(get_rel_name(relid), get_namespace_oid(tenant->schema, false));
}

/* The tenant's table with the same name as "relid", locked.  Returns InvalidOid for InvalidOid. */
Oid
tenant_table(const Tenant *tenant, Oid relid)
{
	Oid own;

	if (!OidIsValid(relid))
		return InvalidOid;
	if (!tenant_is_templates(tenant, relid))
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("template \"%s\" changes table %s, which is outside its schema",
					   tenant->template->name, sql_relation_or_none(relid)),
				errhint("All tenants would share it.  Give each schema such a table."));
	own = tenant_namesake(tenant, relid);
	if (!OidIsValid(own))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("it has no table \"%s\"", get_rel_name(relid)));
	if (!has_privs_of_role(tenant->template->owner, relation_owner(own)))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("the template's owner may not manage table %s", sql_relation(own)));
	relation_require_table(own, "the tenant's table");
	relation_lock(own, AccessShareLock);
	return own;
}

/* 'tenant_a.old' gives 'tenant_b.old', and so does 'old'. */
char *
tenant_policy_name(const Tenant *tenant, Oid relid)
{
	const char *name = tenant->template->name;
	char *prefix = psprintf("%s.", tenant->home);

	if (strcmp(name, policy_default_name(tenant->template->relid)) == 0)
		return policy_default_name(relid);
	return psprintf("%s.%s", tenant->schema,
					strncmp(name, prefix, strlen(prefix)) == 0 ? name + strlen(prefix) : name);
}

/* Nothing tells whether a string is a name, or the tenant's key in a shared table. */
static void
check_string(const Tenant *tenant, const char *option, const char *string)
{
	if (strstr(string, psprintf("%s.", tenant->home)) != NULL ||
		strstr(string, psprintf("\"%s\".", tenant->home)) != NULL ||
		(is_home(tenant, string) && !is_home(tenant, SHARED_SCHEMA)))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
			errmsg("%s of template \"%s\" names its schema in the string '%s'", option,
				   tenant->template->name, string),
			errhint(
				"Every tenant would go by it.  Read such a value from a table or view of the schema."));
}

/* An expression on the template's table "relid", with the tenant's schema in qualified names. */
static char *
translate_sql(const Tenant *tenant, Oid relid, const char *option, char *text)
{
	core_yy_extra_type extra;
	core_yyscan_t scanner;
	core_YYSTYPE value;
	StringInfoData result;
	int copied = 0;
	int qualifier = -1; /* where the last token began, if it was the template's schema */
	int at;
	int token;

	if (text == NULL || column_find(relid, text) != NULL)
		return text;
	initStringInfo(&result);
	scanner = scanner_init(text, &extra, &ScanKeywords, ScanKeywordTokens);
	while ((token = core_yylex(&value, &at, scanner)) != 0)
	{
		bool keyword = token > TOKEN_LAST_CONSTANT && isalpha((unsigned char) text[at]);

		if (token == '.' && qualifier >= 0)
		{
			appendBinaryStringInfo(&result, text + copied, qualifier - copied);
			appendStringInfoString(&result, quote_identifier(tenant->schema));
			copied = at;
		}
		if (token == TOKEN_STRING)
			check_string(tenant, option, value.str);
		qualifier = (keyword || token == TOKEN_IDENTIFIER) &&
							is_home(tenant, keyword ? value.keyword : value.str)
						? at
						: -1;
	}
	scanner_finish(scanner);
	appendStringInfoString(&result, text + copied);
	return result.data;
}

/*
 * The template's search path, with the tenant's schema in the place of the template's.  If that was
 * "public", it stays on the path after the tenant's, for the types and functions of extensions.
 */
static char *
translate_path(const Tenant *tenant)
{
	List *names = NIL;
	List *quoted = NIL;
	ListCell *cell;

	(void) SplitIdentifierString(pstrdup(tenant->template->search_path), ',', &names);
	foreach(cell, names)
	{
		if (is_home(tenant, lfirst(cell)))
			quoted = lappend(quoted, pstrdup(quote_identifier(tenant->schema)));
		if (!is_home(tenant, lfirst(cell)) || is_home(tenant, SHARED_SCHEMA))
			quoted = lappend(quoted, pstrdup(quote_identifier(lfirst(cell))));
	}
	return strings_join(quoted, ", ");
}

void
tenant_copy_options(const Tenant *tenant, Policy *copy)
{
	const Policy *template = tenant->template;

	copy->action = template->action;
	copy->table_name = template->table_name;
	copy->search_path = translate_path(tenant);
	for (OptionId id = 0; id < OPTION_COUNT; id++)
	{
		copy->options[id] = template->options[id];
		if ((options[id].flags & OPTION_SQL) != 0)
			policy_set_text(copy, id,
							translate_sql(tenant, template->relid, options[id].name,
										  policy_text(template, id)));
		else if (options[id].type == REGCLASSOID && policy_has(template, id))
			copy->options[id].value = ObjectIdGetDatum(
				tenant_table(tenant, DatumGetObjectId(template->options[id].value)));
	}
}

static void
translate_join(const Tenant *tenant, Oid relid, List *expressions)
{
	ListCell *cell;

	foreach(cell, expressions)
	{
		if (related_expression(expressions, foreach_current_index(cell)) != NULL)
			lfirst(cell) = translate_sql(tenant, relid, "join_on", lfirst(cell));
	}
}

/* The copy's related tables, not yet stored. */
List *
tenant_related(const Tenant *tenant)
{
	List *list = related_load(tenant->template->name);
	ListCell *cell;

	foreach(cell, list)
	{
		Related *related = lfirst(cell);

		related->only_where =
			translate_sql(tenant, related->relid, "only_where", related->only_where);
		related->on_purge = translate_sql(tenant, related->relid, "on_purge", related->on_purge);
		translate_join(tenant, related->relid, related->expressions);
		translate_join(tenant, OidIsValid(related->via) ? related->via : tenant->template->relid,
					   related->parent_expressions);
		related->relid = tenant_table(tenant, related->relid);
		related->via = tenant_table(tenant, related->via);
		related->move_to = tenant_table(tenant, related->move_to);
	}
	return list;
}
