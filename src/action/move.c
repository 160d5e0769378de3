/*
 * The action "move": deleting rows, and inserting them into another table.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "parser/parse_coerce.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "action/move.h"
#include "action/move_casts.h"
#include "action/purge.h"
#include "base/compat.h"
#include "base/relation.h"
#include "base/sqltext.h"
#include "metadata/private.h"
#include "plan/rule.h"

static void
check_zone(const Table *table, const Column *from, const Column *to)
{
	if (move_loses_offset(from, to))
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg(
				"column \"%s\" of move_to table %s is a timestamp without time zone, so it would lose the offset of %s",
				to->name, table->move_to, pg_get_timezone_name(session_timezone)),
			errhint("Make it a timestamptz, or give the policy time_zone => 'UTC'."));
}

static Column *
target_column(const Table *table, Oid target, const Column *column)
{
	Column *found = column_by_name(target, column->name);

	if (found == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("move_to table %s lacks column \"%s\" of %s", table->move_to, column->name,
					   table->name),
				errhint("ALTER TABLE %s ADD COLUMN %s %s;", table->move_to, column->quoted,
						format_type_with_typemod(column->type, column->typmod)));
	if (!can_coerce_type(1, &column->type, &found->type, COERCION_ASSIGNMENT) ||
		move_cast_loses(column->type, column->typmod, found->type, found->typmod))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" of move_to table %s has type %s, which cannot hold %s",
					   column->name, table->move_to,
					   format_type_with_typemod(found->type, found->typmod),
					   format_type_with_typemod(column->type, column->typmod)),
				errhint("Give the two columns the same type."));
	check_zone(table, column, found);
	return found;
}

/*
 * Refuse an inheritance child that has columns of its own.  Its rows are read through the parent,
 * so those values would be lost.
 */
static void
check_children(const Table *table)
{
	ListCell *heap;
	ListCell *cell;

	if (get_rel_relkind(table->relid) == RELKIND_PARTITIONED_TABLE)
		return;
	foreach(heap, relation_heaps(table->relid))
	{
		foreach(cell, columns_of(lfirst_oid(heap)))
		{
			const char *name = ((Column *) lfirst(cell))->name;

			if (column_by_name(table->relid, name) == NULL)
				ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("move_to would lose column \"%s\" of %s, which inherits from %s",
							   name, sql_relation(lfirst_oid(heap)), table->name),
						errhint("Give each inheritance child a policy of its own."));
		}
	}
}

/*
 * Refuse a trigger that unlinks large objects, since the moved rows would point to ones that are
 * gone.
 */
static void
check_large_objects(const Table *table)
{
	Rows *triggers = catalog_query(
		"SELECT tgname, tgrelid FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid "
		"WHERE tgrelid = ANY ($1) AND tgtype & 8 <> 0 AND tgenabled IN ('O', 'A') AND "
		"prosrc ~* '\\m(lo_manage|lo_unlink)\\M' ORDER BY 2, 1",
		"O", relation_family(table->relid));

	if (triggers->count > 0)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg(
				"trigger \"%s\" on %s would unlink the large objects of the rows that move_to keeps",
				rows_text(triggers, 0, 0), sql_relation(rows_oid(triggers, 0, 1))),
			errhint("Drop the trigger, and free unused large objects with vacuumlo."));
}

static Oid
find_heap(Oid relid, char persistence)
{
	ListCell *cell;

	foreach(cell, relation_heaps(relid))
	{
		if (get_rel_persistence(lfirst_oid(cell)) == persistence)
			return lfirst_oid(cell);
	}
	return InvalidOid;
}

/*
 * Refuse an unlogged target, unless the source is unlogged too.  "what" describes the target, and
 * "name" is its name in SQL.
 */
void
move_refuse_unlogged(const Table *table, const char *what, const char *name)
{
	if (OidIsValid(find_heap(table->relid, RELPERSISTENCE_PERMANENT)))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("%s is unlogged, so a crash would lose the rows that move_to takes from %s",
					   what, table->name),
				errhint("ALTER TABLE %s SET LOGGED;", name));
}

static void
check_durable(const Table *table, Oid target)
{
	Oid unlogged = find_heap(target, RELPERSISTENCE_UNLOGGED);

	if (OidIsValid(unlogged))
		move_refuse_unlogged(table, sql_relation(unlogged), sql_relation(unlogged));
}

static void
check_apart(const Graph *graph, const Table *table, Oid target)
{
	ListCell *cell;

	foreach(cell, graph->tables)
	{
		const Table *source = lfirst(cell);

		if ((source->number == 0 || source->related != NULL) &&
			(list_member_oid(relation_family(source->relid), target) ||
			 (get_rel_relkind(target) == RELKIND_PARTITIONED_TABLE &&
			  list_member_oid(relation_ancestors(source->relid), target))))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("move_to table %s would put the rows back into %s", table->move_to,
						   source->name),
					errhint("Move to a separate table."));
	}
}

static void
bind_target(Graph *graph, Table *table, Oid target)
{
	ListCell *cell;

	if (get_rel_name(target) == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("the move_to table of %s no longer exists", table->name));
	relation_require_table(target, "move_to");
	table->move_to = sql_relation(target);
	check_apart(graph, table, target);
	check_durable(table, target);
	check_children(table);
	check_large_objects(table);
	foreach(cell, columns_of(table->relid))
	{
		const Column *column = lfirst(cell);
		const Column *found = target_column(table, target, column);
		char *is_changed = move_changes_value_sql(column, found);

		if (is_changed != NULL)
			table->move_cuts =
				lappend(table->move_cuts,
						psprintf("WHEN %s THEN %s", is_changed, quote_literal_cstr(column->name)));
		if (!found->generated)
			table->move_columns = lappend(table->move_columns, pstrdup(column->quoted));
		else if (!column->generated)
			ereport(
				ERROR, errcode(ERRCODE_GENERATED_ALWAYS),
				errmsg(
					"column \"%s\" of move_to table %s is generated, so its values would be lost",
					column->name, table->move_to));
	}
	graph->target_is_foreign |= heaps_foreign(relation_heaps(target)) != NIL;
	graph->written = list_append_unique_oid(graph->written, target);
}

static void
bind_targets(Rule *rule, Graph *graph)
{
	ListCell *cell;

	bind_target(graph, graph_root(graph),
				DatumGetObjectId(rule->policy->options[OPT_MOVE_TO].value));
	foreach(cell, graph->tables)
	{
		Table *table = lfirst(cell);

		if (table->related != NULL && table->related->moves)
			bind_target(graph, table, table->related->move_to);
	}
}

/* The OIDs of the tables whose rows a move would delete without having been told to. */
List *
move_unsettled_tables(const Rule *rule)
{
	List *unsettled = list_copy(rule->graph->cascading);
	ListCell *cell;

	if (!rule->policy->action->copies)
		return NIL;
	foreach(cell, rule->graph->tables)
	{
		const Related *related = ((Table *) lfirst(cell))->related;

		if (related != NULL && !related->moves && !related->discard)
			unsettled = lappend_oid(unsettled, related->relid);
	}
	return unsettled;
}

static void
require_targets(const Rule *rule)
{
	List *unsettled = move_unsettled_tables(rule);

	if (unsettled != NIL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("moving rows of %s would delete rows of %s, which has no move_to",
					   rule->table, sql_relation(linitial_oid(unsettled))),
				errhint("Call retention_add_related(%s, %s) with move_to, or with discard => true.",
						quote_literal_cstr(rule->policy->name),
						quote_literal_cstr(sql_relation(linitial_oid(unsettled)))));
}

static bool
is_chosen(const Policy *policy)
{
	return policy_has(policy, OPT_MOVE_TO);
}

static char *
describe(const Policy *policy)
{
	return psprintf("to %s",
					sql_relation_or_none(DatumGetObjectId(policy->options[OPT_MOVE_TO].value)));
}

/* Not from a shard: a crash between its commit and the local one would lose the rows. */
const Action move_action = {
	.name = "move",
	.verb = "moves",
	.paths = PATH_SWEEP | PATH_BATCH,
	.copies = true,
	.is_chosen = is_chosen,
	.bind_graph = bind_targets,
	.check_pass = require_targets,
	.change_sql = purge_sql,
	.describe = describe,
};
