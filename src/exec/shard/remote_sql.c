/*
 * A rule in the SQL that postgres_fdw can send to another server.
 *
 * It sends no IS TRUE, no tableoid and no function that is not immutable.  So conditions are spelt
 * with AND, OR and IS NULL, each heap gets the holds that cover it, and what does not depend on the
 * row is evaluated here.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "base/relation.h"
#include "base/role.h"
#include "base/sqltext.h"
#include "exec/shard/remote_sql.h"
#include "plan/holds.h"
#include "plan/rule_archive.h"

static bool
depends_on_row(Node *node, void *arg)
{
	if (node == NULL)
		return false;
	return IsA(node, Var) || IsA(node, CaseTestExpr) || IsA(node, SubLink) || IsA(node, Param) ||
		   expression_tree_walker(node, depends_on_row, arg);
}

/* Is this a stable expression that does not read the row, such as now() - interval '1 day'? */
static bool
is_stable_constant(Node *node)
{
	return (IsA(node, FuncExpr) || IsA(node, OpExpr) || IsA(node, CoerceViaIO) ||
			IsA(node, SQLValueFunction)) &&
		   !depends_on_row(node, NULL) && contain_mutable_functions(node) &&
		   !contain_volatile_functions(node);
}

static Expr *
null_test(Expr *value, NullTestType type)
{
	NullTest *test = makeNode(NullTest);

	test->arg = value;
	test->nulltesttype = type;
	test->location = -1;
	return (Expr *) test;
}

static Expr *
spell_out(Expr *value, BoolTestType type)
{
	Expr *wanted = type == IS_TRUE || type == IS_NOT_FALSE ? value : (Expr *) make_notclause(value);

	if (type == IS_UNKNOWN || type == IS_NOT_UNKNOWN)
		return null_test(value, type == IS_UNKNOWN ? IS_NULL : IS_NOT_NULL);
	if (type == IS_TRUE || type == IS_FALSE)
		return make_andclause(list_make2(wanted, null_test(value, IS_NOT_NULL)));
	return make_orclause(list_make2(wanted, null_test(value, IS_NULL)));
}

static Node *
make_portable(Node *node, void *arg)
{
	if (node == NULL || IsA(node, SubLink))
		return node;
	if (is_stable_constant(node))
		return (Node *) evaluate_expr((Expr *) copyObjectImpl(node), exprType(node),
									  exprTypmod(node), exprCollation(node));
	node = expression_tree_mutator(node, make_portable, arg);
	if (IsA(node, BooleanTest))
		return (Node *) spell_out(((BooleanTest *) node)->arg,
								  ((BooleanTest *) node)->booltesttype);
	return node;
}

static char *
portable_sql(const Expression *expression, Oid relid)
{
	if (expression->column != NULL)
		return expression->sql;
	return expression_deparse(make_portable(expression->node, NULL), relid, true);
}

char *
remote_expression_sql(const Rule *rule, const Expression *expression)
{
	return portable_sql(expression, rule->relid);
}

/* The value that holds the time of "t" is in the array.  Exact in every format and zone. */
char *
remote_time_in_sql(const Rule *rule, const char *array)
{
	return psprintf("%s = ANY (%s::%s[])", remote_expression_sql(rule, rule->time), array,
					sql_type(rule->time_format->type, -1));
}

static char *
differs_sql(const Rule *rule, const Assignment *assignment)
{
	const Column *column = assignment->column;
	Node *value = eval_const_expressions(NULL, assignment->value->node);

	/* Any type can be blanked, also one that has no "=". */
	if (IsA(value, Const) && ((Const *) value)->constisnull)
		return psprintf("%s IS DISTINCT FROM NULL", column_sql("t", column));
	return psprintf("%s IS DISTINCT FROM CAST(%s AS %s)", column_sql("t", column),
					remote_expression_sql(rule, assignment->value),
					sql_type(column->type, column->typmod));
}

/* In an archive: "t" does not have its target values yet.  Otherwise NULL. */
char *
remote_pending_sql(const Rule *rule)
{
	char *pending = NULL;
	ListCell *cell;

	foreach(cell, rule->assignments)
	{
		if (rule_target_includes(rule, lfirst(cell)))
			pending = sql_or(pending, differs_sql(rule, lfirst(cell)));
	}
	return pending;
}

static List *
add_guard(List *guards, const char *label, const char *sql)
{
	Guard *guard = palloc(sizeof(Guard));

	*guard = (Guard){label, sql};
	return lappend(guards, guard);
}

/*
 * A condition that the hold does not cover the row.  It is "false" if the rule has set the hold's
 * condition aside, since the whole table is then held.
 */
static const char *
not_held_sql(const Rule *rule, const Hold *hold)
{
	ListCell *cell;

	foreach(cell, rule->graph->holds)
	{
		const HoldTest *test = lfirst(cell);
		char *held;
		int level;

		if (test->hold->id != hold->id)
			continue;
		level = settings_push();
		settings_set("TimeZone", hold->time_zone);
		held = portable_sql(test->condition, hold->relid);
		settings_pop(level);
		return psprintf("(NOT %s OR %s IS NULL)", held, held);
	}
	return "false";
}

static const char *
option_label(const Rule *rule, OptionId id)
{
	return psprintf("%s \"%s\"", options[id].name, policy_text(rule->policy, id));
}

/* Of Guard: all that a row of the heap must meet, but for its key and its time. */
List *
remote_guards(const Rule *rule, const List *holds, Oid heap)
{
	List *line = holds != NIL ? lappend_oid(relation_ancestors(heap), heap) : NIL;
	List *guards = NIL;
	ListCell *cell;

	if (rule->only_where != NULL)
		guards = add_guard(guards, option_label(rule, OPT_ONLY_WHERE),
						   remote_expression_sql(rule, rule->only_where));
	if (rule->keep_if != NULL)
		guards = add_guard(guards, option_label(rule, OPT_KEEP_IF),
						   psprintf("NOT %s", remote_expression_sql(rule, rule->keep_if)));
	if (graph_root(rule->graph)->forever != NULL)
		guards = add_guard(guards, "a forever override of another policy",
						   psprintf("NOT %s", graph_root(rule->graph)->forever));
	if (rule->assignments != NIL)
		guards = add_guard(guards, option_label(rule, OPT_ARCHIVE_SET), remote_pending_sql(rule));
	foreach(cell, holds)
	{
		const Hold *hold = lfirst(cell);

		if (list_member_oid(line, hold->relid))
			guards = add_guard(guards,
							   psprintf("the condition \"%s\" of hold " INT64_FORMAT,
										sql_or_else(hold->condition, "true"), hold->id),
							   not_held_sql(rule, hold));
	}
	return guards;
}

/* An UPDATE of the one heap, or without "set_list" a DELETE. */
char *
remote_change_sql(Oid heap, const char *set_list, const char *condition)
{
	if (set_list == NULL)
		return psprintf("DELETE FROM ONLY %s t%s", sql_relation(heap), sql_where(condition));
	return psprintf("UPDATE ONLY %s t SET %s%s", sql_relation(heap), set_list,
					sql_where(condition));
}
