/*
 * Enforced holds, compiled into tests of single rows.
 *
 * A condition that reads only the row becomes an executor expression.  One that reads tables
 * becomes a query, which sees their latest committed state whatever the writer's isolation level
 * is.
 */
#include "postgres.h"

#include "access/xact.h"
#include "optimizer/optimizer.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/relation.h"
#include "base/role.h"
#include "base/sqltext.h"
#include "base/statement.h"
#include "enforce/row_test.h"
#include "plan/cascade_sql.h"
#include "plan/hold_sets.h"
#include "plan/holds.h"

#define VIRTUAL_COLUMN 'v'

/* A hold, or a set of them, as SQL over a row "t" of its own table. */
typedef struct Term
{
	const Hold *hold;
	const Expression *condition; /* NULL if it covers all rows */
	const char *covers;
	char *id;
} Term;

/*
 * The hold's bound condition, or NULL if the hold must be taken to cover all rows.  That includes a
 * table with a new owner, since the former owner's code must not run with the new owner's rights.
 */
static Expression *
trusted_condition(const Hold *hold)
{
	Expression *condition =
		hold->condition != NULL ? hold_try_to_bind(hold, GetCurrentTimestamp()) : NULL;

	if (condition == NULL || !hold_is_unchanged(hold, condition) ||
		(hold->owner != relation_owner(hold->relid) &&
		 (condition->users_code || condition->reads_other_rows)))
		return NULL;
	return condition;
}

static Term *
term_of(const Hold *hold)
{
	Term *term = palloc(sizeof(Term));

	term->hold = hold;
	term->condition = trusted_condition(hold);
	term->covers = term->condition != NULL ? term->condition->sql : "true";
	term->id = psprintf(INT64_FORMAT, hold->id);
	return term;
}

/*
 * Make Terms of the holds, joining those that differ only in their constants into one.  A set over
 * several columns needs a subquery, which would be hashed again for each row, so it is made only
 * with "allow_subquery".
 */
static List *
terms_of(const List *holds, bool allow_subquery)
{
	List *terms = NIL;
	ListCell *set;
	ListCell *cell;

	foreach(set, hold_sets_gather(holds))
	{
		Term *first = term_of(linitial(lfirst(set)));
		char *covers = first->condition != NULL &&
							   (allow_subquery || list_length(first->condition->columns) == 1)
						   ? hold_set_sql(lfirst(set), first->condition, &first->id)
						   : NULL;

		terms = lappend(terms, first);
		if (covers != NULL)
			first->covers = covers;
		for_each_from(cell, covers == NULL ? (List *) lfirst(set) : NIL, 1)
			terms = lappend(terms, term_of(lfirst(cell)));
	}
	return terms;
}

static Bitmapset *
add_columns(Bitmapset *numbers, Relation table, const List *names)
{
	ListCell *cell;

	foreach(cell, names)
		numbers = bms_add_member(numbers, Max(get_attnum(table->rd_id, lfirst(cell)), 0));
	return bms_del_member(numbers, 0);
}

static bool
has_virtual_columns(Relation table)
{
	for (int i = 0; i < table->rd_att->natts; i++)
	{
		if (TupleDescAttr(table->rd_att, i)->attgenerated == VIRTUAL_COLUMN)
			return true;
	}
	return false;
}

/*
 * A subquery that presents the row in "parameter" with every column that "sql" may read.  It
 * computes virtual generated columns, because a trigger's row has no values for them.
 */
static char *
row_sql(Relation table, const char *parameter, const char *sql)
{
	List *values = NIL;
	ListCell *cell;

	foreach(cell, columns_of(table->rd_id))
	{
		const Column *column = lfirst(cell);

		values = lappend(
			values, psprintf("%s AS %s",
							 TupleDescAttr(table->rd_att, column->number - 1)->attgenerated ==
									 VIRTUAL_COLUMN
								 ? expression_deparse(build_column_default(table, column->number),
													  table->rd_id, true)
								 : column_sql("t", column),
							 column->quoted));
	}
	if (strstr(sql, "t.tableoid") != NULL)
		values = lappend(values, psprintf("%u::oid AS tableoid", table->rd_id));
	return psprintf("(SELECT %s FROM (SELECT (%s).*) t)", strings_join(values, ", "), parameter);
}

static void
free_plan(void *plan)
{
	SPI_freeplan(plan);
}

/*
 * Make the test's query, and keep a plan for it unless it calls users' functions.  Those need the
 * hold's search path, and a kept plan would be parsed again under that path.
 */
static void
prepare_query(RowTest *test, Relation table)
{
	MemoryContextCallback *cleanup = palloc(sizeof(MemoryContextCallback));
	RoleSwitch role;

	test->any_column |= has_virtual_columns(table);
	test->query = psprintf("SELECT h.id::bigint FROM %s t, LATERAL (%s) h (id)",
						   row_sql(table, "$1", test->ids), test->ids);
	if (test->users_code)
		return;
	role_enter(&role, relation_owner(test->hold->relid), NULL, test->hold->time_zone);
	SPI_connect();
	test->plan =
		SPI_prepare_cursor(test->query, 1, &table->rd_rel->reltype, CURSOR_OPT_GENERIC_PLAN);
	SPI_keepplan(test->plan);
	SPI_finish();
	role_leave(&role);
	*cleanup = (MemoryContextCallback){.func = free_plan, .arg = test->plan};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, cleanup);
}

static ExprState *
compile(const Term *term, Relation table)
{
	char *sql = psprintf("SELECT CASE WHEN %s THEN (%s)::bigint END FROM ONLY %s t", term->covers,
						 term->id, sql_relation(table->rd_id));
	RoleSwitch role;
	Query *query;
	Expr *value;
	ExprState *state;

	role_enter(&role, extension_owner(), NULL, term->hold->time_zone);
	query =
		parse_analyze_fixedparams(linitial(raw_parser(sql, RAW_PARSE_DEFAULT)), sql, NULL, 0, NULL);
	value = expression_planner(linitial_node(TargetEntry, query->targetList)->expr);
	convert_saop_to_hashed_saop((Node *) value);
	state = ExecInitExpr(value, NULL);
	role_leave(&role);
	return state;
}

static RowTest *
test_create(const Term *term, Oid bound_table)
{
	RowTest *test = palloc0(sizeof(RowTest));

	test->hold = term->hold;
	test->bound_table = bound_table;
	test->widened = term->condition == NULL && term->hold->condition != NULL;
	test->immutable = term->condition == NULL || term->condition->immutable;
	test->users_code = term->condition != NULL && term->condition->users_code;
	test->relations = term->condition != NULL ? term->condition->relations : NIL;
	return test;
}

static RowTest *
direct_test(const Term *term, Relation table)
{
	RowTest *test = test_create(term, term->hold->relid);
	const Expression *condition = term->condition;
	ListCell *cell;

	if (condition == NULL)
		return test;
	test->ids = psprintf("SELECT %s WHERE %s", term->id, term->covers);
	test->any_column = condition->whole_row || condition->reads_other_rows;
	foreach(cell, condition->columns)
		test->columns =
			add_columns(test->columns, table, list_make1(((Column *) lfirst(cell))->name));
	test->named = bms_copy(test->columns);
	if (test->any_column || test->users_code || has_virtual_columns(table) ||
		strstr(term->covers, "IN (SELECT") != NULL)
		prepare_query(test, table);
	else
		test->state = compile(term, table);
	return test;
}

static RowTest *
cascade_test(const Term *term, const Hold *reached, Relation table)
{
	RowTest *test = test_create(term, reached->relid);
	ListCell *cell;

	if (!cascade_is_readable(reached, relation_owner(term->hold->relid)))
	{
		test->widened = true;
		return test;
	}
	test->ids = cascade_holds_sql(reached, term->covers, term->id);
	test->relations = list_concat(cascade_tables_read(reached), test->relations);
	foreach(cell, reached->reached_by->steps)
	{
		const CascadeStep *step = lfirst(cell);

		if (step->child != reached->relid)
			continue;
		test->named = add_columns(test->named, table, cascade_spelled_columns(step, false));
		test->columns =
			add_columns(bms_union(test->columns, test->named), table, step->child_columns);
		test->any_column |= step->only_where != NULL || strings_contain(step->child_columns, "");
	}
	prepare_query(test, table);
	return test;
}

static void
add_child_links(RowTest *test, const List *holds, Relation table)
{
	ListCell *cell;

	foreach(cell, holds)
	{
		const Cascade *cascade = ((Hold *) lfirst(cell))->reached_by;
		ListCell *each;

		if (cascade == NULL || cascade->origin != test->hold->relid)
			continue;
		foreach(each, cascade->steps)
		{
			const CascadeStep *step = lfirst(each);
			ChildLink *link;

			if (!relation_is_within(table->rd_id, step->source))
				continue;
			link = palloc(sizeof(ChildLink));
			*link = (ChildLink){step, add_columns(NULL, table, cascade_parent_columns(step))};
			test->child_links = lappend(test->child_links, link);
			test->key_columns = bms_add_members(test->key_columns, link->columns);
			test->named = add_columns(test->named, table, cascade_spelled_columns(step, true));
		}
		break;
	}
}

/*
 * A list of RowTest for those of "holds", from holds_enforced(), that apply to the table.  The
 * tests last as long as the current memory context.
 */
List *
row_tests_build(Relation table, const List *holds)
{
	List *line = lappend_oid(relation_ancestors(table->rd_id), table->rd_id);
	List *direct[2] = {NIL, NIL}; /* by "cascade", since a set is all of one kind */
	List *tests = NIL;
	ListCell *cell;
	ListCell *term;

	foreach(cell, holds)
	{
		Hold *hold = lfirst(cell);

		if (!list_member_oid(line, hold->relid))
			continue;
		if (hold->reached_by == NULL)
			direct[hold->cascade] = lappend(direct[hold->cascade], hold);
		foreach(term, hold->reached_by != NULL ? terms_of(hold->reached_by->holds, true) : NIL)
			tests = lappend(tests, cascade_test(lfirst(term), hold, table));
	}
	foreach(term, list_concat(terms_of(direct[false], false), terms_of(direct[true], false)))
		tests = lappend(tests, direct_test(lfirst(term), table));
	foreach(cell, tests)
	{
		RowTest *test = lfirst(cell);

		if (test->hold->cascade)
			add_child_links(test, holds, table);
	}
	return tests;
}

static void
enter_owner(RoleSwitch *role, const RowTest *test)
{
	role_enter(role, relation_owner(test->hold->relid),
			   test->users_code ? test->hold->search_path : NULL, test->hold->time_zone);
}

/*
 * Push a snapshot that sees all that others have committed, and what this transaction did before
 * "command".  With InvalidCommandId, it sees all that this transaction has done.
 */
static Snapshot
push_latest(CommandId command)
{
	CommandCounterIncrement();
	PushCopiedSnapshot(GetLatestSnapshot());
	if (command != InvalidCommandId)
		GetActiveSnapshot()->curcid = command;
	return GetActiveSnapshot();
}

static List *
add_id(List *ids, Datum id)
{
	int64 *copy = palloc(sizeof(int64));

	*copy = DatumGetInt64(id);
	return lappend(ids, copy);
}

static List *
run_plan(const RowTest *test, Datum row, Snapshot snapshot)
{
	MemoryContext caller = CurrentMemoryContext;
	List *ids = NIL;

	SPI_connect();
	if (SPI_execute_snapshot(test->plan, &row, NULL, snapshot, InvalidSnapshot, true, false, 0) < 0)
		elog(ERROR, "cannot run %s", test->query);
	MemoryContextSwitchTo(caller);
	for (uint64 i = 0; i < SPI_processed; i++)
		ids = add_id(
			ids, SPI_getbinval(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1, &(bool){false}));
	SPI_finish();
	return ids;
}

static List *
run_query(const RowTest *test, TupleTableSlot *row, CommandId command)
{
	Datum value = ExecFetchSlotHeapTupleDatum(row);
	Snapshot snapshot = push_latest(command);
	List *ids = NIL;

	if (test->plan != NULL)
		ids = run_plan(test, value, snapshot);
	else
	{
		Statement *statement = statement_create();
		Rows *rows;

		statement->snapshot = snapshot;
		(void) statement_bind(statement, row->tts_tupleDescriptor->tdtypeid, value);
		rows = statement_rows(statement, test->query);
		for (int i = 0; i < rows->count; i++)
			ids = add_id(ids, Int64GetDatum(rows_int(rows, i, 0)));
	}
	PopActiveSnapshot();
	return ids;
}

/*
 * The ids, as a list of int64 pointers, of the test's holds that cover the row.  Tables are read as
 * they were before "command" of this transaction, or with InvalidCommandId as they are now.
 */
List *
row_test_run(RowTest *test, ExprContext *context, TupleTableSlot *row, CommandId command)
{
	bool as_owner = test->state == NULL || !test->immutable;
	RoleSwitch role;
	List *ids;

	if (test->ids == NULL)
		return add_id(NIL, Int64GetDatum(test->hold->id));
	if (as_owner)
		enter_owner(&role, test);
	if (test->state != NULL)
	{
		bool isnull;
		Datum id;

		context->ecxt_scantuple = row;
		id = ExecEvalExpr(test->state, context, &isnull);
		ids = isnull ? NIL : add_id(NIL, id);
	}
	else
		ids = run_query(test, row, command);
	if (as_owner)
		role_leave(&role);
	return ids;
}

static char *
bind_row(Statement *statement, Relation table, TupleTableSlot *row)
{
	return row_sql(
		table, statement_bind(statement, table->rd_rel->reltype, ExecFetchSlotHeapTupleDatum(row)),
		"");
}

/*
 * Does the row "old" have a child that the row "new" does not have?  "new" may be NULL.  The
 * children are read as "command" left them, before any foreign key or function acted on them.  If
 * we may not read them, the answer is yes.
 */
bool
row_test_loses_children(const RowTest *test, const ChildLink *link, Relation table,
						TupleTableSlot *old, TupleTableSlot *new, CommandId command)
{
	Statement *statement = statement_create();
	const char *join;
	char *lost;
	RoleSwitch role;
	Rows *rows;

	if (!cascade_may_read(list_make1_oid(link->step->child), relation_owner(test->hold->relid)))
		return true;
	enter_owner(&role, test);
	join = cascade_join_sql(link->step);
	lost = psprintf("SELECT FROM %s p JOIN %s t ON %s", bind_row(statement, table, old),
					sql_relation(link->step->child), join);
	if (new != NULL)
		lost = psprintf("%s WHERE NOT EXISTS (SELECT FROM %s p WHERE %s)", lost,
						bind_row(statement, table, new), join);
	statement->snapshot = push_latest(command != InvalidCommandId ? command + 1 : command);
	rows = statement_rows(statement, psprintf("%s LIMIT 1", lost));
	PopActiveSnapshot();
	role_leave(&role);
	return rows->count > 0;
}

/* The id of one of the test's holds that covers a row of the heap; 0 if there is none. */
int64
row_test_search(const RowTest *test, Oid heap)
{
	Statement *statement = statement_create();
	RoleSwitch role;
	Rows *rows;

	if (test->ids == NULL)
		return test->hold->id;
	enter_owner(&role, test);
	statement->snapshot = push_latest(InvalidCommandId);
	rows = statement_rows(
		statement, psprintf("SELECT h.id::bigint FROM ONLY %s t, LATERAL (%s) h (id) LIMIT 1",
							sql_relation(heap), test->ids));
	PopActiveSnapshot();
	role_leave(&role);
	return rows->count == 0 ? 0 : rows_int(rows, 0, 0) != 0 ? rows_int(rows, 0, 0) : test->hold->id;
}
