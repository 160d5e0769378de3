/*
 * Reading the join_on of a related table.
 *
 * This only tells columns from expressions.  plan/related_join.c binds and checks the expressions.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "parser/scansup.h"
#include "utils/builtins.h"

#include "base/attempt.h"
#include "base/column.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "plan/foreignkeys.h"
#include "policy/join_on.h"

#define FORM_HINT                                                                                  \
	"List \"column\" or \"related_column = parent_column\", separated by commas.  Either side may be an expression."

/* Split outside quotes and brackets.  Where those do not pair up, the text can only be names. */
static List *
split(const char *typed, char separator)
{
	List *items = NIL;
	const char *start = typed;
	char quote = '\0';
	int depth = 0;

	for (const char *c = typed; *c != '\0'; c++)
	{
		if (quote != '\0')
			quote = *c == quote ? '\0' : quote;
		else if (*c == '"' || *c == '\'')
			quote = *c;
		else if (*c == separator && depth == 0 && (c == typed || strchr("<>!", c[-1]) == NULL))
		{
			items = lappend(items, string_trim(pnstrdup(start, c - start)));
			start = c + 1;
		}
		else
			depth += (*c == '(' || *c == '[') - (*c == ')' || *c == ']');
	}
	items = lappend(items, string_trim(start));
	if (quote != '\0' || depth != 0 || strings_contain(items, ""))
		return list_split(typed, separator, "join_on");
	return items;
}

/* A single word is taken for a column, so that the error for a typo lists the table's columns. */
static bool
is_one_word(const char *typed)
{
	const char *c = typed;

	if (typed[0] == '"')
		return strchr(typed + 1, '"') == typed + strlen(typed) - 1;
	while (isalnum((unsigned char) *c) || *c == '_' || IS_HIGHBIT_SET(*c))
		c++;
	return *c == '\0' && !isdigit((unsigned char) typed[0]) && pg_strcasecmp(typed, "true") != 0 &&
		   pg_strcasecmp(typed, "false") != 0;
}

static void
add_side(List **columns, List **expressions, Oid relid, char *typed)
{
	bool is_name = column_find(relid, typed) != NULL || columns_resembling(relid, typed) != NIL ||
				   is_one_word(typed);

	*columns = lappend(*columns, is_name ? column_require(relid, typed, "join_on")->name : "");
	*expressions = lappend(*expressions, is_name ? "" : typed);
}

static void
parse_join(Related *related, Oid parent, const char *typed)
{
	List *pairs = split(typed, ',');
	ListCell *cell;

	if (list_length(pairs) > MAX_KEY_COLUMNS)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
				errmsg("join_on has %d columns, but the limit is %d key columns",
					   list_length(pairs), MAX_KEY_COLUMNS));
	foreach(cell, pairs)
	{
		List *sides = split(lfirst(cell), '=');
		List *before = list_copy(related->columns);
		const char *name;

		if (list_length(sides) > 2)
			ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
					errmsg("invalid join_on item \"%s\"", (char *) lfirst(cell)),
					errhint(FORM_HINT));
		add_side(&related->columns, &related->expressions, related->relid, linitial(sides));
		name = llast(related->columns);
		if (name[0] != '\0' && strings_contain(before, name))
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("join_on names column \"%s\" twice", name));
		add_side(&related->parent_columns, &related->parent_expressions, parent, llast(sides));
	}
}

/* The one foreign key from the related table to its parent, else the policy's key columns. */
static void
default_join(Related *related, Oid parent, const Policy *policy)
{
	List *keys = list_concat(
		columns_parse(policy->relid, policy_text(policy, OPT_DATASET_BY), "dataset_by"),
		columns_parse(policy->relid, policy_text(policy, OPT_PARTITION_BY), "partition_by"));
	List *joins = NIL;
	ListCell *cell;

	foreach(cell, foreign_keys_to(relation_family(parent)))
	{
		const ForeignKey *key = lfirst(cell);

		/* A PERIOD is matched by overlap, which join_on cannot say. */
		if (key->child != related->relid || key->parent != parent || key->temporal)
			continue;
		related->columns = key->child_columns;
		related->parent_columns = key->parent_columns;
		if (!strings_contain(joins, quote_literal_cstr(related_join_text(related))))
			joins = lappend(joins, quote_literal_cstr(related_join_text(related)));
	}
	if (list_length(joins) > 1)
		ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_COLUMN),
				errmsg("the join is ambiguous: %s has several foreign keys to %s",
					   sql_relation(related->relid), sql_relation(parent)),
				errhint("Use join_on => %s.", strings_join(joins, " or ")));
	foreach(cell, joins == NIL && policy_has(policy, OPT_PARTITION_BY) ? keys : NIL)
	{
		const char *name = ((Column *) lfirst(cell))->name;

		if (column_by_name(related->relid, name) == NULL || column_by_name(parent, name) == NULL)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("%s has no foreign key to %s, and they do not both have column \"%s\"",
						   sql_relation(related->relid), sql_relation(parent), name),
					errhint("Give join_on, as in 'related_column = parent_column'."));
		related->columns = lappend(related->columns, pstrdup(name));
		related->parent_columns = lappend(related->parent_columns, pstrdup(name));
	}
	if (related->columns == NIL)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("%s has no foreign key to %s", sql_relation(related->relid),
				   sql_relation(parent)),
			errhint(
				"Give join_on, as in 'related_column = parent_column', or via for another parent."));
}

/* Fill in the join of "related", which has its table and its via.  NULL gives the default join. */
void
join_on_read(Related *related, const Policy *policy, const char *typed)
{
	Oid parent = OidIsValid(related->via) ? related->via : policy->relid;

	Assert(related->columns == NIL);
	if (typed == NULL)
		default_join(related, parent, policy);
	else
		parse_join(related, parent, typed);
}

/* A side without the blanks and capitals that mean nothing. */
static char *
plain_side(const List *columns, const List *expressions, int place)
{
	const char *expression = related_expression(expressions, place);
	char quote = '\0';
	StringInfoData plain;

	if (expression == NULL)
		return psprintf("\"%s\"", (char *) list_nth(columns, place));
	initStringInfo(&plain);
	for (const char *c = expression; *c != '\0'; c++)
	{
		if (quote != '\0' || !scanner_isspace(*c))
			appendStringInfoChar(&plain, quote != '\0' ? *c : (char) pg_ascii_tolower(*c));
		if (quote != '\0' ? *c == quote : *c == '"' || *c == '\'')
			quote = quote != '\0' ? '\0' : *c;
	}
	return plain.data;
}

static List *
plain_pairs(const Related *related)
{
	List *pairs = NIL;

	for (int i = 0; i < list_length(related->columns); i++)
		pairs = lappend(
			pairs, psprintf("%s=%s", plain_side(related->columns, related->expressions, i),
							plain_side(related->parent_columns, related->parent_expressions, i)));
	return pairs;
}

/* Do they have the same pairs, in any order? */
bool
join_on_is_same(const Related *a, const Related *b)
{
	List *pairs = plain_pairs(a);
	bool same = list_length(pairs) == list_length(b->columns);
	ListCell *cell;

	foreach(cell, plain_pairs(b))
		same &= strings_contain(pairs, lfirst(cell));
	return same;
}

typedef struct Naming
{
	const Related *related;
	const Policy *policy;
	const char *typed;
	bool same;
} Naming;

static void
compare_typed(void *arg)
{
	Naming *naming = arg;
	Related read = {.relid = naming->related->relid, .via = naming->related->via};

	join_on_read(&read, naming->policy, naming->typed);
	naming->same = join_on_is_same(naming->related, &read);
}

/* Is this its join?  The spelling in retention_related is, even if a column has been dropped. */
bool
join_on_names(const Related *related, const Policy *policy, const char *typed)
{
	Naming naming = {related, policy, typed, false};

	if (strcmp(string_trim(typed), related_join_text(related)) == 0)
		return true;
	return attempt_unless_locked(compare_typed, &naming) == NULL && naming.same;
}
