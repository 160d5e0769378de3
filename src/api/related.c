/*
 * Declaring related tables.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "base/srf.h"
#include "enforce/enforce.h"
#include "plan/swap.h"
#include "policy/definition.h"
#include "policy/join_on.h"
#include "policy/manage.h"
#include "policy/swap_move.h"
#include "policy/template.h"

PG_FUNCTION_INFO_V1(retention_add_related);
PG_FUNCTION_INFO_V1(retention_remove_related);

/* Is "relid" the table "above", or reached via it at any depth? */
static bool
leads_to(const List *links, Oid relid, Oid above)
{
	List *reached = list_make1_oid(relid);
	ListCell *cell;

	for (int i = 0; i < list_length(reached); i++)
	{
		foreach(cell, related_links_of(links, list_nth_oid(reached, i)))
			reached = list_append_unique_oid(reached, ((Related *) lfirst(cell))->via);
	}
	return list_member_oid(reached, above);
}

static void
check_table(const Policy *policy, const Related *related, const List *others)
{
	List *taken = list_make1_oid(policy->relid);
	ListCell *cell;

	foreach(cell, others)
	{
		if (((Related *) lfirst(cell))->relid != related->relid)
			taken = list_append_unique_oid(taken, ((Related *) lfirst(cell))->relid);
	}
	if (leads_to(others, related->via, related->relid))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("related table %s cannot be reached via itself", sql_relation(related->relid)),
			errhint("For a tree or a cycle, use a foreign key with ON DELETE CASCADE."));
	if (list_length(taken) > MAX_RELATED_TABLES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("policy \"%s\" has reached the limit of %d related tables", policy->name,
					   MAX_RELATED_TABLES));
	if (OidIsValid(related->via) && !list_member_oid(taken, related->via))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("via table %s is not a related table of policy \"%s\"",
					   sql_relation(related->via), policy->name),
				errhint("Add it first, with retention_add_related()."));
	foreach(cell, taken)
	{
		if (relations_share_rows(related->relid, lfirst_oid(cell)))
			ereport(
				ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg(
					"relation %s cannot be a related table: policy \"%s\" has its rows already, in %s",
					sql_relation(related->relid), policy->name, sql_relation(lfirst_oid(cell))));
	}
}

static void
check_action(const Policy *policy, const Related *related)
{
	if (policy_is_ttl(policy))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("policy \"%s\" is a table TTL, which has no related tables", policy->name),
				errhint("Give each table a TTL of its own."));
	if (related->moves && related->discard)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("move_to cannot be combined with discard"));
	if ((related->moves || related->discard) && !policy->action->copies)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s is for the related tables of a move, and policy \"%s\" is not one",
					   related->moves ? "move_to" : "discard", policy->name),
				errhint("Leave it out."));
}

static Related *
read_related(FunctionCallInfo fcinfo, Policy *policy)
{
	Related *related = palloc0(sizeof(Related));

	argument_require(fcinfo, 1, "relation");
	related->relid = PG_GETARG_OID(1);
	relation_require_table(related->relid, "relation");
	relation_lock(related->relid, AccessShareLock);
	related->table_name = get_rel_name(related->relid);
	related->only_where = argument_trimmed_text(fcinfo, 3);
	related->via =
		PG_ARGISNULL(4) || PG_GETARG_OID(4) == policy->relid ? InvalidOid : PG_GETARG_OID(4);
	related->moves = !PG_ARGISNULL(5);
	related->move_to = related->moves ? PG_GETARG_OID(5) : InvalidOid;
	related->discard = argument_flag(fcinfo, 6, "discard");
	related->on_purge = argument_trimmed_text(fcinfo, 7);
	if (related->only_where != NULL && column_find(related->relid, related->only_where) != NULL)
		related->only_where =
			column_spelling(column_find(related->relid, related->only_where)->name);
	return related;
}

/*
 * Remove the fingerprint's entries whose label ends in "label".  The policy's other names keep
 * their approved meaning, so a policy that is broken stays so.
 */
static void
forget_meanings(Policy *policy, const char *label)
{
	char *ending = psprintf("%s=", label);
	List *fingerprint = NIL;
	ListCell *cell;

	foreach(cell, policy->fingerprint)
	{
		if (strstr(lfirst(cell), ending) == NULL)
			fingerprint = lappend(fingerprint, lfirst(cell));
	}
	policy->fingerprint = fingerprint;
}

static void
forget_link(Policy *policy, const Related *related)
{
	forget_meanings(policy, related_label(related, "join_on"));
	forget_meanings(policy, related_label(related, "only_where"));
}

/*
 * Find the stored link with the same via and join as "related", or NULL.  "related" gets that
 * link's number and spelling, or else the next free number.
 */
static Related *
place_among(Related *related, const List *links)
{
	ListCell *cell;

	foreach(cell, links)
	{
		Related *link = lfirst(cell);

		if (link->via == related->via && join_on_is_same(link, related))
		{
			related->number = link->number;
			related->columns = link->columns;
			related->parent_columns = link->parent_columns;
			related->expressions = link->expressions;
			related->parent_expressions = link->parent_expressions;
			return link;
		}
		related->number = Max(related->number, link->number + 1);
	}
	return NULL;
}

/*
 * Fill in move_to, discard and on_purge from another link of the same table, so that a user need
 * give them only once.
 */
static void
inherit_fate(Related *related, const Related *other)
{
	if (!related->moves && !related->discard)
	{
		related->moves = other->moves;
		related->move_to = other->move_to;
		related->discard = other->discard;
	}
	if (related->on_purge == NULL)
		related->on_purge = other->on_purge;
}

static bool
is_same(const Policy *policy, const Related *a, const Related *b)
{
	return strcmp(definition_of_related(policy, a), definition_of_related(policy, b)) == 0;
}

/* Refuse a link that contradicts "stored", which is the same link or another of its table. */
static void
check_agrees(const Policy *policy, const Related *stored, const Related *related)
{
	Related settled = *stored;

	/* A move is refused until each related table says where its rows go; that may come later. */
	if (!stored->discard && !OidIsValid(stored->move_to))
	{
		settled.moves = false;
		inherit_fate(&settled, related);
		settled.on_purge = stored->on_purge;
	}
	if (stored->number != related->number)
	{
		Related link = *related;

		link.moves = link.discard = false;
		link.on_purge = settled.on_purge;
		inherit_fate(&link, &settled);
		inherit_fate(&link, related);
		settled = link;
	}
	if (!is_same(policy, &settled, related))
		ereport(
			ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
			errmsg("%s is a related table of policy \"%s\" already, with a different definition",
				   sql_relation(related->relid), policy->name),
			errdetail("%s", definition_of_related(policy, stored)),
			errhint(
				"To change it, give replace => true, or call retention_remove_related() first."));
}

/* Store a link that has been checked, and approve what its names resolve to. */
static void
store_link(Policy *policy, const Related *related, const char *reason)
{
	Policy trial;

	if (related_has_sql(related))
		policy->search_path = search_path_extend(policy->search_path);
	related_save(policy->name, related);
	trial = *policy;
	manage_check_rights(manage_bind_anew(&trial), related->relid);
	forget_link(policy, related);
	policy->fingerprint =
		list_concat_copy(manage_bind(policy)->fingerprint, swap_names(policy, policy->fingerprint));
	policy->revision++;
	manage_store(policy, reason, definition_of_related(policy, related));
	enforce_follow_related();
	template_after_change(policy->name);
}

Datum
retention_add_related(PG_FUNCTION_ARGS)
{
	Policy *policy = policy_require_for_change(argument_required_text(fcinfo, 0, "policy"));
	Related *related = read_related(fcinfo, policy);
	bool replace = argument_flag(fcinfo, 8, "replace");
	bool gives_on_purge = related->on_purge != NULL;
	List *others = related_load(policy->name);
	List *links = related_links_of(others, related->relid);
	Related *stored;

	check_action(policy, related);
	check_table(policy, related, others);
	join_on_read(related, policy, argument_text(fcinfo, 2));
	stored = place_among(related, links);
	if (list_length(links) > (stored != NULL))
		inherit_fate(related, linitial(links));
	if (links != NIL && !replace)
		check_agrees(policy, stored != NULL ? stored : linitial(links), related);
	if (stored != NULL && is_same(policy, stored, related))
		PG_RETURN_VOID();
	if (stored != NULL && related->only_where != NULL &&
		strcmp(related->only_where, sql_or_else(stored->only_where, "")) != 0)
		enforce_check_unrelating(policy->name, related->relid);
	if (gives_on_purge)
		forget_meanings(policy, psprintf("on_purge of a related table#%u", related->relid));
	store_link(policy, related,
			   stored != NULL && replace ? "related table replaced" : "related table added");
	if (stored == NULL && links != NIL)
		ereport(
			NOTICE,
			errmsg("%s now has %d links in policy \"%s\", and a row goes when any of them takes it",
				   sql_relation(related->relid), list_length(links) + 1, policy->name));
	PG_RETURN_VOID();
}

/* Those of the table's links that have the via and the join_on of the call, where it gives them. */
static List *
chosen_links(FunctionCallInfo fcinfo, const Policy *policy, const List *links)
{
	List *chosen = NIL;
	ListCell *cell;

	foreach(cell, links)
	{
		Related *link = lfirst(cell);
		Oid parent = OidIsValid(link->via) ? link->via : policy->relid;

		if ((PG_ARGISNULL(2) || PG_GETARG_OID(2) == parent) &&
			(PG_ARGISNULL(3) || join_on_names(link, policy, argument_text(fcinfo, 3))))
			chosen = lappend(chosen, link);
	}
	return chosen;
}

static void
check_is_no_parent(const List *all, Oid relid)
{
	ListCell *cell;

	foreach(cell, all)
	{
		if (((Related *) lfirst(cell))->via == relid)
			ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					errmsg("related table %s is reached via %s",
						   sql_relation(((Related *) lfirst(cell))->relid), sql_relation(relid)),
					errhint("Remove that one first."));
	}
}

Datum
retention_remove_related(PG_FUNCTION_ARGS)
{
	Policy *policy = policy_require_for_change(argument_required_text(fcinfo, 0, "policy"));
	bool if_exists = argument_flag(fcinfo, 4, "if_exists");
	List *all = related_load(policy->name);
	List *links;
	List *chosen;
	Oid relid;
	ListCell *cell;

	argument_require(fcinfo, 1, "relation");
	relid = PG_GETARG_OID(1);
	links = related_links_of(all, relid);
	chosen = chosen_links(fcinfo, policy, links);
	if (chosen == NIL)
	{
		ereport(if_exists ? NOTICE : ERROR, if_exists ? 0 : errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("%s is not a related table of policy \"%s\"%s%s", sql_relation(relid),
					   policy->name, links != NIL ? " by that via and join_on" : "",
					   if_exists ? ", skipping" : ""),
				if_exists ? 0 : errhint("SELECT * FROM retention_related;"));
		PG_RETURN_VOID();
	}
	enforce_check_unrelating(policy->name, relid);
	if (list_length(chosen) == list_length(links))
	{
		check_is_no_parent(all, relid);
		swap_move_stored(policy, relid);
		forget_meanings(policy, psprintf("table#%u", relid));
	}
	policy->revision++;
	foreach(cell, chosen)
	{
		related_delete(policy->name, lfirst(cell));
		forget_link(policy, lfirst(cell));
		manage_store(policy, "related table removed", definition_of_related(policy, lfirst(cell)));
	}
	template_after_change(policy->name);
	PG_RETURN_VOID();
}
