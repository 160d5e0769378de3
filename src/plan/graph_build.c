/*
 * Finding the tables that a pass reaches from the policy's: related tables, and foreign keys.
 *
 * Every foreign key is followed, to learn what a batch writes.  Only the links that can keep a
 * unit, or that lead to related rows, are left for related_rows.c to walk.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "common/hashfn.h"
#include "nodes/parsenodes.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "plan/foreignkeys.h"
#include "plan/graph_build.h"
#include "plan/graph_keys.h"
#include "plan/holds.h"
#include "plan/other_policies.h"
#include "plan/related_join.h"
#include "plan/rule.h"

/* Does an enforced foreign key of the link's child reference this column of its parent? */
static bool
is_bound_by_key(const Link *link, const Column *column)
{
	ListCell *cell;

	foreach(cell, foreign_keys_to(relation_family(link->parent->relid)))
	{
		const ForeignKey *key = lfirst(cell);

		if (key->enforced && key->child == link->child->relid &&
			strings_contain(key->parent_columns, column->name))
			return true;
	}
	return false;
}

/* Refuse an archive that would leave related rows behind. */
static void
check_generated_join(const Link *link)
{
	ListCell *cell;

	foreach(cell, link->parent->changed != NIL ? link->parent_columns : NIL)
	{
		const Column *column = lfirst(cell);

		if (column->generated &&
			column_follows(link->parent->relid, column, link->parent->changed) &&
			!is_bound_by_key(link, column))
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg(
					"archive_set changes the generated column \"%s\", which related table %s cannot follow",
					column->name, link->child->name),
				errhint("Give that table a foreign key with ON UPDATE CASCADE."));
	}
}

/* Add the table of these links to the graph. */
static Table *
add_related_table(const Rule *rule, Graph *graph, const List *links)
{
	const Related *related = linitial(links);
	bool lost = graph_find_table(graph, related->relid, false) != NULL;
	Table *table;
	ListCell *cell;

	foreach(cell, links)
	{
		Oid via = ((Related *) lfirst(cell))->via;

		lost |= OidIsValid(via) && graph_find_table(graph, via, false) == NULL;
	}
	if (lost)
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
	table = graph_add_table(graph, related->relid, false);
	table->related = related;
	table->several_links = list_length(links) > 1;
	graph->related_count++;
	return table;
}

static Link *
add_related_link(Rule *rule, Graph *graph, Table *child, const Related *related)
{
	Link *link = palloc0(sizeof(Link));
	Scope scope = {related->relid, related->table_name, "only_where", rule->terms.as_of};

	link->kind = LINK_RELATED;
	link->related = related;
	link->parent =
		OidIsValid(related->via) ? graph_find_table(graph, related->via, false) : graph_root(graph);
	link->child = child;
	child->several_units |= child->several_links || link->parent->several_units;
	link->source = child->name;
	if (related->only_where != NULL)
		link->only_where = expression_condition(&scope, related->only_where);
	related_join_bind(rule, link);
	check_generated_join(link);
	rule_note(rule, related_label(related, "only_where"), link->only_where);
	if (!link_is_affected(graph, link))
		return link;
	if (graph->updates && child->matters)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"archive_set changes columns of two links of related table %s, which can follow only one",
				child->name),
			errhint("Give that table foreign keys with ON UPDATE CASCADE instead."));
	graph->interdependent |= child->matters;
	link_carry_change(link, false);
	child->matters = true;
	graph->links = lappend(graph->links, link);
	graph->written = list_append_unique_oid(graph->written, related->relid);
	return link;
}

static void
add_related(Rule *rule, Graph *graph)
{
	List *left = related_load(rule->policy->name);

	while (left != NIL)
	{
		List *links = related_links_of(left, ((Related *) linitial(left))->relid);
		Table *table = add_related_table(rule, graph, links);
		bool takes_all = false;
		char *only_where = NULL;
		ListCell *cell;

		foreach(cell, links)
		{
			const Link *link = add_related_link(rule, graph, table, lfirst(cell));

			takes_all |= link->only_where == NULL;
			only_where =
				sql_or(only_where, link->only_where != NULL ? link->only_where->sql : NULL);
		}
		table->only_where = takes_all ? NULL : only_where;
		left = list_difference_ptr(left, links);
	}
}

/* Drop the cascades that lead to nothing that could keep a unit. */
static void
prune(Graph *graph)
{
	List *links = NIL;
	ListCell *cell;

	/* A key to a table that a cascade reaches is checked late, when other cascades have been. */
	foreach(cell, graph->links)
	{
		Link *link = lfirst(cell);

		link->child->matters |= link->kind == LINK_RESTRICT && link->child->followed &&
								link->parent->number > graph->related_count;
	}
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

		if (link->kind != LINK_CASCADE || link->child->matters)
			links = lappend(links, link);
		foreach(column, list_concat_copy(link->parent_columns, link->shared_columns))
			link->parent->columns = graph_add_column(link->parent->columns, lfirst(column));
	}
	graph->all_links = graph->links;
	graph->links = links;
}

/*
 * Make batches lock their rows first, if the rule has a subquery and a foreign key cascades.
 *
 * The subquery may ask whether a row has children, and the cascade would destroy a child that is
 * committed after it has asked.  Locking the parents keeps new children out.
 */
static void
guard_subqueries(const Rule *rule, Graph *graph)
{
	ListCell *cell;
	ListCell *read;

	foreach(cell, rule->reads_other_rows ? graph->tables : NIL)
	{
		Table *table = lfirst(cell);

		graph->needs_locks |= table->cascaded_to;
		foreach(read, table->cascaded_to ? rule->relations : NIL)
			table->matters |= relations_share_rows(table->relid, lfirst_oid(read));
	}
}

/* A mark covers the rows that keys take, so a batch must lock them, and keep new ones out. */
static void
guard_exports(const Rule *rule, Graph *graph)
{
	ListCell *cell;

	foreach(cell, policy_has(rule->policy, OPT_EXPORT_ONLY) ? graph->tables : NIL)
	{
		Table *table = lfirst(cell);

		if (table_is_updated(graph, table) || !table->cascaded_to)
			continue;
		table->matters |= table->followed;
		graph->needs_locks = true;
	}
}

/*
 * The xmin of the function's catalog row, or 0 if it is gone.  It shows that the body was replaced,
 * which the expression that calls the function does not.
 */
static TransactionId
function_version(Oid function)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	TransactionId version = HeapTupleIsValid(tuple) ? HeapTupleHeaderGetRawXmin(tuple->t_data) : 0;

	if (HeapTupleIsValid(tuple))
		ReleaseSysCache(tuple);
	return version;
}

/* A text that changes whenever the graph changes in a way that voids a plan. */
static char *
describe_shape(const Rule *rule, const Graph *graph)
{
	List *parts =
		list_make1(psprintf("%d %d %d %d %d", rule->foreign, rule->foreign && rule->has_overrides,
							rule_ranks(rule), graph->referenced, graph->side_effects));
	ListCell *cell;

	foreach(cell, rule->functions)
		parts = lappend(parts, psprintf("%u", function_version(lfirst_oid(cell))));

	foreach(cell, graph->tables)
		parts = lappend(parts, psprintf("%u", ((Table *) lfirst(cell))->relid));
	foreach(cell, graph->all_links)
	{
		const Link *link = lfirst(cell);

		parts = lappend(
			parts, psprintf("%d %d %d", link->kind, link->parent->number, link->child->number));
	}
	return strings_join(parts, ";");
}

/*
 * The holds whose conditions read a table that a move or on_purge writes to, each as a hold on all
 * the policy's rows.  Adding a row to such a table could release rows from the hold.
 */
static List *
holds_reading_targets(const Rule *rule, const Graph *graph)
{
	List *holds = NIL;
	ListCell *target;
	ListCell *cell;

	foreach(target, graph->written)
	{
		Oid relid = lfirst_oid(target);

		if (graph_find_table(graph, relid, false) != NULL ||
			graph_find_table(graph, relid, true) != NULL)
			continue;
		foreach(cell, holds_of(relid))
		{
			Hold *hold = memcpy(palloc(sizeof(Hold)), lfirst(cell), sizeof(Hold));

			hold->relid = rule->relid;
			if (hold->implied && hold->reached_by == NULL)
				holds = lappend(holds, hold);
		}
	}
	return holds;
}

static List *
holds_of_table(const Rule *rule, const Graph *graph, const Table *table)
{
	return list_concat(holds_of(table->relid),
					   table->number == 0 ? holds_reading_targets(rule, graph) : NIL);
}

static void
bind_holds(Rule *rule, Graph *graph)
{
	bool any = holds_exist();
	ListCell *cell;

	foreach(cell, graph->tables)
	{
		Table *table = lfirst(cell);

		if (!table->matters && !table->cascaded_to)
			continue;
		if (any)
			table->held = holds_bind(rule, holds_of_table(rule, graph, table), table->relid,
									 &graph->holds, &table->held_by);
		if (!table_is_updated(graph, table) && table->move_to == NULL)
			other_policies_bind_forever(rule, table);
		if (table->held == NULL)
			continue;
		table->matters = true;
		graph->needs_locks |= table->cascaded_to;
		graph->holds_hash =
			hash_bytes_extended((unsigned char *) table->held, (int) strlen(table->held),
								graph->holds_hash + table->number);
	}
}

/*
 * The triggers and rules that a batch may fire, as a list of UserCode.  Where rows are only
 * deleted, just those of DELETE count.  An update may move a row between leaves, so it can fire any
 * trigger.
 */
static List *
find_user_code(const Graph *graph)
{
	List *deleted = NIL;
	List *others = NIL;
	ListCell *cell;

	foreach(cell, graph->written)
	{
		Oid relid = lfirst_oid(cell);
		const Table *table = graph_find_table(graph, relid, false);

		if (!graph->updates && table != NULL && (table->matters || table->followed) &&
			graph_find_table(graph, relid, true) == NULL)
			deleted = list_concat(deleted, relation_family(relid));
		else
			others = list_concat(others, relation_family(relid));
	}
	return list_concat(user_code_on(deleted, true), user_code_on(others, false));
}

/* Find every table that a pass of this rule reaches, with the links, holds and triggers on them. */
Graph *
graph_build(Rule *rule)
{
	const Action *action = rule->policy->action;
	Graph *graph = palloc0(sizeof(Graph));
	Table *root = graph_add_table(graph, rule->relid, false);
	ListCell *cell;

	root->matters = true;
	graph->updates = action->updates;
	graph->written = list_make1_oid(rule->relid);
	foreach(cell, rule->assignments)
		root->changed = lappend(root->changed, ((Assignment *) lfirst(cell))->column);
	add_related(rule, graph);
	graph_follow_keys(rule, graph);
	if (action->bind_graph != NULL)
		action->bind_graph(rule, graph);
	on_purge_bind(rule, graph);
	graph->user_code = list_concat(graph->user_code, find_user_code(graph));
	graph->side_effects = graph->user_code != NIL;
	graph_choose_key_sets(graph);

	bind_holds(rule, graph);
	guard_subqueries(rule, graph);
	guard_exports(rule, graph);
	prune(graph);
	graph->shape = describe_shape(rule, graph);
	return graph;
}
