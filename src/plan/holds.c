/*
 * Holds as SQL.
 *
 * A condition that cannot be trusted or evaluated holds its whole table.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "base/attempt.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "base/statement.h"
#include "plan/holds.h"
#include "plan/rule_sql.h"

typedef struct Binding
{
	const Hold *hold;
	TimestampTz as_of;
	Expression *condition;
} Binding;

/* As the table's owner, under the settings that the hold was placed with. */
Expression *
hold_bind_condition(const Hold *hold, TimestampTz as_of)
{
	Scope scope = {hold->relid, hold->table_name, "condition", as_of};
	RoleSwitch role;
	Expression *condition;

	role_enter(&role, relation_owner(hold->relid), hold->search_path, hold->time_zone);
	condition = expression_condition(&scope, hold->condition);
	role_leave(&role);
	return condition;
}

/* Does the bound condition mean what it did when the hold was placed? */
bool
hold_is_unchanged(const Hold *hold, const Expression *condition)
{
	return hold->fingerprint == NULL ||
		   fingerprint_matches(hold->fingerprint, condition->fingerprint);
}

static void
bind_body(void *arg)
{
	Binding *binding = arg;

	binding->condition = hold_bind_condition(binding->hold, binding->as_of);
}

/* The hold's condition for use on rows of "relid", or NULL if it holds them all. */
static Expression *
usable_condition(const Rule *rule, const Hold *hold, Oid relid)
{
	Binding binding = {hold, rule->terms.as_of, NULL};
	Oid role = GetUserId();

	if (hold->condition == NULL || hold->owner != role || relation_owner(hold->relid) != role ||
		relation_owner(relid) != role ||
		strings_contain(rule->terms.failed_holds, psprintf(INT64_FORMAT, hold->id)) ||
		attempt_unless_locked(bind_body, &binding) != NULL)
		return NULL;
	if (!hold_is_unchanged(hold, binding.condition))
		return NULL;

	/* A foreign row has no system columns, and cannot be looked up in another table. */
	if (rule->foreign && !expression_reads_only(binding.condition, columns_of(relid)))
		return NULL;
	return binding.condition;
}

/* The hold's table may have columns that "relid" lacks; then the row is looked up there. */
static char *
condition_sql(const Hold *hold, const Expression *condition, Oid relid)
{
	if (hold->relid == relid || expression_reads_only(condition, columns_of(relid)))
		return psprintf("(%s IS TRUE)", condition->sql);
	return psprintf(
		"EXISTS (SELECT FROM (SELECT t.tableoid AS heap, t.ctid AS tid FROM %s t WHERE %s) h "
		"WHERE h.heap = t.tableoid AND h.tid = t.ctid)",
		sql_relation(hold->relid), condition->sql);
}

/*
 * A condition that is true of the held rows "t" of the table, or NULL if none of "holds" covers
 * it.  The conditions that it uses are added to "tests".  "held_by" gets the id of a held row's
 * hold. */
char *
holds_bind(Rule *rule, const List *holds, Oid relid, List **tests, char **held_by)
{
	List *conditions = NIL;
	List *cases = NIL;
	ListCell *cell;

	foreach(cell, holds_on(holds, relid))
	{
		const Hold *hold = lfirst(cell);
		Expression *condition = usable_condition(rule, hold, relid);
		char *covers = NULL;

		if (!relation_is_within(relid, hold->relid))
			covers = psprintf("(%s)", sql_oid_in("t.tableoid", relation_heaps(hold->relid)));
		if (condition != NULL)
		{
			HoldTest *test = palloc(sizeof(HoldTest));

			*test = (HoldTest){hold, condition};
			*tests = lappend(*tests, test);
			rule->relations = list_concat_unique_oid(rule->relations, condition->relations);
			rule->functions = list_concat_unique_oid(rule->functions, condition->functions);
			rule->reads_other_rows |= condition->reads_other_rows;
			covers = sql_and(covers, condition_sql(hold, condition, relid));
		}
		else if (hold->condition != NULL)
			rule->widened_holds = list_append_unique_ptr(rule->widened_holds, lfirst(cell));
		conditions = lappend(conditions, covers != NULL ? covers : "true");
		cases = lappend(cases, psprintf("WHEN %s THEN %d", (char *) llast(conditions),
										hold->id <= MAX_NAMED_HOLD ? (int) hold->id : 0));
	}
	if (conditions == NIL)
		return NULL;
	*held_by = psprintf("CASE %s END", strings_join(cases, " "));
	return psprintf("(%s)", strings_join(conditions, " OR "));
}

static void
evaluate(void *arg)
{
	const HoldTest *test = arg;

	(void) statement_int(NULL, psprintf("SELECT count(%s) FROM %s t", test->condition->sql,
										sql_relation(test->hold->relid)));
}

/* After an error: the ids, as text, of the holds whose conditions fail on some row. */
List *
holds_find_failing(const List *tests)
{
	List *failing = NIL;
	ListCell *cell;

	foreach(cell, tests)
	{
		if (attempt_unless_locked(evaluate, lfirst(cell)) != NULL)
			failing =
				lappend(failing, psprintf(INT64_FORMAT, ((HoldTest *) lfirst(cell))->hold->id));
	}
	return failing;
}
