/*
 * A pass with mask_first: mask the members, wait for the query nodes, delete, and clear the masks.
 *
 * The first plan is used only to choose the members to mask.  The table can change while the pass
 * waits for the nodes, so it then plans again, and deletes only the members that are masked and
 * still completely due.
 *
 * However the pass ends, it then "settles" the masks of all policies on the table, by looking at
 * each member's rows.  If none is left, it clears the mask.  If all are left, it lifts the mask.
 * Otherwise the mask stays.  Masks that a crash or a removed policy left behind are settled in the
 * same way, so recovery needs no code of its own.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "base/relation.h"
#include "base/settings.h"
#include "base/sqltext.h"
#include "exec/plan_ledger.h"
#include "exec/row_engine.h"
#include "metadata/private.h"
#include "overlap/mask.h"
#include "overlap/mask_plan.h"
#include "overlap/masking.h"

#define RETRIES 3
#define UNDO_WAIT_MS 5000 /* after a node has failed, and may hang again */

struct Masking
{
	Work *work;
	RuleTerms *terms;
	Oid relid;
	MemoryContext step_context;
	bool on;
	bool placed;
	List *columns;	 /* of Routed; once surveyed, "allowed" is what the pass masks */
	List *key_names; /* of the policy's key columns */

	/* If a node failed: for which column, and whether only "reached" can have its masks. */
	const char *failed_column;
	bool all_fresh;
	List *reached;
};

/* What the nodes have said to a column's masks. */
typedef struct Placement
{
	Masking *masking;
	Routed *column;
	List *answers;
} Placement;

/* One column's masks, sorted by what is to become of them. */
typedef struct Settlement
{
	Masking *masking;
	const char *column;
	Masker masker;
	Withdrawal clear;
	Withdrawal lift;
} Settlement;

static List *
policy_masks(const Masking *masking, const Routing *routing)
{
	return masks_held_by(masks_of(routing), masking->work->ledger->record->policy);
}

static void
begin_purge(const Masking *masking, const Routed *column)
{
	RoleSwitch role;

	routing_enter(&role, GetUserId());
	masks_begin_purge(
		column->routing,
		masks_among(column->routing, policy_masks(masking, column->routing), column->going));
	role_leave(&role);
}

/*
 * The RuleTerms.narrow callback.  Every plan of the policy, even a preview's, comes through here.
 */
static bool
narrow(PassPlan *plan, void *arg)
{
	Masking *masking = arg;
	ListCell *cell;

	if (!masking->placed)
		masking->columns = mask_plan_routings(masking->work->rule);
	if (plan->units->count == 0)
		return false;
	if (mask_plan_narrow(masking->work, plan, masking->columns))
		return true;
	foreach(cell, masking->placed ? masking->columns : NIL)
		begin_purge(masking, lfirst(cell));
	return false;
}

/* Call this before the first step of every pass.  "terms" are those that it binds its rule with. */
Masking *
masking_open(Work *work, const Policy *policy, RuleTerms *terms, MemoryContext step_context)
{
	Masking *masking = MemoryContextAlloc(work->context, sizeof(Masking));

	*masking = (Masking){.work = work,
						 .terms = terms,
						 .relid = policy->relid,
						 .step_context = step_context,
						 .on = policy_has(policy, OPT_MASK_FIRST)};
	if (masking->on)
	{
		terms->narrow = narrow;
		terms->narrow_arg = masking;
	}
	return masking;
}

/* Did the policy have mask_first when the pass began? */
bool
masking_is_on(const Masking *masking)
{
	return masking->on;
}

/* Must the next step be masking_survey(), followed by masking_place()? */
bool
masking_is_pending(const Masking *masking)
{
	return masking->on && !masking->placed;
}

static Routed *
copy_restricted(const Routed *column)
{
	Routed *copy = palloc0(sizeof(Routed));

	copy->routing = routing_by_name(column->routing->relid, column->routing->column->name);
	copy->allowed = members_of_texts(copy->routing, members_texts(column->going));
	copy->restricted = true;
	return copy;
}

/*
 * After the plan is made, a partition can gain a row of a member that is not masked.  Give the
 * batches a condition that keeps such a partition.  Call this inside routing_enter(), in the pass's
 * memory context.
 */
static void
keep_unmasked_rows(Masking *masking)
{
	char *masked = NULL;
	ListCell *cell;

	foreach(cell, masking->columns)
	{
		Routed *column = lfirst(cell);

		if (!strings_contain(masking->key_names, column->routing->column->name))
			masked = sql_and(masked, routing_among(column->routing, "t", column->allowed));
	}
	masking->terms->unmasked = masked != NULL ? psprintf("((%s) IS NOT TRUE)", masked) : NULL;
}

/*
 * Make the first plan, to find the members to mask.  Returns false if that has stopped the pass.
 * Otherwise the caller must bind its rule again.
 */
bool
masking_survey(Masking *masking)
{
	Work *work = masking->work;
	StoreMark stores = store_mark();
	PassPlan *plan = row_engine_plan(work->rule, PLAN_TO_PREDICT, false);
	MemoryContext step;
	List *columns = NIL;
	RoleSwitch role;
	ListCell *cell;

	if (plan->stopped != NULL)
		plan_ledger_stop(work, plan);
	work->ledger->record->phase = "masking";
	work->ledger->record->rows_estimated = plan_due(plan).rows;
	store_close_since(stores);

	routing_enter(&role, GetUserId());
	step = MemoryContextSwitchTo(work->context);
	foreach(cell, masking->columns)
		columns = lappend(columns, copy_restricted(lfirst(cell)));
	masking->columns = columns;
	foreach(cell, work->rule->keys)
		masking->key_names = lappend(masking->key_names, pstrdup(((Column *) lfirst(cell))->name));
	keep_unmasked_rows(masking);

	MemoryContextSwitchTo(step);
	role_leave(&role);
	return !work->ledger->stopped;
}

static Masker
masker_of(const Masking *masking, Routing *routing, const Deadline *deadline)
{
	Sender sender = {masking->relid, relation_owner(masking->relid), RETRIES, *deadline};

	return (Masker){sender, routing, masking->work->ledger->record->policy};
}

static ErrorData *
nodes_failed(const List *answers, const char *what, const char *hint)
{
	char *failures = answers_failures(answers);

	if (failures == NULL)
		return NULL;
	return stage_error(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
					   psprintf("could not %s at %s", what, failures), hint);
}

/* Do not mask the members that some node has no later copy of. */
static void
leave_out_uncopied(void *arg)
{
	Placement *placement = arg;
	Routed *column = placement->column;
	MemoryContext caller = MemoryContextSwitchTo(placement->masking->work->context);
	RoleSwitch role;
	ListCell *cell;

	routing_enter(&role, relation_owner(column->routing->relid));
	foreach(cell, placement->answers)
	{
		const char *array = ((Answer *) lfirst(cell))->uncopied;

		if (array != NULL)
			column->uncopied = list_concat(
				column->uncopied,
				members_of_rows(column->routing,
								catalog_query("SELECT unnest($1::text[])", "t", array), 0));
	}
	column->uncopied = members_sort(column->routing, column->uncopied);
	column->allowed = members_except(column->routing, column->allowed, column->uncopied);
	keep_unmasked_rows(placement->masking);
	role_leave(&role);
	MemoryContextSwitchTo(caller);
}

/* Did at least one node refuse, and was a missing later copy the reason for every refusal? */
static bool
only_copies_lack(const List *answers)
{
	bool refused = false;
	ListCell *cell;

	foreach(cell, answers)
	{
		const Answer *answer = lfirst(cell);

		if (answer->failure != NULL && answer->uncopied == NULL)
			return false;
		refused |= answer->failure != NULL;
	}
	return refused;
}

/*
 * Mask the column's members.  Where a node has no later copy of some, leave those out and ask
 * again.  Masks that other nodes had accepted for them are lifted at the end of the pass.
 */
static ErrorData *
hand_over(Masking *masking, const Masker *masker, Routed *column, List **answers)
{
	for (;;)
	{
		int asked = list_length(column->allowed);
		ErrorData *error = masks_place(masker, column->allowed, REQUEST_HAND_OVER, answers);

		if (error != NULL || !only_copies_lack(*answers))
			return error;
		masking->all_fresh &= answers_reached(*answers) == NIL;
		error = stage_try(NULL, NULL, leave_out_uncopied, &(Placement){masking, column, *answers});
		if (column->allowed == NIL)
			*answers = NIL;
		if (error != NULL || column->allowed == NIL || list_length(column->allowed) == asked)
			return error;
	}
}

static ErrorData *
place_column(Masking *masking, Routed *column, const Deadline *deadline)
{
	Masker masker = masker_of(masking, column->routing, deadline);
	const char *name = column->routing->column->name;
	List *answers = NIL;
	ErrorData *error = masks_lock(&masker.sender);

	if (error != NULL)
		return error;
	masking->all_fresh = !strings_contain(masks_columns(masking->relid, NULL), name);
	error = hand_over(masking, &masker, column, &answers);
	masks_unlock(&masker.sender);
	if (error != NULL || answers_failures(answers) == NULL)
		return error;
	masking->failed_column = name;
	masking->reached = answers_reached(answers);
	return nodes_failed(
		answers, psprintf("mask %s", members_phrase(column->allowed)),
		"Nothing was deleted.  If the node is gone for good, call retention_remove_query_node().");
}

/* Mask the members of every routing column, within one retention.mask_wait for them all. */
ErrorData *
masking_place(Masking *masking)
{
	MemoryContext caller = MemoryContextSwitchTo(masking->step_context);
	Deadline deadline = deadline_in(setting_mask_wait);
	ErrorData *error = NULL;
	ListCell *cell;

	foreach(cell, masking->columns)
	{
		if (error == NULL && ((Routed *) lfirst(cell))->allowed != NIL)
			error = place_column(masking, lfirst(cell), &deadline);
	}
	masking->placed = error == NULL;
	MemoryContextSwitchTo(caller);
	return error;
}

/* Decide which of the column's masks to clear and which to lift; see the top of this file. */
static void
sort_masks(void *arg)
{
	Settlement *settlement = arg;
	Masking *masking = settlement->masking;
	int level = settings_push();
	Routing *routing;
	RoleSwitch role;
	List *masks;
	List *present;
	List *partial;
	ListCell *cell;

	settings_set_lock_timeout(setting_lock_timeout);
	relation_lock(masking->relid, AccessShareLock);
	routing_enter(&role, relation_owner(masking->relid));
	routing = settlement->masker.routing = routing_by_name(masking->relid, settlement->column);
	masks = masks_of(routing);
	masks = masking->on ? list_difference_ptr(masks, masks_held_by(masks, NULL))
						: masks_held_by(masks, masking->work->ledger->record->policy);
	present = members_weigh(routing, masks_members(routing, masks));
	partial = masks_members(routing, masks_partly_purged(routing, masks, present));
	foreach(cell, masks)
	{
		Mask *mask = lfirst(cell);

		if (mask->state == MASK_CLEARING || members_find(routing, present, mask->member) == NULL)
			settlement->clear.masks = lappend(settlement->clear.masks, mask);
		else if (members_find(routing, partial, mask->member) == NULL)
			settlement->lift.masks = lappend(settlement->lift.masks, mask);
	}
	if (partial != NIL)
		ledger_note(masking->work->ledger, psprintf("partly purged %s of \"%s\" must stay masked",
													members_phrase(partial), settlement->column));
	settlement->clear.nodes = settlement->lift.nodes = nodes_of(masking->relid, settlement->column);
	role_leave(&role);
	settings_pop(level);
}

static ErrorData *
withdraw(const Masker *masker, const Withdrawal *withdrawal, const char *what)
{
	List *answers = NIL;
	ErrorData *error =
		withdrawal->masks != NIL ? masks_withdraw(masker, withdrawal, &answers) : NULL;

	return error != NULL ? error : nodes_failed(answers, what, "The next pass tries again.");
}

static ErrorData *
first_of(ErrorData *earlier, ErrorData *later)
{
	return earlier != NULL ? earlier : later;
}

static ErrorData *
settle_column(Masking *masking, const char *column, const Deadline *deadline)
{
	Settlement settlement = {masking,
							 column,
							 masker_of(masking, NULL, deadline),
							 {.kind = REQUEST_CLEAR},
							 {.kind = REQUEST_LIFT}};
	ErrorData *error = masks_lock(&settlement.masker.sender);

	if (error != NULL)
		return error;
	error = stage_try(NULL, NULL, sort_masks, &settlement);
	if (masking->on && masking->failed_column != NULL && masking->all_fresh &&
		strcmp(masking->failed_column, column) == 0)
		settlement.clear.nodes = settlement.lift.nodes = masking->reached;
	if (error == NULL)
	{
		error = withdraw(&settlement.masker, &settlement.lift, "lift masks");
		error = first_of(error, withdraw(&settlement.masker, &settlement.clear, "clear masks"));
	}
	masks_unlock(&settlement.masker.sender);
	return error;
}

/*
 * Clear or lift the masks that are no longer needed.  Every batched pass must end with this,
 * because a policy can still have masks after mask_first is turned off.  "error" is the pass's
 * error so far, or NULL; the first error is returned.
 */
ErrorData *
masking_settle(Masking *masking, ErrorData *error)
{
	MemoryContext caller = MemoryContextSwitchTo(masking->step_context);
	bool node_failed = masking->on && masking->failed_column != NULL;
	ListCell *cell;

	foreach(cell, masks_columns(masking->relid,
								masking->on ? NULL : masking->work->ledger->record->policy))
	{
		Deadline deadline =
			deadline_in(node_failed ? Min(setting_mask_wait, UNDO_WAIT_MS) : setting_mask_wait);
		ErrorData *failure = settle_column(masking, lfirst(cell), &deadline);

		if (failure != NULL && error_is_lock_conflict(failure))
		{
			ledger_give_way(masking->work->ledger,
							"a lock has left masks for the next pass to settle");
		}
		else
			error = first_of(error, failure);
	}
	MemoryContextSwitchTo(caller);
	return error;
}
