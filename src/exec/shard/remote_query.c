/*
 * Queries of our own inside postgres_fdw's remote transaction.
 *
 * postgres_fdw has no call for that, but its plan for a scan carries the remote SQL as text.  So a
 * scan is planned, and is given another text and other columns, as a join that is pushed down has.
 * The query then shares the pass's login, remote snapshot, savepoints and commit.  A scan goes
 * through a cursor, so a command that is no query takes the place of a DELETE in the same way.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "foreign/foreign.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/login.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "exec/shard/remote_query.h"
#include "exec/shard/remote_wait.h"

/* The start of ForeignScan.fdw_private, which is postgres_fdw's FdwScanPrivateIndex. */
enum
{
	SCAN_SQL,
	SCAN_COLUMNS,
	SCAN_FETCH_SIZE,
	SCAN_LENGTH
};

/* The length of ForeignScan.fdw_private for a change that is sent whole.  Its text comes first. */
#define CHANGE_LENGTH 4

#define FETCH_ROWS 1000

/* For substitute_command(). */
static const char *next_command = NULL;

/* InvalidOid for a local table. */
Oid
remote_server_of(Oid heap)
{
	return get_rel_relkind(heap) == RELKIND_FOREIGN_TABLE ? GetForeignTable(heap)->serverid
														  : InvalidOid;
}

/* The schema that a foreign table has on its server, unquoted. */
const char *
remote_schema_name(Oid heap)
{
	return sql_or_else(foreign_option(GetForeignTable(heap)->options, "schema_name"),
					   get_namespace_name(get_rel_namespace(heap)));
}

/* The name that it has in that schema, unquoted. */
const char *
remote_relation_name(Oid heap)
{
	return sql_or_else(foreign_option(GetForeignTable(heap)->options, "table_name"),
					   get_rel_name(heap));
}

/* What its server calls a foreign table, qualified and quoted. */
char *
remote_table_name(Oid heap)
{
	return quote_qualified_identifier(remote_schema_name(heap), remote_relation_name(heap));
}

/* And what it calls a column of it, unquoted. */
const char *
remote_column_name(Oid heap, const char *name)
{
	return sql_or_else(
		foreign_option(GetForeignColumnOptions(heap, get_attnum(heap, name)), "column_name"), name);
}

/* The first foreign table of each server.  A role has one connection to a server. */
List *
remote_one_per_server(const List *heaps)
{
	List *servers = NIL;
	List *firsts = NIL;
	ListCell *cell;

	foreach(cell, heaps_foreign(heaps))
	{
		Oid server = remote_server_of(lfirst_oid(cell));

		if (!list_member_oid(servers, server))
			firsts = lappend_oid(firsts, lfirst_oid(cell));
		servers = list_append_unique_oid(servers, server);
	}
	return firsts;
}

static bool
is_plain_scan(const Plan *plan)
{
	const List *private = IsA(plan, ForeignScan) ? ((ForeignScan *) plan)->fdw_private : NIL;

	return list_length(private) == SCAN_LENGTH && IsA(list_nth(private, SCAN_SQL), String) &&
		   IsA(list_nth(private, SCAN_FETCH_SIZE), Integer);
}

static void
refuse_plan(void)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("postgres_fdw has made a plan in a form that retention does not know"));
}

/*
 * Turn a planned scan into the query of remote_query(); for Statement.check_plan.  The plan selects
 * a NULL for each column of that query, and last the query's text.
 */
static void
substitute_query(PlannedStmt *statement)
{
	Plan *plan = statement->planTree;
	ForeignScan *scan = (ForeignScan *) plan;
	const Const *sql;
	List *columns = NIL;
	ListCell *cell;

	if (!is_plain_scan(plan))
		refuse_plan();
	sql = castNode(Const, llast_node(TargetEntry, plan->targetlist)->expr);
	scan->scan.scanrelid = 0;
	scan->fdw_scan_tlist = list_delete_last(plan->targetlist);
	plan->targetlist = NIL;
	foreach(cell, scan->fdw_scan_tlist)
	{
		TargetEntry *column = lfirst(cell);

		plan->targetlist = lappend(
			plan->targetlist, makeTargetEntry((Expr *) makeVarFromTargetEntry(INDEX_VAR, column),
											  column->resno, column->resname, false));
		columns = lappend_int(columns, column->resno);
	}
	scan->fdw_private = list_make3(makeString(TextDatumGetCString(sql->constvalue)), columns,
								   makeInteger(FETCH_ROWS));
}

/*
 * Run one SELECT on the server of "heap", a table of postgres_fdw that remote_reach() has opened.
 * "types" has the OIDs of its columns' types.  Only pg_catalog is on the search_path there.
 */
Rows *
remote_query(Oid heap, const List *types, const char *sql)
{
	Statement *statement = statement_create();
	List *columns = NIL;
	ListCell *cell;

	Assert(server_uses_postgres_fdw(remote_server_of(heap)));
	Assert(types != NIL);
	foreach(cell, types)
		columns = lappend(columns, psprintf("NULL::%s", sql_type(lfirst_oid(cell), -1)));
	statement->check_plan = substitute_query;
	return statement_rows(statement,
						  psprintf("SELECT %s, %s::text FROM ONLY %s", strings_join(columns, ", "),
								   quote_literal_cstr(sql), sql_relation(heap)));
}

static void
substitute_command(PlannedStmt *statement)
{
	ForeignScan *change = (ForeignScan *) outerPlan(statement->planTree);

	if (change == NULL || !IsA(change, ForeignScan) || change->operation != CMD_DELETE ||
		list_length(change->fdw_private) != CHANGE_LENGTH ||
		!IsA(linitial(change->fdw_private), String))
		refuse_plan();
	linitial(change->fdw_private) = makeString(pstrdup(next_command));
}

/* Keep the foreign table's own statement triggers from firing for a DELETE that never happens. */
static void
skip_triggers(EState *executor, void *arg)
{
	((ResultRelInfo *) linitial(executor->es_opened_result_relations))->ri_TrigDesc = NULL;
}

/* Run a command on the server of "heap".  See remote_run() for "microseconds". */
void
remote_command(Oid heap, const char *command, int64 microseconds)
{
	Statement *statement = statement_create();

	next_command = command;
	statement->check_plan = substitute_command;
	statement->started = skip_triggers;
	(void) remote_run(statement,
					  psprintf("DELETE FROM ONLY %s WHERE ctid = '(0,0)'", sql_relation(heap)),
					  microseconds);
}

/*
 * Have the server of "heap" flush this transaction's commit before it answers.  A rollback of the
 * current subtransaction undoes that.
 */
void
remote_commit_durably(Oid heap)
{
	(void) remote_query(heap, list_make1_oid(TEXTOID),
						"SELECT set_config('synchronous_commit', 'on', true) "
						"WHERE current_setting('synchronous_commit') = 'off'");
}
