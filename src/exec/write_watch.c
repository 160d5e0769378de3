/*
 * What triggers, rules, functions and the server's foreign keys write during an attempt.
 *
 * Nobody can tell that beforehand, so a hook looks at each statement that the pass has not
 * generated itself, when it ends.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "executor/executor.h"
#include "parser/parsetree.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"

#include "base/statement.h"
#include "exec/write_watch.h"

/* What one subtransaction has deleted.  An EXCEPTION block may yet undo it. */
typedef struct Noted
{
	TransactionId xid;
	Deletion deletion;
} Noted;

typedef struct WriteWatch
{
	MemoryContext context;
	int depth;	   /* of triggers, when the attempt began */
	List *written; /* OIDs */
	List *noted;   /* of Noted */
} WriteWatch;

static WriteWatch *watch = NULL;
static ExecutorEnd_hook_type previous_end_hook = NULL;

/*
 * Is this a table that a hold could be on?  A view, a temporary table, a table of this extension
 * and one that has been dropped are not.
 */
bool
relation_has_users_rows(Oid relid)
{
	char kind = get_rel_relkind(relid);

	return (kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE ||
			kind == RELKIND_FOREIGN_TABLE) &&
		   get_rel_persistence(relid) != RELPERSISTENCE_TEMP &&
		   get_rel_namespace(relid) != get_namespace_oid("_retention", false);
}

static int
trigger_depth(void)
{
	return DatumGetInt32(DirectFunctionCall1(pg_trigger_depth, (Datum) 0));
}

static bool
may_have_changed_rows(const QueryDesc *query)
{
	const PlannedStmt *plan = query->plannedstmt;

	if (plan->hasModifyingCTE)
		return true;
	return IsA(plan->planTree, ModifyTable) && query->estate->es_processed + !plan->canSetTag > 0 &&
		   (query->operation != CMD_INSERT ||
			((ModifyTable *) plan->planTree)->onConflictAction == ONCONFLICT_UPDATE);
}

static bool
may_delete(const ModifyTable *change)
{
#if PG_VERSION_NUM >= 150000
	List *actions = change->operation == CMD_MERGE ? linitial(change->mergeActionLists) : NIL;
	ListCell *cell;

	foreach(cell, actions)
	{
		if (lfirst_node(MergeAction, cell)->commandType == CMD_DELETE)
			return true;
	}
#endif
	return change->operation == CMD_DELETE;
}

/*
 * Is this the query of a foreign key's action?  Inside a trigger, only those leave their AFTER
 * triggers to the outer statement.
 */
static bool
is_keys_query(const QueryDesc *query)
{
	return (query->estate->es_top_eflags & EXEC_FLAG_SKIP_TRIGGERS) != 0 &&
		   trigger_depth() > watch->depth;
}

/* The current subtransaction's entry for the table, which is made if need be. */
static Deletion *
current_deletion(Oid relid)
{
	TransactionId xid = GetCurrentTransactionId();
	Noted *noted;

	for (int i = list_length(watch->noted) - 1; i >= 0; i--)
	{
		noted = list_nth(watch->noted, i);
		if (noted->xid != xid)
			break;
		if (noted->deletion.relid == relid)
			return &noted->deletion;
	}
	noted = palloc(sizeof(Noted));
	*noted = (Noted){xid, {.relid = relid}};
	watch->noted = lappend(watch->noted, noted);
	return &noted->deletion;
}

static void
note_deletion(const QueryDesc *query, const ModifyTable *change)
{
	Deletion *deletion =
		current_deletion(rt_fetch(change->nominalRelation, query->plannedstmt->rtable)->relid);
	bool counted = change->canSetTag && change->operation == CMD_DELETE;
	int64 rows = counted ? (int64) query->estate->es_processed : 0;

	deletion->uncounted |= !counted;
	deletion->rows += rows;
	if (!is_keys_query(query))
		return;
	deletion->by_keys += rows;
	if (trigger_depth() == watch->depth + 1)
		deletion->by_our_keys += rows;
}

static void
note_writes(const QueryDesc *query)
{
	const PlannedStmt *plan = query->plannedstmt;
	ListCell *cell;

	foreach(cell, plan->resultRelations)
		watch->written =
			list_append_unique_oid(watch->written, rt_fetch(lfirst_int(cell), plan->rtable)->relid);
	foreach(cell, lcons(plan->planTree, list_copy(plan->subplans)))
	{
		const ModifyTable *change = lfirst(cell);

		if (change != NULL && IsA(change, ModifyTable) && may_delete(change))
			note_deletion(query, change);
	}
}

static void
end_statement(QueryDesc *query)
{
	if (watch != NULL && !statement_is_generated(query) && may_have_changed_rows(query))
	{
		MemoryContext caller = MemoryContextSwitchTo(watch->context);

		note_writes(query);
		MemoryContextSwitchTo(caller);
	}
	(previous_end_hook != NULL ? previous_end_hook : standard_ExecutorEnd)(query);
}

/* Call it when the library is loaded. */
void
write_watch_install(void)
{
	previous_end_hook = ExecutorEnd_hook;
	ExecutorEnd_hook = end_statement;
}

/*
 * Run "body".  Returns the OIDs of the tables whose rows were updated or deleted, or may have been,
 * by statements that the pass did not generate.
 */
List *
write_watch_run(AttemptBody body, void *arg)
{
	WriteWatch *outer = watch;
	WriteWatch *own = palloc(sizeof(WriteWatch));

	*own = (WriteWatch){.context = CurrentMemoryContext, .depth = trigger_depth()};
	watch = own;
	PG_TRY();
	{
		body(arg);
	}
	PG_FINALLY();
	{
		watch = outer;
	}
	PG_END_TRY();
	return own->written;
}

static List *
add_deletion(List *totals, const Deletion *more)
{
	Deletion *total;
	ListCell *cell;

	foreach(cell, totals)
	{
		total = lfirst(cell);
		if (total->relid != more->relid)
			continue;
		total->rows += more->rows;
		total->by_keys += more->by_keys;
		total->by_our_keys += more->by_our_keys;
		total->uncounted |= more->uncounted;
		return totals;
	}
	total = palloc(sizeof(Deletion));
	*total = *more;
	return lappend(totals, total);
}

/* Of Deletion, one for each table: what the running attempt has deleted so far, and not undone. */
List *
write_watch_deletions(void)
{
	List *totals = NIL;
	ListCell *cell;

	Assert(watch != NULL);
	foreach(cell, watch->noted)
	{
		const Noted *noted = lfirst(cell);

		if (TransactionIdIsCurrentTransactionId(noted->xid))
			totals = add_deletion(totals, &noted->deletion);
	}
	foreach(cell, totals)
	{
		if (!relation_has_users_rows(((Deletion *) lfirst(cell))->relid))
			totals = foreach_delete_current(totals, cell);
	}
	return totals;
}
