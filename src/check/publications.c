/*
 * retention_check(): publications under which the server refuses a pass's statements.
 */
#include "postgres.h"

#include "access/table.h"
#include "executor/executor.h"
#include "utils/rel.h"

#include "base/attempt.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "check/check.h"
#include "metadata/private.h"

typedef struct Change
{
	Oid heap;
	CmdType command;
} Change;

static void
try_change(void *arg)
{
	const Change *change = arg;
	Relation table = table_open(change->heap, AccessShareLock);

	CheckCmdReplicaIdentity(table, change->command);
	table_close(table, AccessShareLock);
}

/* The name of a publication of the heap that has this column of pg_publication_rel set, or NULL. */
static char *
publication_with(Oid heap, const char *column)
{
	Rows *rows = catalog_query(
		"SELECT pubname::text FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid "
		"WHERE (prrelid = $1 OR pubviaroot AND prrelid = ANY ($2)) AND (pubupdate OR pubdelete) "
		"AND to_jsonb(r) ->> $3 IS NOT NULL ORDER BY 1",
		"oOt", heap, relation_ancestors(heap), column);

	return rows->count > 0 ? rows_text(rows, 0, 0) : NULL;
}

static bool
key_can_be_identity(Oid heap)
{
	return catalog_query(
			   "SELECT FROM pg_index WHERE indrelid = $1 AND indisprimary AND indimmediate", "o",
			   heap)
			   ->count > 0;
}

/*
 * REPLICA IDENTITY FULL covers any row filter, but no column list covers it.  Which further columns
 * may be published is not for a printed fix to decide.
 */
static void
check_heap(Check *check, Oid heap, CmdType command)
{
	ErrorData *error = attempt_unless_locked(try_change, &(Change){heap, command});
	const char *verb = command == CMD_UPDATE ? "updated" : "deleted";
	char *table = sql_relation(heap);
	char *listed;
	char *filtered;
	bool lacks_identity;

	if (error == NULL)
		return;
	lacks_identity = error->sqlerrcode == ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE;
	if (!lacks_identity && error->sqlerrcode != ERRCODE_INVALID_COLUMN_REFERENCE)
		return;
	listed = publication_with(heap, "prattrs");
	filtered = publication_with(heap, "prqual");
	if (listed != NULL)
		check_report_pause(
			check, SEVERITY_ERROR,
			psprintf("no row of %s can be %s: it needs a replica identity that the column list of "
					 "publication \"%s\" covers, and that covers any row filter; change those",
					 table, verb, listed));
	else if (lacks_identity)
		check_report_for_owner(
			check, SEVERITY_ERROR, heap,
			psprintf(
				"%s is in a publication but has no replica identity, so no row of it can be %s",
				table, verb),
			psprintf("ALTER TABLE %s REPLICA IDENTITY %s;", table,
					 key_can_be_identity(heap) && filtered == NULL ? "DEFAULT" : "FULL"));
	else if (filtered != NULL)
		check_report_for_owner(
			check, SEVERITY_ERROR, heap,
			psprintf(
				"the row filter of publication \"%s\" reads columns outside the replica identity of %s, so no row of it can be %s",
				filtered, table, verb),
			psprintf("ALTER TABLE %s REPLICA IDENTITY FULL;", table));
	else
		check_report_pause(check, SEVERITY_ERROR,
						   psprintf("%s  Change the publication", error_text(error)));
}

void
check_publications(Check *check, const Rule *rule)
{
	ListCell *cell;
	ListCell *heap;

	foreach(cell, rule->graph->tables)
	{
		const Table *table = lfirst(cell);
		bool updated = table->terminal || rule->policy->action->updates;

		foreach(heap, check_table_is_written(table) ? relation_heaps(table->relid) : NIL)
			check_heap(check, lfirst_oid(heap), updated ? CMD_UPDATE : CMD_DELETE);
	}
}
