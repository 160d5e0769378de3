/*
 * retention_mask() and retention_unmask().
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "base/srf.h"
#include "metadata/locks.h"
#include "metadata/private.h"
#include "overlap/mask.h"
#include "overlap/sql_call.h"

PG_FUNCTION_INFO_V1(retention_mask);
PG_FUNCTION_INFO_V1(retention_unmask);

typedef struct Unmasking
{
	Masker *masker;
	List *members;
	bool force;

	List *masks;
	List *nodes;
	List *locks; /* that keep passes out */
} Unmasking;

/* The arguments that both procedures begin with. */
static Masker *
argument_masker(FunctionCallInfo fcinfo, const char *procedure, List **members)
{
	Masker *masker = palloc0(sizeof(Masker));

	masker->routing = argument_routing(fcinfo, procedure);
	*members = members_as_typed(masker->routing, argument_members(fcinfo, 2));
	argument_require(fcinfo, 3, "retries");
	if (PG_GETARG_INT32(3) < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("retries must not be negative"), errhint("Use retries => 0 to try once."));
	masker->sender = (Sender){masker->routing->relid, GetUserId(), PG_GETARG_INT32(3),
							  deadline_in(argument_wait(fcinfo, 4))};
	return masker;
}

static Answer *
refusal(QueryNode *node, const char *reason)
{
	Answer *answer = palloc0(sizeof(Answer));

	answer->node = node;
	answer->failure = psprintf("forbidden: %s", reason);
	return answer;
}

/*
 * The answers for a column that no node routes by.  They are all refusals, because success would
 * tell the caller that it is safe to delete.
 */
static List *
refusals(const Routing *routing)
{
	static QueryNode local = {.name = LOCAL_NODE};
	List *answers = NIL;
	ListCell *cell;

	foreach(cell, nodes_of(routing->relid, NULL))
	{
		QueryNode *node = lfirst(cell);

		answers = lappend(answers, refusal(node, psprintf("\"%s\" is not the routing column; this "
														  "node routes the table by \"%s\"",
														  routing->column->name, node->column)));
	}
	if (answers != NIL)
		return answers;
	return list_make1(refusal(&local, psprintf("table %s is in no overlap, and has no query node",
											   sql_relation(routing->relid))));
}

/*
 * Build the result (success, succeeded, failed).  A server that is registered under two source
 * names has succeeded only if both calls did.
 */
static Datum
report(FunctionCallInfo fcinfo, const List *answers)
{
	List *names = NIL;
	List *failures = NIL;
	Datum values[3];
	bool nulls[3];
	Rows *rows;
	ListCell *cell;

	foreach(cell, answers)
	{
		names = lappend(names, ((Answer *) lfirst(cell))->node->name);
		failures = lappend(failures, ((Answer *) lfirst(cell))->failure);
	}
	rows = catalog_query(
		"SELECT count(failure) = 0,"
		" coalesce(array_agg(node ORDER BY node) FILTER (WHERE failure IS NULL), '{}'),"
		" coalesce(jsonb_object_agg(node, failure) FILTER (WHERE failure IS NOT NULL), '{}')"
		" FROM (SELECT node, string_agg(failure, '; ') AS failure"
		"  FROM unnest($1, $2) a (node, failure) GROUP BY node) n",
		"TT", names, failures);
	heap_deform_tuple(rows->tuples[0], rows->desc, values, nulls);
	return result_record(fcinfo, values, nulls);
}

/* CALL retention_mask(relation, member_column, members, retries, wait, require_copy, ...) */
Datum
retention_mask(PG_FUNCTION_ARGS)
{
	List *members;
	Masker *masker = argument_masker(fcinfo, "retention_mask()", &members);
	Routing *routing = masker->routing;
	bool require_copy = argument_flag(fcinfo, 5, "require_copy");
	List *answers = NIL;

	if (nodes_of(routing->relid, routing->column->name) == NIL)
		return report(fcinfo, refusals(routing));

	procedure_begin(fcinfo, "retention_mask()");
	stage_require(masks_lock(&masker->sender));
	stage_require(
		masks_place(masker, members, require_copy ? REQUEST_MASK_COPY : REQUEST_MASK, &answers));
	masks_unlock(&masker->sender);
	SPI_finish();
	return report(fcinfo, answers);
}

static void
refuse_partly_purged(const Routing *routing, const List *masks)
{
	List *present = members_weigh(routing, masks_members(routing, masks));
	List *partial = masks_partly_purged(routing, masks, present);

	if (partial != NIL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot unmask partly purged %s of table %s",
					   members_phrase(masks_members(routing, partial)),
					   sql_relation(routing->relid)),
				errdetail("Readers would get only the rows that are left."),
				errhint("Finish the purge, or put the rows back and use force => true."));
}

/*
 * Find the masks to remove.  A pass relies on its masks while it deletes, so if any of them is a
 * policy's, no pass may be running on the table.
 */
static void
find_masks(void *arg)
{
	Unmasking *unmasking = arg;
	const Routing *routing = unmasking->masker->routing;
	bool passes_excluded;
	RoleSwitch sw;

	relation_lock(routing->relid, AccessShareLock);
	routing_enter(&sw, relation_owner(routing->relid));
	unmasking->masks = masks_among(routing, masks_of(routing), unmasking->members);
	passes_excluded =
		list_length(masks_held_by(unmasking->masks, NULL)) == list_length(unmasking->masks) ||
		lock_table_for_pass(routing->relid, true, &unmasking->locks);
	unmasking->masks = masks_among(routing, masks_of(routing), unmasking->members);
	if (!unmasking->force)
		refuse_partly_purged(routing, unmasking->masks);
	if (!passes_excluded)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("cannot unmask members that a pass is purging from table %s",
					   sql_relation(routing->relid)),
				errhint("Wait for the pass, or stop it with retention_pause()."));
	unmasking->nodes = nodes_of(routing->relid, routing->column->name);
	role_leave(&sw);
}

/* CALL retention_unmask(relation, member_column, members, retries, wait, ..., force) */
Datum
retention_unmask(PG_FUNCTION_ARGS)
{
	Unmasking unmasking = {.force = argument_flag(fcinfo, 8, "force")};
	Masker *masker = argument_masker(fcinfo, "retention_unmask()", &unmasking.members);
	List *answers = NIL;

	unmasking.masker = masker;
	procedure_begin(fcinfo, "retention_unmask()");
	stage_require(masks_lock(&masker->sender));
	stage_require(stage_try(&masker->sender.deadline, "counting the rows of the members to unmask",
							find_masks, &unmasking));
	if (unmasking.masks == NIL && unmasking.nodes == NIL &&
		nodes_of(masker->routing->relid, NULL) != NIL)
		answers = refusals(masker->routing);
	else
		stage_require(masks_withdraw(
			masker,
			&(Withdrawal){unmasking.masks != NIL ? REQUEST_UNMASK : REQUEST_LIFT_STRAY,
						  unmasking.masks, unmasking.members, unmasking.nodes},
			&answers));
	locks_release(&unmasking.locks);
	masks_unlock(&masker->sender);
	SPI_finish();
	return report(fcinfo, answers);
}
