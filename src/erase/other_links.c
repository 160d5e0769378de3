/*
 * The related tables that only other policies declare.
 *
 * An erasure leaves the live rows of such tables alone.  But when another policy moved a person's
 * row, or put it in the undo store, it took these related rows along.  Those copies must be erased
 * with the person's, since nothing would lead to them afterwards.
 *
 * The related tables of a move_to table's own policy belong to copies too, with their live rows.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/acl.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "metadata/locks.h"
#include "metadata/private.h"
#include "erase/erasure.h"
#include "plan/rule_bind.h"
#include "undo/group.h"

/*
 * The tables that need no link from another policy: the erasing policy's own table, and those that
 * its graph already reaches from "parent".
 */
static List *
settled_children(const Graph *graph, const Table *parent)
{
	List *relids = relation_line(graph_root(graph)->relid);
	ListCell *cell;

	foreach(cell, graph->all_links)
	{
		const Link *link = lfirst(cell);

		if (link->parent == parent && reach_gathers(link) && !link->child->terminal)
			relids = lappend_oid(relids, link->child->relid);
	}
	return relids;
}

/*
 * Bind another policy, and return its graph.  Its joins and conditions will run with the erasure's
 * rights, so they may contain user code only if that policy's owner has those rights too.
 */
static const Graph *
bind_other(const Erasure *erasure, Policy *policy)
{
	RoleSwitch role;
	Rule *rule;
	ListCell *cell;

	relation_lock(policy->relid, AccessShareLock);
	foreach(cell, related_load(policy->name))
		relation_lock(((Related *) lfirst(cell))->relid, AccessShareLock);
	policy_enter(policy, &role);
	rule = rule_bind_approved(policy, &erasure->rule->terms);
	role_leave(&role);
	if (rule->users_code && !has_privs_of_role(policy->owner, GetUserId()))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("cannot erase what policy \"%s\" has moved or stored, since it has the "
				   "functions or queries of another owner",
				   policy->name),
			errhint("Add its related tables to policy \"%s\" too.", erasure->rule->policy->name));
	return rule->graph;
}

/* The Links from "relid" to its related tables in any policy, except to those in "settled". */
static List *
declared_links(const Erasure *erasure, Oid relid, const List *settled)
{
	List *line = tables_storing(relid, &(char *){NULL});
	Rows *names = catalog_query(
		"SELECT DISTINCT p.name FROM _retention.policy p JOIN _retention.related r ON r.policy = p.name "
		"WHERE coalesce(r.via::oid, p.relation::oid) = ANY ($1) AND r.relation::oid <> ALL ($2) ORDER BY 1",
		"OO", line, settled);
	List *links = NIL;
	ListCell *name;
	ListCell *cell;

	foreach(name, rows_texts(names, 0))
	{
		Policy *policy = policy_find(lfirst(name));
		List *declared = policy != NULL ? bind_other(erasure, policy)->all_links : NIL;

		foreach(cell, declared)
		{
			Link *link = lfirst(cell);

			if (link->kind == LINK_RELATED && list_member_oid(line, link->parent->relid) &&
				!list_member_oid(settled, link->child->relid))
				links = lappend(links, link);
		}
	}
	return links;
}

/*
 * The Links from "parent" that other policies declare.  Each child is a table of the other policy's
 * graph.
 */
static List *
other_links_from(const Erasure *erasure, Table *parent)
{
	List *links =
		declared_links(erasure, parent->relid, settled_children(erasure->rule->graph, parent));
	ListCell *cell;

	foreach(cell, links)
		((Link *) lfirst(cell))->parent = parent;
	return links;
}

/* The same for a move_to table.  Its place has the columns of the table that the rows came from. */
static List *
other_links_from_target(const Erasure *erasure, const Place *target)
{
	List *links = declared_links(erasure, target->relid, relation_line(erasure->rule->relid));
	ListCell *cell;
	ListCell *each;

	foreach(cell, links)
	{
		Link *link = lfirst(cell);

		link->parent = target->table;
		link->parent_columns = list_copy(link->parent_columns);
		foreach(each, link->parent_columns)
		{
			const Column *column = lfirst(each);

			if (column->computed == NULL)
				lfirst(each) = copies_moved_column(target, column->name,
												   psprintf("related table %s", link->child->name));
		}
	}
	return links;
}

/* Can the table that is mapped already stand for the link's child? */
static bool
serves_as_child(const Erasure *erasure, const Table *table, const Link *link, bool from_target)
{
	bool is_live = places_include(erasure, table, PLACE_LIVE);

	return table->relid == link->child->relid &&
		   (from_target ? !is_live || list_member_ptr(erasure->rule->graph->tables, table)
						: is_live);
}

/*
 * Add a link of another policy.  "mapped" lists the tables whose copies are searched; it is
 * returned with the link's child added.  A new child also gets a live place, which is used only to
 * see which join values belong to somebody else.
 */
static List *
add_other_link(Erasure *erasure, Link *link, bool from_target, List *mapped)
{
	ListCell *cell;

	erasure->other_links = lappend(erasure->other_links, link);
	if (from_target)
		erasure->target_links = lappend(erasure->target_links, link);
	foreach(cell, erasure->places)
	{
		if (((Place *) lfirst(cell))->table == link->parent)
			place_read_columns(lfirst(cell), link);
	}
	foreach(cell, mapped)
	{
		if (serves_as_child(erasure, lfirst(cell), link, from_target))
		{
			link->child = lfirst(cell);
			return mapped;
		}
	}
	if (!from_target)
	{
		if (!erasure->request->dry_run)
			lock_against_holds(lock_roots(NIL, link->child->relid));
		place_add_live(erasure, link->child);
	}
	return lappend(mapped, link->child);
}

/* Follow the other policies' links from the table's copies.  Returns "mapped" with their children.
 */
List *
other_links_add(Erasure *erasure, Table *table, List *mapped)
{
	bool has_copies =
		places_include(erasure, table, PLACE_MOVED) || places_include(erasure, table, PLACE_STORED);
	ListCell *place;
	ListCell *cell;

	foreach(cell, has_copies && places_include(erasure, table, PLACE_LIVE)
					  ? other_links_from(erasure, table)
					  : NIL)
		mapped = add_other_link(erasure, lfirst(cell), false, mapped);
	foreach(place, erasure->places)
	{
		const Place *target = lfirst(place);

		foreach(cell, target->table == table && target->kind == PLACE_MOVED
						  ? other_links_from_target(erasure, target)
						  : NIL)
			mapped = add_other_link(erasure, lfirst(cell), true, mapped);
	}
	return mapped;
}
