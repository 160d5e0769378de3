/*
 * Holds as SQL.
 *
 * A condition that cannot be trusted or evaluated holds its whole table.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "base/attempt.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "base/statement.h"
#include "metadata/hold_reads.h"
#include "plan/cascade_sql.h"
#include "plan/hold_sets.h"
#include "plan/hold_zone.h"
#include "plan/holds.h"
#include "plan/rule_sql.h"

typedef struct Binding
{
	const Hold *hold;
	TimestampTz as_of;
	Expression *condition;
} Binding;

/* The holds on one table, as they are being turned into SQL. */
typedef struct HeldSql
{
	Rule *rule;
	Oid relid;
	List **tests;
	List *conditions;
	List *cases; /* for the id of a held row's hold */
} HeldSql;

/* Bind the hold's condition as the table's owner, under the settings that it was placed with. */
Expression *
hold_bind_condition(const Hold *hold, TimestampTz as_of)
{
	Scope scope = {hold->relid, hold->table_name, "condition", as_of};
	RoleSwitch role;
	Expression *condition;

	role_enter(&role, relation_owner(hold->relid), hold->search_path, hold->time_zone);
	condition = expression_condition(&scope, hold->condition);
	role_leave(&role);
	if (hold_reads_session(hold, condition))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("the condition of a hold cannot read a setting or the user of its session"),
			errdetail("A pass runs in another session, where it would hold other rows."),
			errhint(
				"Write the value itself into the condition, and not a function or view that reads it."));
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

static Column *
column_copy(const Column *column)
{
	Column *copy = palloc(sizeof(Column));

	*copy = *column;
	copy->name = pstrdup(column->name);
	copy->quoted = quote_identifier(copy->name);
	return copy;
}

/* Copy a bound condition, so that the much larger leftovers of its parsing can be freed. */
static Expression *
copy_condition(const Expression *condition)
{
	Expression *copy = palloc(sizeof(Expression));
	ListCell *cell;

	*copy = *condition;
	copy->sql = pstrdup(condition->sql);
	copy->node = copyObjectImpl(condition->node);
	copy->relations = list_copy(condition->relations);
	copy->functions = list_copy(condition->functions);
	copy->fingerprint = pstrdup(condition->fingerprint);
	copy->ambiguous_date = NULL;
	copy->columns = NIL;
	foreach(cell, condition->columns)
		copy->columns = lappend(copy->columns, column_copy(lfirst(cell)));
	copy->column = condition->column != NULL ? column_copy(condition->column) : NULL;
	return copy;
}

/* Like hold_bind_condition(), but returns NULL if the condition can no longer be bound. */
Expression *
hold_try_to_bind(const Hold *hold, TimestampTz as_of)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "retention hold", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	Binding binding = {hold, as_of, NULL};
	bool bound = attempt_unless_locked(bind_body, &binding) == NULL;
	Expression *condition;

	MemoryContextSwitchTo(caller);
	condition = bound ? copy_condition(binding.condition) : NULL;
	MemoryContextDelete(scratch);
	return condition;
}

/* The hold's condition for use on rows of "relid", or NULL if it holds them all. */
static Expression *
usable_condition(const Rule *rule, const Hold *hold, Oid relid)
{
	Oid role = GetUserId();
	Expression *condition;

	if (hold->condition == NULL || hold->owner != role || relation_owner(hold->relid) != role ||
		relation_owner(relid) != role ||
		strings_contain(rule->terms.failed_holds, psprintf(INT64_FORMAT, hold->id)))
		return NULL;
	condition = hold_try_to_bind(hold, rule->terms.as_of);
	if (condition == NULL || !hold_is_unchanged(hold, condition))
		return NULL;

	/* A foreign row has no system columns, and cannot be looked up in another table. */
	if (rule->foreign && !expression_reads_only(condition, columns_of(relid)))
		return NULL;
	condition->sql = hold_sql_in_zone(hold, condition);
	return condition;
}

/*
 * The hold's condition over a row "t" of "relid".  If it reads columns that "relid" lacks, the row
 * is looked up in the hold's own table.
 */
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
 * Add the rows of the hold's table that meet "covers", or all of them if that is NULL.  "id" is SQL
 * for the id of their hold.
 */
static void
add_condition(HeldSql *held, const Hold *hold, const char *covers, const char *id)
{
	char *within = relation_is_within(held->relid, hold->relid)
					   ? NULL
					   : psprintf("(%s)", sql_oid_in("t.tableoid", relation_heaps(hold->relid)));
	const char *condition = sql_or_else(sql_and(within, covers), "true");

	held->conditions = lappend(held->conditions, unconstify(char *, condition));
	held->cases = lappend(held->cases, psprintf("WHEN %s THEN %s", condition, id));
}

static void
note_condition(HeldSql *held, const Hold *hold, const Expression *condition)
{
	Rule *rule = held->rule;
	HoldTest *test = palloc(sizeof(HoldTest));

	*test = (HoldTest){hold, condition};
	*held->tests = lappend(*held->tests, test);
	rule->relations = list_concat_unique_oid(rule->relations, condition->relations);
	rule->functions = list_concat_unique_oid(rule->functions, condition->functions);
	rule->reads_other_rows |= condition->reads_other_rows;
}

/* The hold's id, or 0 if it is too large for a row's flags. */
static char *
id_sql(const Hold *hold)
{
	return psprintf("%d", hold->id <= MAX_NAMED_HOLD ? (int) hold->id : 0);
}

static void
add_hold(HeldSql *held, Hold *hold)
{
	Expression *condition = usable_condition(held->rule, hold, held->relid);

	if (condition != NULL)
		note_condition(held, hold, condition);
	else if (hold->condition != NULL)
		held->rule->widened_holds = lappend(held->rule->widened_holds, hold);
	add_condition(held, hold,
				  condition != NULL ? condition_sql(hold, condition, held->relid) : NULL,
				  id_sql(hold));
}

/*
 * Add the rows that a cascade of holds reaches from held rows.  If the current role cannot read the
 * tables on the way, the whole table is held.
 */
static void
add_cascade(HeldSql *held, Hold *hold)
{
	const Cascade *cascade = hold->reached_by;
	Rule *rule = held->rule;
	char *held_by = NULL;
	char *origin_held;
	char *ids;

	if (rule->foreign || !cascade_is_readable(hold, GetUserId()))
	{
		rule->widened_holds = lappend(rule->widened_holds, hold);
		add_condition(held, hold, NULL, id_sql(hold));
		return;
	}
	origin_held = holds_bind(rule, cascade->holds, cascade->origin, held->tests, &held_by);
	ids = cascade_holds_sql(hold, origin_held, held_by);
	rule->relations = list_concat_unique_oid(rule->relations, cascade_tables_read(hold));
	rule->reads_other_rows = true;

	/* The key may be on a child that has more columns than this table. */
	if (!relation_is_within(held->relid, hold->relid))
		ids = psprintf("SELECT h.id FROM (SELECT t.tableoid AS heap, t.ctid AS tid) r, LATERAL "
					   "(SELECT h.id FROM %s t, LATERAL (%s) h WHERE t.ctid = r.tid AND "
					   "t.tableoid = r.heap) h",
					   sql_relation(hold->relid), ids);
	add_condition(held, hold, psprintf("EXISTS (%s)", ids), psprintf("(%s LIMIT 1)", ids));
}

/*
 * Add a set from hold_sets_gather() as one condition.  False if its holds must be added one by one,
 * as they always are for a foreign table, whose server is sent each condition by itself.
 */
static bool
add_set(HeldSql *held, const List *set)
{
	const Hold *first = linitial(set);
	Expression *condition = list_length(set) > 1 && !held->rule->foreign
								? usable_condition(held->rule, first, held->relid)
								: NULL;
	char *id;
	char *covers = condition != NULL && expression_reads_only(condition, columns_of(held->relid))
					   ? hold_set_sql(set, condition, &id)
					   : NULL;

	if (covers == NULL)
		return false;
	note_condition(held, first, condition);
	add_condition(held, first, covers, id);
	return true;
}

/*
 * A condition that is true of the held rows "t" of the table, or NULL if none of "holds" covers
 * it.  The conditions that it uses are added to "tests"; of a set, only the first.  "held_by" gets
 * the id of a held row's hold.
 */
char *
holds_bind(Rule *rule, const List *holds, Oid relid, List **tests, char **held_by)
{
	HeldSql held = {.rule = rule, .relid = relid, .tests = tests};
	ListCell *set;
	ListCell *cell;

	foreach(set, hold_sets_gather(holds_on(holds, relid)))
	{
		if (add_set(&held, lfirst(set)))
			continue;
		foreach(cell, (List *) lfirst(set))
		{
			Hold *hold = lfirst(cell);

			if (hold->reached_by != NULL)
				add_cascade(&held, hold);
			else
				add_hold(&held, hold);
		}
	}
	if (held.conditions == NIL)
		return NULL;
	*held_by = psprintf("CASE %s END", strings_join(held.cases, " "));
	return psprintf("(%s)", strings_join(held.conditions, " OR "));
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
