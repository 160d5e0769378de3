/*
 * The triggers by which the worker hears of writes, for the option after_write.
 *
 * A statement trigger fires only on the table that the statement names.  So a policy needs one on
 * its table, on each table below it, and on each above it.
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "catalog/pg_trigger.h"
#include "storage/lmgr.h"

#include "base/relation.h"
#include "metadata/own_trigger.h"
#include "metadata/private.h"
#include "metadata/write_triggers.h"

#define HAS_OUR_FUNCTION "tgfoid = '_retention.after_write()'::regprocedure"

/*
 * The tables of the policies with after_write.  Without "restored_too" it leaves out policies from
 * a dump: the dump creates their triggers, and would fail if they were there already.
 */
static List *
watched_tables(bool restored_too)
{
	Rows *rows = catalog_query("SELECT relation FROM _retention.policy WHERE after_write AND "
							   "($1 OR name IN (SELECT policy FROM _retention.policy_binding))",
							   "b", restored_too);

	return rows_oids(rows, 0);
}

static bool
is_needed(Oid relid, const List *watched)
{
	ListCell *cell;

	foreach(cell, relation_line(relid))
	{
		if (list_member_oid(watched, lfirst_oid(cell)))
			return true;
	}
	return false;
}

bool
write_triggers_in_use(void)
{
	return watched_tables(false) != NIL;
}

static Rows *
lacking_trigger(const List *relids)
{
	return catalog_query("SELECT c.oid FROM pg_class c WHERE c.oid = ANY ($1) AND NOT EXISTS "
						 "(SELECT FROM pg_trigger WHERE tgrelid = c.oid AND " HAS_OUR_FUNCTION ") "
						 "ORDER BY array_position($1, c.oid)",
						 "O", relids);
}

/* The first table whose trigger has been dropped or disabled, or InvalidOid. */
Oid
write_triggers_find_lost(Oid relid)
{
	return rows_oid(
		catalog_query(
			"SELECT min(relid) FROM unnest($1) relid WHERE NOT EXISTS (SELECT FROM pg_trigger "
			"WHERE tgrelid = relid AND tgenabled IN ('A', 'O') AND " HAS_OUR_FUNCTION ")",
			"O", relation_line(relid)),
		0, 0);
}

bool
write_triggers_exist(Oid relid)
{
	return lacking_trigger(list_make1_oid(relid))->count == 0;
}

/*
 * Create the trigger, as BEFORE: AFTER would queue an event, and gain nothing, since the launcher
 * is told only at commit.
 */
static void
create_trigger(Oid relid)
{
	static const OwnTrigger trigger = {.name = "retention_after_write",
									   .function = "after_write",
									   .type = TRIGGER_TYPE_BEFORE | TRIGGER_TYPE_INSERT |
											   TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE};

	LockRelationOid(relid, ShareRowExclusiveLock);
	if (!write_triggers_exist(relid))
		own_trigger_create(relid, &trigger);
}

/* Give the table, and those above and below it, the triggers that policies need. */
void
write_triggers_add(Oid relid)
{
	List *watched = watched_tables(false);
	Rows *lacking = lacking_trigger(relation_line(relid));

	for (int i = 0; i < lacking->count; i++)
	{
		if (is_needed(rows_oid(lacking, i, 0), watched))
			create_trigger(rows_oid(lacking, i, 0));
	}
}

/*
 * Drop the triggers that no policy needs.  One on a table that is in use stays, since waiting for
 * its lock would stall the application, and a spare trigger starts no pass.
 */
void
write_triggers_remove(Oid relid)
{
	Rows *triggers = catalog_query(
		"SELECT oid, tgrelid FROM pg_trigger WHERE tgrelid = ANY ($1) AND " HAS_OUR_FUNCTION, "O",
		relation_line(relid));
	List *watched = triggers->count > 0 ? watched_tables(true) : NIL;

	for (int i = 0; i < triggers->count; i++)
	{
		ObjectAddress trigger = {TriggerRelationId, rows_oid(triggers, i, 0), 0};
		Oid table = rows_oid(triggers, i, 1);

		if (!is_needed(table, watched) && ConditionalLockRelationOid(table, AccessExclusiveLock) &&
			catalog_query("SELECT FROM pg_trigger WHERE oid = $1", "o", trigger.objectId)->count >
				0)
			performDeletion(&trigger, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	}
}
