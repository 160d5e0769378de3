/*
 * Following a row up to the held rows that it leads to.
 *
 * The walk goes from child to parent, so it uses the parents' unique indexes, and reads each row
 * once, whatever cycles and diamonds the keys form.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/compat.h"
#include "base/expression.h"
#include "base/relation.h"
#include "base/role.h"
#include "base/sqltext.h"
#include "metadata/related.h"
#include "plan/cascade_sql.h"

#define IS_WALKED_ROW "t.ctid = up.tid AND t.tableoid = up.heap"

typedef struct Filter
{
	const CascadeStep *step;
	Expression *bound;
	char *sql; /* only of a plain test of the row */
} Filter;

/* The OIDs of the tables that cascade_holds_sql() names. */
List *
cascade_tables_read(const Hold *reached)
{
	List *tables = NIL;
	ListCell *cell;

	foreach(cell, cascade_steps_above(reached->reached_by, reached->relid))
	{
		tables = list_append_unique_oid(tables, ((CascadeStep *) lfirst(cell))->parent);
		tables = list_append_unique_oid(tables, ((CascadeStep *) lfirst(cell))->source);
	}
	return tables;
}

/* May the role read all rows of all these tables? */
bool
cascade_may_read(const List *relids, Oid role)
{
	ListCell *cell;

	foreach(cell, relids)
	{
		Oid relid = lfirst_oid(cell);

		if (pg_class_aclcheck(relid, role, ACL_SELECT) != ACLCHECK_OK ||
			schema_aclcheck(get_rel_namespace(relid), role, ACL_USAGE) != ACLCHECK_OK ||
			(!has_privs_of_role(role, relation_owner(relid)) &&
			 check_enable_rls(relid, role, true) == RLS_ENABLED))
			return false;
	}
	return true;
}

/* May the role read every table on the way from the reached table up to the held one? */
bool
cascade_is_readable(const Hold *reached, Oid role)
{
	return cascade_may_read(cascade_tables_read(reached), role);
}

/*
 * Bind the step's only_where under the step's own settings.  "sql" is set only if the condition is
 * immutable, calls no user's code and cannot fail.
 */
static void
bind_filter(void *arg)
{
	Filter *filter = arg;
	const CascadeStep *step = filter->step;
	Scope scope = {step->child, step->table_name, "only_where", GetCurrentTimestamp()};
	RoleSwitch role;
	Expression *condition;

	role_enter(&role, step->owner, step->search_path, step->time_zone);
	condition = expression_condition(&scope, step->only_where);
	role_leave(&role);
	filter->bound = condition;
	if (condition->immutable && !condition->users_code && !expression_may_fail(condition))
		filter->sql = condition->sql;
}

typedef struct Side
{
	const CascadeStep *step;
	Scope scope;
	const char *text;
	Expression *bound;
} Side;

static void
bind_side(void *arg)
{
	Side *side = arg;
	RoleSwitch role;
	Expression *value;

	role_enter(&role, side->step->owner, side->step->search_path, side->step->time_zone);
	value = expression_value(&side->scope, side->text);
	role_leave(&role);
	if (value->immutable && !value->users_code && !value->whole_row)
		side->bound = value;
}

/*
 * Bind the parent's or the child's side of one pair of the step's join, as an expression over "t".
 * Returns NULL if it no longer binds, or if it is not an immutable function of the row's columns.
 */
static Expression *
side_of(const CascadeStep *step, int place, bool of_parent)
{
	Side side = {.step = step,
				 .scope = {of_parent ? step->source : step->child,
						   of_parent ? step->parent_name : step->table_name, "join_on", 0},
				 .text = related_expression(
					 of_parent ? step->parent_expressions : step->expressions, place)};
	Column *column = column_by_name(
		side.scope.relid, list_nth(of_parent ? step->parent_columns : step->child_columns, place));

	if (column != NULL)
		return expression_of_column(column, side.scope.relid);
	if (side.text != NULL)
		(void) attempt_unless_locked(bind_side, &side);
	return side.bound;
}

static List *
add_names(List *names, const Expression *expression, Oid relid)
{
	ListCell *cell;

	if (expression == NULL)
		return names;
	foreach(cell, expression->whole_row ? columns_of(relid) : expression->columns)
		names = lappend(names, ((Column *) lfirst(cell))->name);
	return names;
}

/* The names of the parent's columns that the step's join reads. */
List *
cascade_parent_columns(const CascadeStep *step)
{
	List *names = NIL;

	for (int i = 0; i < list_length(step->parent_columns); i++)
		names = add_names(names, side_of(step, i, true), step->source);
	return names;
}

/* The names of one table's columns in the step's expressions, which do not follow a rename. */
List *
cascade_spelled_columns(const CascadeStep *step, bool of_parent)
{
	List *plain = of_parent ? step->parent_columns : step->child_columns;
	Oid relid = of_parent ? step->source : step->child;
	Filter filter = {.step = step};
	List *names = NIL;

	for (int i = 0; i < list_length(plain); i++)
	{
		if (column_by_name(relid, list_nth(plain, i)) == NULL)
			names = add_names(names, side_of(step, i, of_parent), relid);
	}
	if (!of_parent && step->only_where != NULL)
		(void) attempt_unless_locked(bind_filter, &filter);
	return add_names(names, filter.bound, relid);
}

/*
 * A condition that is true if the row "t" is a child of the row "p".
 *
 * A pair that side_of() cannot bind is left out, and so is an only_where that is not a plain test
 * of the row.  Leaving out either makes more rows match, so more are held, never fewer.
 */
const char *
cascade_join_sql(const CascadeStep *step)
{
	Filter filter = {.step = step};
	char *join = NULL;

	if (step->only_where != NULL)
		(void) attempt_unless_locked(bind_filter, &filter);
	for (int i = 0; i < list_length(step->child_columns); i++)
	{
		const Expression *parent = side_of(step, i, true);
		const Expression *child = side_of(step, i, false);
		char *left;
		char *right;

		if (parent == NULL || child == NULL ||
			(step->only_where != NULL && filter.sql == NULL && expression_may_fail(child)))
			continue;
		left = parent->column != NULL ? column_sql("p", parent->column)
									  : psprintf("(SELECT %s FROM (SELECT p.*) t)", parent->sql);
		right = filter.sql != NULL && expression_may_fail(child)
					? psprintf("(CASE WHEN %s THEN %s END)", filter.sql, child->sql)
					: child->sql;
		if (OidIsValid(child->collation) && child->collation != parent->collation)
			right = psprintf("(%s)", sql_collate(right, parent->collation));
		join = sql_and(join, step->operators != NIL ? sql_operator(left, parent->type,
																   list_nth_oid(step->operators, i),
																   right, child->type)
							 : getBaseType(child->type) == getBaseType(parent->type)
								 ? column_equals_sql(&(Column){.type = parent->type}, left, right)
								 : psprintf("%s = %s", left, right));
	}
	return sql_or_else(sql_and(join, filter.sql), "true");
}

/*
 * A query for the ids of the holds that cover the row "t" of a table which a cascade reaches.
 * "held" and "held_by" are over a row of the cascade's origin.
 */
char *
cascade_holds_sql(const Hold *reached, const char *held, const char *held_by)
{
	const Cascade *cascade = reached->reached_by;
	List *steps = cascade_steps_above(cascade, reached->relid);
	List *tables = cascade_tables_read(reached);
	List *first = NIL;
	List *further = NIL;
	ListCell *cell;

	foreach(cell, steps)
	{
		const CascadeStep *step = lfirst(cell);
		char *parents = psprintf("SELECT %u::oid, p.tableoid, p.ctid FROM %s p", step->parent,
								 sql_relation(step->source));
		const char *join = cascade_join_sql(step);

		if (step->child == reached->relid)
			first = lappend(first, psprintf("%s WHERE %s", parents, join));
		if (list_member_oid(tables, step->child))
			further =
				lappend(further, psprintf("(%s, %s t WHERE up.relation = %u::oid AND " IS_WALKED_ROW
										  " AND %s OFFSET 0)",
										  parents, sql_relation(step->child), step->child, join));
	}
	return psprintf(
		"WITH RECURSIVE up (relation, heap, tid) AS ((%s)%s) SELECT h.id FROM up, LATERAL "
		"(SELECT %s AS id FROM %s t WHERE " IS_WALKED_ROW " AND %s OFFSET 0) h "
		"WHERE up.relation = %u::oid",
		strings_join(first, " UNION ALL "),
		further == NIL ? ""
					   : psprintf(" UNION SELECT n.* FROM up, LATERAL (%s) n",
								  strings_join(further, " UNION ALL ")),
		held_by, sql_relation(cascade->origin), held, cascade->origin);
}
