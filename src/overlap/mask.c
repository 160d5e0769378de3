/*
 * A data node's side of the masking protocol: recording its masks, and sending them to its query
 * nodes.
 *
 * A mask is committed here before it is sent to any node, and is deleted here only after every node
 * has removed it.  So after a crash at any point, this node's records include every mask that a
 * query node may still have.
 */
#include "postgres.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "metadata/locks.h"
#include "metadata/policy.h"
#include "metadata/private.h"
#include "overlap/mask.h"

#define FUNCTION_LOCK_WAIT_MS 2000

static const char *const state_names[] = {"masking", "masked", "purging", "lifting", "clearing"};

typedef struct Change
{
	const Masker *masker;
	RequestKind kind;
	List *members;
	List *masks; /* those that wait for the nodes' answers */
	List *fresh; /* the members whose masks are new */
	List *nodes;
	Request *request;
	List *answers;
} Change;

/* All masks on the column, whoever placed them. */
List *
masks_of(const Routing *routing)
{
	Rows *rows = catalog_query("SELECT id, member, row_count, policy, state, checksum"
							   " FROM _retention.mask WHERE relation = $1 AND member_column = $2",
							   "ot", routing->relid, routing->column->name);
	List *masks = NIL;

	for (int i = 0; i < rows->count; i++)
	{
		Mask *mask = palloc0(sizeof(Mask));

		mask->id = rows_int(rows, i, 0);
		mask->member = member_of_text(routing, rows_text(rows, i, 1));
		mask->member->rows = rows_int(rows, i, 2);
		mask->member->checksum = rows_int(rows, i, 5);
		mask->policy = rows_text(rows, i, 3);
		while (mask->state < MASK_CLEARING &&
			   strcmp(state_names[mask->state], rows_text(rows, i, 4)) != 0)
			mask->state++;
		masks = lappend(masks, mask);
	}
	return masks;
}

bool
masks_exist(Oid relid)
{
	return catalog_query("SELECT FROM _retention.mask WHERE relation = $1 LIMIT 1", "o", relid)
			   ->count > 0;
}

/* The names of the table's columns on which the policy has masks; with NULL, any policy. */
List *
masks_columns(Oid relid, const char *policy)
{
	return rows_text_list(catalog_query("SELECT array_agg(DISTINCT member_column)"
										" FROM _retention.mask"
										" WHERE relation = $1 AND policy = coalesce($2, policy)",
										"ot", relid, policy),
						  0, 0);
}

/* The masks that "policy" placed.  NULL selects those that retention_mask() placed by hand. */
List *
masks_held_by(const List *masks, const char *policy)
{
	List *held = NIL;
	ListCell *cell;

	foreach(cell, masks)
	{
		Mask *mask = lfirst(cell);

		if (mask->policy != NULL && policy != NULL ? strcmp(mask->policy, policy) == 0
												   : mask->policy == policy)
			held = lappend(held, mask);
	}
	return held;
}

/* The masks whose member is in the set "members". */
List *
masks_among(const Routing *routing, const List *masks, const List *members)
{
	List *found = NIL;
	ListCell *cell;

	foreach(cell, masks)
	{
		if (members_find(routing, members, ((Mask *) lfirst(cell))->member) != NULL)
			found = lappend(found, lfirst(cell));
	}
	return found;
}

List *
masks_members(const Routing *routing, const List *masks)
{
	List *members = NIL;
	ListCell *cell;

	foreach(cell, masks)
		members = lappend(members, ((Mask *) lfirst(cell))->member);
	return members_sort(routing, members);
}

/* The masks that are not being lifted or cleared. */
List *
masks_in_force(const List *masks)
{
	List *found = NIL;
	ListCell *cell;

	foreach(cell, masks)
	{
		if (((Mask *) lfirst(cell))->state <= MASK_PURGING)
			found = lappend(found, lfirst(cell));
	}
	return found;
}

/* The masks whose members have lost some rows but not all.  "present" is from members_weigh(). */
List *
masks_partly_purged(const Routing *routing, const List *masks, const List *present)
{
	List *found = NIL;
	ListCell *cell;

	foreach(cell, masks_in_force(masks))
	{
		Mask *mask = lfirst(cell);
		Member *now = members_find(routing, present, mask->member);

		if (now != NULL &&
			(now->rows < mask->member->rows ||
			 (mask->state == MASK_PURGING && now->checksum != mask->member->checksum)))
			found = lappend(found, mask);
	}
	return found;
}

static List *
ids_of(const List *masks)
{
	List *ids = NIL;
	ListCell *cell;

	foreach(cell, masks)
		ids = lappend(ids, psprintf(INT64_FORMAT, ((Mask *) lfirst(cell))->id));
	return ids;
}

static void
set_state(const List *masks, MaskState state)
{
	ListCell *cell;

	catalog_query("UPDATE _retention.mask SET state = $2 WHERE id = ANY ($1::bigint[])", "Tt",
				  ids_of(masks), state_names[state]);
	foreach(cell, masks)
		((Mask *) lfirst(cell))->state = state;
}

/*
 * Record each member's row count and checksum before its first row is deleted.  If the purge is
 * then interrupted, a member whose count and checksum are unchanged is known to be whole.
 */
void
masks_begin_purge(const Routing *routing, const List *masks)
{
	List *present = members_weigh(routing, masks_members(routing, masks));
	List *beginning = NIL;
	List *counts = NIL;
	List *checksums = NIL;
	ListCell *cell;

	foreach(cell, masks)
	{
		Mask *mask = lfirst(cell);
		Member *now = members_find(routing, present, mask->member);

		if (mask->state != MASK_MASKED || now == NULL)
			continue;
		beginning = lappend(beginning, mask);
		counts = lappend(counts, psprintf(INT64_FORMAT, now->rows));
		checksums = lappend(checksums, psprintf(INT64_FORMAT, now->checksum));
	}
	catalog_query(
		"UPDATE _retention.mask m"
		" SET state = 'purging', row_count = n.row_count, checksum = n.checksum"
		" FROM unnest($1::bigint[], $2::bigint[], $3::bigint[]) n (id, row_count, checksum)"
		" WHERE m.id = n.id",
		"TTT", ids_of(beginning), counts, checksums);
}

static void
delete_masks(const List *masks)
{
	catalog_query("DELETE FROM _retention.mask WHERE id = ANY ($1::bigint[])", "T", ids_of(masks));
}

static ErrorData *
busy(void)
{
	return deadline_error("another session is changing the table's masks, routes or query nodes",
						  "Try again when it has finished.");
}

/*
 * Take the table's lock on masks, until masks_unlock().  This commits first, so that it holds no
 * snapshot while it waits.  Returns an error if the deadline passes.
 */
ErrorData *
masks_lock(const Sender *sender)
{
	stage_commit();
	return stage_lock(LOCK_MASKS, sender->relid, &sender->deadline) ? NULL : busy();
}

void
masks_unlock(const Sender *sender)
{
	stage_unlock(LOCK_MASKS, sender->relid);
}

/*
 * Take the locks on the table's masks and routes, for a caller that cannot commit.  It waits only
 * briefly, because the locks' holder may in turn be waiting for the caller's snapshot to go away.
 */
void
masks_lock_until_commit(Oid relid)
{
	Deadline deadline = deadline_in(FUNCTION_LOCK_WAIT_MS);

	if (!stage_lock_until_commit(LOCK_MASKS, relid, &deadline) ||
		!stage_lock_until_commit(LOCK_SOURCE, relid, &deadline))
		ReThrowError(busy());
}

/*
 * Take the locks for adding a query node or an overlap view.  That may happen during a pass if the
 * column is routed already, since the new node is sent the pass's masks.  For a new column it is
 * refused: the pass has no masks on that column, and would delete rows that the new node's readers
 * are using.
 */
void
masks_admit_node(const Routing *routing)
{
	ListCell *cell;

	masks_lock_until_commit(routing->relid);
	if (nodes_of(routing->relid, routing->column->name) != NIL)
		return;
	foreach(cell, policy_names_of_table(routing->relid))
	{
		Policy *policy = policy_find(lfirst(cell));

		if (policy != NULL && policy_has(policy, OPT_MASK_FIRST) &&
			!lock_table_for_pass(routing->relid, false, NULL))
			ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
					errmsg("cannot start to route table %s by \"%s\" while a pass is working on it",
						   sql_relation(routing->relid), routing->column->name),
					errhint("Try again when the pass has finished."));
	}
}

static void
enter_as_owner(const Masker *masker, RoleSwitch *sw)
{
	relation_lock(masker->routing->relid, AccessShareLock);
	routing_enter(sw, relation_owner(masker->routing->relid));
}

/*
 * Record new masks.  A mask by hand notes its member's row count now; a pass's mask gets that
 * later, in masks_begin_purge().
 */
static void
insert_masks(const Masker *masker, const List *members)
{
	const Routing *routing = masker->routing;
	List *present = masker->policy == NULL ? members_count(routing, members) : NIL;
	List *counts = NIL;
	ListCell *cell;

	foreach(cell, members)
	{
		Member *found = members_find(routing, present, lfirst(cell));

		counts = lappend(counts, psprintf(INT64_FORMAT, found != NULL ? found->rows : 0));
	}
	catalog_query(
		"INSERT INTO _retention.mask"
		" (relation, member_column, member, row_count, policy, state, masked_at)"
		" SELECT $1, $2, unnest($3), unnest($4)::bigint, $5, 'masking', clock_timestamp()",
		"otTTt", routing->relid, routing->column->name, members_texts(members), counts,
		masker->policy);
}

/* The masker's masks on the members of the change. */
static List *
own_masks(const Change *change)
{
	const Routing *routing = change->masker->routing;

	return masks_among(routing, masks_held_by(masks_of(routing), change->masker->policy),
					   change->members);
}

/* The stage before the nodes are asked: store the masks as "masking", and make the request. */
static void
record_placing(void *arg)
{
	Change *change = arg;
	const Routing *routing = change->masker->routing;
	List *leaving = NIL;
	RoleSwitch sw;
	List *own;
	ListCell *cell;

	enter_as_owner(change->masker, &sw);
	own = own_masks(change);
	foreach(cell, own)
	{
		if (((Mask *) lfirst(cell))->state > MASK_PURGING)
			leaving = lappend(leaving, lfirst(cell));
	}
	delete_masks(leaving);
	insert_masks(change->masker, members_except(routing, change->members,
												masks_members(routing, masks_in_force(own))));
	change->fresh = members_except(routing, change->members, masks_members(routing, own));
	foreach(cell, own_masks(change))
	{
		if (((Mask *) lfirst(cell))->state == MASK_MASKING)
			change->masks = lappend(change->masks, lfirst(cell));
	}
	change->nodes = nodes_of(routing->relid, routing->column->name);
	change->request = request_create(change->kind, change->members);
	role_leave(&sw);
}

/*
 * The stage after the nodes have answered.  If all agreed, the masks are in force.  If the request
 * took effect at none, the new masks can be forgotten.
 */
static void
record_placed(void *arg)
{
	Change *change = arg;

	if (answers_failures(change->answers) == NULL)
		set_state(change->masks, MASK_MASKED);
	else if (answers_reached(change->answers) == NIL)
		delete_masks(masks_among(change->masker->routing, change->masks, change->fresh));
}

/* Mask the members at every node of the column.  What succeeds at some nodes is not undone. */
ErrorData *
masks_place(const Masker *masker, List *members, RequestKind kind, List **answers)
{
	Change change = {.masker = masker, .kind = kind, .members = members};
	ErrorData *error =
		stage_try(&masker->sender.deadline, "reading the table to mask", record_placing, &change);

	if (error != NULL)
		return error;
	*answers = change.answers = deliver(&masker->sender, change.nodes, change.request);
	return stage_try(NULL, NULL, record_placed, &change);
}

/*
 * The stage before the nodes are asked to remove masks.  If a member is also masked by another
 * policy or by hand, our mask is simply deleted, and the nodes are not told.
 */
static void
record_withdrawing(void *arg)
{
	Change *change = arg;
	const Routing *routing = change->masker->routing;
	List *members = masks_members(routing, change->masks);
	RoleSwitch sw;
	List *needed;

	routing_enter(&sw, relation_owner(routing->relid));
	set_state(change->masks, change->kind == REQUEST_CLEAR ? MASK_CLEARING : MASK_LIFTING);
	needed = masks_members(routing, masks_in_force(masks_of(routing)));
	delete_masks(masks_among(routing, change->masks, needed));
	members = members_sort(routing, list_concat(members, change->members));
	change->request = request_create(change->kind, members_except(routing, members, needed));
	role_leave(&sw);
}

static void
record_withdrawn(void *arg)
{
	delete_masks(((Change *) arg)->masks);
}

/*
 * Remove masks, here and at the nodes.  If a node fails, the masks stay on record as "lifting" or
 * "clearing", for a later attempt.
 */
ErrorData *
masks_withdraw(const Masker *masker, const Withdrawal *withdrawal, List **answers)
{
	Change change = {.masker = masker,
					 .kind = withdrawal->kind,
					 .members = withdrawal->strays,
					 .masks = withdrawal->masks};
	ErrorData *error = stage_try(NULL, NULL, record_withdrawing, &change);

	if (error != NULL)
		return error;
	*answers = deliver(&masker->sender, withdrawal->nodes, change.request);
	return answers_failures(*answers) == NULL ? stage_try(NULL, NULL, record_withdrawn, &change)
											  : NULL;
}
