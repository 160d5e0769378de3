/*
 * What all event triggers share.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/event_trigger.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/rls.h"

#include "base/role.h"
#include "metadata/event_trigger.h"
#include "metadata/latest.h"
#include "metadata/publication.h"

typedef struct EventCall
{
	void (*handler)(Node *statement);
	Node *statement;
} EventCall;

/*
 * The statement that fired the trigger, or NULL if the trigger must do nothing: until the extension
 * is updated this library cannot use its tables, and yet it may refuse no DDL.
 */
static Node *
event_statement(FunctionCallInfo fcinfo)
{
	static TimestampTz warned_at = 0;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("this function is for event triggers"));
	if (extension_fits_library())
		return ((EventTriggerData *) fcinfo->context)->parsetree;
	if (!creating_extension && warned_at != GetCurrentStatementStartTimestamp())
		extension_report_misfit(WARNING);
	warned_at = GetCurrentStatementStartTimestamp();
	return NULL;
}

static void
call_handler(void *arg)
{
	const EventCall *call = arg;

	if (!publication_forbids_writes())
		call->handler(call->statement);
}

/*
 * Run an event trigger's handler on the latest snapshot.  On the transaction's own, a pass that has
 * committed since would make the DDL fail.
 *
 * The handler is skipped while a publication forbids writes.  The extension is then unused, so only
 * creation times are lost, and those are not worth stopping a subscriber for.
 */
Datum
event_handle(FunctionCallInfo fcinfo, void (*handler)(Node *statement))
{
	EventCall call = {handler, event_statement(fcinfo)};

	if (call.statement != NULL)
		on_latest(call_handler, &call);
	PG_RETURN_VOID();
}

/* Was the function fired by ddl_command_start? */
bool
event_is_start(FunctionCallInfo fcinfo)
{
	return CALLED_AS_EVENT_TRIGGER(fcinfo) &&
		   strcmp(((EventTriggerData *) fcinfo->context)->event, "ddl_command_start") == 0;
}

/* Does this part of the statement take a table from its parent, by DETACH or NO INHERIT? */
bool
event_detaches(const AlterTableStmt *statement, const AlterTableCmd *command, Oid *parent,
			   Oid *child)
{
	bool detaches =
		command->subtype == AT_DetachPartition || command->subtype == AT_DetachPartitionFinalize;

	if (!detaches && command->subtype != AT_DropInherit)
		return false;
	*parent = RangeVarGetRelid(detaches ? statement->relation : castNode(RangeVar, command->def),
							   NoLock, true);
	*child = RangeVarGetRelid(
		detaches ? castNode(PartitionCmd, command->def)->name : statement->relation, NoLock, true);
	return OidIsValid(*parent) && OidIsValid(*child);
}

/* Is a dump being restored?  Every script of pg_dump starts with these three settings. */
bool
event_is_restoring(void)
{
	return IsBinaryUpgrade ||
		   (!check_function_bodies && !row_security && namespace_search_path[0] == '\0');
}
