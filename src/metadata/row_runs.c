/*
 * The partly purged rows that version 1.0 may have left on record.
 *
 * That version could delete a row's related rows in batches ahead of the row.  It stored such a row
 * as a run of its row policy, with the joined columns as the key.  Only the views read these runs,
 * and no new ones are made.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "base/attempt.h"
#include "base/column.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "base/statement.h"
#include "metadata/policy.h"
#include "metadata/private.h"
#include "metadata/row_runs.h"
#include "metadata/run.h"

typedef struct RowRun
{
	const char *policy;
	char *id;
	char *key;
	List *columns; /* the names in the key */
	bool settled;  /* it goes even if its row stays */
} RowRun;

/* A query that gives a row if the table has one with the run's key. */
static char *
lookup_sql(Oid relid, const RowRun *run)
{
	List *definitions = NIL;
	char *match = NULL;
	ListCell *cell;

	foreach(cell, run->columns)
	{
		const Column *column = column_require(relid, quote_identifier(lfirst(cell)), "a run");
		char *value = sql_collate(column_sql("k", column), column->collation);
		char *both_null = sql_and(psprintf("%s IS NULL", value), column_has_sql(column, NULL));

		definitions = lappend(
			definitions, psprintf("%s %s", column->quoted, sql_type(column->type, column->typmod)));
		match = sql_and(match, sql_or(column_has_sql(column, value), both_null));
	}
	return psprintf("SELECT FROM %s t, jsonb_to_record(%s) k (%s)%s LIMIT 1", sql_relation(relid),
					quote_literal_cstr(run->key), strings_join(definitions, ", "),
					sql_where(match));
}

static bool
row_is_gone(const RowRun *run)
{
	Policy *policy = policy_find(run->policy);
	RoleSwitch role;
	bool gone;

	if (policy == NULL)
		return false;
	relation_lock(policy->relid, AccessShareLock);
	policy_enter(policy, &role);
	PushActiveSnapshot(GetTransactionSnapshot());
	gone = statement_run(NULL, lookup_sql(policy->relid, run), NULL, NULL) == 0;
	PopActiveSnapshot();
	role_leave(&role);
	return gone;
}

static void
settle(void *arg)
{
	const RowRun *run = arg;
	int level = settings_push();

	settings_bound_waits();
	if (run->settled || row_is_gone(run))
		runs_delete(list_make1(run->id));
	settings_pop(level);
}

/*
 * At the end of a pass, delete the runs whose rows are gone; with "nothing_is_due", all of them.  A
 * run that meets an error stays, since only the views read it, and the pass should not fail.
 */
void
row_runs_settle(const char *policy, bool nothing_is_due)
{
	Rows *runs = catalog_query(
		"SELECT r.id, r.partition_key, ARRAY(SELECT jsonb_object_keys(r.partition_key)) "
		"FROM _retention.policy p JOIN _retention.run r ON r.policy = p.name "
		"WHERE p.name = $1 AND p.partition_by IS NULL AND r.partly_purged",
		"t", policy);

	for (int i = 0; i < runs->count; i++)
		(void) attempt(settle, &(RowRun){policy, rows_text(runs, i, 0), rows_text(runs, i, 1),
										 rows_text_list(runs, i, 2), nothing_is_due});
}
