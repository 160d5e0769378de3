/*
 * The trigger that protects rows under enforced holds.
 *
 * A row is tested after it has been written, when no other trigger can alter it any more.  No
 * writer can miss a new hold: placing one waits for the table's current writers, and later writers
 * learn of it when they lock the table.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/partition.h"
#include "catalog/pg_constraint.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "enforce/enforce.h"
#include "enforce/row_test.h"
#include "plan/causes.h"

/*
 * What this transaction has done to tables under cascading holds.  Between the change of a held
 * row's key and the foreign key's ON UPDATE CASCADE, its children lead to no held row.  A function
 * or trigger could delete them in that gap, and this state lets us notice.
 */
typedef struct CascadeWrites
{
	TransactionId transaction;
	CommandId last_unlink; /* the last command that removed a row, or changed where it leads */
	bool rekeyed;		   /* a held row's children have followed its key */
} CascadeWrites;

PG_FUNCTION_INFO_V1(retention_enforce);

/*
 * Raise the error "cannot <what>".  It leaves out the hold's reason, which only the table's owner
 * may see.
 */
void
enforce_refuse(int64 hold, const char *what)
{
	ereport(ERROR, errcode(ERRCODE_RESTRICT_VIOLATION),
			errmsg("cannot %s, because of hold " INT64_FORMAT, what, hold),
			errhint("The hold is enforced until the owner of its table ends it with "
					"retention_release(" INT64_FORMAT ").  See retention_holds.",
					hold),
			err_generic_string(PG_DIAG_CONSTRAINT_NAME, cause_of_hold(hold)));
}

static CascadeWrites *
cascade_writes(void)
{
	static CascadeWrites writes;

	if (writes.transaction != GetTopTransactionId())
		writes = (CascadeWrites){.transaction = GetTopTransactionId()};
	return &writes;
}

static void
note_unlink(const RowTest *test, CommandId command)
{
	if (test->hold->cascade && command != InvalidCommandId)
		cascade_writes()->last_unlink = Max(cascade_writes()->last_unlink, command);
}

/* Refuse to take all rows out of a held table, or out of a leaf that has held rows. */
void
enforce_check_emptying(Oid relid, const char *verb)
{
	Relation table = table_open(relid, AccessShareLock);
	ListCell *cell;

	foreach(cell, tests_of(table)->tests)
	{
		const RowTest *test = lfirst(cell);
		int64 hold = test->bound_table == relid ? test->hold->id : row_test_search(test, relid);

		if (hold != 0)
			enforce_refuse(hold, psprintf("%s table %s", verb, sql_relation(relid)));
		note_unlink(test, GetCurrentCommandId(false));
	}
	table_close(table, NoLock);
}

/* Refuse to drop, retype or rename a column that says which rows are held. */
void
enforce_check_column(Oid relid, const char *column, bool is_rename)
{
	Relation table = table_open(relid, AccessShareLock);
	AttrNumber number = get_attnum(relid, column);
	ListCell *cell;

	foreach(cell, number > 0 ? tests_of(table)->tests : NIL)
	{
		const RowTest *test = lfirst(cell);

		/* A key or a plain join follows a rename. */
		if (is_rename
				? bms_is_member(number, test->named)
				: bms_is_member(number, test->columns) || bms_is_member(number, test->key_columns))
			enforce_refuse(test->hold->id, psprintf("change column \"%s\" of table %s", column,
													sql_relation(relid)));
	}
	table_close(table, NoLock);
}

static bool
columns_differ(const Bitmapset *columns, TupleTableSlot *old, TupleTableSlot *new)
{
	for (int number = -1; (number = bms_next_member(columns, number)) >= 0;)
	{
		Form_pg_attribute column = TupleDescAttr(old->tts_tupleDescriptor, number - 1);
		bool old_null;
		bool new_null;
		Datum was = slot_getattr(old, number, &old_null);
		Datum is = slot_getattr(new, number, &new_null);

		if (old_null != new_null ||
			(!old_null && !datum_image_eq(was, is, column->attbyval, column->attlen)))
			return true;
	}
	return false;
}

static bool
ids_contain(const List *ids, int64 id)
{
	ListCell *cell;

	foreach(cell, ids)
	{
		if (*(int64 *) lfirst(cell) == id)
			return true;
	}
	return false;
}

/*
 * Is an update that moves a row to another leaf tested by the BEFORE trigger?  The AFTER trigger
 * sees such an update as a delete, without the new row.  Testing it beforehand is possible if the
 * hold covers every leaf, and reads no generated column, whose value would not be computed yet.
 */
static bool
judges_moves_beforehand(const RowTest *test, Relation leaf)
{
	if (test->bound_table == leaf->rd_id || get_rel_relispartition(test->bound_table))
		return false;
	for (int i = 0; i < leaf->rd_att->natts; i++)
	{
		if (TupleDescAttr(leaf->rd_att, i)->attgenerated != '\0' &&
			(test->any_column || bms_is_member(i + 1, test->columns) ||
			 bms_is_member(i + 1, test->key_columns)))
			return false;
	}
	return true;
}

/*
 * Will ON UPDATE CASCADE take a row's children along, and RESTRICT refuse its new key?  Not in a
 * replica's session, and not if a later command has removed them before the key acts.
 */
static bool
keys_will_act(CommandId command)
{
	return command == InvalidCommandId ||
		   (cascade_writes()->last_unlink <= command &&
			SessionReplicationRole != SESSION_REPLICATION_ROLE_REPLICA);
}

/* Would a held row's new key leave children behind, so that they are held no more? */
static bool
new_key_loses_children(const RowTest *test, const TriggerData *trigger, CommandId command)
{
	ListCell *cell;

	foreach(cell, test->child_links)
	{
		const ChildLink *link = lfirst(cell);

		if ((link->step->orphans || !keys_will_act(command)) &&
			columns_differ(link->columns, trigger->tg_trigslot, trigger->tg_newslot) &&
			row_test_loses_children(test, link, trigger->tg_relation, trigger->tg_trigslot,
									trigger->tg_newslot, command))
			return true;
	}
	return false;
}

static void
check_update(RowTest *test, ExprContext *context, const TriggerData *trigger, CommandId command)
{
	bool rekeys = columns_differ(test->key_columns, trigger->tg_trigslot, trigger->tg_newslot);
	Oid relid = trigger->tg_relation->rd_id;
	List *before;
	List *after;
	ListCell *cell;

	if (!rekeys && !test->any_column &&
		!columns_differ(test->columns, trigger->tg_trigslot, trigger->tg_newslot))
		return;
	note_unlink(test, command);
	before = row_test_run(test, context, trigger->tg_trigslot, command);

	/*
	 * A child that is following its parent's new key had no parent a moment ago, and so seemed not
	 * to be held.  Test its new version instead.
	 */
	if (before == NIL && rekeys && cascade_writes()->rekeyed)
		before = row_test_run(test, context, trigger->tg_newslot, InvalidCommandId);
	if (before == NIL)
		return;
	if (rekeys && new_key_loses_children(test, trigger, command))
		enforce_refuse(*(int64 *) linitial(before),
					   psprintf("change the key by which other held rows lead to a row of table %s",
								sql_relation(relid)));
	cascade_writes()->rekeyed |= rekeys && command != InvalidCommandId;
	after = row_test_run(test, context, trigger->tg_newslot, InvalidCommandId);
	foreach(cell, before)
	{
		if (!ids_contain(after, *(int64 *) lfirst(cell)))
			enforce_refuse(
				*(int64 *) lfirst(cell),
				psprintf("update a row of table %s so that it is not held", sql_relation(relid)));
	}
}

/*
 * Does the foreign key treat a move to another leaf as an update?  Before PostgreSQL 15, or if it
 * references a partition, it sees a delete, and may cascade that.
 */
static bool
key_follows_moves(Oid key)
{
	HeapTuple tuple = SearchSysCache1(CONSTROID, ObjectIdGetDatum(key));
	Oid parent;

	if (!HeapTupleIsValid(tuple))
		return false;
	parent = ((Form_pg_constraint) GETSTRUCT(tuple))->confrelid;
	ReleaseSysCache(tuple);
	return PG_VERSION_NUM >= 150000 && !get_rel_relispartition(parent);
}

/* Would moving a held row to another leaf cost it children?  Other links were judged beforehand. */
static bool
move_loses_children(const RowTest *test, const TriggerData *trigger, CommandId command)
{
	ListCell *cell;

	foreach(cell, test->child_links)
	{
		const ChildLink *link = lfirst(cell);

		if (!link->step->orphans &&
			!(keys_will_act(command) && key_follows_moves(link->step->key)) &&
			row_test_loses_children(test, link, trigger->tg_relation, trigger->tg_trigslot, NULL,
									command))
			return true;
	}
	return false;
}

static void
check_delete(RowTest *test, ExprContext *context, const TriggerData *trigger, CommandId command)
{
	bool moved = HeapTupleHeaderIndicatesMovedPartitions(trigger->tg_trigtuple->t_data);
	bool judged = moved && judges_moves_beforehand(test, trigger->tg_relation);
	List *ids;

	note_unlink(test, command);
	if (judged && test->child_links == NIL)
		return;
	ids = row_test_run(test, context, trigger->tg_trigslot, command);
	if (ids != NIL && (!judged || move_loses_children(test, trigger, command)))
		enforce_refuse(*(int64 *) linitial(ids),
					   psprintf(moved ? "move a row out of table %s" : "delete a row of table %s",
								sql_relation(trigger->tg_relation->rd_id)));
	cascade_writes()->rekeyed |= ids != NIL;
}

static void
name_hold(void *arg)
{
	const RowTest *const *test = arg;

	if (geterrcode() != ERRCODE_RESTRICT_VIOLATION)
		errcontext("testing a row for enforced hold " INT64_FORMAT, (*test)->hold->id);
}

static void
check_row(const TriggerData *trigger)
{
	const TableTests *table = tests_of(trigger->tg_relation);
	ExprContext *context = table->context;
	bool before = TRIGGER_FIRED_BEFORE(trigger->tg_event);
	CommandId command =
		before ? InvalidCommandId : HeapTupleHeaderGetCmax(trigger->tg_trigtuple->t_data);
	RowTest *test = NULL;
	ErrorContextCallback naming = {error_context_stack, name_hold, &test};
	ListCell *cell;

	error_context_stack = &naming;
	foreach(cell, table->tests)
	{
		test = lfirst(cell);
		if (TRIGGER_FIRED_BY_DELETE(trigger->tg_event))
			check_delete(test, context, trigger, command);
		else if (!before || judges_moves_beforehand(test, trigger->tg_relation))
			check_update(test, context, trigger, command);
	}
	error_context_stack = naming.previous;
}

/* _retention.enforce(), for each of the triggers in triggers.c. */
Datum
retention_enforce(PG_FUNCTION_ARGS)
{
	const TriggerData *trigger = (TriggerData *) fcinfo->context;

	if (CALLED_AS_TRIGGER(fcinfo) && TRIGGER_FIRED_BY_TRUNCATE(trigger->tg_event))
	{
		enforce_check_emptying(trigger->tg_relation->rd_id, "truncate");
		return PointerGetDatum(NULL);
	}
	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_FOR_ROW(trigger->tg_event) ||
		trigger->tg_relation->rd_rel->relkind != RELKIND_RELATION ||
		!(TRIGGER_FIRED_BY_UPDATE(trigger->tg_event) ||
		  (TRIGGER_FIRED_BY_DELETE(trigger->tg_event) && TRIGGER_FIRED_AFTER(trigger->tg_event))))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("this function is for the triggers of enforced holds"));
	check_row(trigger);
	return PointerGetDatum(trigger->tg_newtuple);
}
