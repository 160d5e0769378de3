/*
 * Keeping users' triggers, rules and functions from changing held rows.
 *
 * Nobody can tell beforehand what such code will write.  So a hook notes each table that it updates
 * or deletes from.  If one has a hold, its held rows are read as they were before the batch, and
 * the batch fails unless each is still there.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_class.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/relation.h"
#include "base/role.h"
#include "base/sqltext.h"
#include "exec/hold_guard.h"
#include "exec/row_set.h"
#include "metadata/locks.h"
#include "plan/causes.h"
#include "plan/holds.h"

#define CHECKED_AT_ONCE 10000

/* A statement of users' code that has deleted rows. */
typedef struct Deletion
{
	Oid relid;
	int64 rows;
} Deletion;

struct HoldGuard
{
	MemoryContext context;
	const bool *drops_tables; /* the pass itself does, and has judged them */
	CommandId start;
	List *written;	 /* OIDs */
	List *deletions; /* of Deletion, one for each table */
};

/* The rows of one table that are held, and that some transaction has locked or changed. */
typedef struct HeldRows
{
	Oid relid;
	const char *held;
	const char *held_by;
	Snapshot before;
	Store *rows; /* (tableoid, xmin, ctid, hold) */
} HeldRows;

static HoldGuard *guard = NULL;
static ExecutorEnd_hook_type previous_end_hook = NULL;
static object_access_hook_type previous_access_hook = NULL;

static void
refuse(Oid relid, int64 hold)
{
	ereport(ERROR, errcode(ERRCODE_HELD_ROW),
			errmsg("a trigger or rule would change rows of %s that are under %s",
				   sql_relation(relid), cause_of_hold(hold)),
			err_generic_string(PG_DIAG_CONSTRAINT_NAME, cause_of_hold(hold)));
}

/* Is it that error, or the one that an enforced hold raises first? */
bool
error_is_held_row(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_HELD_ROW ||
		   (error->sqlerrcode == ERRCODE_RESTRICT_VIOLATION && error->table_name == NULL &&
			error->constraint_name != NULL &&
			strncmp(error->constraint_name, "hold ", strlen("hold ")) == 0);
}

/* Not so for a view, a temporary table, or one of this extension. */
static bool
has_users_rows(Oid relid)
{
	char kind = get_rel_relkind(relid);

	return (kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE ||
			kind == RELKIND_FOREIGN_TABLE) &&
		   get_rel_persistence(relid) != RELPERSISTENCE_TEMP &&
		   get_rel_namespace(relid) != get_namespace_oid("_retention", false);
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

static void
note_deletion(Oid relid, int64 rows)
{
	Deletion *deletion;
	ListCell *cell;

	foreach(cell, guard->deletions)
	{
		deletion = lfirst(cell);
		if (deletion->relid != relid)
			continue;
		deletion->rows += rows;
		return;
	}
	deletion = palloc(sizeof(Deletion));
	*deletion = (Deletion){relid, rows};
	guard->deletions = lappend(guard->deletions, deletion);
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

/* The server does not count what a rule, WITH or MERGE deletes, so that may be any number. */
static void
note_deletions(const QueryDesc *query)
{
	const PlannedStmt *plan = query->plannedstmt;
	ListCell *cell;

	foreach(cell, lcons(plan->planTree, list_copy(plan->subplans)))
	{
		const ModifyTable *change = lfirst(cell);

		if (change != NULL && IsA(change, ModifyTable) && may_delete(change))
			note_deletion(rt_fetch(change->nominalRelation, plan->rtable)->relid,
						  change->canSetTag && change->operation == CMD_DELETE
							  ? (int64) query->estate->es_processed
							  : PG_INT32_MAX);
	}
}

/* How many rows of the table users' code may have deleted so far, in the attempt that is running.
 */
int64
hold_guard_deleted(Oid relid)
{
	int64 rows = 0;
	ListCell *cell;

	Assert(guard != NULL);
	foreach(cell, guard->deletions)
	{
		const Deletion *deletion = lfirst(cell);

		rows += relations_share_rows(deletion->relid, relid) ? deletion->rows : 0;
	}
	return rows;
}

/* The OIDs of the tables that users' code has deleted from so far, in the attempt that is running.
 */
List *
hold_guard_deleted_from(void)
{
	List *relids = NIL;
	ListCell *cell;

	Assert(guard != NULL);
	foreach(cell, guard->deletions)
	{
		Oid relid = ((Deletion *) lfirst(cell))->relid;

		if (has_users_rows(relid))
			relids = lappend_oid(relids, relid);
	}
	return relids;
}

static void
note_statement(QueryDesc *query)
{
	ListCell *cell;

	if (guard != NULL && !statement_is_generated(query) && may_have_changed_rows(query))
	{
		MemoryContext caller = MemoryContextSwitchTo(guard->context);

		foreach(cell, query->plannedstmt->resultRelations)
			guard->written = list_append_unique_oid(
				guard->written, rt_fetch(lfirst_int(cell), query->plannedstmt->rtable)->relid);
		note_deletions(query);
		MemoryContextSwitchTo(caller);
	}
	(previous_end_hook != NULL ? previous_end_hook : standard_ExecutorEnd)(query);
}

/* Those that can commit before this transaction does. */
static List *
lock_and_read_holds(Oid relid)
{
	if (!has_users_rows(relid))
		return NIL;
	lock_against_holds(lock_roots(NIL, relid));
	return holds_of(relid);
}

/* After TRUNCATE or DROP the rows cannot be read again, so any hold on the table forbids those. */
static void
note_object(ObjectAccessType access, Oid class, Oid object, int part, void *arg)
{
	if (previous_access_hook != NULL)
		previous_access_hook(access, class, object, part, arg);
	if (guard != NULL && !*guard->drops_tables && class == RelationRelationId &&
		(access == OAT_DROP || access == OAT_TRUNCATE))
	{
		List *holds = lock_and_read_holds(object);

		if (holds != NIL)
			refuse(object, ((Hold *) linitial(holds))->id);
	}
}

/* Call it when the library is loaded. */
void
hold_guard_install(void)
{
	previous_end_hook = ExecutorEnd_hook;
	ExecutorEnd_hook = note_statement;
	previous_access_hook = object_access_hook;
	object_access_hook = note_object;
}

static void
find_held_rows(void *arg)
{
	HeldRows *search = arg;
	Statement *statement = statement_create();

	statement->snapshot = search->before;
	search->rows = statement_store(
		statement,
		psprintf("SELECT t.tableoid, t.xmin, t.ctid, %s FROM %s t WHERE t.xmax <> '0'::xid AND %s",
				 search->held_by, sql_relation(search->relid), search->held));
}

static void
check_rows_remain(Oid relid, Store *rows)
{
	RowSet some = {0};

	for (bool more = true; more; some.count = 0)
	{
		RowSet gone;

		while (some.count < CHECKED_AT_ONCE && (more = store_next(rows)))
		{
			RowId row = row_id_read(rows->row->tts_values);

			row_set_add(&some, &row, DatumGetInt32(rows->row->tts_values[3]));
		}
		gone = row_set_filter(&some, false);
		if (gone.count > 0)
			refuse(relid, gone.rows->tag);
	}
}

/* As the table's owner, who approved the conditions.  One that fails holds the whole table. */
static void
check_table(Oid relid, const List *holds, CommandId start)
{
	const Hold *first = linitial(holds);
	Rule scratch = {.terms.as_of = GetCurrentTimestamp()};
	HeldRows search = {.relid = relid};
	char *held_by;
	RoleSwitch role;

	if (heaps_foreign(relation_heaps(relid)) != NIL)
		refuse(relid, first->id);
	role_enter(&role, relation_owner(relid), first->search_path, first->time_zone);
	search.held = holds_bind(&scratch, holds, relid, &(List *){NIL}, &held_by);
	search.held_by = held_by;

	/* All that others have committed by now, and none of the batch's own changes. */
	PushCopiedSnapshot(GetTransactionSnapshot());
	search.before = GetActiveSnapshot();
	search.before->curcid = start;
	if (attempt_unless_locked(find_held_rows, &search) != NULL)
	{
		search.held = "true";
		search.held_by = psprintf(INT64_FORMAT "::integer", first->id);
		find_held_rows(&search);
	}
	check_rows_remain(relid, search.rows);
	store_close(search.rows);
	PopActiveSnapshot();
	role_leave(&role);
}

/* Run "body", and note what users' code writes meanwhile. */
HoldGuard *
hold_guard_run(AttemptBody body, void *arg, const bool *drops_tables)
{
	HoldGuard *outer = guard;
	HoldGuard *own = palloc(sizeof(HoldGuard));

	CommandCounterIncrement();
	*own = (HoldGuard){CurrentMemoryContext, drops_tables, GetCurrentCommandId(false), NIL, NIL};
	guard = own;
	PG_TRY();
	{
		body(arg);
	}
	PG_FINALLY();
	{
		guard = outer;
	}
	PG_END_TRY();
	return own;
}

/* Raise ERRCODE_HELD_ROW if that has changed a held row. */
void
hold_guard_check(const HoldGuard *own)
{
	ListCell *cell;

	foreach(cell, own->written)
	{
		List *holds = lock_and_read_holds(lfirst_oid(cell));

		if (holds != NIL)
			check_table(lfirst_oid(cell), holds, own->start);
	}
}
