/*
 * Binding the join of a related table.
 *
 * A side that is an expression becomes a computed Column, so that sets of rows carry its value as
 * they carry a column's.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "plan/indexes.h"
#include "plan/related_join.h"

/* One side of a pair, as it is stored. */
typedef struct Side
{
	Scope scope;
	const char *column;
	const char *expression; /* or NULL */
} Side;

static Expression *
bind_side(const Link *link, const Side *side)
{
	Oid relid = side->scope.relid;
	Expression *expression;

	if (side->expression == NULL)
	{
		Column *column = column_by_name(relid, side->column);

		if (column == NULL)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("column \"%s\" named in join_on does not exist in table %s",
						   side->column, sql_relation(relid)),
					errhint("Take %s out with retention_remove_related(), and add it again.",
							link->child->name));
		return expression_of_column(column, relid);
	}
	expression = expression_value(&side->scope, side->expression);
	if (expression->reads_other_rows || expression->whole_row || expression->reads_clock)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("\"%s\" in join_on depends on more than the columns of one row",
				   side->expression),
			errhint(
				"Use no subquery, whole row or volatile function there.  To go through another table, give via."));
	return expression;
}

static Column *
computed_column(char *sql, Oid type, Oid collation)
{
	Column *column = palloc(sizeof(Column));

	*column =
		(Column){.name = sql, .computed = sql, .type = type, .typmod = -1, .collation = collation};
	return column;
}

/*
 * One side of a join as a Column.  A computed one also gets its spelling for CREATE INDEX, unless
 * it is "guarded": such an index could fail on the rows that only_where leaves out.
 */
static Column *
column_of(const Expression *expression, Oid relid, bool guarded)
{
	Column *column;

	if (expression->column != NULL)
		return expression->column;
	column = computed_column(expression->sql, expression->type, expression->collation);
	if (expression->immutable && expression->columns != NIL && !guarded)
		column->quoted = expression_deparse(expression->node, relid, false);
	return column;
}

/* The column's value where the link's only_where is true, and otherwise NULL. */
static Column *
filtered(const Link *link, const Column *column)
{
	return computed_column(
		psprintf("(CASE WHEN %s THEN %s END)", link->only_where->sql, column_sql("t", column)),
		getBaseType(column->type), column->collation);
}

/*
 * Add the child's side of a pair to the link.
 *
 * A cast may fail on the rows that only_where leaves out, and the planner tests conditions in any
 * order, so such an expression is wrapped in a CASE.  That is not done if the table has an index on
 * an expression, which the CASE would keep the planner from using.
 */
static void
add_child_side(const Rule *rule, Link *link, const Expression *expression)
{
	Table *child = link->child;
	bool can_filter = link->only_where != NULL && !link->only_where->reads_other_rows;
	bool guarded = link->only_where != NULL && expression_may_fail(expression);
	Column *column = column_of(expression, child->relid, guarded);
	Column *stored = column;

	/* The undo store must tell which of a table's links took a row. */
	if (can_filter && (guarded || child->several_links))
		stored = filtered(link, column);
	if (can_filter && guarded && !heaps_have_expression_index(relation_heaps(child->relid)))
		column = stored;
	link->child_columns = lappend(link->child_columns, column);
	link->stored_columns = lappend(link->stored_columns, stored);
	if (stored->computed != NULL && policy_has(rule->policy, OPT_UNDO_FOR))
		child->computed = graph_add_column(child->computed, stored);
}

/* Is it a cast to text that keeps distinct values distinct?  An index on its column then serves. */
static bool
is_spelling_of_column(const Expression *expression)
{
	Node *node = expression->node;
	Node *value =
		node != NULL && IsA(node, CoerceViaIO) ? (Node *) ((CoerceViaIO *) node)->arg : NULL;
	Oid type = value != NULL && IsA(value, Var) ? getBaseType(exprType(value)) : InvalidOid;

	return (expression->type == TEXTOID || expression->type == VARCHAROID) &&
		   (type == INT2OID || type == INT4OID || type == INT8OID || type == UUIDOID);
}

static void
add_parent_side(const Rule *rule, Link *link, const Expression *expression)
{
	Table *parent = link->parent;
	Column *column = column_of(expression, parent->relid, false);

	link->parent_columns = lappend(link->parent_columns, column);
	if (expression->columns != NIL)
		link->shared_columns = graph_add_column(
			link->shared_columns,
			is_spelling_of_column(expression) ? linitial(expression->columns) : column);
	if (column->computed != NULL && policy_has(rule->policy, OPT_UNDO_FOR))
		parent->computed = graph_add_column(parent->computed, column);
}

/*
 * Refuse an archive that changes a column which the join reads through an expression.  A parent's
 * new value can be copied to its children only if both sides are plain columns.
 */
static void
check_followable(const Link *link, const Expression *parent, const Expression *child)
{
	ListCell *cell;

	foreach(cell, parent->column == NULL || child->column == NULL ? parent->columns : NIL)
	{
		const Column *column = lfirst(cell);

		if (link->parent->changed != NIL &&
			column_follows(link->parent->relid, column, link->parent->changed))
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg(
					"archive_set changes column \"%s\", which related table %s cannot follow through an expression",
					column->name, link->child->name),
				errhint("Join on the column itself."));
	}
}

/* Bind the link's join_on.  The caller has set its tables, "related" and "only_where". */
void
related_join_bind(Rule *rule, Link *link)
{
	const Related *related = link->related;
	const Related *above = link->parent->related;
	Side own = {.scope = {related->relid, related->table_name, "join_on", rule->terms.as_of}};
	Side other = {.scope = {link->parent->relid,
							above != NULL ? above->table_name : rule->policy->table_name, "join_on",
							rule->terms.as_of}};
	Expression noted = {0};
	List *meanings = NIL;
	bool joins = false;

	for (int i = 0; i < list_length(related->columns); i++)
	{
		Expression *child;
		Expression *parent;

		own.column = list_nth(related->columns, i);
		own.expression = related_expression(related->expressions, i);
		other.column = list_nth(related->parent_columns, i);
		other.expression = related_expression(related->parent_expressions, i);
		child = bind_side(link, &own);
		parent = bind_side(link, &other);
		check_followable(link, parent, child);
		add_child_side(rule, link, child);
		add_parent_side(rule, link, parent);
		link->operators =
			lappend_oid(link->operators, getBaseType(child->type) == getBaseType(parent->type)
											 ? column_equality(llast(link->parent_columns))
											 : InvalidOid);
		joins |= child->columns != NIL && parent->columns != NIL;
		meanings = lappend(lappend(meanings, child->fingerprint), parent->fingerprint);
		noted.node = (Node *) list_make3(noted.node, child->node, parent->node);
		noted.functions =
			list_concat(list_concat(noted.functions, child->functions), parent->functions);
		noted.users_code |= child->users_code || parent->users_code;
		noted.ambiguous_date = sql_or_else(
			noted.ambiguous_date, sql_or_else(child->ambiguous_date, parent->ambiguous_date));
	}
	if (!joins)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("join_on '%s' compares no column of %s with one of %s",
					   related_join_text(related), link->child->name, link->parent->name),
				errhint("Write 'related_column = parent_column'."));
	noted.fingerprint = strings_join(meanings, " ");
	rule_note(rule, related_label(related, "join_on"), &noted);
}
