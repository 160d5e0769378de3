/*
 * Facts about the tables that a pass reaches, and the links between them.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "plan/graph.h"

Table *
graph_root(const Graph *graph)
{
	return linitial(graph->tables);
}

Table *
graph_table(const Graph *graph, int number)
{
	return list_nth(graph->tables, number);
}

/* The link's join condition, given the two sides' values in the order of its columns. */
char *
link_match_sql(const Link *link, const List *parent_values, const List *child_values)
{
	char *match = NULL;

	for (int i = 0; i < list_length(link->operators); i++)
	{
		const Column *parent = list_nth(link->parent_columns, i);
		const Column *child = list_nth(link->child_columns, i);
		const char *left = list_nth(parent_values, i);
		const char *right = list_nth(child_values, i);
		Oid equality = list_nth_oid(link->operators, i);

		if (OidIsValid(parent->collation) && OidIsValid(child->collation) &&
			parent->collation != child->collation)
			left = sql_collate(left, get_collation_isdeterministic(parent->collation) &&
											 get_collation_isdeterministic(child->collation)
										 ? child->collation
										 : parent->collation);
		match = sql_and(match, OidIsValid(equality)
								   ? sql_operator(left, parent->type, equality, right, child->type)
								   : psprintf("%s = %s", left, right));
	}
	return match;
}

/* Add to a select list the columns of "t" that the table's links read, as c1, c2, ... */
char *
table_add_link_columns(const char *first, const Table *table)
{
	char *list = pstrdup(first);
	ListCell *cell;

	foreach(cell, table->columns)
		list = psprintf("%s, %s AS c%d", list, column_sql("t", lfirst(cell)),
						foreach_current_index(cell) + 1);
	return list;
}

/* Can a set of related rows have the same row of this table more than once, for several units? */
bool
table_is_reached_twice(const Table *table)
{
	return table->cascaded_to || table->several_units;
}

Table *
graph_add_table(Graph *graph, Oid relid, bool terminal)
{
	Table *table = palloc0(sizeof(Table));

	table->number = list_length(graph->tables);
	table->relid = relid;
	table->name = sql_relation(relid);
	table->terminal = terminal;
	graph->tables = lappend(graph->tables, table);
	return table;
}

/* The table of the graph that has all the rows of "relid", or NULL. */
Table *
graph_find_table(const Graph *graph, Oid relid, bool terminal)
{
	List *relids = lcons_oid(relid, relation_ancestors(relid));
	ListCell *cell;

	foreach(cell, graph->tables)
	{
		Table *table = lfirst(cell);

		if (table->terminal == terminal && list_member_oid(relids, table->relid))
			return table;
	}
	return NULL;
}

/* Append the column to the list, unless it is there already. */
List *
graph_add_column(List *columns, Column *column)
{
	return columns_position(columns, column->name) < 0 ? lappend(columns, column) : columns;
}

/* Does the pass update the table's rows, rather than delete them? */
bool
table_is_updated(const Graph *graph, const Table *table)
{
	return table->terminal || graph->updates;
}

/*
 * Does this column of the link's parent get a new value?  A generated column counts only for a
 * foreign key: the pass does not know its new value, so a related link cannot follow it.
 */
static bool
column_changes(const Link *link, const Column *column)
{
	const Table *parent = link->parent;

	if (link->kind == LINK_RELATED)
		return columns_position(parent->changed, column->name) >= 0;
	return column_follows(parent->relid, column, parent->changed);
}

/*
 * Does the pass set this link off?  A delete always does; an update only if it changes one of the
 * parent's joined columns.
 */
bool
link_is_affected(const Graph *graph, const Link *link)
{
	bool affected = !table_is_updated(graph, link->parent);
	ListCell *cell;

	foreach(cell, link->parent_columns)
		affected |= column_changes(link, lfirst(cell));
	return affected;
}

/*
 * Add to the child's "changed" the joined columns that get new values.  Those are the ones whose
 * parent column changes; or with "all", as for SET NULL and SET DEFAULT, every one.
 */
void
link_carry_change(const Link *link, bool all)
{
	ListCell *parent;
	ListCell *child;

	forboth(parent, link->parent_columns, child, link->child_columns)
	{
		if (link->kind != LINK_RESTRICT && link->child->number > 0 &&
			(all || column_changes(link, lfirst(parent))))
			link->child->changed = graph_add_column(link->child->changed, lfirst(child));
	}
}

/* Can a row of another table, or another row of this one, keep a unit? */
bool
graph_may_keep(const Graph *graph)
{
	ListCell *cell;

	foreach(cell, graph->links)
	{
		const Link *link = lfirst(cell);

		if (link->kind != LINK_RELATED || link->child->held != NULL)
			return true;
	}
	return false;
}

/* Does a foreign key with this action change its children, and not just check that there are none?
 */
bool
key_effect_writes(char effect)
{
	return effect != FKCONSTR_ACTION_NOACTION && effect != FKCONSTR_ACTION_RESTRICT;
}

/* The same, for the action that the pass sets off by this link. */
bool
link_writes(const Link *key)
{
	return key_effect_writes(key->effect);
}

/*
 * Can several units reach the same child by this link?  They can if several parents have the same
 * join value, or if several units reach the same parent.
 */
bool
link_may_be_shared(const Link *link)
{
	return !link->parent_is_unique || table_is_reached_twice(link->parent);
}

/*
 * Can the order of the units decide which of them stays?  A shared related row belongs to the last
 * unit that has a parent of it, so if that row is held or referenced, it keeps that unit alone.
 */
bool
graph_order_decides(const Graph *graph)
{
	ListCell *cell;

	foreach(cell, graph_may_keep(graph) ? graph->links : NIL)
	{
		const Link *link = lfirst(cell);

		if (link->kind == LINK_RELATED && link_may_be_shared(link))
			return true;
	}
	return false;
}
