/*
 * Reaching other servers, and bounding the wait for their locks.
 *
 * postgres_fdw sends no lock_timeout and no NOWAIT, and a wait for a lock looks like any other wait
 * for an answer.  So a statement that may wait gets lock_timeout plus the time that its work should
 * take, and is then cancelled as a lock conflict.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "storage/proc.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/login.h"
#include "base/relation.h"
#include "base/settings.h"
#include "base/sqltext.h"
#include "exec/shard/remote_query.h"
#include "exec/shard/remote_wait.h"

/* For the network, and for a remote session that has yet to fill its caches. */
#define PROBE_MICROSECONDS 500000
#define CONNECT_MICROSECONDS 3000000
#define INSERT_MICROSECONDS 2000

typedef struct Timed
{
	Statement *statement;
	const char *sql;
	int64 rows;
} Timed;

/* The OIDs of the foreign tables that a pass changes: its own, or those that it moves rows to. */
List *
remote_tables(const Rule *rule)
{
	List *heaps = rule->foreign ? list_copy(rule->heaps) : NIL;
	ListCell *cell;

	foreach(cell, rule->graph->target_is_foreign && !rule->foreign ? rule->graph->written : NIL)
		heaps = list_concat(heaps, relation_heaps(lfirst_oid(cell)));
	return heaps_foreign(heaps);
}

static void
run(void *arg)
{
	Timed *timed = arg;

	timed->rows = (int64) statement_run(timed->statement, timed->sql, NULL, NULL);
}

/*
 * Run a statement whose work should take no more than "microseconds".  The subtransaction must have
 * used the server already: postgres_fdw gives up a connection that is interrupted at a savepoint.
 */
int64
remote_run(Statement *statement, const char *sql, int64 microseconds)
{
	Timed timed = {statement, sql, 0};

	if (LockTimeout > 0)
		run_until(GetCurrentTimestamp() + LockTimeout * INT64CONST(1000) + microseconds, run,
				  &timed);
	else
		run(&timed);
	return timed.rows;
}

static bool
asks_for_estimates(Oid relid)
{
	const ForeignTable *table = GetForeignTable(relid);

	return foreign_flag(
		list_concat_copy(GetForeignServer(table->serverid)->options, table->options),
		"use_remote_estimate", false);
}

/*
 * Connect to the table's server, by a query whose LIMIT 0 is applied locally, so that nothing is
 * fetched.  With use_remote_estimate, planning does send a query, which can wait for a lock.
 */
static void
connect_to(Oid relid)
{
	char *sql =
		psprintf("SELECT FROM (SELECT FROM ONLY %s OFFSET 0) t LIMIT 0", sql_relation(relid));

	if (asks_for_estimates(relid))
		(void) remote_run(NULL, sql, CONNECT_MICROSECONDS);
	else
		(void) statement_run(NULL, sql, NULL, NULL);
}

/*
 * Fail unless every server answers, whether or not a query would prune it.  Each remote table is
 * then locked for reading until the transaction ends, so later reads wait for nothing.
 */
void
remote_reach(const Rule *rule)
{
	ListCell *cell;

	foreach(cell, remote_tables(rule))
	{
		connect_to(lfirst_oid(cell));
		(void) remote_run(NULL,
						  psprintf("SELECT FROM ONLY %s LIMIT 0", sql_relation(lfirst_oid(cell))),
						  PROBE_MICROSECONDS);
	}
}

/*
 * Prepare to move "rows" rows to foreign tables, and make their servers commit durably.  Returns
 * the time after which the move, at one round trip for each row, must be waiting for a lock.  Call
 * this in the move's own subtransaction.
 */
TimestampTz
remote_move_deadline(const Rule *rule, int64 rows)
{
	TimestampTz start = GetCurrentTimestamp();
	int64 trips;
	ListCell *cell;

	remote_reach(rule);
	trips = GetCurrentTimestamp() - start;
	foreach(cell, remote_one_per_server(remote_tables(rule)))
		remote_commit_durably(lfirst_oid(cell));
	return GetCurrentTimestamp() + setting_lock_timeout * INT64CONST(1000) + PROBE_MICROSECONDS +
		   (rows + 1) * (trips + INSERT_MICROSECONDS);
}
