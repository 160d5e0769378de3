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
#include "plan/foreignkeys.h"
#include "plan/swap.h"
#include "policy/definition.h"
#include "policy/manage.h"
#include "policy/swap_move.h"

PG_FUNCTION_INFO_V1(retention_add_related);
PG_FUNCTION_INFO_V1(retention_remove_related);

static void
add_pair(Related *related, const Column *own, const Column *parent)
{
	related->columns = lappend(related->columns, own->name);
	related->parent_columns = lappend(related->parent_columns, parent->name);
}

static void
parse_join(Related *related, Oid parent, const char *typed)
{
	List *pairs = list_split(typed, ',', "join_on");
	ListCell *cell;

	if (list_length(pairs) > MAX_KEY_COLUMNS)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
				errmsg("join_on has %d columns, but the limit is %d key columns",
					   list_length(pairs), MAX_KEY_COLUMNS));
	foreach(cell, pairs)
	{
		List *sides = list_split(lfirst(cell), '=', "join_on");
		Column *own;

		if (list_length(sides) > 2)
			ereport(
				ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("invalid join_on item \"%s\"", (char *) lfirst(cell)),
				errhint(
					"List \"column\" or \"related_column = parent_column\", separated by commas."));
		own = column_require(related->relid, linitial(sides), "join_on");
		if (strings_contain(related->columns, own->name))
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("join_on names column \"%s\" twice", own->name));
		add_pair(related, own, column_require(parent, llast(sides), "join_on"));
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
		add_pair(related, lfirst(cell), lfirst(cell));
	}
	if (related->columns == NIL)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("%s has no foreign key to %s", sql_relation(related->relid),
				   sql_relation(parent)),
			errhint(
				"Give join_on, as in 'related_column = parent_column', or via for another parent."));
}

static void
check_table(const Policy *policy, const Related *related, const List *others)
{
	List *taken = list_make1_oid(policy->relid);
	ListCell *cell;

	foreach(cell, others)
	{
		if (((Related *) lfirst(cell))->relid != related->relid)
			taken = lappend_oid(taken, ((Related *) lfirst(cell))->relid);
	}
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
	related->only_where = PG_ARGISNULL(3) ? NULL : string_trim(argument_text(fcinfo, 3));
	related->via =
		PG_ARGISNULL(4) || PG_GETARG_OID(4) == policy->relid ? InvalidOid : PG_GETARG_OID(4);
	related->moves = !PG_ARGISNULL(5);
	related->move_to = related->moves ? PG_GETARG_OID(5) : InvalidOid;
	related->discard = argument_flag(fcinfo, 6, "discard");
	related->on_purge = PG_ARGISNULL(7) ? NULL : string_trim(argument_text(fcinfo, 7));
	if (related->only_where != NULL && column_find(related->relid, related->only_where) != NULL)
		related->only_where =
			column_spelling(column_find(related->relid, related->only_where)->name);
	return related;
}

/* The policy's other names keep their approved meaning, so a policy that is broken stays so. */
static void
forget_meanings(Policy *policy, Oid relid)
{
	char *label = psprintf("table#%u=", relid);
	List *fingerprint = NIL;
	ListCell *cell;

	foreach(cell, policy->fingerprint)
	{
		if (strstr(lfirst(cell), label) == NULL)
			fingerprint = lappend(fingerprint, lfirst(cell));
	}
	policy->fingerprint = fingerprint;
}

static void
check_same(const Policy *policy, const Related *stored, const Related *related)
{
	Related settled = *stored;

	/* A move is refused until each related table says where its rows go; that may come later. */
	if (!stored->discard && !OidIsValid(stored->move_to))
	{
		settled.moves = related->moves;
		settled.move_to = related->move_to;
		settled.discard = related->discard;
	}
	if (strcmp(definition_of_related(policy, &settled), definition_of_related(policy, related)) !=
		0)
		ereport(
			ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
			errmsg("%s is a related table of policy \"%s\" already, with a different definition",
				   sql_relation(related->relid), policy->name),
			errdetail("%s", definition_of_related(policy, stored)),
			errhint("To replace it, call retention_remove_related() first."));
}

Datum
retention_add_related(PG_FUNCTION_ARGS)
{
	Policy *policy = policy_require_for_change(argument_required_text(fcinfo, 0, "policy"));
	Related *related = read_related(fcinfo, policy);
	List *others = related_load(policy->name);
	Related *stored = related_find(others, related->relid);
	Oid parent = OidIsValid(related->via) ? related->via : policy->relid;
	Policy trial;

	check_action(policy, related);
	check_table(policy, related, others);
	if (PG_ARGISNULL(2))
		default_join(related, parent, policy);
	else
		parse_join(related, parent, argument_text(fcinfo, 2));
	if (stored != NULL)
		check_same(policy, stored, related);
	if (stored != NULL &&
		strcmp(definition_of_related(policy, stored), definition_of_related(policy, related)) == 0)
		PG_RETURN_VOID();

	if (related->only_where != NULL || related->on_purge != NULL)
		policy->search_path = search_path_extend(policy->search_path);
	related_save(policy->name, related);
	trial = *policy;
	manage_check_rights(manage_bind_anew(&trial), related->relid);
	policy->fingerprint =
		list_concat_copy(manage_bind(policy)->fingerprint, swap_names(policy, policy->fingerprint));
	policy->revision++;
	manage_store(policy, "related table added", definition_of_related(policy, related));
	enforce_follow_related();
	PG_RETURN_VOID();
}

Datum
retention_remove_related(PG_FUNCTION_ARGS)
{
	Policy *policy = policy_require_for_change(argument_required_text(fcinfo, 0, "policy"));
	List *all = related_load(policy->name);
	Related *related;
	ListCell *cell;

	argument_require(fcinfo, 1, "relation");
	related = related_find(all, PG_GETARG_OID(1));
	if (related == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("%s is not a related table of policy \"%s\"", sql_relation(PG_GETARG_OID(1)),
					   policy->name),
				errhint("SELECT * FROM retention_related;"));
	foreach(cell, all)
	{
		if (((Related *) lfirst(cell))->via == related->relid)
			ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					errmsg("related table %s is reached via %s",
						   sql_relation(((Related *) lfirst(cell))->relid),
						   sql_relation(related->relid)),
					errhint("Remove that one first."));
	}
	enforce_check_unrelating(policy->name, related->relid);
	swap_move_stored(policy, related->relid);
	related_delete(policy->name, related->relid);
	forget_meanings(policy, related->relid);
	policy->revision++;
	manage_store(policy, "related table removed", definition_of_related(policy, related));
	PG_RETURN_VOID();
}
