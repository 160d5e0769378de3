/*
 * Keeping overlaps, query nodes and masks in step with DDL.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "fmgr.h"

#include "base/relation.h"
#include "metadata/event_trigger.h"
#include "metadata/private.h"

PG_FUNCTION_INFO_V1(retention_overlap_on_drop);
PG_FUNCTION_INFO_V1(retention_overlap_on_alter);

#define DROPPED                                                                                    \
	"SELECT objid, CASE WHEN objsubid > 0 THEN address_names[3] END"                               \
	" FROM pg_event_trigger_dropped_objects()"                                                     \
	" WHERE classid = 'pg_class'::regclass AND NOT is_temporary"

/* Whether a row belongs to a dropped table or column. */
#define GONE                                                                                       \
	"EXISTS (SELECT FROM dropped d WHERE d.relid = relation"                                       \
	" AND coalesce(d.name = member_column, true))"

/* Whether a row belongs to the renamed column. */
#define RENAMED " SET member_column = $3 WHERE relation::oid = ANY ($1) AND member_column = $2"

/*
 * Forget the masks that the node "local" received for a table which no view here reads any more.
 * That node is no longer told when they are lifted, so a later view would find them stale.
 */
static void
forget_local_copies(void)
{
	catalog_query("DELETE FROM _retention.received_mask r"
				  " WHERE (relation, member_column) IN"
				  "  (SELECT relation, member_column FROM _retention.mask)"
				  " AND (relation, member_column) NOT IN"
				  "  (SELECT relation, member_column FROM _retention.overlap_source)",
				  "");
}

static void
follow_drop(Node *statement)
{
	if (catalog_query(DROPPED " LIMIT 1", "")->count == 0)
		return;
	if (catalog_query(
			"WITH dropped (relid, name) AS (" DROPPED "),"
			" nodes AS (DELETE FROM _retention.query_node WHERE " GONE "),"
			" masks AS (DELETE FROM _retention.mask WHERE " GONE "),"
			" received AS (DELETE FROM _retention.received_mask WHERE " GONE "),"
			" generations AS (DELETE FROM _retention.received_generation"
			"  WHERE relation IN (SELECT relid FROM dropped WHERE name IS NULL)),"
			" views AS (DELETE FROM _retention.overlap"
			"  WHERE relation IN (SELECT relid FROM dropped) RETURNING id),"
			" routes AS (DELETE FROM _retention.route WHERE overlap IN (SELECT id FROM views))"
			" DELETE FROM _retention.overlap_source WHERE overlap IN (SELECT id FROM views)",
			"")
			->processed > 0)
		forget_local_copies();
}

Datum
retention_overlap_on_drop(PG_FUNCTION_ARGS)
{
	return event_handle(fcinfo, follow_drop);
}

static void
follow_alter(Node *statement)
{
	RenameStmt *rename = (RenameStmt *) statement;
	Oid relid;

	if (!IsA(rename, RenameStmt) || rename->renameType != OBJECT_COLUMN)
		return;
	relid = RangeVarGetRelid(rename->relation, NoLock, true);
	if (OidIsValid(relid) && relation_family(relid) != NIL)
		catalog_query("WITH nodes AS (UPDATE _retention.query_node" RENAMED "),"
					  " masks AS (UPDATE _retention.mask" RENAMED "),"
					  " received AS (UPDATE _retention.received_mask" RENAMED ")"
					  " UPDATE _retention.overlap_source" RENAMED,
					  "Ott", relation_family(relid), rename->subname, rename->newname);
}

Datum
retention_overlap_on_alter(PG_FUNCTION_ARGS)
{
	return event_handle(fcinfo, follow_alter);
}
