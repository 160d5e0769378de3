/*
 * The plan of a policy with leaves => 'detach', which never deletes a row.
 *
 * A leaf goes only if all its rows are due, and a unit only if all its rows are in such leaves.
 */
#include "postgres.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "plan/detach.h"
#include "plan/rule_sql.h"

/* A FROM item (number, heap) with a row for each row of the due units. */
static char *
due_rows_sql(const Rule *rule, const PassPlan *plan, Statement *statement)
{
	char *units = statement_source(statement, plan->units);

	if (rule->partition == NIL)
		return psprintf("(SELECT number, heap FROM %s u WHERE %s) r", units, units_due_sql());
	return psprintf("(%s) r", units_join_sql(rule, plan->patterns, "u.number, t.tableoid AS heap",
											 units, rule->table, units_due_sql()));
}

/* Those of the heaps that have a row which is not due. */
static List *
find_occupied(const Rule *rule, const PassPlan *plan, const List *heaps)
{
	Statement *statement = statement_create();

	return rows_oids(
		statement_rows(
			statement,
			psprintf("SELECT heap FROM (SELECT t.tableoid AS heap, count(*) FROM %s t WHERE %s "
					 "GROUP BY 1 EXCEPT SELECT heap, count(*) FROM %s GROUP BY 1) h",
					 rule->table, leaves_bounds_sql(heaps), due_rows_sql(rule, plan, statement))),
		0);
}

/* The heaps of the expired leaves, but for the leaves that have one of the "occupied" heaps. */
static List *
heaps_of_expired(const Leaves *leaves, const List *occupied)
{
	List *found = NIL;
	ListCell *cell;

	foreach(cell, leaves->expired)
	{
		List *heaps = relation_heaps(((Leaf *) lfirst(cell))->relid);

		if (list_length(list_difference_oid(heaps, occupied)) == list_length(heaps))
			found = list_concat_unique_oid(found, heaps);
	}
	return found;
}

/* Mark as REASON_LEAF_WAITS each due unit that has rows outside these heaps.  False if none has. */
static bool
mark_outside(const Rule *rule, PassPlan *plan, const List *heaps)
{
	Statement *statement = statement_create();
	char *rows = heaps != NIL ? psprintf("%s WHERE NOT (%s)", due_rows_sql(rule, plan, statement),
										 sql_oid_in("heap", heaps))
							  : psprintf("%s u WHERE %s", statement_source(statement, plan->units),
										 units_due_sql());
	Store *marks = statement_store(
		statement, psprintf("SELECT number, %d, NULL::bigint FROM %s GROUP BY 1 ORDER BY 1",
							REASON_LEAF_WAITS, rows));
	bool any = marks->count > 0;

	plan->units = units_mark(plan->units, marks);
	return any;
}

/*
 * Mark the due units that cannot go, because they have rows in a leaf that cannot be detached.
 *
 * A partition that waits for one leaf also keeps every other leaf that it has rows in, so this
 * repeats until nothing more is marked.
 */
void
detach_mark_waiting(const Rule *rule, const Leaves *leaves, PassPlan *plan)
{
	List *heaps = heaps_of_expired(leaves, NIL);

	Assert(leaves->detaches);
	if (plan->units->count == 0)
		return;
	do
	{
		if (heaps != NIL)
			heaps =
				heaps_of_expired(leaves, find_occupied(rule, plan, heaps_of_expired(leaves, NIL)));
	} while (mark_outside(rule, plan, heaps) && rule->partition != NIL && heaps != NIL);
}

/* Rows (heap, count) for the due rows. */
static Rows *
count_due_rows(const Rule *rule, const PassPlan *plan)
{
	Statement *statement = statement_create();

	return statement_rows(statement, psprintf("SELECT heap, count(*) FROM %s GROUP BY 1",
											  due_rows_sql(rule, plan, statement)));
}

/* For a dry run: a leaf that has more rows than row_limit still allows waits too. */
void
detach_limit(const Rule *rule, const Leaves *leaves, PassPlan *plan, int64 row_limit)
{
	Rows *due;
	List *taken = NIL;
	ListCell *cell;

	/* The limit has taken partitions out of the plan, and their leaves wait. */
	if (rule->partition != NIL)
		detach_mark_waiting(rule, leaves, plan);
	if (plan->units->count == 0)
		return;
	due = count_due_rows(rule, plan);
	foreach(cell, leaves->expired)
	{
		List *heaps = list_difference_oid(relation_heaps(((Leaf *) lfirst(cell))->relid), taken);
		int64 rows = 0;

		for (int i = 0; i < due->count; i++)
			rows += list_member_oid(heaps, rows_oid(due, i, 0)) ? rows_int(due, i, 1) : 0;
		if (rows > row_limit)
			continue;
		row_limit -= rows;
		taken = list_concat(taken, heaps);
	}
	(void) mark_outside(rule, plan, taken);
	plan_recount(plan);
}
