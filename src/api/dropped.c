/*
 * Forgetting tables that are gone, before their OIDs are used again.
 */
#include "postgres.h"

#include "fmgr.h"

#include "api/dropped.h"
#include "api/event.h"
#include "catalog/audit.h"
#include "catalog/private.h"

PG_FUNCTION_INFO_V1(retention_on_drop);

/* "tables" has the columns OID and name.  "cause" goes into the audit. */
static void
forget_tables(const Rows *tables, const char *cause)
{
	List *relids = rows_oids(tables, 0);
	Rows *policies;

	if (relids == NIL)
		return;
	policies = catalog_query("SELECT p.name, t.name, owner FROM unnest($1, $2) t (relid, name) "
							 "JOIN _retention.policy p ON relation = relid ORDER BY 1",
							 "OT", relids, rows_texts(tables, 1));
	for (int i = 0; i < policies->count; i++)
	{
		audit_event(rows_text(policies, i, 0), rows_text(policies, i, 1), rows_oid(policies, i, 2),
					"policy", "removed", cause);
		policy_delete(rows_text(policies, i, 0));
	}
	catalog_query(
		"WITH RECURSIVE gone AS (SELECT policy, relation FROM _retention.related WHERE relation = ANY ($1) "
		"UNION SELECT r.policy, r.relation FROM gone g JOIN _retention.related r "
		"ON r.policy = g.policy AND r.via = g.relation) "
		"DELETE FROM _retention.related WHERE (policy, relation) IN (TABLE gone)",
		"O", relids);
	/* A move must not turn into a purge, or into a move to whichever table gets the OID next. */
	catalog_query(
		"WITH r AS (UPDATE _retention.related SET move_to = '-' WHERE move_to = ANY ($1)), "
		"p AS (UPDATE _retention.policy SET move_to = '-' WHERE move_to = ANY ($1)), "
		"h AS (DELETE FROM _retention.hold WHERE relation = ANY ($1) RETURNING id), "
		"s AS (DELETE FROM _retention.sound_hold WHERE hold_id IN (TABLE h)) "
		"DELETE FROM _retention.hold_binding WHERE hold_id IN (TABLE h)",
		"O", relids);
}

static void
follow_drop(Node *statement)
{
	forget_tables(
		catalog_query("SELECT objid, object_identity FROM pg_event_trigger_dropped_objects() "
					  "WHERE classid = 'pg_class'::regclass AND objsubid = 0 AND "
					  "NOT is_temporary AND object_type LIKE '%table'",
					  ""),
		"its table was dropped");
}

Datum
retention_on_drop(PG_FUNCTION_ARGS)
{
	return event_handle(fcinfo, follow_drop);
}

/* The same for tables that a restore has left out. */
void
dropped_forget_missing(void)
{
	Rows *missing = catalog_query(
		"SELECT relation::oid, min(table_name) FROM (SELECT relation, table_name FROM _retention.policy "
		"UNION ALL SELECT relation, table_name FROM _retention.related "
		"UNION ALL SELECT relation, table_name FROM _retention.hold) t "
		"WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = relation) GROUP BY 1 ORDER BY 2",
		"");

	for (int i = 0; i < missing->count; i++)
		ereport(WARNING, errmsg("table \"%s\" was not restored", rows_text(missing, i, 1)),
				errdetail(
					"Its policies and holds are forgotten, and it is no policy's related table."));
	forget_tables(missing, "its table was not restored");
}
