/*
 * Running generated SQL over users' tables, as the current role.
 *
 * SPI parses and executes under one search_path.  Here the text is parsed with pg_catalog alone
 * on the path, so that no operator or function of another schema can be picked up, and is then
 * planned and executed under the path in force, which users' functions and triggers expect.
 *
 * A statement reads under the active snapshot, plus the changes made by this transaction so far.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/async.h"
#include "executor/spi.h"
#include "nodes/makefuncs.h"
#include "optimizer/cost.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "rewrite/rewriteHandler.h"
#include "tcop/tcopprot.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "base/role.h"
#include "base/statement.h"

typedef struct Receiver
{
	DestReceiver pub;
	MemoryContext context; /* the caller's */
	RowCallback callback;
	void *arg;
	Store **store; /* opened at start */
	Rows *rows;
} Receiver;

/* The generated statement whose ExecutorEnd() is running. */
static const QueryDesc *ending = NULL;

Statement *
statement_create(void)
{
	return palloc0(sizeof(Statement));
}

/* Bind a value, and return its name in the SQL text. */
char *
statement_bind(Statement *statement, Oid type, Datum value)
{
	int16 length;
	bool by_value;

	get_typlenbyval(type, &length, &by_value);
	statement->parameters = lappend(
		statement->parameters, makeConst(type, -1, InvalidOid, length, value, false, by_value));
	return psprintf("$%d", list_length(statement->parameters));
}

/* Let the statement read a store as a table, and return its name in the SQL text. */
char *
statement_source(Statement *statement, Store *store)
{
	char *name = psprintf("retention_store_" UINT64_FORMAT, store->serial);

	if (!list_member_ptr(statement->sources, store))
	{
		if (statement->environment == NULL)
			statement->environment = create_queryEnv();
		register_ENR(statement->environment, store_as_relation(store, name));
		statement->sources = lappend(statement->sources, store);
	}
	return name;
}

static void
receiver_start(DestReceiver *self, int operation, TupleDesc desc)
{
	Receiver *receiver = (Receiver *) self;
	MemoryContext executor = MemoryContextSwitchTo(receiver->context);

	(void) operation;
	if (receiver->store != NULL)
		*receiver->store = store_open(desc);
	if (receiver->rows != NULL)
		receiver->rows->desc = CreateTupleDescCopy(desc);
	MemoryContextSwitchTo(executor);
}

static void
add_row(Rows *rows, TupleTableSlot *row)
{
	/* The array doubles whenever its length reaches a power of two. */
	if (rows->count == 0)
		rows->tuples = palloc(sizeof(HeapTuple));
	else if ((rows->count & (rows->count - 1)) == 0)
		rows->tuples = repalloc(rows->tuples, sizeof(HeapTuple) * rows->count * 2);
	rows->tuples[rows->count++] = ExecCopySlotHeapTuple(row);
}

static bool
receiver_row(TupleTableSlot *row, DestReceiver *self)
{
	Receiver *receiver = (Receiver *) self;
	MemoryContext executor = MemoryContextSwitchTo(receiver->context);

	if (receiver->store != NULL)
		store_put_row(*receiver->store, row);
	else if (receiver->rows != NULL)
		add_row(receiver->rows, row);
	else if (receiver->callback != NULL)
	{
		slot_getallattrs(row);
		receiver->callback(row, receiver->arg);
	}
	MemoryContextSwitchTo(executor);
	return true;
}

static void
receiver_end(DestReceiver *self)
{
	(void) self;
}

static ParamListInfo
make_parameters(const Statement *statement)
{
	ParamListInfo parameters = makeParamList(list_length(statement->parameters));
	ListCell *cell;

	foreach(cell, statement->parameters)
	{
		Const *value = lfirst(cell);
		ParamExternData *parameter = &parameters->params[foreach_current_index(cell)];

		parameter->value = value->constvalue;
		parameter->isnull = false;
		parameter->pflags = PARAM_FLAG_CONST;
		parameter->ptype = value->consttype;
	}
	return parameters;
}

static WithClause **
with_clause_of(Node *parsed)
{
	switch (nodeTag(parsed))
	{
		case T_InsertStmt:
			return &((InsertStmt *) parsed)->withClause;
		case T_UpdateStmt:
			return &((UpdateStmt *) parsed)->withClause;
		case T_DeleteStmt:
			return &((DeleteStmt *) parsed)->withClause;
#if PG_VERSION_NUM >= 150000
		case T_MergeStmt:
			return &((MergeStmt *) parsed)->withClause;
#endif
		default:
			return &castNode(SelectStmt, parsed)->withClause;
	}
}

/*
 * Parse "sql", which is known to be one statement, and put "with" first in its WITH clause.  Both
 * are parsed as one text, so that their locations do not overlap.
 */
static List *
parse_with(const char *with, const char *sql)
{
	List *parsed = raw_parser(psprintf("%s\n; WITH %s SELECT", sql, with), RAW_PARSE_DEFAULT);
	RawStmt *users = linitial(parsed);
	WithClause *added = *with_clause_of(llast_node(RawStmt, parsed)->stmt);
	WithClause **clause = with_clause_of(users->stmt);

	if (*clause == NULL)
		*clause = added;
	else
		(*clause)->ctes = list_concat(added->ctes, (*clause)->ctes);
	users->stmt_len = 0;
	return list_delete_last(parsed);
}

static Query *
analyze(const Statement *statement, const char *sql, bool generated)
{
	Oid *types = palloc(sizeof(Oid) * list_length(statement->parameters));
	int level = settings_push();
	List *parsed = statement->with != NULL ? parse_with(statement->with, sql)
										   : raw_parser(sql, RAW_PARSE_DEFAULT);
	Query *query;
	ListCell *cell;

	if (list_length(parsed) != 1)
		elog(ERROR, "expected one statement in: %s", sql);
	foreach(cell, statement->parameters)
		types[foreach_current_index(cell)] = lfirst_node(Const, cell)->consttype;
	if (generated)
		settings_set("search_path", SYSTEM_SEARCH_PATH);
	query = parse_analyze_fixedparams(linitial(parsed), sql, types,
									  list_length(statement->parameters), statement->environment);
	settings_pop(level);
	if (query->commandType == CMD_UTILITY)
		elog(ERROR, "unexpected utility statement: %s", sql);
	return query;
}

/*
 * Plan one query.  When the access method is forced, the planner does not get the parameters'
 * values: it has no choice to make, and estimating over an array of ctids, or probing an end of an
 * index that is full of dead entries, would cost more than the statement itself.
 */
static PlannedStmt *
plan_query(const Statement *statement, Query *query, const char *sql, ParamListInfo parameters)
{
	int level = settings_push();
	PlannedStmt *plan;

	if (statement->access == ACCESS_ANY)
		plan = pg_plan_query(query, sql, CURSOR_OPT_PARALLEL_OK,
							 statement->generic ? NULL : parameters);
	else
	{
		const char *by_index = statement->access == ACCESS_INDEX ? "on" : "off";

		settings_set("enable_seqscan", "off");
		settings_set("enable_bitmapscan", "off");
		settings_set("enable_indexscan", by_index);
		settings_set("enable_indexonlyscan", by_index);
		settings_set("enable_tidscan", "on");
		settings_set("enable_nestloop", "on");
		settings_set("enable_mergejoin", "off");
		settings_set("enable_hashjoin", "off");
		plan = pg_plan_query(query, sql, 0, NULL);
	}
	settings_pop(level);
	if (statement->check_plan != NULL)
		statement->check_plan(plan);
	return plan;
}

/* Push the snapshot that a statement would read under. */
void
statement_push_snapshot(void)
{
	CommandCounterIncrement();
	PushCopiedSnapshot(GetActiveSnapshot());
	UpdateActiveSnapshotCommandId();
}

/* For an ExecutorEnd hook: did we generate the query, and not a rule, trigger or user? */
bool
statement_is_generated(const QueryDesc *query)
{
	return query == ending;
}

static uint64
execute_plan(const Statement *statement, PlannedStmt *plan, const char *sql,
			 ParamListInfo parameters, DestReceiver *receiver, bool generated)
{
	QueryDesc *query = CreateQueryDesc(plan, sql, GetActiveSnapshot(), InvalidSnapshot, receiver,
									   parameters, statement->environment, 0);
	uint64 processed;

	ExecutorStart(query, statement->defers_triggers ? EXEC_FLAG_SKIP_TRIGGERS : 0);
	if (generated && statement->started != NULL)
		statement->started(query->estate, statement->started_arg);
	ExecutorRun(query, ForwardScanDirection, 0);
	processed = query->estate->es_processed;
	ExecutorFinish(query);
	ending = generated ? query : NULL;
	ExecutorEnd(query);
	ending = NULL;
	FreeQueryDesc(query);
	return processed;
}

static uint64
execute(Statement *statement, const char *sql, bool generated, Receiver *receiver)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "retention statement", ALLOCSET_DEFAULT_SIZES);
	uint64 processed = 0;
	ParamListInfo parameters;
	Query *query;

	ListCell *cell;

	receiver->pub =
		(DestReceiver){receiver_row, receiver_start, receiver_end, receiver_end, DestNone};
	receiver->context = MemoryContextSwitchTo(context);
	if (statement == NULL)
		statement = statement_create();
	elog(DEBUG2, "retention: %s", sql);
	parameters = make_parameters(statement);
	query = analyze(statement, sql, generated);

	/* Rules may add statements, or put others in this one's place; those are not counted. */
	foreach(cell, QueryRewrite(query))
	{
		Query *step = lfirst(cell);
		bool own = step->querySource == QSRC_ORIGINAL;
		uint64 count;

		/* NOTIFY is the only utility statement that a rule may have. */
		if (step->commandType == CMD_UTILITY)
		{
			const NotifyStmt *notify = castNode(NotifyStmt, step->utilityStmt);

			Async_Notify(notify->conditionname, notify->payload);
			continue;
		}
		if (statement->snapshot != NULL)
			PushActiveSnapshot(statement->snapshot);
		else
			statement_push_snapshot();
		count = execute_plan(statement, plan_query(statement, step, sql, parameters), sql,
							 parameters, own ? &receiver->pub : None_Receiver, own && generated);
		PopActiveSnapshot();
		if (own)
			processed = count;
	}
	CommandCounterIncrement();
	MemoryContextSwitchTo(receiver->context);
	MemoryContextDelete(context);
	return processed;
}

/* Run generated SQL; return the number of rows read or changed.  "callback" may be NULL. */
uint64
statement_run(Statement *statement, const char *sql, RowCallback callback, void *arg)
{
	Receiver receiver = {.callback = callback, .arg = arg};

	return execute(statement, sql, true, &receiver);
}

/* The result as a new store, with the query's column names and types. */
Store *
statement_store(Statement *statement, const char *sql)
{
	Store *store = NULL;
	Receiver receiver = {.store = &store};

	(void) execute(statement, sql, true, &receiver);
	return store;
}

Rows *
statement_rows(Statement *statement, const char *sql)
{
	Receiver receiver = {.rows = palloc0(sizeof(Rows))};

	receiver.rows->processed = execute(statement, sql, true, &receiver);
	return receiver.rows;
}

/* The first column of the first row, an integer or a bigint; 0 if it is NULL or absent. */
int64
statement_int(Statement *statement, const char *sql)
{
	Rows *rows = statement_rows(statement, sql);

	return rows->count > 0 ? rows_int(rows, 0, 0) : 0;
}

/* Plan a statement without running it.  If rules make several of it, plan the first. */
PlannedStmt *
statement_plan(Statement *statement, const char *sql)
{
	ListCell *cell;

	if (statement == NULL)
		statement = statement_create();
	foreach(cell, QueryRewrite(analyze(statement, sql, true)))
	{
		if (lfirst_node(Query, cell)->commandType != CMD_UTILITY)
			return plan_query(statement, lfirst(cell), sql, make_parameters(statement));
	}
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a rule on the table does nothing in the place of this statement: %s", sql));
}

static void
check(const Statement *statement, const char *sql, bool generated)
{
	ListCell *cell;

	foreach(cell, QueryRewrite(analyze(statement, sql, generated)))
	{
		QueryDesc *query;

		if (lfirst_node(Query, cell)->commandType == CMD_UTILITY)
			continue;
		query = CreateQueryDesc(plan_query(statement, lfirst(cell), sql, NULL), sql,
								GetActiveSnapshot(), InvalidSnapshot, None_Receiver, NULL, NULL, 0);
		ExecutorStart(query, EXEC_FLAG_EXPLAIN_ONLY);
		ExecutorEnd(query);
		FreeQueryDesc(query);
	}
}

/* Raise what planning the statement and checking its privileges would, without running it. */
void
statement_check(const char *sql, bool generated)
{
	check(statement_create(), sql, generated);
}

/* The same, for what statement_run_user() would run. */
void
statement_check_user(const char *with, const char *sql)
{
	check(&(Statement){.with = with}, sql, false);
}

/*
 * Run a user's own statement, checked by expression_statement(), under the path in force.  It can
 * read "with", which is "name AS (query)" and has all its names qualified.
 */
void
statement_run_user(Statement *statement, const char *with, const char *sql)
{
	statement->with = with;
	(void) execute(statement, sql, false, &(Receiver){0});
}

/* Run a user's own query, checked by expression_check_query(), under the path in force. */
Store *
statement_store_user_query(const char *sql)
{
	Store *store = NULL;
	Receiver receiver = {.store = &store};

	(void) execute(NULL, sql, false, &receiver);
	return store;
}

/* Run DDL as a client's would be run, event triggers included.  All its names are qualified. */
void
statement_utility(const char *sql)
{
	int result;

	SPI_connect();
	result = SPI_execute(sql, false, 0);
	if (result < 0)
		elog(ERROR, "%s: %s", sql, SPI_result_code_string(result));
	SPI_finish();
}
