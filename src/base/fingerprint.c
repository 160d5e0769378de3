/*
 * What the names in an expression resolved to.
 *
 * Adding a column to another table, or a function to a schema, can change what an expression
 * means while its text stays the same.  A fingerprint changes with it.  It uses only what
 * pg_upgrade preserves: the OIDs of tables, types and enum labels, column numbers, and functions'
 * names.
 *
 * From PostgreSQL 18 on, a query keeps each GROUP BY expression once, and not wherever it is
 * written.  Its fingerprint then lacks repetitions that an earlier server's has, and is marked.
 */
#include "postgres.h"

#include "access/transam.h"
#include "common/string.h"
#include "lib/stringinfo.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"

#include "base/expression.h"
#include "base/sqltext.h"

#define GROUPED_MARK " grouped"

typedef struct Resolved
{
	int location;
	char *meaning;
} Resolved;

typedef struct Walk
{
	Oid relid; /* the table outside all queries */
	const char *text;
	List *range_tables; /* of the enclosing queries, innermost first */
	List *names;
	int location;
	int targets;  /* how many written columns have been met */
	bool grouped; /* some query has an RTE_GROUP */
} Walk;

static void
add_name(Walk *walk, int location, char *meaning)
{
	Resolved *name = palloc(sizeof(Resolved));

	name->location = location;
	name->meaning = meaning;
	walk->names = lappend(walk->names, name);
}

static char *
column_meaning(Oid relid, AttrNumber number, Oid type)
{
	return psprintf("%u.%d:%u", relid, number, type);
}

/* Was the column written out, rather than brought in by "*", which grows with its table? */
static bool
is_named(const Walk *walk, const Var *var)
{
	const char *c;
	bool quoted = false;

	if (var->location < 0 || (size_t) var->location >= strlen(walk->text))
		return false;
	for (c = walk->text + var->location; *c != '\0'; c++)
	{
		if (*c == '"')
			quoted = !quoted;
		else if (!quoted && !isalnum((unsigned char) *c) && !IS_HIGHBIT_SET(*c) && *c != '_' &&
				 *c != '.')
			break;
	}
	return !(*c == '*' && (c == walk->text + var->location || c[-1] == '.'));
}

static void
add_column(Walk *walk, const Var *var)
{
	Oid relid = walk->relid;

	if (!is_named(walk, var))
		return;
	if ((int) var->varlevelsup < list_length(walk->range_tables))
	{
		RangeTblEntry *entry =
			rt_fetch(var->varno, (List *) list_nth(walk->range_tables, (int) var->varlevelsup));

		if (entry->rtekind != RTE_RELATION && entry->rtekind != RTE_NAMEDTUPLESTORE)
			return;
		relid = entry->relid;
	}
	add_name(walk, var->location, column_meaning(relid, var->varattno, var->vartype));
}

/*
 * Is the target column filled by a "*", from the source column of the same name?  Such a column is
 * left out of the fingerprint, so that both tables can gain columns.
 */
static bool
is_filled_by_star(const Walk *walk, const Query *query, const TargetEntry *target)
{
	const Var *var = (Var *) strip_implicit_coercions((Node *) target->expr);

	return IsA(var, Var) && var->varlevelsup == 0 && var->varattno > 0 && !is_named(walk, var) &&
		   strcmp(get_rte_attribute_name(rt_fetch(var->varno, query->rtable), var->varattno),
				  target->resname) == 0;
}

/*
 * Add the columns that a statement writes.  They have no location in the text, so they get negative
 * ones, which keep their order stable.
 */
static void
add_targets(Walk *walk, const Query *query, const List *targets)
{
	ListCell *cell;

	foreach(cell, targets)
	{
		const TargetEntry *target = lfirst(cell);

		if (!target->resjunk && !is_filled_by_star(walk, query, target))
			add_name(walk, -2 - walk->targets++,
					 psprintf("%u.%d", rt_fetch(query->resultRelation, query->rtable)->relid,
							  target->resno));
	}
}

static void
add_written_columns(Walk *walk, const Query *query)
{
	if (query->resultRelation == 0)
		return;
	add_targets(walk, query, query->targetList);
	if (query->onConflict != NULL)
		add_targets(walk, query, query->onConflict->onConflictSet);
#if PG_VERSION_NUM >= 150000
	for (int i = 0; i < list_length(query->mergeActionList); i++)
		add_targets(walk, query, list_nth_node(MergeAction, query->mergeActionList, i)->targetList);
#endif
}

static bool
add_function(Oid function, void *arg)
{
	Walk *walk = arg;

	if (function >= FirstNormalObjectId)
		add_name(walk, walk->location, format_procedure_qualified(function));
	return false;
}

/*
 * Is the node a whole row that the parser has expanded for a cast to a table's type?  Like "*", it
 * grows with its table, so it is left out of the fingerprint.
 */
static bool
is_expanded_row(const Node *node)
{
	List *locations = NIL;
	int columns = 0;
	ListCell *cell;

	foreach(cell, IsA(node, RowExpr) ? ((const RowExpr *) node)->args : NIL)
	{
		/* A dropped column stands there as a NULL. */
		if (IsA(lfirst(cell), Const) && lfirst_node(Const, cell)->constisnull)
			continue;
		if (!IsA(lfirst(cell), Var))
			return false;
		locations = list_append_unique_int(locations, exprLocation(lfirst(cell)));
		columns++;
	}
	return columns > 1 && list_length(locations) == 1;
}

static bool
walk_node(Node *node, void *arg)
{
	Walk *walk = arg;

	if (node == NULL || is_expanded_row(node))
		return false;
	if (IsA(node, RangeTblEntry))
	{
		if (((RangeTblEntry *) node)->rtekind == RTE_RELATION)
			add_name(walk, -1, psprintf("%u", ((RangeTblEntry *) node)->relid));
#if PG_VERSION_NUM >= 180000
		walk->grouped |= ((RangeTblEntry *) node)->rtekind == RTE_GROUP;
#endif
		return false;
	}
	if (IsA(node, Query))
	{
		add_written_columns(walk, (Query *) node);
		walk->range_tables = lcons(((Query *) node)->rtable, walk->range_tables);
		(void) query_tree_walker((Query *) node, walk_node, walk,
								 QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_JOINALIASES);
		walk->range_tables = list_delete_first(walk->range_tables);
		return false;
	}
	if (IsA(node, Var))
		add_column(walk, (Var *) node);
	walk->location = exprLocation(node);
	if (IsA(node, Const) && !((Const *) node)->constisnull &&
		type_is_enum(((Const *) node)->consttype))
		add_name(walk, walk->location,
				 psprintf("%u", DatumGetObjectId(((Const *) node)->constvalue)));
	(void) check_functions_in_node(node, add_function, walk);
	return expression_tree_walker(node, walk_node, walk);
}

static int
compare_names(const ListCell *left, const ListCell *right)
{
	const Resolved *a = lfirst(left);
	const Resolved *b = lfirst(right);

	return a->location != b->location ? a->location - b->location : strcmp(a->meaning, b->meaning);
}

/* The fingerprint of "node", an expression over "relid" or a query, analysed from "text". */
char *
fingerprint_of(Node *node, Oid relid, const char *text)
{
	Walk walk = {.relid = relid, .text = text};
	StringInfoData print;
	ListCell *cell;

	(void) walk_node(node, &walk);
	list_sort(walk.names, compare_names);
	initStringInfo(&print);
	foreach(cell, walk.names)
	{
		if (foreach_current_index(cell) == 0 || compare_names(cell - 1, cell) != 0)
			appendStringInfo(&print, "%s%s", print.len > 0 ? " " : "",
							 ((Resolved *) lfirst(cell))->meaning);
	}
	if (walk.grouped)
		appendStringInfoString(&print, GROUPED_MARK);
	return print.data;
}

/* The words of a fingerprint, and its label if it has one. */
static List *
words_of(const char *print)
{
	List *words = NIL;

	while (*print != '\0')
	{
		size_t length = strcspn(print, " =");

		if (length > 0)
			words = lappend(words, pnstrdup(print, length));
		print += Max(length, 1);
	}
	return words;
}

/* Is "shorter" what is left of "longer" when some repetitions of its words are taken out? */
static bool
lacks_only_repetitions(const List *shorter, const List *longer)
{
	int matched = 0;
	ListCell *cell;

	foreach(cell, longer)
	{
		if (matched < list_length(shorter) && strcmp(list_nth(shorter, matched), lfirst(cell)) == 0)
			matched++;
		else if (!strings_contain(shorter, lfirst(cell)))
			return false;
	}
	return matched == list_length(shorter);
}

/* Does the expression mean what it did when "stored" was taken, perhaps by an earlier server? */
bool
fingerprint_matches(const char *stored, const char *current)
{
	if (!pg_str_endswith(current, GROUPED_MARK) || pg_str_endswith(stored, GROUPED_MARK))
		return strcmp(stored, current) == 0;
	return lacks_only_repetitions(list_delete_last(words_of(current)), words_of(stored));
}

char *
fingerprint_of_column(const Column *column, Oid relid)
{
	return column_meaning(relid, column->number, column->type);
}

/* The column's type when the fingerprints were taken; InvalidOid if they do not name it. */
Oid
fingerprints_column_type(const List *fingerprints, const Column *column, Oid relid)
{
	char *prefix = fingerprint_of_column(column, relid);
	const char *all = strings_join(fingerprints, " ");

	strchr(prefix, ':')[1] = '\0';
	for (const char *at = strstr(all, prefix); at != NULL; at = strstr(at + 1, prefix))
	{
		if (at == all || !isdigit((unsigned char) at[-1]))
			return atooid(at + strlen(prefix));
	}
	return InvalidOid;
}

/* The OIDs of the tables and views that these fingerprints name. */
List *
fingerprints_tables(const List *fingerprints)
{
	List *relids = NIL;
	ListCell *cell;

	foreach(cell, words_of(strings_join(fingerprints, " ")))
	{
		const char *word = lfirst(cell);

		if (word[strspn(word, "0123456789")] == '\0' && get_rel_name(atooid(word)) != NULL)
			relids = list_append_unique_oid(relids, atooid(word));
	}
	return relids;
}
