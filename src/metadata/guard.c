/*
 * The triggers that keep others from writing the private tables.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "fmgr.h"
#include "replication/logicalworker.h"
#include "utils/rel.h"

#include "base/relation.h"
#include "metadata/publication.h"

PG_FUNCTION_INFO_V1(retention_guard);
PG_FUNCTION_INFO_V1(retention_skip_replicated);

/* The statement trigger that keeps all but their owner from writing the private tables. */
Datum
retention_guard(PG_FUNCTION_ARGS)
{
	const TriggerData *trigger = (TriggerData *) fcinfo->context;

	if (!CALLED_AS_TRIGGER(fcinfo) || !relation_is_callers(trigger->tg_relation->rd_id))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied to write the private tables of extension \"retention\""),
			errhint(
				"Use its functions, such as retention_alter_policy() and retention_release()."));
	if (TRIGGER_FIRED_BY_INSERT(trigger->tg_event))
		publication_warn_of_first_use(RelationGetRelationName(trigger->tg_relation));
	return PointerGetDatum(NULL);
}

/*
 * The row trigger that discards what logical replication sends to the private tables.  A subscriber
 * has its own policies and audit, and the publisher's numbers would collide with them.
 */
Datum
retention_skip_replicated(PG_FUNCTION_ARGS)
{
	const TriggerData *trigger = (TriggerData *) fcinfo->context;

	if (!CALLED_AS_TRIGGER(fcinfo) || IsLogicalWorker())
		return PointerGetDatum(NULL);
	return PointerGetDatum(TRIGGER_FIRED_BY_UPDATE(trigger->tg_event) ? trigger->tg_newtuple
																	  : trigger->tg_trigtuple);
}
