/*
 * Forgetting tables and columns that are dropped, before their OIDs or names are used again.
 */
#include "postgres.h"

#include "fmgr.h"

#include "ddl/follow_holds.h"
#include "metadata/audit.h"
#include "metadata/event_trigger.h"
#include "metadata/private.h"
#include "metadata/related.h"
#include "metadata/undo_follow.h"
#include "policy/swap_move.h"

PG_FUNCTION_INFO_V1(retention_on_drop);

static void
follow_dropped_columns(void)
{
	Rows *columns =
		catalog_query("SELECT objid, address_names[3] FROM pg_event_trigger_dropped_objects() "
					  "WHERE classid = 'pg_class'::regclass AND objsubid > 0 AND NOT is_temporary",
					  "");

	for (int i = 0; i < columns->count; i++)
		undo_drop_column(rows_oid(columns, i, 0), rows_text(columns, i, 1));
}

static void
follow_drop(Node *statement)
{
	Rows *tables = catalog_query(
		"SELECT objid, object_identity FROM pg_event_trigger_dropped_objects() "
		"WHERE classid = 'pg_class'::regclass AND objsubid = 0 AND NOT is_temporary AND object_type ~ '(table|view)$'",
		"");
	List *relids = rows_oids(tables, 0);
	Rows *policies;

	follow_dropped_columns();
	if (relids == NIL)
		return;
	holds_report_drop(relids, rows_texts(tables, 1));
	swap_keep_policies(relids);
	policies = catalog_query("SELECT p.name, t.name, owner FROM unnest($1, $2) t (relid, name) "
							 "JOIN _retention.policy p ON relation = relid ORDER BY 1",
							 "OT", relids, rows_texts(tables, 1));
	for (int i = 0; i < policies->count; i++)
	{
		audit_event(rows_text(policies, i, 0), rows_text(policies, i, 1), rows_oid(policies, i, 2),
					"policy", "removed", "its table was dropped");
		policy_delete(rows_text(policies, i, 0));
	}
	related_forget_tables(NULL, relids);
	undo_forget_tables(relids);
	/* A move must not turn into a purge, or into a move to whichever table gets the OID next. */
	catalog_query(
		"WITH r AS (UPDATE _retention.related SET move_to = '-' WHERE move_to = ANY ($1)), "
		"p AS (UPDATE _retention.policy SET move_to = '-' WHERE move_to = ANY ($1)), "
		"h AS (DELETE FROM _retention.hold WHERE relation = ANY ($1) RETURNING id), "
		"s AS (DELETE FROM _retention.sound_hold WHERE hold_id IN (TABLE h)) "
		"DELETE FROM _retention.hold_binding WHERE hold_id IN (TABLE h)",
		"O", relids);
}

Datum
retention_on_drop(PG_FUNCTION_ARGS)
{
	return event_handle(fcinfo, event_is_start(fcinfo) ? holds_report_leaf_drop : follow_drop);
}
