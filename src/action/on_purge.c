/*
 * The sink that runs a user's statement over the rows that leave a table.
 *
 * When it is bound, "purged" is a relation with the table's row type, which tells the columns that
 * it reads.  When it runs, "purged" is a WITH query over just those columns of the batch's rows.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "action/on_purge.h"
#include "base/attempt.h"
#include "base/relation.h"
#include "base/settings.h"
#include "base/sqltext.h"
#include "base/statement.h"
#include "metadata/locks.h"

#define ROWS_NAME "purged"
#define FAILURE_PREFIX "on_purge failed"

typedef struct OnPurge
{
	const char *sql;
	Oid relid;
	Bitmapset *columns; /* the numbers of those that it reads; 0 stands for all */
	List *targets;		/* the OIDs of the tables that it writes */
	bool calls_out;		/* it calls a user's function that may write */
} OnPurge;

typedef struct Survey
{
	OnPurge *on_purge;
	List *range_tables; /* of the enclosing queries, innermost first */
} Survey;

static bool
survey_node(Node *node, void *arg)
{
	Survey *survey = arg;
	OnPurge *on_purge = survey->on_purge;
	Query *query;

	if (node == NULL)
		return false;
	if (IsA(node, Var) && survey->range_tables != NIL)
	{
		const Var *var = (Var *) node;
		List *range_table = list_nth(survey->range_tables, (int) var->varlevelsup);

		if (rt_fetch(var->varno, range_table)->rtekind == RTE_NAMEDTUPLESTORE)
			on_purge->columns = bms_add_member(on_purge->columns, Max(var->varattno, 0));
	}
	if (!IsA(node, Query))
		return expression_tree_walker(node, survey_node, survey);
	query = (Query *) node;
	if (query->resultRelation > 0)
		on_purge->targets = list_append_unique_oid(
			on_purge->targets, rt_fetch(query->resultRelation, query->rtable)->relid);
	survey->range_tables = lcons(query->rtable, survey->range_tables);
	(void) query_tree_walker(query, survey_node, survey, 0);
	survey->range_tables = list_delete_first(survey->range_tables);
	return false;
}

static void
refuse_foreign(const char *table)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("on_purge cannot be used with %s, which has rows in a foreign table", table),
			errdetail("Two servers do not commit together, so rows could be missed or seen twice."),
			errhint("Add the policy on the server that has the rows, and write to a table there."));
}

static void
check_policy(const Rule *rule)
{
	if (rule->policy->action->updates)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("on_purge cannot be combined with archive_set"),
				errhint("An archive removes no rows.  To act on its updates, use a trigger."));
	if (policy_has(rule->policy, OPT_UNDO_FOR))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("on_purge cannot be combined with undo_for"),
				errdetail("A restore could not take back what the statement did."),
				errhint("Leave out one of them, or name it in reset."));
	if (rule->foreign)
		refuse_foreign(rule->table);
}

static OnPurge *
bind_statement(Rule *rule, const Table *table, const char *sql)
{
	Scope scope = {table->relid, NULL, "on_purge", rule->terms.as_of};
	Expression *statement = expression_statement(&scope, sql, ROWS_NAME);
	OnPurge *on_purge = palloc0(sizeof(OnPurge));
	ListCell *cell;

	on_purge->sql = sql;
	on_purge->relid = table->relid;
	(void) survey_node(statement->node, &(Survey){on_purge, NIL});
	foreach(cell, statement->functions)
		on_purge->calls_out |= func_volatile(lfirst_oid(cell)) == PROVOLATILE_VOLATILE;

	/* Note only its names: the tables that it reads do not affect which rows are purged. */
	rule_note(rule,
			  table->number == 0 ? "on_purge"
								 : psprintf("on_purge of a related table#%u", table->relid),
			  &(Expression){.node = statement->node,
							.fingerprint = statement->fingerprint,
							.ambiguous_date = statement->ambiguous_date,
							.users_code = true});
	return on_purge;
}

static bool
pass_reaches(const Graph *graph, Oid relid)
{
	ListCell *cell;

	foreach(cell, graph->tables)
	{
		if (relations_share_rows(((Table *) lfirst(cell))->relid, relid))
			return true;
	}
	return false;
}

/*
 * Record the tables that the statement writes.  If it might change rows that the pass has judged,
 * the pass must treat it as it treats a user's trigger.
 */
static void
note_writes(Graph *graph, const OnPurge *on_purge)
{
	bool interferes = on_purge->calls_out;
	ListCell *cell;

	foreach(cell, on_purge->targets)
	{
		Oid target = lfirst_oid(cell);

		if (heaps_foreign(relation_heaps(target)) != NIL)
			refuse_foreign(sql_relation(target));
		interferes |= pass_reaches(graph, target);
		graph->written = list_append_unique_oid(graph->written, target);
	}
	if (interferes)
	{
		UserCode *code = palloc(sizeof(UserCode));

		*code = (UserCode){.relid = on_purge->relid, .label = "on_purge"};
		graph->user_code = lappend(graph->user_code, code);
	}
}

/*
 * Bind the on_purge statements of the policy and of its related tables.  The graph must already
 * have all its tables.
 */
void
on_purge_bind(Rule *rule, Graph *graph)
{
	for (int i = 0; i <= graph->related_count; i++)
	{
		Table *table = graph_table(graph, i);
		const char *sql =
			i == 0 ? policy_text(rule->policy, OPT_ON_PURGE) : table->related->on_purge;

		if (sql == NULL)
			continue;
		check_policy(rule);
		table->on_purge = bind_statement(rule, table, sql);
		note_writes(graph, table->on_purge);
	}
}

static bool
reads(const Rule *rule, const Table *table)
{
	return table->on_purge != NULL;
}

static bool
reads_column(const Table *table, const Column *column)
{
	const Bitmapset *read = table->on_purge->columns;

	return bms_is_member(0, read) || bms_is_member(column->number, read);
}

/*
 * The WITH query "purged".  A column that the statement does not read is NULL but keeps its
 * position, because the statement may rename the columns by a list of aliases.
 */
static char *
with_rows_sql(const Table *table, const char *rows)
{
	List *items = NIL;
	ListCell *cell;

	foreach(cell, columns_of(table->relid))
	{
		const Column *column = lfirst(cell);

		items =
			lappend(items, reads_column(table, column) ? column_sql("r", column)
													   : psprintf("NULL AS %s", column->quoted));
	}
	return psprintf(ROWS_NAME " AS NOT MATERIALIZED (SELECT %s FROM %s r)",
					strings_join(items, ", "), rows);
}

/* Plan the table's statement as the current role, without running it. */
void
on_purge_check_rights(const Table *table)
{
	MemoryContext context = CurrentMemoryContext;

	Assert(table->on_purge != NULL);
	PG_TRY();
	{
		statement_check_user(with_rows_sql(table, table->name), table->on_purge->sql);
	}
	PG_CATCH();
	{
		error_rethrow_within(context, "a pass could not run on_purge",
							 geterrcode() == ERRCODE_INSUFFICIENT_PRIVILEGE
								 ? "Passes run as the table's owner; grant that role what it needs."
								 : NULL);
	}
	PG_END_TRY();
}

/*
 * Did this error come from an on_purge statement?  Such an error fails the pass; it is not narrowed
 * down to a unit by trying smaller batches.
 */
bool
on_purge_raised(const ErrorData *error)
{
	return strncmp(error->message, FAILURE_PREFIX, strlen(FAILURE_PREFIX)) == 0;
}

/* In PG_CATCH: raise the pending error again, so that on_purge_raised() knows it. */
static void
rethrow_as_failure(MemoryContext context, const Table *table)
{
	ErrorData *error;

	MemoryContextSwitchTo(context);
	error = CopyErrorData();
	FlushErrorState();
	if (error->sqlerrcode != ERRCODE_QUERY_CANCELED)
		error->message = psprintf(FAILURE_PREFIX " for %s: %s", table->name, error->message);
	error->cursorpos = 0;
	ReThrowError(error);
}

/*
 * Let parallel workers run a writing statement one at a time, each until it commits.  In a roll-up
 * they would otherwise update the same rows in different orders, and deadlock.
 */
static void
wait_for_other_workers(const Rule *rule, const OnPurge *on_purge)
{
	LOCKTAG turn = lock_tag(LOCK_ON_PURGE, rule->relid);

	if (policy_int(rule->policy, OPT_WORKERS) == 1 || on_purge->targets == NIL)
		return;
	settings_set_lock_timeout(0);
	(void) LockAcquire(&turn, ExclusiveLock, false, false);
}

static void
run(const Rule *rule, const Table *table, Statement *statement, const char *rows, int64 count)
{
	MemoryContext context = CurrentMemoryContext;
	int level;

	if (count == 0)
		return;
	level = settings_push();
	wait_for_other_workers(rule, table->on_purge);
	settings_set_lock_timeout(setting_lock_timeout);
	PG_TRY();
	{
		statement_run_user(statement, with_rows_sql(table, rows), table->on_purge->sql);
	}
	PG_CATCH();
	{
		rethrow_as_failure(context, table);
	}
	PG_END_TRY();
	settings_pop(level);
}

const Sink on_purge_sink = {
	.name = "on_purge",
	.paths = PATH_SWEEP | PATH_BATCH | PATH_LEAF,
	.runs_last = true,
	.reads = reads,
	.reads_column = reads_column,
	.consume = run,
};
