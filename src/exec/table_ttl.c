/*
 * The pass of a table TTL: list the tables, then drop one due table in each step.
 *
 * Each table is first judged under an ACCESS SHARE lock, so that a table which stays never blocks
 * the application.  If it may go, it is judged again and counted under a SHARE lock, which blocks
 * only writers.  Only the drop itself blocks readers, and it gives up if it would have to wait long
 * for them.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "base/attempt.h"
#include "base/period.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "exec/hold_guard.h"
#include "exec/partman.h"
#include "exec/refusal.h"
#include "exec/table_ttl.h"
#include "metadata/clock.h"
#include "metadata/hold.h"
#include "metadata/private.h"
#include "plan/ttl.h"

typedef struct Queue
{
	List *tables;
	int next;
	Oid locked_parent; /* its leaves are not tried again in this pass */
} Queue;

typedef struct Drop
{
	Work *work;
	TtlTable *table;
	Oid parent;
	char *name;
	Oid waiting_for;
	bool done;
} Drop;

static void
record_dropped(const Work *work, const TtlTable *table, const char *name)
{
	ledger_record(work->ledger, &(LedgerEntry){.path = PATH_TABLE,
											   .table = graph_root(work->rule->graph),
											   .relation = name,
											   .rows = table->rows,
											   .reason = table->reason,
											   .completes = true});
}

/*
 * Count the rows of a table that was due but stays, and note why.  An empty table adds to no count,
 * and so shows only in the note.
 */
static void
record_skipped(const Work *work, const TtlTable *table, const char *name)
{
	if (!reason_is_skip(table->reason))
		return;
	ledger_skip(work->ledger, work->rule, table->reason, &(Tally){.rows = table->rows});
	work->ledger->more |= table->reason == REASON_LOCKED;
	ledger_note(work->ledger, psprintf("%s is not dropped, because %s", name, table->obstacle));
	ledger_overdue_since(work->ledger, table->expires_at);
}

/*
 * The next table that is due, or NULL.  The tables that are passed over stay, and so do their
 * parents.
 */
static TtlTable *
next_due(const Work *work, Queue *queue)
{
	for (; queue->next < list_length(queue->tables); queue->next++)
	{
		TtlTable *table = list_nth(queue->tables, queue->next);

		if (table->parent != NULL && table->parent->relid == queue->locked_parent)
			ttl_keep(table, REASON_LOCKED);
		else if (!ttl_is_due(table, work->ledger->record->as_of))
			ttl_keep(table, REASON_NOT_EXPIRED);
		else
			return table;
	}
	return NULL;
}

/* Like next_due(), but NULL once row_limit is reached. */
static TtlTable *
next_allowed(Work *work, Queue *queue)
{
	TtlTable *table = next_due(work, queue);

	if (table == NULL || ledger_rows_allowed(work->ledger) > 0)
		return table;
	ledger_reach_limit(work->ledger);
	ledger_overdue_since(work->ledger, table->expires_at);
	return NULL;
}

static void
predict(Work *work)
{
	Queue queue = {.tables = ttl_tables(work->rule->policy)};
	List *holds = holds_in_force();

	for (TtlTable *table; (table = next_allowed(work, &queue)) != NULL; queue.next++)
	{
		ttl_foresee(work->rule, holds, table);
		if (reason_is_due(table->reason))
			record_dropped(work, table, sql_relation(table->relid));
		else if (table->reason != REASON_CHANGED)
			record_skipped(work, table, sql_relation(table->relid));
	}
}

static void
lock_table(Drop *drop, Oid relid, LOCKMODE mode)
{
	drop->waiting_for = relid;
	if (OidIsValid(relid))
		LockRelationOid(relid, mode);
	drop->waiting_for = InvalidOid;
}

/*
 * Does the table still have partitions?  DROP TABLE would drop them too, even one that is being
 * detached.
 */
static bool
has_partitions(const TtlTable *table)
{
	return table->partitioned &&
		   find_inheritance_children_extended(table->relid, false, NoLock, NULL, NULL) != NIL;
}

/*
 * Does the table still have the parent, the bound and the start time that it had when it was
 * listed?
 */
static bool
is_unchanged(const Policy *policy, const TtlTable *table)
{
	List *ancestors = relation_ancestors(table->relid);

	if (get_rel_relkind(table->relid) == '\0' ||
		strcmp(sql_or_else(leaf_bound(table->relid), ""), sql_or_else(table->bound, "")) != 0)
		return false;
	if (table->parent != NULL && (!relation_is_attached(table->relid, policy->relid) ||
								  linitial_oid(ancestors) != table->parent->relid))
		return false;
	return clock_started_at(clocks_load(policy->name, table->relid), table->relid) == table->clock;
}

/* Lock the table, and judge it on what has been committed by then.  True if it may go. */
static bool
judge_under(Drop *drop, LOCKMODE mode)
{
	const Rule *rule = drop->work->rule;
	TtlTable *table = drop->table;

	lock_table(drop, table->relid, mode);
	if (!is_unchanged(rule->policy, table) || has_partitions(table))
	{
		ttl_keep(table, REASON_CHANGED);
		return false;
	}
	drop->name = sql_relation(table->relid);
	PushActiveSnapshot(GetTransactionSnapshot());
	ttl_judge(rule, holds_in_force(), table);
	if (mode == ShareLock || !reason_is_due(table->reason))
		ttl_count(table);
	PopActiveSnapshot();
	return reason_is_due(table->reason);
}

static void
drop_table(void *arg)
{
	Drop *drop = arg;
	const TtlTable *table = drop->table;

	lock_table(drop, drop->parent, AccessShareLock);
	if (!judge_under(drop, AccessShareLock) || !judge_under(drop, ShareLock))
		return;
	record_dropped(drop->work, table, drop->name);
	partman_forget(table->relid);
	lock_table(drop, drop->parent, AccessExclusiveLock);
	lock_table(drop, table->relid, AccessExclusiveLock);
	hold_guard_allow_drop(table->relid);
	statement_utility(psprintf(
		"DROP %sTABLE %s", get_rel_relkind(table->relid) == RELKIND_FOREIGN_TABLE ? "FOREIGN " : "",
		drop->name));
	drop->done = true;
}

/*
 * Handle an error from drop_table().  For a lock, a dependent object or an event trigger, the table
 * stays until a later pass.  Any other error fails the pass.
 */
static void
excuse(Drop *drop, ErrorData *error)
{
	TtlTable *table = drop->table;

	if (error_is_lock_conflict(error))
	{
		table->obstacle = drop->waiting_for == table->relid ? "it is locked"
						  : OidIsValid(drop->waiting_for)	? "its parent is locked"
														  : "a table that the drop needs is locked";
		ttl_keep(table, REASON_LOCKED);
	}
	else if (error->sqlerrcode == ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST)
	{
		table->obstacle = sql_or_else(error->detail, error->message);
		ttl_keep(table, REASON_REFERENCED);
	}
	else if (error_is_held_row(error))
	{
		table->obstacle = error->message;
		ttl_keep(table, REASON_HOLD);
	}
	else if ((table->obstacle = refusal_of_drop(drop->work, error)) != NULL)
		ttl_keep(table, REASON_REFUSED);
	else
		ReThrowError(error);
}

static void
try_drop(Work *work, Queue *queue, TtlTable *table)
{
	Drop drop = {.work = work,
				 .table = table,
				 .parent = table->parent != NULL ? table->parent->relid : InvalidOid};
	ErrorData *error;

	if (get_rel_relkind(table->relid) == '\0')
		return;
	drop.name = sql_relation(table->relid);
	error = ledger_attempt(work->ledger, drop_table, &drop, &drop.done);
	if (error != NULL)
		excuse(&drop, error);
	if (error != NULL && drop.waiting_for == drop.parent)
		queue->locked_parent = drop.parent;
	record_skipped(work, table, drop.name);
}

static Queue *
make_queue(Work *work)
{
	const Policy *policy = work->rule->policy;
	MemoryContext step = MemoryContextSwitchTo(work->context);
	Queue *queue = palloc0(sizeof(Queue));

	queue->tables = ttl_tables(policy);
	if (ttl_start_clocks(policy, queue->tables))
		queue->tables = ttl_tables(policy);
	MemoryContextSwitchTo(step);
	ledger_note_method(work->ledger, "table");
	work->ledger->record->cutoff = period_before(work->ledger->record->as_of, policy->ttl);
	return queue;
}

/*
 * List the tables in the first step, and try to drop one in each later step.  The policy's own
 * table comes last, because dropping it also removes the policy.
 */
static bool
step(Work *work)
{
	Queue *queue = work->engine.state;

	if (queue == NULL)
		queue = work->engine.state = make_queue(work);
	else if (work->engine.next_writes)
	{
		try_drop(work, queue, list_nth(queue->tables, queue->next));
		queue->next++;
	}
	work->engine.next_writes = next_allowed(work, queue) != NULL;
	if (!work->engine.next_writes)
		refusal_check_pass(work);
	work->ledger->record->phase = "dropping tables";
	return work->engine.next_writes;
}

static void
abandon(Work *work)
{
	const TtlTable *table = work->engine.state != NULL ? next_due(work, work->engine.state) : NULL;

	if (table != NULL)
		ledger_overdue_since(work->ledger, table->expires_at);
}

const Engine ttl_engine = {step, abandon, predict};
