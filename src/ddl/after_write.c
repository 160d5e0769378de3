/*
 * The option after_write: its trigger, and keeping that on the right tables through DDL.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/rel.h"

#include "metadata/event_trigger.h"
#include "metadata/private.h"
#include "metadata/write_triggers.h"
#include "worker/notify.h"

PG_FUNCTION_INFO_V1(retention_after_write);
PG_FUNCTION_INFO_V1(retention_after_write_on_ddl);

/* Only role_enter() sets both. */
static bool
in_pass(void)
{
	return InSecurityRestrictedOperation() && InNoForceRLSOperation();
}

/* A pass's own deletes and updates do not count, or each pass would call for the next. */
Datum
retention_after_write(PG_FUNCTION_ARGS)
{
	const TriggerData *trigger = (TriggerData *) fcinfo->context;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_FOR_STATEMENT(trigger->tg_event))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("_retention.after_write() must be fired for each statement"));
	if (TRIGGER_FIRED_BY_INSERT(trigger->tg_event) || !in_pass())
		notify_write(RelationGetRelid(trigger->tg_relation));
	return PointerGetDatum(NULL);
}

static void
follow_ddl(Node *statement)
{
	Rows *tables;
	ListCell *cell;

	if (!write_triggers_in_use())
		return;
	tables = catalog_query("SELECT DISTINCT objid FROM pg_event_trigger_ddl_commands() "
						   "WHERE object_type IN ('table', 'foreign table') AND "
						   "schema_name <> 'pg_temp' AND EXISTS "
						   "(SELECT FROM pg_inherits WHERE objid IN (inhrelid, inhparent))",
						   "");
	for (int i = 0; i < tables->count; i++)
		write_triggers_add(rows_oid(tables, i, 0));

	foreach(cell, IsA(statement, AlterTableStmt) ? ((AlterTableStmt *) statement)->cmds : NIL)
	{
		Oid parent;
		Oid child;

		if (event_detaches((AlterTableStmt *) statement, lfirst(cell), &parent, &child))
			write_triggers_remove(child);
	}
}

Datum
retention_after_write_on_ddl(PG_FUNCTION_ARGS)
{
	return event_handle(fcinfo, follow_ddl);
}
