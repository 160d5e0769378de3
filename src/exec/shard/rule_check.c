/*
 * Refusing what cannot be done safely to rows on other servers.
 *
 * Where postgres_fdw cannot send a whole DELETE or UPDATE, it fetches the rows and sends
 * "WHERE ctid = $1" for each.  On a remote table that is partitioned, that also hits the rows which
 * have the same ctid in the other leaves.  So no statement runs unless its plan is direct.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/partition.h"
#include "foreign/foreign.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "action/archive.h"
#include "base/attempt.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "exec/shard/remote_sql.h"
#include "exec/shard/remote_target.h"
#include "exec/shard/remote_wait.h"
#include "exec/shard/rule_check.h"
#include "plan/holds.h"
#include "plan/rule_time.h"

#define HINT_LOCAL "Add the policy on the server that has the rows."

static void refuse(const char *message, const char *detail, const char *hint)
	__attribute__((noreturn));

static void
refuse(const char *message, const char *detail, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("%s", message),
			errdetail("%s", detail), errhint("%s", hint));
}

/*
 * Does the plan send the whole change as one statement?  A plan that sends nothing, because the
 * planner has proved that no row matches, counts too.
 */
static bool
is_direct(const PlannedStmt *plan)
{
	const ModifyTable *change = (ModifyTable *) plan->planTree;
	const Plan *source = outerPlan(change);

	return IsA(change, ModifyTable) && list_length(change->resultRelations) == 1 &&
		   (bms_is_member(0, change->fdwDirectModifyPlans) ||
			(IsA(source, Result) && outerPlan(source) == NULL));
}

/* Fail unless the plan is direct; for Statement.check_plan. */
void
remote_require_direct(PlannedStmt *plan)
{
	if (!is_direct(plan))
		refuse(psprintf("a change of %s cannot be sent to its server as one statement",
						sql_relation(
							rt_fetch(linitial_int(plan->resultRelations), plan->rtable)->relid)),
			   "Changing rows one by one could hit rows that must stay.", HINT_LOCAL);
}

/*
 * Refuse foreign tables of other wrappers.  Only postgres_fdw is known to keep a snapshot, and to
 * undo what a failed batch did.
 */
void
remote_check_wrappers(const Rule *rule)
{
	ListCell *cell;

	foreach(cell, remote_tables(rule))
	{
		if (!server_uses_postgres_fdw(GetForeignTable(lfirst_oid(cell))->serverid))
			refuse(psprintf("foreign table %s does not use postgres_fdw",
							sql_relation(lfirst_oid(cell))),
				   "A pass changes foreign tables through postgres_fdw only.",
				   "Use a local table, or a foreign table of postgres_fdw.");
	}
}

static void
refuse_option(const Rule *rule, const char *what, const char *why)
{
	refuse(
		psprintf("%s cannot be used on %s, which has rows in a foreign table", what, rule->table),
		why, HINT_LOCAL);
}

static void
check_reads_columns(const Rule *rule, OptionId id, const Expression *expression)
{
	if (expression != NULL && expression->whole_row)
		refuse_option(rule, psprintf("a whole row or system column in %s", options[id].name),
					  "Only named columns mean the same on every server.");
}

static void
check_options(const Rule *rule)
{
	ListCell *cell;

	if ((rule->policy->action->paths & PATH_SHARD) == 0)
		refuse_option(rule, "move_to",
					  "A crash between the remote commit and the local one would lose the rows.");
	if (policy_has(rule->policy, OPT_MASK_FIRST))
		refuse_option(rule, "mask_first", "The node that has the rows masks them.");
	if (rule->graph->referenced || rule->graph->links != NIL)
		refuse(psprintf("%s has rows in a foreign table, and a foreign key references it",
						rule->table),
			   "A pass over several servers cannot judge the referencing rows.",
			   "Give the referenced table a policy of its own.");
	check_reads_columns(rule, OPT_TIME_COLUMN, rule->time);
	check_reads_columns(rule, OPT_ONLY_WHERE, rule->only_where);
	check_reads_columns(rule, OPT_KEEP_IF, rule->keep_if);
	check_reads_columns(rule, OPT_EXPIRE_IF, rule->expire_if);
	foreach(cell, rule->assignments)
		check_reads_columns(rule, OPT_ARCHIVE_SET, ((Assignment *) lfirst(cell))->value);
}

/*
 * Refuse an archive that assigns a column by which "parent" is partitioned.  An UPDATE of a foreign
 * leaf neither moves a row to another leaf, nor checks the leaf's bound.
 */
static void
check_bounds_hold(const Rule *rule, Oid parent)
{
	Relation table = table_open(parent, AccessShareLock);
	ListCell *cell;

	foreach(cell, rule->assignments)
	{
		const char *name = ((Assignment *) lfirst(cell))->column->name;
		int member = get_attnum(parent, name) - FirstLowInvalidHeapAttributeNumber;

		if (has_partition_attrs(table, bms_make_singleton(member), NULL))
			refuse(psprintf("archive_set assigns column \"%s\", by which %s is partitioned", name,
							sql_relation(parent)),
				   "Rows cannot move from a foreign leaf to another leaf.",
				   "Assign other columns, or add the policy on each server.");
	}
	table_close(table, NoLock);
}

/*
 * Refuse a parent that has statement triggers or rules.  Each heap gets a statement of its own,
 * which would not fire them.
 */
static void
check_parent(const Rule *rule)
{
	Relation table = table_open(rule->relid, AccessShareLock);
	const TriggerDesc *triggers = table->trigdesc;
	bool bypassed = table->rd_rules != NULL;

	if (triggers != NULL && rule->assignments == NIL)
		bypassed |= triggers->trig_delete_before_statement || triggers->trig_delete_after_statement;
	else if (triggers != NULL)
		bypassed |= triggers->trig_update_before_statement || triggers->trig_update_after_statement;
	table_close(table, NoLock);
	if (bypassed && rule->graph->side_effects && !equal(rule->heaps, list_make1_oid(rule->relid)))
		refuse(psprintf("%s has rows in a foreign table, and a statement trigger or rule",
						rule->table),
			   "A pass changes each leaf by itself, so that would not fire.",
			   "Put the trigger on the tables that have the rows.");
}

/* A value of this type that the planner cannot fold away. */
static char *
unknown_sql(Oid type)
{
	return psprintf("(SELECT NULL::%s)", sql_type(type, -1));
}

/* Of Guard: the forms by which a batch selects its rows. */
static List *
selections(const Rule *rule)
{
	const List *columns = rule_unit_keys(rule);
	Guard *guards = palloc(sizeof(Guard) * (list_length(columns) + 2));
	List *found = NIL;
	ListCell *cell;

	foreach(cell, columns)
	{
		const Column *column = lfirst(cell);

		*guards = (Guard){
			psprintf("key column \"%s\" of type %s", column->name, format_type_be(column->type)),
			column_has_sql(column, unknown_sql(column->type))};
		found = lappend(found, guards++);
	}
	if (rule->expire_if != NULL)
	{
		*guards = (Guard){psprintf("expire_if \"%s\"", policy_text(rule->policy, OPT_EXPIRE_IF)),
						  remote_expression_sql(rule, rule->expire_if)};
		found = lappend(found, guards++);
	}
	if (rule->time == NULL ||
		(rule->partition != NIL && expression_reads_only(rule->time, rule->keys)))
		return found;
	*guards = (Guard){psprintf("time_column \"%s\"", rule_time_name(rule)),
					  psprintf("%s = %s", remote_expression_sql(rule, rule->time),
							   unknown_sql(rule->time_format->type))};
	return lappend(found, guards);
}

static void
require_sent(Oid heap, const char *label, const char *set_list, const char *condition)
{
	MemoryContext context = CurrentMemoryContext;
	PlannedStmt *volatile plan = NULL;
	char *message = psprintf("%s cannot be sent to the server of %s", label, sql_relation(heap));

	PG_TRY();
	{
		plan = statement_plan(NULL, remote_change_sql(heap, set_list, condition));
	}
	PG_CATCH();
	{
		error_rethrow_within(context, message, HINT_LOCAL);
	}
	PG_END_TRY();
	if (!is_direct(plan))
		refuse(
			message,
			"postgres_fdw sends only built-in types, operators and immutable functions, and "
			"those of the server's \"extensions\" option; no COALESCE, and no subquery on the row.",
			"Write it with those, or add the policy on the server that has the rows.");
}

static bool
has_local_code(const Rule *rule, Oid heap)
{
	Relation table = table_open(heap, AccessShareLock);
	const TriggerDesc *triggers = table->trigdesc;
	const TupleConstr *constraints = RelationGetDescr(table)->constr;
	bool found = table->rd_rules != NULL;

	if (rule->assignments == NIL)
		found |= triggers != NULL &&
				 (triggers->trig_delete_before_row || triggers->trig_delete_after_row);
	else
		found |= (triggers != NULL &&
				  (triggers->trig_update_before_row || triggers->trig_update_after_row)) ||
				 (constraints != NULL && constraints->has_generated_stored);
	table_close(table, NoLock);
	return found;
}

static void
check_heap(const Rule *rule, const List *holds, Oid heap)
{
	char *set_list = archive_set_list(rule, remote_expression_sql);
	ListCell *cell;

	if (has_local_code(rule, heap))
		refuse(
			psprintf("foreign table %s has a row trigger, rule or generated column on this server",
					 sql_relation(heap)),
			"With it, postgres_fdw would change rows one by one, and could hit rows that must stay.",
			"Define that on the server that has the rows.");
	if (set_list != NULL)
		require_sent(heap,
					 psprintf("archive_set \"%s\"", policy_text(rule->policy, OPT_ARCHIVE_SET)),
					 set_list, NULL);
	foreach(cell, list_concat(selections(rule), remote_guards(rule, holds, heap)))
		require_sent(heap, ((Guard *) lfirst(cell))->label, set_list,
					 ((Guard *) lfirst(cell))->sql);
}

/*
 * Refuse a rule that cannot be applied to its foreign tables.  Call it as the owner.
 *
 * Holds, and the types that other servers store, are checked only "in_pass", after remote_reach().
 * So they fail a pass, but never keep a policy from being stored.
 */
void
remote_check_rule(const Rule *rule, bool in_pass)
{
	List *holds;
	List *parents = NIL;
	ListCell *cell;

	if (in_pass)
		remote_check_targets(rule);
	if (!rule->foreign)
		return;
	check_options(rule);
	check_parent(rule);
	holds = in_pass ? holds_in_force() : NIL;
	foreach(cell, rule->assignments != NIL ? rule->heaps : NIL)
		parents = list_concat_unique_oid(parents, relation_ancestors(lfirst_oid(cell)));
	foreach(cell, parents)
		check_bounds_hold(rule, lfirst_oid(cell));
	foreach(cell, remote_tables(rule))
		check_heap(rule, holds, lfirst_oid(cell));
}
