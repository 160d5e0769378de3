/*
 * Making sure that the copy of a template reads nothing of the template's schema.
 *
 * A tenant is often made by cloning the template's schema, and its views and functions may then
 * still name the original.  So this follows the copy's expressions through views and functions, to
 * any depth.  Where a body is only text, each word of it that could name an object is taken to do
 * so.  A name that is put together at run time cannot be seen.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "base/sqltext.h"
#include "metadata/private.h"
#include "plan/template_reach.h"

typedef struct Reach
{
	const char *home;
	Oid home_oid;
	bool home_is_shared;
	const char *path;	 /* the search_path in force */
	const char *through; /* the outermost view or function that is being followed, or NULL */
	List *relations;	 /* OIDs */
	List *functions;	 /* each as its OID and the path that it was met under */
	List *types;		 /* the OIDs of enums and domains */
} Reach;

static bool follow_node(Node *node, void *arg);
static void follow_text(Reach *reach, const char *text);

static void
refuse(const Reach *reach, const char *what)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
			errmsg("the policy would use %s, which is the template's%s", what,
				   reach->through != NULL ? psprintf(", through %s", reach->through) : ""));
}

/* Did a user create this object, and not the server or an extension? */
static bool
is_users(Oid catalog, Oid object)
{
	return object >= FirstNormalObjectId && !OidIsValid(getExtensionOfObject(catalog, object));
}

/* A body is given as a stored tree, or else as text. */
static void
follow_body(Reach *reach, const char *name, char *tree, const char *text)
{
	const char *through = reach->through;

	check_stack_depth();
	reach->through = sql_or_else(through, name);
	if (tree != NULL)
		(void) follow_node(stringToNode(tree), reach);
	else if (text != NULL)
		follow_text(reach, text);
	reach->through = through;
}

static void
follow_relation(Reach *reach, Oid relid)
{
	char kind = get_rel_relkind(relid);
	Rows *view;

	if (kind == RELKIND_COMPOSITE_TYPE || list_member_oid(reach->relations, relid) ||
		!is_users(RelationRelationId, relid))
		return;
	if (get_rel_namespace(relid) == reach->home_oid)
		refuse(reach, sql_relation(relid));
	reach->relations = lappend_oid(reach->relations, relid);
	if (kind != RELKIND_VIEW && kind != RELKIND_MATVIEW)
		return;
	view = catalog_query(
		"SELECT ev_action::text FROM pg_rewrite WHERE ev_class = $1 AND ev_type = '1'", "o", relid);
	if (view->count > 0)
		follow_body(reach, sql_relation(relid), rows_text(view, 0, 0), NULL);
}

/*
 * Check a function and follow its body.  One in the template's schema is refused, unless that
 * schema is "public" and the function is immutable, so that tenants may share it.
 */
static bool
follow_function(Oid function, void *arg)
{
	Reach *reach = arg;
	const char *path = reach->path;
	char *visit;
	Rows *body;

	if (!is_users(ProcedureRelationId, function))
		return false;
	visit = psprintf("%u %s", function, path);
	if (strings_contain(reach->functions, visit))
		return false;
	reach->functions = lappend(reach->functions, visit);
	if (get_func_namespace(function) == reach->home_oid &&
		!(reach->home_is_shared && func_volatile(function) == PROVOLATILE_IMMUTABLE))
		refuse(reach, format_procedure_qualified(function));
	body = catalog_query(
		"SELECT prosqlbody::text, prosrc, (SELECT substring(setting FROM '^search_path=(.*)') FROM "
		"unnest(proconfig) setting WHERE starts_with(setting, 'search_path=')) FROM pg_proc WHERE oid = $1",
		"o", function);
	if (body->count == 0)
		return false;
	reach->path = sql_or_else(rows_text(body, 0, 2), path);
	follow_body(reach, format_procedure_qualified(function), rows_text(body, 0, 0),
				rows_text(body, 0, 1));
	reach->path = path;
	return false;
}

static Oid
without_array(Oid type)
{
	return type_is_array(type) ? get_element_type(type) : type;
}

/*
 * Remember a user's enum or domain for check_types().  Only those types have contents that a tenant
 * may change: labels, limits and checks.
 */
static void
note_type(Reach *reach, Oid array_or_type)
{
	Oid type = without_array(array_or_type);

	if ((type_is_enum(type) || get_typtype(type) == TYPTYPE_DOMAIN) &&
		is_users(TypeRelationId, type))
		reach->types = list_append_unique_oid(reach->types, type);
}

/*
 * Follow the constant text arguments of a call, since the function may take them as a name or a
 * query.
 */
static void
follow_string_arguments(Reach *reach, const FuncExpr *call)
{
	ListCell *cell;

	if (func_volatile(call->funcid) == PROVOLATILE_IMMUTABLE)
		return;
	foreach(cell, call->args)
	{
		const Const *string = (Const *) strip_implicit_coercions(lfirst(cell));

		if (IsA(string, Const) && string->consttype == TEXTOID && !string->constisnull)
			follow_text(reach, TextDatumGetCString(string->constvalue));
	}
}

static bool
follow_node(Node *node, void *arg)
{
	Reach *reach = arg;
	const Const *constant = (Const *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, follow_node, reach, QTW_EXAMINE_RTES_BEFORE);
	if (IsA(node, RangeTblEntry))
	{
		if (((RangeTblEntry *) node)->rtekind == RTE_RELATION)
			follow_relation(reach, ((RangeTblEntry *) node)->relid);
		return false;
	}
	if (IsA(node, Const) || IsA(node, CoerceViaIO) || IsA(node, CoerceToDomain) ||
		IsA(node, ArrayCoerceExpr))
		note_type(reach, exprType(node));
	if (IsA(node, Const) && !constant->constisnull && constant->consttype == REGCLASSOID)
		follow_relation(reach, DatumGetObjectId(constant->constvalue));
	if (IsA(node, Const) && !constant->constisnull && constant->consttype == REGCLASSARRAYOID)
		follow_text(reach, datum_to_text(constant->constvalue, constant->consttype));
	if (IsA(node, FuncExpr))
		follow_string_arguments(reach, (FuncExpr *) node);
	(void) check_functions_in_node(node, follow_function, reach);
	return expression_tree_walker(node, follow_node, reach);
}

/* Follow what has this name in the schema.  False if nothing has. */
static bool
follow_name(Reach *reach, Oid schema, const char *name, bool is_call)
{
	Oid relid = get_relname_relid(name, schema);
	Oid type = GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum(name),
							   ObjectIdGetDatum(schema));
	CatCList *overloads = SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(name));
	List *functions = NIL;
	ListCell *cell;

	for (int i = 0; is_call && i < overloads->n_members; i++)
	{
		Form_pg_proc function = (Form_pg_proc) GETSTRUCT(&overloads->members[i]->tuple);

		if (function->pronamespace == schema)
			functions = lappend_oid(functions, function->oid);
	}
	ReleaseSysCacheList(overloads);
	foreach(cell, functions)
		(void) follow_function(lfirst_oid(cell), reach);
	if (OidIsValid(relid))
		follow_relation(reach, relid);
	if (OidIsValid(type) && type_is_enum(type))
		note_type(reach, type);
	return functions != NIL || OidIsValid(relid) || OidIsValid(type);
}

static void
follow_along_path(Reach *reach, const char *name, bool is_call)
{
	List *schemas = NIL;
	ListCell *cell;

	(void) SplitIdentifierString(pstrdup(reach->path), ',', &schemas);
	foreach(cell, lcons("pg_catalog", schemas))
	{
		const char *schema = strcmp(lfirst(cell), "$user") == 0
								 ? GetUserNameFromId(GetUserId(), false)
								 : lfirst(cell);

		if (follow_name(reach, get_namespace_oid(schema, true), name, is_call))
			return;
	}
}

static bool
is_word_character(char c)
{
	return isalnum((unsigned char) c) || c == '_' || IS_HIGHBIT_SET(c);
}

static const char *
skip_blanks(const char *text)
{
	while (scanner_isspace(*text))
		text++;
	return text;
}

/*
 * The identifier at the cursor, which moves past it; or NULL.  A double quote that is not closed
 * within the length of a name belongs to a comment or a string.
 */
static char *
read_word(const char **cursor)
{
	const char *start = *cursor;
	size_t quoted = *start == '"' ? strcspn(start + 1, "\"\n") : 0;

	if (quoted > 0 && quoted < NAMEDATALEN && start[quoted + 1] == '"')
	{
		*cursor += quoted + 2;
		return pnstrdup(start + 1, quoted);
	}
	while (is_word_character(**cursor))
		++*cursor;
	return *cursor > start ? downcase_truncate_identifier(start, (int) (*cursor - start), false)
						   : NULL;
}

/*
 * Follow every word of the text that could name an object.  Its strings are read too, since the
 * text may be in any language, and may run them.
 */
static void
follow_text(Reach *reach, const char *text)
{
	const char *qualifier = NULL;

	for (const char *at = text; *at != '\0';)
	{
		bool starts_string = at > text && at[-1] == '\'';
		char *word = read_word(&at);
		char next;

		if (word == NULL)
		{
			qualifier = *at == '.' || scanner_isspace(*at) ? qualifier : NULL;
			at++;
			continue;
		}
		next = *skip_blanks(at);
		if (qualifier != NULL)
			(void) follow_name(reach, get_namespace_oid(qualifier, true), word, next == '(');
		else if (next != '.')
			follow_along_path(reach, word, next == '(');
		if (!reach->home_is_shared && starts_string && strcmp(word, reach->home) == 0 &&
			(*at == '\'' || strncmp(at, ".'", 2) == 0 || strncmp(at, ".%", 2) == 0))
			refuse(reach, psprintf("the name '%s'", word));
		qualifier = next == '.' ? word : NULL;
	}
}

/*
 * Refuse the enums and domains of the template's schema that the rule names, unless a column of its
 * tables has that type.  A table that was made LIKE the template's shares its types.
 */
static void
check_types(Reach *reach, const Graph *graph)
{
	Rows *types;
	ListCell *cell;

	foreach(cell, graph->tables)
		reach->relations = lappend_oid(reach->relations, ((Table *) lfirst(cell))->relid);
	types = catalog_query(
		"WITH RECURSIVE used (type) AS (SELECT atttypid FROM pg_attribute WHERE attrelid = ANY ($3) "
		"UNION SELECT unnest(ARRAY[typelem, typbasetype]) FROM used JOIN pg_type ON oid = type) "
		"SELECT oid FROM pg_type WHERE oid = ANY ($1) AND typnamespace = $2 AND oid NOT IN (TABLE used)",
		"OoO", reach->types, reach->home_oid, reach->relations);
	if (types->count > 0)
		refuse(reach, psprintf("type %s", format_type_be_qualified(rows_oid(types, 0, 0))));
}

/* Raises an error that names what the rule would use of the schema "home". */
void
template_check_reach(const Rule *rule, const char *home)
{
	Reach reach = {.home = home,
				   .home_oid = get_namespace_oid(home, true),
				   .home_is_shared = strcmp(home, SHARED_SCHEMA) == 0,
				   .path = rule->policy->search_path};

	(void) follow_node((Node *) rule->nodes, &reach);
	if (reach.types != NIL)
		check_types(&reach, rule->graph);
}
