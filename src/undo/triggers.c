/*
 * Skipping users' triggers during a restore, for fire_triggers => false.
 *
 * They are disabled in the catalog, and enabled again before the commit.  No other session ever
 * sees them disabled, so unlike ALTER TABLE this need not shut writers out.
 * session_replication_role would disable foreign keys too.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"

#include "base/relation.h"
#include "metadata/private.h"
#include "undo/triggers.h"

typedef struct Suspended
{
	Oid trigger;
	char enabled;
} Suspended;

static void
set_trigger(Oid trigger, char enabled)
{
	Relation catalog = table_open(TriggerRelationId, RowExclusiveLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_trigger_oid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(trigger));
	scan = systable_beginscan(catalog, TriggerOidIndexId, true, NULL, 1, &key);
	tuple = heap_copytuple(systable_getnext(scan));
	if (tuple != NULL)
	{
		((Form_pg_trigger) GETSTRUCT(tuple))->tgenabled = enabled;
		CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
		CacheInvalidateRelcacheByRelid(((Form_pg_trigger) GETSTRUCT(tuple))->tgrelid);
	}
	systable_endscan(scan);
	table_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();
}

/*
 * Disable users' triggers on the table and its partitions.  The caller must give the result to
 * triggers_resume() in the same transaction.
 */
List *
triggers_suspend(Oid relid)
{
	List *suspended = NIL;
	Rows *triggers;

	LockRelationOid(relid, RowExclusiveLock);
	triggers = catalog_query(
		"SELECT t.oid, tgenabled, tgrelid FROM pg_trigger t JOIN pg_proc p ON p.oid = tgfoid "
		"WHERE tgrelid = ANY ($1) AND tgenabled IN ('O', 'A') AND pronamespace <> '_retention'::regnamespace "
		"AND NOT EXISTS (SELECT FROM pg_constraint c WHERE c.oid = tgconstraint AND contype <> 't') ORDER BY 3, 1",
		"O", relation_family(relid));
	for (int i = 0; i < triggers->count; i++)
	{
		Suspended *trigger = palloc(sizeof(Suspended));

		*trigger = (Suspended){rows_oid(triggers, i, 0), rows_text(triggers, i, 1)[0]};
		LockRelationOid(rows_oid(triggers, i, 2), ShareUpdateExclusiveLock);
		set_trigger(trigger->trigger, TRIGGER_DISABLED);
		suspended = lappend(suspended, trigger);
	}
	return suspended;
}

void
triggers_resume(const List *suspended)
{
	ListCell *cell;

	foreach(cell, suspended)
		set_trigger(((Suspended *) lfirst(cell))->trigger, ((Suspended *) lfirst(cell))->enabled);
}
