/*
 * Keeping users' triggers, rules and functions from changing held rows.
 *
 * write_watch.c notes each table that such code updates or deletes from.  If one has a hold, its
 * held rows are read as they were before the batch, and the batch fails unless each is still there.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/relation.h"
#include "base/role.h"
#include "base/sqltext.h"
#include "exec/hold_guard.h"
#include "exec/row_set.h"
#include "exec/write_watch.h"
#include "metadata/locks.h"
#include "plan/causes.h"
#include "plan/holds.h"

#define CHECKED_AT_ONCE 10000

struct HoldGuard
{
	CommandId start;
	List *written; /* OIDs */
	List *dropped; /* the OIDs of the tables that the pass has judged, and drops itself */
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
static object_access_hook_type previous_access_hook = NULL;

static void
refuse(Oid relid, int64 hold)
{
	ereport(ERROR, errcode(ERRCODE_HELD_ROW),
			errmsg("a trigger or rule would change rows of %s that are under %s",
				   sql_relation(relid), cause_of_hold(hold)),
			err_generic_string(PG_DIAG_CONSTRAINT_NAME, cause_of_hold(hold)));
}

/* Is this the error that refuse() raises, or the one that an enforced hold raises before it? */
bool
error_is_held_row(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_HELD_ROW ||
		   (error->sqlerrcode == ERRCODE_RESTRICT_VIOLATION && error->table_name == NULL &&
			error->constraint_name != NULL &&
			strncmp(error->constraint_name, "hold ", strlen("hold ")) == 0);
}

/* The table's holds.  No further one can commit before this transaction does. */
static List *
lock_and_read_holds(Oid relid)
{
	if (!relation_has_users_rows(relid))
		return NIL;
	lock_against_holds(lock_roots(NIL, relid));
	return holds_of(relid);
}

/* Allow the running attempt to drop this table and its partitions, which the pass has judged. */
void
hold_guard_allow_drop(Oid relid)
{
	Assert(guard != NULL);
	guard->dropped = list_concat(guard->dropped, relation_family(relid));
}

/*
 * The object_access_hook: refuse a TRUNCATE or DROP of a table that has any hold.  After those, its
 * rows could not be read again to check them.
 */
static void
note_object(ObjectAccessType access, Oid class, Oid object, int part, void *arg)
{
	if (previous_access_hook != NULL)
		previous_access_hook(access, class, object, part, arg);
	if (guard != NULL && class == RelationRelationId &&
		(access == OAT_TRUNCATE ||
		 (access == OAT_DROP && !list_member_oid(guard->dropped, object))))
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

/*
 * Fail if a row that was held before command "start" has been changed since.  This runs as the
 * table's owner, who approved the conditions.  A condition that fails holds the whole table.
 */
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
hold_guard_run(AttemptBody body, void *arg)
{
	HoldGuard *outer = guard;
	HoldGuard *own = palloc(sizeof(HoldGuard));

	CommandCounterIncrement();
	*own = (HoldGuard){.start = GetCurrentCommandId(false)};
	guard = own;
	PG_TRY();
	{
		own->written = write_watch_run(body, arg);
	}
	PG_FINALLY();
	{
		guard = outer;
	}
	PG_END_TRY();
	return own;
}

/* Raise ERRCODE_HELD_ROW if the body of hold_guard_run() has changed a held row. */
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
