/*
 * Following foreign keys through the graph: what each does when its parent's rows go or change.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "nodes/parsenodes.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "base/relation.h"
#include "base/settings.h"
#include "base/sqltext.h"
#include "plan/foreignkeys.h"
#include "plan/graph_keys.h"
#include "plan/other_policies.h"
#include "plan/rule.h"

/* The table's columns of these names; NIL if one of them is missing. */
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

	return !key->parent->several_links && same_related_link(graph, &reversed) != NULL;
}

/*
 * Find or add the graph's table for a key's child.  If the child is a partitioned ancestor of the
 * policy's table, the key may lead to the policy's own rows, so that counts as the root.
 */
static Table *
child_table(Graph *graph, Oid relid, bool terminal)
{
	Table *root = graph_root(graph);
	Table *child = graph_find_table(graph, relid, terminal);

	if (child == NULL && !terminal && get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE &&
		list_member_oid(relation_ancestors(root->relid), relid))
		return root;
	return child != NULL ? child : graph_add_table(graph, relid, terminal);
}

/* The heaps of "parent" whose rows the key references; NIL for all of them. */
static List *
bound_heaps(const Table *parent, const ForeignKey *key)
{
	if (get_rel_relkind(key->parent) == RELKIND_PARTITIONED_TABLE)
		return key->parent == parent->relid ? NIL : relation_heaps(key->parent);
	return list_length(relation_family(parent->relid)) == 1 ? NIL : list_make1_oid(key->parent);
}

/*
 * Whether a key's children go with their parent or keep it.  In a move a cascade would lose them,
 * so there they keep it unless they are declared with discard.
 */
static LinkKind
key_kind(const Rule *rule, char effect, const Table *child)
{
	if (!key_effect_writes(effect))
		return LINK_RESTRICT;
	if (rule->policy->action->copies && !child->terminal && child->number > 0 &&
		(child->related == NULL || !child->related->discard))
		return LINK_RESTRICT;
	return LINK_CASCADE;
}

/* Refuse an archive that would delete or blank the children of the rows that it updates. */
static void
check_row_movement(const Table *parent, const ForeignKey *key)
{
	if (!ROW_MOVEMENT_DELETES || !key_effect_writes(key->on_delete) || parent->terminal ||
		!table_is_split_by(parent->relid, parent->changed))
		return;
	ereport(
		ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg(
			"archive_set may move rows of %s between leaves, which would set off the ON DELETE action of foreign key \"%s\"",
			parent->name, key->name),
		errhint("This needs PostgreSQL 15 or later."));
}

/* The key as a link without its child.  NULL if it does not bind the parent's columns. */
static Link *
bind_key(Table *parent, const ForeignKey *key, bool writes)
{
	Link *link = palloc0(sizeof(Link));

	link->kind = LINK_RESTRICT;
	link->key = key;
	link->parent = parent;
	link->parent_columns = columns_named(parent->relid, key->parent_columns);
	link->child_columns = columns_named(key->child, key->child_columns);
	if (link->parent_columns == NIL && writes)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("foreign key \"%s\" cascades from a column that %s does not have", key->name,
					   parent->name),
				errhint("Put the policy on %s.", sql_relation(key->parent)));
	link->operators = key->operators;
	link->parent_heaps = bound_heaps(parent, key);
	link->source = psprintf("%s%s", get_rel_relkind(key->child) == RELKIND_RELATION ? "ONLY " : "",
							sql_relation(key->child));
	return link->parent_columns != NIL ? link : NULL;
}

/*
 * Take account of a related link that has the same join as this foreign key.  True if that link
 * takes every matching row, so that the key needs no link of its own.
 */
static bool
merge_with_related(const Rule *rule, Graph *graph, const Link *key, char effect)
{
	Link *declared = key->key->temporal ? NULL : same_related_link(graph, key);
	bool cascades = effect == FKCONSTR_ACTION_CASCADE;

	graph->interdependent |= declared == NULL && key->child->related != NULL;
	if (declared == NULL)
		return false;
	declared->parent_is_unique |= key->parent_heaps == NIL;
	if (declared->only_where != NULL)
		return false;
	graph->needs_locks |= cascades && rule->policy->action->copies;
	key->child->cascaded_to |= key_effect_writes(effect);
	return true;
}

/*
 * For a key that sets columns of its child, in a move: add a LINK_AHEAD, so that children which are
 * due are moved before the key overwrites their values.
 */
static void
order_before_change(const Rule *rule, Graph *graph, const Link *key)
{
	const Table *child = key->child;
	Link *ahead;

	if (!rule->policy->action->copies ||
		(child->number > 0 && (child->related == NULL || !child->related->moves)))
		return;
	ahead = palloc(sizeof(Link));
	*ahead = *key;
	ahead->kind = LINK_AHEAD;
	graph->links = lappend(graph->links, ahead);
	graph->ordered = graph->interdependent = true;
}

/*
 * Turn an undeclared cascade into a LINK_RESTRICT if its child has a policy of its own.  The
 * cascade would otherwise delete rows that the other policy still keeps.
 */
static void
respect_other_policy(const Rule *rule, const Graph *graph, Link *key)
{
	char *policy;

	if (key->kind != LINK_CASCADE || table_is_updated(graph, key->child) ||
		key->child->number <= graph->related_count)
		return;
	policy = other_policy_of(rule, key->key->child);
	if (policy == NULL)
		return;
	key->kind = LINK_RESTRICT;
	key->cause = other_policy_cause(rule, graph, key, policy);
}

static void
add_foreign_key(const Rule *rule, Graph *graph, Table *parent, const ForeignKey *key)
{
	char effect = table_is_updated(graph, parent) ? key->on_update : key->on_delete;
	bool writes = key_effect_writes(effect);
	bool cascades = effect == FKCONSTR_ACTION_CASCADE && !parent->terminal;
	Link *link = bind_key(parent, key, writes);

	check_row_movement(parent, key);
	graph->referenced |= parent->number == 0;
	if (link == NULL || !link_is_affected(graph, link))
		return;
	parent->keys_followed = lappend_oid(parent->keys_followed, key->oid);
	link->child = child_table(graph, key->child, false);
	link->effect = effect;
	link->declared = merge_with_related(rule, graph, link, effect);
	graph->keys = lappend(graph->keys, link);
	if (link->declared)
		return;
	graph->loops |= link->child->number == 0;
	graph->interdependent |= graph->loops;
	if (writes && !cascades)
	{
		order_before_change(rule, graph, link);
		link->child = child_table(graph, key->child, true);
	}
	link->kind = key_kind(rule, effect, link->child);
	respect_other_policy(rule, graph, link);
	link->mirrors_join = link->kind == LINK_RESTRICT && mirrors_related_link(graph, link);
	link_carry_change(link, writes && effect != FKCONSTR_ACTION_CASCADE);

	graph->links = lappend(graph->links, link);
	link->child->cascaded_to |= writes;
	link->child->followed |= link->kind == LINK_CASCADE;
	graph->needs_locks |= cascades && (link->kind == LINK_RESTRICT || link->child->number == 0);
	if (writes)
		graph->written = list_append_unique_oid(graph->written, key->child);
	else
		graph->read = list_append_unique_oid(graph->read, key->child);
	if (cascades && link->child->number > 0 && link->child->related == NULL && link->cause == NULL)
		graph->cascading = list_append_unique_oid(graph->cascading, key->child);
}

/* Add the keys to this table that have not been followed yet.  False if none was added. */
static bool
follow_keys_to(const Rule *rule, Graph *graph, Table *table)
{
	int known = list_length(table->keys_followed);
	ListCell *cell;

	foreach(cell, table->keys)
	{
		const ForeignKey *key = lfirst(cell);

		if (key->enforced && !list_member_oid(table->keys_followed, key->oid))
			add_foreign_key(rule, graph, table, key);
	}
	return list_length(table->keys_followed) > known;
}

void
graph_follow_keys(const Rule *rule, Graph *graph)
{
	/* A key may add a table, or show that an earlier one loses rows or has more columns changed. */
	for (bool again = true; again;)
	{
		again = false;
		for (int i = 0; i < list_length(graph->tables); i++)
		{
			Table *table = graph_table(graph, i);

			if (!table->matters && !table->followed)
				continue;
			if (table->keys == NIL)
				table->keys = foreign_keys_to(relation_family(table->relid));
			again |= follow_keys_to(rule, graph, table);
		}
	}
}

/* Does another key read a column that this one sets?  Then the server's order decides. */
static bool
sets_column_of_another(const Graph *graph, const Link *link)
{
	ListCell *other;
	ListCell *cell;

	foreach(other, link->child->terminal ? graph->keys : NIL)
	{
		const ForeignKey *key = ((Link *) lfirst(other))->key;

		if (key == link->key || !relations_share_rows(key->child, link->key->child))
			continue;
		foreach(cell, link->key->set_columns)
		{
			if (strings_contain(key->child_columns, lfirst(cell)))
				return true;
		}
	}
	return false;
}

/* Why following this key as a set might differ from what the server does, or NULL. */
static const char *
set_obstacle(const Graph *graph, const Link *link)
{
	const ForeignKey *key = link->key;
	const char *fault = key->temporal						  ? "has a PERIOD"
						: key->disabled						  ? "has a disabled trigger"
						: key->row_security					  ? "is on a table with row security"
						: sets_column_of_another(graph, link) ? "sets a column of another key"
															  : NULL;
	ListCell *cell;

	if (!setting_fast_paths)
		return "retention.fast_paths is off";
	if (fault != NULL)
		return psprintf("foreign key \"%s\" %s", key->name, fault);
	foreach(cell, graph->user_code)
	{
		const UserCode *code = lfirst(cell);

		if (link_writes(link) || code->function == NULL)
			return psprintf("%s fires", code->label);
	}
	return NULL;
}

/*
 * Choose the foreign keys whose work the pass does as sets; see exec/key_sets.c.
 *
 * If one key that writes is left to the server, all that write are, because the server's cascades
 * could not be told from ours.  Keys whose parents are updated are always left to the server.
 */
void
graph_choose_key_sets(Graph *graph)
{
	bool writes_by_server = false;
	ListCell *cell;

	foreach(cell, graph->keys)
	{
		Link *link = lfirst(cell);
		const char *obstacle;

		if (table_is_updated(graph, link->parent))
			continue;
		obstacle = set_obstacle(graph, link);
		link->as_set = obstacle == NULL;
		writes_by_server |= !link->as_set && link_writes(link);
		graph->keys_obstacle = sql_or_else(graph->keys_obstacle, obstacle);
	}
	foreach(cell, writes_by_server ? graph->keys : NIL)
	{
		Link *link = lfirst(cell);

		link->as_set &= !link_writes(link);
	}
	graph->cascades_by_server = writes_by_server;
}
