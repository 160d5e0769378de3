/*
 * The tables that a pass reaches from the policy's: related tables, and foreign keys.
 *
 * Every foreign key is followed, to learn what a batch writes.  Only the links that can keep a
 * unit, or that lead to related rows, are left for reach.c to walk.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "nodes/parsenodes.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "plan/foreignkeys.h"
#include "plan/holds.h"
#include "plan/rule.h"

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
		Oid operator= list_nth_oid(link->operators, i);

		if (OidIsValid(parent->collation) && OidIsValid(child->collation) &&
			parent->collation != child->collation)
			left = sql_collate(left, get_collation_isdeterministic(parent->collation) &&
											 get_collation_isdeterministic(child->collation)
										 ? child->collation
										 : parent->collation);
		match = sql_and(match, OidIsValid(operator)
								   ? sql_operator(left, parent->type, operator, right, child->type)
								   : psprintf("%s = %s", left, right));
	}
	return match;
}

/* The same, given the two tables' aliases. */
char *
link_join_sql(const Link *link, const char *parent, const char *child)
{
	return link_match_sql(link, columns_sql(parent, link->parent_columns),
						  columns_sql(child, link->child_columns));
}

static Table *
add_table(Graph *graph, Oid relid, bool terminal)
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
static Table *
find_table(const Graph *graph, Oid relid, bool terminal)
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

/* NIL if one of them is missing. */
static List *
columns_named(Oid relid, const List *names)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, names)
	{
		Column *column = column_by_name(relid, lfirst(cell));

		if (column == NULL)
			return NIL;
		columns = lappend(columns, column);
	}
	return columns;
}

static List *
add_column(List *columns, Column *column)
{
	return columns_position(columns, column->name) < 0 ? lappend(columns, column) : columns;
}

/* In an archive, a link is followed only if one of its columns changes.  Pass the change on. */
static bool
carry_change(const Rule *rule, const Link *link)
{
	bool any = rule->policy->action != ACTION_ARCHIVE;
	ListCell *parent;
	ListCell *child;

	forboth(parent, link->parent_columns, child, link->child_columns)
	{
		if (columns_position(link->parent->changed, ((Column *) lfirst(parent))->name) < 0)
			continue;
		if (link->kind != LINK_RESTRICT && link->child->number > 0)
			link->child->changed = add_column(link->child->changed, lfirst(child));
		any = true;
	}
	return any;
}

static void
bind_join(Rule *rule, Link *link, const Related *related)
{
	List *meanings = NIL;

	for (int i = 0; i < list_length(related->columns); i++)
	{
		Column *child = column_require(related->relid,
									   column_spelling(list_nth(related->columns, i)), "join_on");
		Column *parent = column_require(
			link->parent->relid, column_spelling(list_nth(related->parent_columns, i)), "join_on");

		link->child_columns = lappend(link->child_columns, child);
		link->parent_columns = lappend(link->parent_columns, parent);
		link->operators =
			lappend_oid(link->operators, getBaseType(child->type) == getBaseType(parent->type)
											 ? column_equality(parent)
											 : InvalidOid);
		meanings = lappend(meanings, fingerprint_of_column(child, related->relid));
		meanings = lappend(meanings, fingerprint_of_column(parent, link->parent->relid));
	}
	rule_note(rule, psprintf("join_on of a related table#%u", related->relid),
			  &(Expression){.fingerprint = strings_join(meanings, " ")});
}

static void
add_related(Rule *rule, Graph *graph, const Related *related)
{
	Link *link = palloc0(sizeof(Link));
	Scope scope = {related->relid, related->table_name, "only_where", rule->terms.as_of};

	link->kind = LINK_RELATED;
	link->parent =
		OidIsValid(related->via) ? find_table(graph, related->via, false) : graph_root(graph);
	if (link->parent == NULL || find_table(graph, related->relid, false) != NULL)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
			errmsg("related table %s has lost its parent, or has become part of another table of "
				   "the policy",
				   sql_relation(related->relid)),
			errhint("Remove it with retention_remove_related()."));
	if (rule->foreign)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("%s has rows in a foreign table, so it cannot have the related table %s",
					   rule->table, sql_relation(related->relid)),
				errhint("Add the policy on the server that has the rows."));
	if (heaps_foreign(relation_heaps(related->relid)) != NIL)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("related table %s has rows in a foreign table", sql_relation(related->relid)),
			errhint("Give it a policy of its own."));
	link->child = add_table(graph, related->relid, false);
	link->child->related = related;
	link->source = link->child->name;
	graph->related_count++;
	bind_join(rule, link, related);
	if (related->only_where != NULL)
		link->child->only_where = expression_condition(&scope, related->only_where);
	rule_note(rule, psprintf("only_where of a related table#%u", related->relid),
			  link->child->only_where);
	if (!carry_change(rule, link))
		return;
	link->child->matters = true;
	graph->links = lappend(graph->links, link);
	graph->written = lappend_oid(graph->written, related->relid);
}

/* The related link that joins the same columns as this foreign key, or NULL. */
static Link *
same_related_link(const Graph *graph, const Link *key)
{
	ListCell *cell;

	foreach(cell, graph->links)
	{
		Link *link = lfirst(cell);
		bool same = link->kind == LINK_RELATED && link->parent == key->parent &&
					link->child == key->child &&
					list_length(link->operators) == list_length(key->operators);

		for (int i = 0; same && i < list_length(key->operators); i++)
		{
			int place = columns_position(link->child_columns,
										 ((Column *) list_nth(key->child_columns, i))->name);

			same = place >= 0 && strcmp(((Column *) list_nth(link->parent_columns, place))->name,
										((Column *) list_nth(key->parent_columns, i))->name) == 0;
		}
		if (same)
			return link;
	}
	return NULL;
}

/* Is this foreign key the join of a related link, seen from the other side? */
static bool
mirrors_related_link(const Graph *graph, const Link *key)
{
	Link reversed = {.parent = key->child,
					 .child = key->parent,
					 .parent_columns = key->child_columns,
					 .child_columns = key->parent_columns,
					 .operators = key->operators};

	return same_related_link(graph, &reversed) != NULL;
}

/* A key from the parent of the policy's table may lead to the policy's own rows. */
static Table *
child_table(Graph *graph, Oid relid, bool terminal)
{
	Table *root = graph_root(graph);
	Table *child = find_table(graph, relid, terminal);

	if (child == NULL && !terminal && get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE &&
		list_member_oid(relation_ancestors(root->relid), relid))
		return root;
	return child != NULL ? child : add_table(graph, relid, terminal);
}

/* The rows of "parent" that the key binds: NIL for all of them. */
static List *
bound_heaps(const Table *parent, const ForeignKey *key)
{
	if (get_rel_relkind(key->parent) == RELKIND_PARTITIONED_TABLE)
		return key->parent == parent->relid ? NIL : relation_heaps(key->parent);
	return list_length(relation_family(parent->relid)) == 1 ? NIL : list_make1_oid(key->parent);
}

/* A cascade in a move would lose rows, so those that are not moved or discarded keep their unit. */
static LinkKind
key_kind(const Rule *rule, char effect, const Table *child)
{
	if (effect == FKCONSTR_ACTION_NOACTION || effect == FKCONSTR_ACTION_RESTRICT)
		return LINK_RESTRICT;
	if (rule->policy->action == ACTION_MOVE && !child->terminal && child->number > 0 &&
		(child->related == NULL || !child->related->discard))
		return LINK_RESTRICT;
	return LINK_CASCADE;
}

/* Refuse an archive that would delete or blank the children of the rows that it updates. */
static void
check_row_movement(const Table *parent, const ForeignKey *key)
{
	if (!ROW_MOVEMENT_DELETES || key->on_delete == FKCONSTR_ACTION_NOACTION ||
		key->on_delete == FKCONSTR_ACTION_RESTRICT ||
		!table_is_split_by(parent->relid, parent->changed))
		return;
	ereport(
		ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg(
			"archive_set may move rows of %s between leaves, which would set off the ON DELETE action of foreign key \"%s\"",
			parent->name, key->name),
		errhint("This needs PostgreSQL 15 or later."));
}

static void
add_foreign_key(const Rule *rule, Graph *graph, Table *parent, const ForeignKey *key)
{
	char effect = rule->policy->action == ACTION_ARCHIVE ? key->on_update : key->on_delete;
	bool cascades = effect == FKCONSTR_ACTION_CASCADE;
	bool changes = effect == FKCONSTR_ACTION_SETNULL || effect == FKCONSTR_ACTION_SETDEFAULT;
	Link *link = palloc0(sizeof(Link));
	Link *declared;

	check_row_movement(parent, key);
	graph->referenced |= parent->number == 0;
	link->parent = parent;
	link->parent_columns = columns_named(parent->relid, key->parent_columns);
	link->child_columns = columns_named(key->child, key->child_columns);
	if (link->parent_columns == NIL && (cascades || changes))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("foreign key \"%s\" cascades from a column that %s does not have", key->name,
					   parent->name),
				errhint("Put the policy on %s.", sql_relation(key->parent)));
	if (link->parent_columns == NIL)
		return;
	link->operators = key->operators;
	link->parent_heaps = bound_heaps(parent, key);
	link->source = psprintf("%s%s", get_rel_relkind(key->child) == RELKIND_RELATION ? "ONLY " : "",
							sql_relation(key->child));

	/* Where a related link takes every matching row, the key is left with nothing to do. */
	link->child = child_table(graph, key->child, false);
	declared = same_related_link(graph, link);
	if (declared != NULL && link->parent_heaps == NIL)
		declared->parent_is_unique = true;
	if (declared != NULL && declared->child->only_where == NULL)
	{
		declared->key_cascades |= cascades && link->parent_heaps == NIL;
		graph->needs_locks |= cascades && rule->policy->action == ACTION_MOVE;
		link->child->cascaded_to |= cascades || changes;
		return;
	}

	graph->loops |= link->child->number == 0;
	graph->entangled |= graph->loops || (declared == NULL && link->child->related != NULL);
	graph->in_order |= changes && link->child->number == 0 && parent->number > 0;
	if (changes)
		link->child = child_table(graph, key->child, true);
	link->kind = key_kind(rule, effect, link->child);
	link->mirrors_join = link->kind == LINK_RESTRICT && mirrors_related_link(graph, link);
	if (!carry_change(rule, link))
		return;
	graph->links = lappend(graph->links, link);
	link->child->cascaded_to |= cascades || changes;
	link->child->followed |= link->kind == LINK_CASCADE && !changes;
	graph->needs_locks |= cascades && (link->kind == LINK_RESTRICT || link->child->number == 0);
	if (cascades || changes)
		graph->written = list_append_unique_oid(graph->written, key->child);
	else
		graph->read = list_append_unique_oid(graph->read, key->child);
	if (cascades && link->child->number > 0 && link->child->related == NULL)
		graph->cascading = list_append_unique_oid(graph->cascading, key->child);
}

static void
follow_foreign_keys(const Rule *rule, Graph *graph)
{
	Bitmapset *done = NULL;

	/* Following one table's keys may add tables, or show that an earlier one loses rows. */
	for (int i = 0; i < list_length(graph->tables); i++)
	{
		Table *table = graph_table(graph, i);
		ListCell *cell;

		if (bms_is_member(i, done) || !(table->matters || table->followed))
			continue;
		done = bms_add_member(done, i);
		foreach(cell, foreign_keys_to(relation_family(table->relid)))
			add_foreign_key(rule, graph, table, lfirst(cell));
		i = 0;
	}
}

/* Drop the cascades that lead to nothing that could keep a unit. */
static void
prune(Graph *graph)
{
	List *links = NIL;
	ListCell *cell;

	for (bool again = true; again;)
	{
		again = false;
		foreach(cell, graph->links)
		{
			Link *link = lfirst(cell);

			if (!link->parent->matters && (link->kind == LINK_RESTRICT || link->child->matters))
				again = link->parent->matters = true;
		}
	}
	foreach(cell, graph->links)
	{
		Link *link = lfirst(cell);
		ListCell *column;

		if (link->kind == LINK_CASCADE && !link->child->matters)
			continue;
		links = lappend(links, link);
		foreach(column, link->parent_columns)
			link->parent->columns = add_column(link->parent->columns, lfirst(column));
	}
	graph->links = links;
}

static char *
describe_shape(const Graph *graph)
{
	List *parts = list_make1(psprintf("%d %d", graph->referenced, graph->side_effects));
	ListCell *cell;

	foreach(cell, graph->tables)
	{
		const Table *table = lfirst(cell);

		parts = lappend(parts, psprintf("%u %s", table->relid, sql_or_else(table->held, "")));
	}
	foreach(cell, graph->links)
	{
		const Link *link = lfirst(cell);

		parts = lappend(
			parts, psprintf("%d %d %d", link->kind, link->parent->number, link->child->number));
	}
	return strings_join(parts, ";");
}

Graph *
graph_build(Rule *rule)
{
	Graph *graph = palloc0(sizeof(Graph));
	Table *root = add_table(graph, rule->relid, false);
	List *holds = holds_in_force();
	List *families = NIL;
	ListCell *cell;

	root->matters = true;
	graph->written = list_make1_oid(rule->relid);
	foreach(cell, rule->assignments)
		root->changed = lappend(root->changed, ((Assignment *) lfirst(cell))->column);
	foreach(cell, related_load(rule->policy->name))
		add_related(rule, graph, lfirst(cell));
	follow_foreign_keys(rule, graph);
	graph->in_order |= rule->policy->action == ACTION_ARCHIVE;
	if (rule->policy->action == ACTION_MOVE)
		graph_bind_moves(rule, graph);

	foreach(cell, graph->tables)
	{
		Table *table = lfirst(cell);

		if (!table->matters && !table->cascaded_to)
			continue;
		table->held = holds_bind(rule, holds, table->relid, &graph->holds);
		table->matters |= table->held != NULL;
		graph->needs_locks |= table->held != NULL && table->cascaded_to;
	}
	prune(graph);
	foreach(cell, graph->written)
		families = list_concat(families, relation_family(lfirst_oid(cell)));
	graph->side_effects = tables_have_users_triggers(families);
	graph->shape = psprintf("%d %s", rule->foreign, describe_shape(graph));
	return graph;
}
