/*
 * Narrowing a plan to the members that it removes whole.
 *
 * A mask takes all of a member's rows out of a view, so a member that would keep a row must keep
 * them all.  That keeps their units, whose other rows may belong to other members, and so on.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "base/relation.h"
#include "base/sqltext.h"
#include "overlap/mask_plan.h"
#include "overlap/node.h"
#include "overlap/route.h"

static void
check_family(const Rule *rule)
{
	Oid other = nodes_find_table(list_delete_oid(relation_line(rule->relid), rule->relid));

	if (OidIsValid(other))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("a policy on %s cannot mask for the readers of %s", rule->table,
				   sql_relation(other)),
			errdetail(
				"The two share rows, and masks belong to the table that an overlap or a query node names."),
			errhint("Put the policy on %s.", sql_relation(other)));
}

/* Only the policy's table is masked, so the readers of another would miss the rows that go. */
static void
check_other_tables(const Rule *rule)
{
	ListCell *cell;

	foreach(cell, rule->graph->tables)
	{
		const Table *table = lfirst(cell);
		Oid read;

		if (table->number == 0 || table->terminal ||
			!list_member_oid(rule->graph->written, table->relid))
			continue;
		read = nodes_find_table(relation_line(table->relid));
		if (OidIsValid(read))
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("a policy on %s cannot mask for the readers of %s", rule->table,
					   sql_relation(read)),
				errdetail("Rows of %s would go with their parents, without being masked.",
						  table->name),
				errhint(
					"Give it a mask_first policy of its own, and do not declare it as related."));
	}
}

/* A Routed for each column by which some node routes the table. */
List *
mask_plan_routings(const Rule *rule)
{
	List *columns = NIL;
	ListCell *cell;

	check_family(rule);
	check_other_tables(rule);
	foreach(cell, nodes_columns(rule->relid))
	{
		Routed *column = palloc0(sizeof(Routed));

		column->routing = routing_by_name(rule->relid, lfirst(cell));
		columns = lappend(columns, column);
	}
	return columns;
}

/* A query for "list" over the due units "u" and those of their rows "t" that meet "condition". */
static char *
due_rows_sql(const Rule *rule, const PassPlan *plan, Statement *statement, const char *list,
			 const char *condition)
{
	return units_join_sql(rule, plan->patterns, list, statement_source(statement, plan->units),
						  rule->table, sql_and(units_due_sql(), condition));
}

/* A dry run asks no node, but can see what the views of this database would answer. */
static List *
predict_uncopied(const Routed *column)
{
	const Routing *routing = column->routing;
	List *texts = NIL;
	ListCell *cell;

	foreach(cell, overlaps_reading(routing->relid, routing->column->name))
		texts = list_concat(texts,
							routes_lack_later_copy(overlap_require(lfirst_oid(cell)),
												   routing->relid, members_texts(column->going)));
	return members_of_texts(routing, texts);
}

/* Sets column->going, and returns those of them that may not go. */
static List *
find_staying(Work *work, const PassPlan *plan, Routed *column)
{
	const Routing *routing = column->routing;
	Statement *statement = statement_create();
	char *list = psprintf("%s AS member", column_sql("t", routing->column));
	char *rows = due_rows_sql(work->rule, plan, statement, list, NULL);
	Rows *due = statement_rows(
		statement, psprintf("SELECT member, count(*), 0 FROM (%s) r GROUP BY 1 LIMIT %d", rows,
							MAX_MEMBERS + 1));
	List *partial = NIL;
	List *unmasked = NIL;
	List *uncopied = NIL;
	RoleSwitch role;
	List *present;
	ListCell *cell;

	routing_enter(&role, GetUserId());
	column->going = members_of_counts(routing, due);
	present = members_count(routing, column->going);
	if (work->ledger->dry_run)
		column->uncopied = predict_uncopied(column);
	role_leave(&role);
	foreach(cell, column->going)
	{
		Member *member = lfirst(cell);
		Member *all = members_find(routing, present, member);

		if (all == NULL || member->rows < all->rows)
			partial = lappend(partial, member);
		else if (members_find(routing, column->uncopied, member) != NULL)
			uncopied = lappend(uncopied, member);
		else if (column->restricted && members_find(routing, column->allowed, member) == NULL)
			unmasked = lappend(unmasked, member);
	}
	if (partial != NIL)
		ledger_note(work->ledger, psprintf("mask_first would remove only part of %s of \"%s\"",
										   members_phrase(partial), routing->column->name));
	if (uncopied != NIL)
		ledger_note(work->ledger, psprintf("no later source has a copy of %s of \"%s\"",
										   members_phrase(uncopied), routing->column->name));
	if (unmasked != NIL)
		ledger_note(work->ledger, "a member fell due after the masks were placed");
	work->ledger->more |= unmasked != NIL;
	return list_concat(list_concat(partial, uncopied), unmasked);
}

/* Keep the units that have a row of a member which may not go.  False if there is none. */
bool
mask_plan_narrow(Work *work, PassPlan *plan, const List *columns)
{
	Statement *statement = statement_create();
	char *stays = NULL;
	char *rows;
	ListCell *cell;

	foreach(cell, columns)
	{
		Routed *column = lfirst(cell);
		List *staying = find_staying(work, plan, column);

		if (staying != NIL)
			stays = sql_or(stays, routing_among(column->routing, "t", staying));
	}
	if (stays == NULL)
		return false;
	rows = due_rows_sql(work->rule, plan, statement, "u.number", stays);
	plan->units = units_mark(
		plan->units,
		statement_store(statement,
						psprintf("SELECT DISTINCT number, %d, NULL::bigint FROM (%s) r ORDER BY 1",
								 REASON_REFUSED, rows)));
	return true;
}
