/*
 * Patterns of names, in which '*' stands for any text.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"

#include "base/sqltext.h"
#include "metadata/pattern.h"
#include "metadata/policy.h"
#include "metadata/private.h"
#include "metadata/visibility.h"

/* Turn a pattern into one for LIKE.  Double quotes are dropped, as from a policy's name. */
char *
pattern_as_like(const char *typed)
{
	StringInfoData like;

	initStringInfo(&like);
	for (const char *c = string_trim(typed); *c != '\0'; c++)
	{
		if (strchr("%_\\", *c) != NULL)
			appendStringInfoChar(&like, '\\');
		if (*c != '"')
			appendStringInfoChar(&like, *c == '*' ? '%' : *c);
	}
	return like.data;
}

/* Is the text a pattern?  It is not if a policy has that very name, '*' included. */
bool
pattern_is_meant(const char *typed)
{
	return strchr(typed, '*') != NULL && policy_find_typed(typed) == NULL;
}

static List *
matching(const char *typed, bool automatic_only, bool of_anyone)
{
	Rows *rows = catalog_query(
		"SELECT p.name, p.manual IS TRUE FROM _retention.policy p JOIN pg_class c ON c.oid = p.relation "
		"WHERE ($3 OR pg_has_role($1, c.relowner, 'USAGE')) AND (p.name LIKE $2 OR starts_with($2, 'public.') "
		"AND c.relnamespace = to_regnamespace('public') AND p.name LIKE substr($2, 8)) ORDER BY 1",
		"otb", GetUserId(), pattern_as_like(typed), of_anyone);
	List *names = NIL;

	if (rows->count == 0 && strcmp(string_trim(typed), ALL_POLICIES) != 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("the pattern \"%s\" matches no retention policy that you may manage", typed),
				errhint("SELECT policy, relation FROM retention_policies;"));
	for (int i = 0; i < rows->count; i++)
	{
		if (!automatic_only || !rows_bool(rows, i, 1))
			names = lappend(names, rows_text(rows, i, 0));
	}
	return names;
}

/* The matching policies that the caller may manage, in order of name.  Only '*' may match none. */
List *
pattern_policies(const char *typed, bool automatic_only)
{
	return matching(typed, automatic_only, false);
}

/* The same for those that the caller may see in full. */
List *
pattern_visible_policies(const char *typed)
{
	return matching(typed, false, caller_reads_all());
}
