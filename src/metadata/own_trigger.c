/*
 * Putting one of the extension's triggers on a user's table.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"

#include "base/role.h"
#include "metadata/own_trigger.h"

/* Create the trigger.  It fires in a replica's session too, and is dropped with the extension. */
void
own_trigger_create(Oid relid, const OwnTrigger *definition)
{
	CreateTrigStmt *statement = makeNode(CreateTrigStmt);
	ObjectAddress extension = {ExtensionRelationId, extension_oid(), 0};
	ObjectAddress trigger;
	RoleSwitch role;

	statement->replace = definition->replaces;
	statement->trigname = pstrdup(definition->name);
	statement->funcname =
		list_make2(makeString("_retention"), makeString(pstrdup(definition->function)));
	statement->row = TRIGGER_FOR_ROW(definition->type) != 0;
	statement->timing = (int16) (definition->type & TRIGGER_TYPE_TIMING_MASK);
	statement->events = (int16) (definition->type & TRIGGER_TYPE_EVENT_MASK);
	role_enter(&role, extension_owner(), NULL, NULL);
	trigger =
		CreateTriggerFiringOn(statement, NULL, relid, InvalidOid, InvalidOid, InvalidOid,
							  InvalidOid, InvalidOid, NULL, false, false, TRIGGER_FIRES_ALWAYS);
	role_leave(&role);
	recordDependencyOn(&trigger, &extension, DEPENDENCY_AUTO_EXTENSION);
	CommandCounterIncrement();
}
