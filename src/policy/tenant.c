/*
 * Reading a template's names in a tenant's schema.
 *
 * The tenant's schema takes the place of the template's on the search path and in qualified names.
 * What the copy's names then resolve to is checked, since no tenant's rows may go by another's
 * values.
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
#include "base/expression.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "metadata/private.h"
#include "policy/tenant.h"

/* The codes that parser/scanner.h promises.  Operators and keywords come after the last. */
#define TOKEN_IDENTIFIER 258
#define TOKEN_STRING 261
#define TOKEN_LAST_CONSTANT 264

#define SHARED_SCHEMA "public"

static bool
is_home(const Tenant *tenant, const char *schema)
{
	return schema != NULL && strcmp(schema, tenant->home) == 0;
}

static char *
schema_of(Oid relid)
{
	return get_namespace_name(get_rel_namespace(relid));
}

/* The tenant's table of the same name, locked.  InvalidOid stays so. */
Oid
tenant_table(const Tenant *tenant, Oid relid)
{
	Oid own;

	if (!OidIsValid(relid))
		return InvalidOid;
	if (!is_home(tenant, schema_of(relid)))
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("template \"%s\" changes table %s, which is outside its schema",
					   tenant->template->name, sql_relation_or_none(relid)),
				errhint("All tenants would share it.  Give each schema such a table."));
	own = get_relname_relid(get_rel_name(relid), get_namespace_oid(tenant->schema, false));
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

/* "public" stays behind the tenant's schema, for the types and functions of extensions. */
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

static bool
is_others_schema(const Tenant *tenant, const char *schema)
{
	if (strcmp(schema, tenant->schema) == 0)
		return false;
	return is_home(tenant, schema) ||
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

		if (is_home(tenant, schema_of(lfirst_oid(cell))) &&
			!list_member_oid(named,
							 get_relname_relid(name, get_namespace_oid(tenant->schema, false))))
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
	if (!is_home(tenant, SHARED_SCHEMA) && (name = first_unmatched(meant, called)) != NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("it has no function of its own in the place of %s.%s",
					   quote_identifier(tenant->home), name));
}

/* Only "public" stays on the path.  A function there may read the template's tables. */
static void
check_public_functions(const Tenant *tenant, const Policy *copy)
{
	Rows *rows;

	if (!is_home(tenant, SHARED_SCHEMA))
		return;
	rows = catalog_query(
		"SELECT f.oid::regprocedure::text FROM regexp_matches($1, '[ =](" SHARED_SCHEMA
		"[.][^ (]+[(][^)]*[)])', 'g') m, pg_proc f "
		"WHERE f.oid = to_regprocedure(m[1]) AND f.provolatile <> 'i' AND NOT EXISTS (SELECT FROM pg_depend d "
		"WHERE d.classid = 'pg_proc'::regclass AND d.objid = f.oid AND d.deptype = 'e')",
		"t", strings_join(copy->fingerprint, " "));
	if (rows->count > 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("it has no function of its own in the place of %s", rows_text(rows, 0, 0)));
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
		Oid own = get_relname_relid(get_rel_name(relid), get_namespace_oid(tenant->schema, false));

		if (is_home(tenant, schema_of(relid)) &&
			count_columns(copy, own) != count_columns(tenant->template, relid))
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("the policy would read other columns of %s than the template does of %s",
						   sql_relation(own), sql_relation(relid)));
	}
}

/* "copy" has been bound, so it has its fingerprint. */
void
tenant_check_names(const Tenant *tenant, const Policy *copy)
{
	Assert(copy->fingerprint != NIL);
	check_tables(tenant, copy);
	check_own_functions(tenant, copy);
	check_public_functions(tenant, copy);
	check_columns(tenant, copy);
}
