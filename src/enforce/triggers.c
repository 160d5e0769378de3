/*
 * Giving triggers to the tables that enforced holds bind, and taking them away.
 *
 * They are ordinary triggers, so that dumps and pg_upgrade carry them.  Each leaf has its own.
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "catalog/pg_trigger.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "enforce/enforce.h"
#include "metadata/hold_cascade.h"
#include "metadata/latest.h"
#include "metadata/own_trigger.h"
#include "metadata/private.h"

#define HAS_OUR_FUNCTION "tgfoid = '_retention.enforce()'::regprocedure"

typedef struct TriggerKind
{
	const char *name;
	int16 type;
	bool only_partitions;
} TriggerKind;

/*
 * Triggers fire in the order of their names.  The "~" puts the BEFORE UPDATE trigger after users'
 * triggers, so that it sees the final row.
 */
static const TriggerKind kinds[] = {
	{"retention_hold", TRIGGER_TYPE_ROW | TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE, false},
	{"retention_hold_truncate", TRIGGER_TYPE_BEFORE | TRIGGER_TYPE_TRUNCATE, false},
	{"~retention_hold_move", TRIGGER_TYPE_ROW | TRIGGER_TYPE_BEFORE | TRIGGER_TYPE_UPDATE, true},
};

/* Those of the tables that need this trigger and lack it.  "firing" lists values of tgenabled. */
static List *
lacking(const List *relids, const TriggerKind *kind, const char *firing)
{
	return rows_oids(
		catalog_query(
			"SELECT c.oid FROM pg_class c WHERE c.oid = ANY ($1) AND (relkind = 'r' OR $3 & 1 = 0) AND "
			"(relispartition OR NOT $4) AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND "
			"tgname = $2::name AND tgtype = $3 AND tgqual IS NULL AND tgattr::text = '' AND NOT tgdeferrable "
			"AND strpos($5, tgenabled::text) > 0 AND " HAS_OUR_FUNCTION ") ORDER BY 1",
			"Otnbt", relids, kind->name, (int) kind->type, kind->only_partitions, firing),
		0);
}

bool
enforce_triggers_work(Oid relid)
{
	for (size_t i = 0; i < lengthof(kinds); i++)
	{
		if (lacking(list_make1_oid(relid), &kinds[i], "AO") != NIL)
			return false;
	}
	return true;
}

/* The OIDs of our triggers on these tables. */
List *
enforce_triggers_of(const List *relids)
{
	return rows_oids(
		catalog_query("SELECT oid FROM pg_trigger WHERE tgrelid = ANY ($1) AND " HAS_OUR_FUNCTION,
					  "O", relids),
		0);
}

static List *
tables_bound(const List *holds)
{
	List *tables = NIL;
	ListCell *cell;

	foreach(cell, holds)
		tables = list_concat(tables, relation_family(((Hold *) lfirst(cell))->relid));
	return tables;
}

/* Wait for the transactions that have written to the hold's table, and keep others out. */
void
enforce_lock_tables(const Hold *hold)
{
	ListCell *cell;

	relation_lock(hold->relid, ShareRowExclusiveLock);
	foreach(cell, relation_family(hold->relid))
		LockRelationOid(lfirst_oid(cell), ShareRowExclusiveLock);
}

/* Give the tables of these holds the triggers that they lack. */
void
enforce_add_triggers(const List *holds)
{
	List *tables = tables_bound(holds);
	List *foreign = heaps_foreign(tables);
	ListCell *cell;

	if (foreign != NIL)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a hold cannot be enforced on foreign table %s",
				   sql_relation(linitial_oid(foreign))),
			errhint("Enforce it on the server that has the rows, and use enforce => false here."));
	for (size_t i = 0; tables != NIL && i < lengthof(kinds); i++)
	{
		foreach(cell, lacking(tables, &kinds[i], "A"))
			own_trigger_create(lfirst_oid(cell), &(OwnTrigger){.name = kinds[i].name,
															   .function = "enforce",
															   .type = kinds[i].type,
															   .replaces = true});
	}
}

static List *
tables_with_spare_triggers(void)
{
	return rows_oids(catalog_query("SELECT DISTINCT tgrelid FROM pg_trigger WHERE "
								   "tgrelid <> ALL ($1) AND " HAS_OUR_FUNCTION,
								   "O", tables_bound(holds_enforced(ENFORCED_TABLES))),
					 0);
}

static void
add_for_hold(void *hold)
{
	enforce_add_triggers(lcons(hold, holds_cascaded(list_make1(hold))));
}

/*
 * Add the triggers for a hold that has just been stored.  The caller has called
 * enforce_lock_tables().
 */
void
enforce_hold(Hold *hold)
{
	on_latest(add_for_hold, hold);
}

/*
 * Drop the triggers that no hold needs.  Those on a table that is in use stay until the next time:
 * waiting for its lock would stall the application, and a spare trigger refuses nothing.
 */
static void
remove_spare(void *arg)
{
	List *locked = NIL;
	ListCell *cell;

	foreach(cell, tables_with_spare_triggers())
	{
		if (relation_is_callers(lfirst_oid(cell)) &&
			ConditionalLockRelationOid(lfirst_oid(cell), AccessExclusiveLock))
			locked = lappend_oid(locked, lfirst_oid(cell));
	}
	if (locked == NIL)
		return;

	/* A hold may have been placed before the lock was taken. */
	foreach(cell, enforce_triggers_of(
					  list_difference_oid(locked, tables_bound(holds_enforced(ENFORCED_TABLES)))))
		performDeletion(&(ObjectAddress){TriggerRelationId, lfirst_oid(cell), 0}, DROP_RESTRICT,
						PERFORM_DELETION_INTERNAL);
}

void
enforce_remove_triggers(void)
{
	on_latest(remove_spare, NULL);
}

static void
add_for_all(void *arg)
{
	enforce_add_triggers(holds_enforced(ENFORCED_TABLES));
}

/*
 * Add any triggers that are now missing.  Call this after declaring a related table, which a
 * cascading hold may reach.
 */
void
enforce_follow_related(void)
{
	on_latest(add_for_all, NULL);
	catalog_announce_change();
}

/* Refuse to forget a related table that a cascade goes through; with InvalidOid, any of them. */
void
enforce_check_unrelating(const char *policy, Oid relid)
{
	ListCell *cell;
	ListCell *each;

	foreach(cell, holds_enforced(ENFORCED_TABLES))
	{
		const Hold *hold = lfirst(cell);

		foreach(each, hold->reached_by != NULL ? hold->reached_by->steps : NIL)
		{
			const CascadeStep *step = lfirst(each);

			if (step->policy != NULL && strcmp(step->policy, policy) == 0 &&
				(!OidIsValid(relid) || step->child == relid))
				enforce_refuse(hold->id, psprintf("take related table %s out of policy \"%s\"",
												  sql_relation(step->child), policy));
		}
	}
}
