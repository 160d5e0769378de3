/*
 * Refusing DDL that would get round an enforced hold, and adding triggers to new tables that such a
 * hold covers.
 *
 * An event trigger at the start of each command loads this library.  So even without preloading,
 * our object access hook sees every object that the command drops, directly or by a cascade.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_trigger.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/relation.h"
#include "base/role.h"
#include "base/sqltext.h"
#include "ddl/enforced_holds.h"
#include "ddl/follow_holds.h"
#include "enforce/enforce.h"
#include "metadata/event_trigger.h"
#include "metadata/hold_cascade.h"
#include "metadata/private.h"

/* An object that may not be dropped. */
typedef struct Protected
{
	Oid class;
	Oid object;
	int64 hold;
	char *what; /* for enforce_refuse() */
} Protected;

/* About the latest command of this transaction, in TopTransactionContext. */
static struct
{
	bool started;
	bool listed;
	List *objects; /* of Protected */
	List *cleared; /* the OIDs of the leaves that it drops, which have no held rows */
} command;

static object_access_hook_type previous_access_hook = NULL;

PG_FUNCTION_INFO_V1(retention_enforce_on_ddl);

static void
protect(Oid class, Oid object, const Hold *hold, const char *what)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Protected *entry = palloc(sizeof(Protected));

	*entry = (Protected){class, object, hold->id, pstrdup(what)};
	command.objects = lappend(command.objects, entry);
	MemoryContextSwitchTo(caller);
}

static void
protect_tables(const Hold *hold)
{
	List *tables = list_difference_oid(relation_family(hold->relid), command.cleared);
	char *name = sql_relation(hold->relid);
	char *what = psprintf("drop table %s, a part of it or a trigger that guards it", name);
	ListCell *cell;

	foreach(cell, tables)
		protect(RelationRelationId, lfirst_oid(cell), hold, what);
	foreach(cell, enforce_triggers_of(tables))
		protect(TriggerRelationId, lfirst_oid(cell), hold, what);
	foreach(cell, hold->reached_by != NULL ? hold->reached_by->steps : NIL)
	{
		const CascadeStep *step = lfirst(cell);

		if (step->child == hold->relid && OidIsValid(step->key))
			protect(ConstraintRelationId, step->key, hold,
					psprintf("drop table %s or its foreign key \"%s\"", name,
							 get_constraint_name(step->key)));
	}
}

/*
 * List the objects that may not be dropped.  This runs just before a command drops its first
 * object, when it has locked them all and the catalogs are still complete.
 */
static void
list_protected(void)
{
	ListCell *cell;

	command.listed = true;
	foreach(cell, holds_enforced(ENFORCED_TABLES))
	{
		protect(ExtensionRelationId, extension_oid(), lfirst(cell), "drop extension retention");
		protect_tables(lfirst(cell));
	}
}

static void
check_drop(ObjectAccessType access, Oid class, Oid object, int part, void *arg)
{
	ListCell *cell;

	if (previous_access_hook != NULL)
		previous_access_hook(access, class, object, part, arg);
	if (access != OAT_DROP || !command.started || part != 0 ||
		(((ObjectAccessDrop *) arg)->dropflags & PERFORM_DELETION_INTERNAL) != 0)
		return;
	if (!command.listed)
		list_protected();
	foreach(cell, command.objects)
	{
		const Protected *entry = lfirst(cell);

		if (entry->class == class && entry->object == object)
			enforce_refuse(entry->hold, entry->what);
	}
}

static void
forget_command(XactEvent event, void *arg)
{
	memset(&command, 0, sizeof(command));
}

/* Call it when the library is loaded. */
void
enforce_install(void)
{
	previous_access_hook = object_access_hook;
	object_access_hook = check_drop;
	RegisterXactCallback(forget_command, NULL);
}

/* InvalidOid unless the command may change it, and an enforced hold bears on it. */
static Oid
bound_table(const RangeVar *name)
{
	Oid relid = RangeVarGetRelid(name, NoLock, true);

	return OidIsValid(relid) && holds_on(holds_enforced(ENFORCED_TABLES), relid) != NIL
			   ? relid
			   : InvalidOid;
}

/*
 * Refuse to drop or detach the table if it, or one of its partitions, has held rows.  This takes
 * the locks that the command is about to take, in the same order.  Returns the table and its
 * partitions.
 */
static List *
check_leaving(Oid relid, LOCKMODE mode, const char *verb)
{
	List *above = relation_ancestors(relid);
	List *family;
	ListCell *cell;

	if (get_rel_relispartition(relid))
		LockRelationOid(linitial_oid(above), mode);
	relation_lock(relid, mode);
	family = relation_family(relid);
	foreach(cell, family)
	{
		LockRelationOid(lfirst_oid(cell), mode);
		enforce_check_emptying(lfirst_oid(cell), verb);
	}
	return family;
}

static void
before_drop(const DropStmt *statement)
{
	List *cleared = NIL;
	MemoryContext caller;
	ListCell *cell;

	foreach(cell, statement->removeType == OBJECT_TABLE ? statement->objects : NIL)
	{
		Oid relid = bound_table(makeRangeVarFromNameList(lfirst(cell)));

		if (relation_is_callers(relid))
			cleared = list_concat(cleared, check_leaving(relid, AccessExclusiveLock, "drop"));
	}
	caller = MemoryContextSwitchTo(TopTransactionContext);
	command.cleared = list_copy(cleared);
	MemoryContextSwitchTo(caller);
}

/* Refuse to detach the child if it has held rows, or an enforced hold of its own. */
static void
check_detach(Oid parent, Oid child, LOCKMODE mode)
{
	ListCell *cell;

	if (!OidIsValid(parent) || !OidIsValid(child) || !relation_is_within(child, parent))
		return;

	/*
	 * Take the command's own lock now, so that a hold that is being placed commits before we look.
	 */
	LockRelationOid(get_rel_relispartition(child) ? parent : child, mode);
	foreach(cell, holds_enforced(ENFORCED_TABLES))
	{
		const Hold *hold = lfirst(cell);

		if (relation_is_within(parent, hold->relid) || hold->relid == child)
		{
			(void) check_leaving(child, mode, "detach");
			return;
		}
	}
}

static void
check_column(Oid relid, const char *column, bool is_rename)
{
	ListCell *cell;

	foreach(cell, relation_family(relid))
		enforce_check_column(lfirst_oid(cell), column, is_rename);
}

static void
before_alter(const AlterTableStmt *statement)
{
	Oid relid = RangeVarGetRelid(statement->relation, NoLock, true);
	ListCell *cell;

	foreach(cell, relation_is_callers(relid) ? statement->cmds : NIL)
	{
		const AlterTableCmd *change = lfirst(cell);
		const PartitionCmd *partition = (PartitionCmd *) change->def;

		if (change->subtype == AT_DetachPartition)
			check_detach(relid, RangeVarGetRelid(partition->name, NoLock, true),
						 partition->concurrent ? AccessShareLock : AccessExclusiveLock);
		else if (change->subtype == AT_DropInherit)
			check_detach(RangeVarGetRelid(castNode(RangeVar, change->def), NoLock, true), relid,
						 AccessExclusiveLock);
		else if ((change->subtype == AT_DropColumn || change->subtype == AT_AlterColumnType) &&
				 OidIsValid(bound_table(statement->relation)))
			check_column(relid, change->name, false);
	}
}

static void
before_command(Node *statement)
{
	const RenameStmt *rename = (RenameStmt *) statement;

	if (IsA(statement, DropStmt))
		before_drop((DropStmt *) statement);
	else if (IsA(statement, AlterTableStmt))
		before_alter((AlterTableStmt *) statement);
	else if (IsA(statement, RenameStmt) && rename->renameType == OBJECT_COLUMN &&
			 relation_is_callers(bound_table(rename->relation)))
		check_column(bound_table(rename->relation), rename->subname, true);
}

static void
check_triggers(const RangeVar *name)
{
	Oid relid = RangeVarGetRelid(name, NoLock, true);
	ListCell *cell;

	foreach(cell, OidIsValid(relid) ? holds_enforced(ENFORCED_TABLES) : NIL)
	{
		const Hold *hold = lfirst(cell);

		if (relation_is_within(relid, hold->relid) && !enforce_triggers_work(relid))
			enforce_refuse(hold->id, psprintf("disable or change a trigger that guards table %s",
											  sql_relation(relid)));
	}
}

/*
 * Add triggers to the tables that enforced holds have come to cover.  During a restore, skip the
 * holds that it brings: the dump creates their triggers, and would fail if they already existed.
 */
static void
follow_tables(void)
{
	List *holds = holds_enforced(event_is_restoring() ? ENFORCED_TABLES_APPROVED : ENFORCED_TABLES);
	ListCell *cell;

	enforce_add_triggers(holds);
	foreach(cell, holds)
	{
		if (((Hold *) lfirst(cell))->cascade)
		{
			catalog_announce_change();
			break;
		}
	}
}

static void
after_alter(const AlterTableStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->cmds)
	{
		AlterTableType type = ((AlterTableCmd *) lfirst(cell))->subtype;

		if (type == AT_DisableTrig || type == AT_DisableTrigAll || type == AT_DisableTrigUser ||
			type == AT_EnableReplicaTrig)
			check_triggers(statement->relation);
		else if ((type == AT_DetachPartition || type == AT_DropInherit) && !event_is_restoring() &&
				 holds_exist())
			enforce_remove_triggers();
	}
}

static void
after_command(Node *statement)
{
	switch (nodeTag(statement))
	{
		case T_CreateTrigStmt:
			if (((CreateTrigStmt *) statement)->replace)
				check_triggers(((CreateTrigStmt *) statement)->relation);
			return;
		case T_RenameStmt:
			if (((RenameStmt *) statement)->renameType == OBJECT_TRIGGER)
				check_triggers(((RenameStmt *) statement)->relation);
			break;
		case T_AlterTableStmt:
			after_alter((AlterTableStmt *) statement);
			break;
		case T_CreateStmt:
			if (((CreateStmt *) statement)->relation->relpersistence == RELPERSISTENCE_TEMP)
				return;
			break;
		case T_AlterObjectSchemaStmt:
		case T_CreateForeignTableStmt:
		case T_CreateSchemaStmt:
		case T_CreateTableAsStmt:
		case T_SelectStmt:
			break;
		default:
			return;
	}
	follow_tables();
}

/* At the start of every command, and at its end after the extension's other event triggers. */
Datum
retention_enforce_on_ddl(PG_FUNCTION_ARGS)
{
	if (!extension_fits_library() || creating_extension)
		PG_RETURN_VOID();
	if (!event_is_start(fcinfo))
		return event_handle(fcinfo, after_command);
	forget_command(XACT_EVENT_COMMIT, NULL);
	command.started = true;
	(void) event_handle(fcinfo, holds_note_names);
	return event_handle(fcinfo, before_command);
}
