/*
 * An erasure, run as one step of a pass in the caller's transaction.
 *
 * It waits for the passes on its tables to give way, and keeps new ones out until it commits.  Like
 * a batch, it releases its row locks before it waits for a locked row, so that it cannot cause a
 * deadlock.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "metadata/locks.h"
#include "pass/constraints.h"
#include "erase/erasure.h"

/*
 * After this many lock conflicts, keep the row locks while waiting.  Otherwise rows that are always
 * busy could hold the erasure up for ever.
 */
#define POLITE_TRIES 20

typedef struct Try
{
	Erasure *erasure;
	LockWaitPolicy wait;
	bool locked;
	RowId missed; /* unless it is "locked" */
} Try;

static void
find_anew(Erasure *erasure)
{
	PopActiveSnapshot();
	PushActiveSnapshot(GetTransactionSnapshot());
	reach_find(erasure);
}

static bool
lock_found(Try *try)
{
	RowSet rows = {0};
	RowSet missed;
	HASH_SEQ_STATUS scan;
	const Found *row;

	hash_seq_init(&scan, try->erasure->found);
	while ((row = hash_seq_search(&scan)) != NULL)
	{
		if (row->key.use == ROW_DELETED || row->key.use == ROW_UPDATED)
			row_set_add(&rows, &(RowId){row->key.heap, row->version, row->key.tid, 0}, 0);
	}
	missed = row_set_lock(&rows, LockTupleExclusive, try->wait);
	if (missed.count > 0)
		try->missed = missed.rows[0];
	return missed.count == 0;
}

/*
 * Find the person's rows and lock them, until a fresh snapshot finds no more.  No foreign key lets
 * a new row reference a locked one, so the set is then complete.  False if a row is locked by
 * another transaction.
 */
static bool
find_and_lock(Try *try)
{
	long known;
	long found = -1;

	do
	{
		known = found;
		find_anew(try->erasure);
		if (!lock_found(try))
			return false;
		found = hash_get_num_entries(try->erasure->found);
	} while (found != known);
	return true;
}

static void
erase_found(Erasure *erasure)
{
	List *identifiers = identifiers_find(erasure);
	ListCell *cell;

	receipt_count_found(erasure);
	undo_store_erase(erasure);
	remove_rows(erasure);
	statement_push_snapshot();
	foreach(cell, identifiers)
		stored_keys_erase(lfirst(cell));
	PopActiveSnapshot();
	receipt_audit(erasure, stored_texts_erase(identifiers, erasure->request->request));
}

static void
try_erasing(void *arg)
{
	Try *try = arg;
	Erasure *erasure = try->erasure;

	PushActiveSnapshot(GetTransactionSnapshot());
	try->locked = find_and_lock(try);
	if (try->locked)
		erase_found(erasure);
	for (int i = 0; i < list_length(erasure->places); i++)
	{
		Place *place = list_nth(erasure->places, i);

		store_close(place->rows);
		place->rows = NULL;
	}
	PopActiveSnapshot();
}

static void
wait_for_row(void *row)
{
	(void) row_set_lock(&(RowSet){row, 1, 1}, LockTupleExclusive, LockWaitBlock);
}

static void
erase_when_unlocked(Erasure *erasure)
{
	for (int tries = 0;; tries++)
	{
		Try try = {.erasure = erasure, .wait = tries < POLITE_TRIES ? LockWaitSkip : LockWaitBlock};
		ErrorData *error = ledger_attempt(erasure->work->ledger, try_erasing, &try, &try.locked);

		if (error == NULL && try.locked)
			return;
		if (error == NULL)
			error = rehearse(wait_for_row, &try.missed);
		if (error != NULL)
			ReThrowError(error);
	}
}

/*
 * Make the deferrable constraints of the move_to tables immediate, as those of the graph's tables
 * already are.  Returns them, for constraints_defer().
 */
static List *
hasten_targets(const Erasure *erasure)
{
	List *targets = NIL;
	ListCell *cell;

	foreach(cell, erasure->places)
	{
		if (((Place *) lfirst(cell))->kind == PLACE_MOVED)
			targets = lappend_oid(targets, ((Place *) lfirst(cell))->relid);
	}
	return targets != NIL ? constraints_hasten(targets) : NIL;
}

static void
step(Work *work, void *arg)
{
	Erasure *erasure = arg;
	List *deferred;

	*erasure = (Erasure){.request = erasure->request,
						 .work = work,
						 .rule = work->rule,
						 .search = AllocSetContextCreate(CurrentMemoryContext, "retention erasure",
														 ALLOCSET_DEFAULT_SIZES)};
	erasure_bind(erasure);
	erasure->own_keys = identifiers_own_keys(erasure);
	places_open(erasure);
	if (erasure->request->dry_run)
	{
		reach_find(erasure);
		receipt_count_found(erasure);
		undo_store_erase(erasure);
		return;
	}
	deferred = hasten_targets(erasure);
	erase_when_unlocked(erasure);
	constraints_defer(deferred);
}

static void
check_policy(const Policy *policy)
{
	if (heaps_foreign(relation_heaps(policy->relid)) != NIL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot erase from %s, since it has rows in a foreign table",
					   sql_relation(policy->relid)),
				errdetail("Another server's rows cannot go in one step with those here."),
				errhint("Call retention_erase() on each server that has the rows."));
	if (policy_has(policy, OPT_MASK_FIRST))
		ereport(
			WARNING,
			errmsg(
				"policy \"%s\" has mask_first, and an erasure does not reach the other copies of %s",
				policy->name, sql_relation(policy->relid)),
			errhint("Call retention_erase() for each source of the overlap view."));
}

/*
 * Wait for other erasures and for running passes.  Call this before locking any table, since a pass
 * that we wait for might need that lock.
 */
static void
wait_for_passes(const Policy *policy)
{
	ListCell *cell;

	lock_erasures(policy->relid);
	lock_wait_for_passes(policy->relid);
	foreach(cell, related_load(policy->name))
		lock_wait_for_passes(((Related *) lfirst(cell))->relid);
}

static void
run(Pass *pass, Erasure *erasure)
{
	ErrorData *error;

	do
	{
		pass->work.engine.next_writes = !pass->read_only;
		error = pass_step(pass, step, erasure);
	} while (error != NULL && pass_excuse_holds(pass));
	if (error != NULL)
		ReThrowError(error);
	if (pass->halted != PASS_RUNNING)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("policy \"%s\" was changed as the erasure began",
					   pass->work.ledger->record->policy),
				errhint("Call retention_erase() again."));
	constraints_restore(pass);
}

/* Erase one person, and return a list of ReceiptLine.  The caller has checked the user's rights. */
List *
pass_erase(const Policy *policy, const EraseRequest *request)
{
	PassRequest now = PASS_REQUEST_DEFAULTS;
	Erasure erasure = {.request = request};
	StoreMark stores = store_mark();
	TimestampTz as_of;
	Pass *pass;

	check_policy(policy);
	pass = pass_create(policy, &now);
	pass->terms.erases = true;
	pass->read_only = request->dry_run;
	if (!request->dry_run)
	{
		wait_for_passes(policy);
		pass_record_number(pass->work.ledger->record);
	}
	pass->work.ledger->record->action = &erase_action;
	as_of = as_of_exchange(pass->terms.as_of);
	PG_TRY();
	{
		run(pass, &erasure);
	}
	PG_FINALLY();
	{
		(void) as_of_exchange(as_of);
		store_close_since(stores);
	}
	PG_END_TRY();
	return erasure.receipt;
}
